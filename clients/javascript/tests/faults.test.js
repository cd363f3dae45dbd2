// Holds under restarts, outages, lost responses and process pauses.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import {
  cleanupCallbacks,
  createClient,
  getHolder,
  proxy,
  service,
  setUpService,
  trackState,
  waitForRefreshPastExpiry,
  waitForState,
} from "./support/fixture.js";
import { waitForValue } from "./support/wait.js";

setUpService();

test("a hold is unknown during a restart, and is the same lock after it", async () => {
  const hold = trackState((await createClient("alice")).hold(1));
  await waitForState(hold, { status: "held" });
  const { lockedAt } = hold.state.lock;
  await service.stop();
  await waitForState(hold, { status: "unknown", leaseEnded: false });
  await service.start();
  await waitForState(hold, { status: "held" });
  assert.equal(hold.state.lock.lockedAt, lockedAt);
});

test("after an outage longer than the lease, an expiry is distinguished from a steal", async () => {
  const alice = await createClient("alice");
  const holds = [1, 2, 3].map((id) => trackState(alice.hold(id, { leaseSeconds: 5 })));
  for (const hold of holds) await waitForState(hold, { status: "held" });
  proxy.disconnectNetwork();
  await service.lockDatasets("bob", [1], { steal: "true" });
  for (const id of [2, 3]) await waitForValue(() => getHolder(id), null);
  await service.lockDatasets("bob", [2]);
  for (const { state } of holds) {
    assert.deepEqual([state.status, state.leaseEnded], ["unknown", true]);
  }

  proxy.restoreNetwork();
  await waitForState(holds[0], { status: "lost", reason: "taken", by: "bob" });
  await waitForState(holds[1], { status: "lost", reason: "lapsed" });
  await waitForState(holds[2], { status: "lost", reason: "lapsed" });
  assert.equal(await getHolder(3), null);
});

test("a hold becomes unknown when the service stops responding", async () => {
  const hold = trackState((await createClient("alice")).hold(1, { leaseSeconds: 3 }));
  await waitForState(hold, { status: "held" });
  service.suspend();
  await waitForValue(async () => hold.history.at(-1), "unknown");
});

test("a hold recovers from a lost response to an acquire, a refresh or a release", async () => {
  const acquireResponseDropped = proxy.dropNextResponse("/locks");
  const hold = trackState((await createClient("alice")).hold(1, { leaseSeconds: 6 }));
  await acquireResponseDropped;
  await waitForState(hold, { status: "held" });
  await proxy.dropNextResponse("/refresh");
  await waitForRefreshPastExpiry(1);
  proxy.dropNextResponse("/release");
  await hold.release();
  assert.equal(await getHolder(1), null);
  assert.equal(proxy.listRequestsTo("/release").length, 2);
});

test("a lock is released even if the response that granted it was lost", async () => {
  const acquireResponseDropped = proxy.dropNextResponse("/locks");
  const hold = trackState((await createClient("alice")).hold(1));
  await acquireResponseDropped;
  await hold.release();
  assert.deepEqual(hold.history, ["acquiring", "released"]);
  assert.equal(await getHolder(1), null);
});

test("a release is retried through an outage, even after release has returned", async () => {
  const hold = trackState((await createClient("alice")).hold(1));
  await waitForState(hold, { status: "held" });
  proxy.disconnectNetwork();
  await hold.release();
  assert.equal(await getHolder(1), "alice");
  proxy.restoreNetwork();
  await waitForValue(() => getHolder(1), null);
});

test("a retried release does not end a newer hold", async () => {
  const alice = await createClient("alice");
  const first = trackState(alice.hold(1));
  await waitForState(first, { status: "held" });
  proxy.disconnectNetwork();
  const firstReleased = first.release();
  await setTimeout(3000);
  proxy.restoreNetwork();
  const second = trackState(alice.hold(1));
  await waitForState(second, { status: "held" });
  await firstReleased;
  assert.equal(await getHolder(1), "alice");
});

test("check throws in a process that was paused past its lease, before any timer runs", async () => {
  const { token } = await service.createToken("alice", "curator");
  const program = new URL("support/pausing-job.js", import.meta.url).pathname;
  const job = spawn(process.execPath, [program, proxy.url, token], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  cleanupCallbacks.push(() => job.kill("SIGKILL"));
  await once(job.stdout, "data");
  await waitForValue(() => getHolder(1), null);
  await service.lockDatasets("bob", [1]);

  const output = job.stdout.toArray();
  job.kill("SIGCONT");
  assert.equal((await output).join(""), "LockLost: The lock on dataset 1 expired.\n");
  assert.equal(await getHolder(1), "bob");
});
