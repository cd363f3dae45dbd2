// `withLock`: acquiring, waiting, releasing, and aborting the work on a loss.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { createClient, getHolder, proxy, service, setUpService } from "./support/fixture.js";
import { TIMEOUT_MS, waitForValue } from "./support/wait.js";

setUpService();

test("the lock is held during the work, and released whether it returns or throws", async () => {
  const alice = await createClient("alice");
  assert.equal(await alice.withLock(1, () => getHolder(1)), "alice");
  assert.equal(await getHolder(1), null);
  await assert.rejects(
    alice.withLock(1, () => Promise.reject(new Error("bad data"))),
    /bad data/,
  );
  assert.equal(await getHolder(1), null);
});

test("withLock throws LockHeld for a held dataset, or waits up to waitSeconds", async () => {
  await service.lockDatasets("bob", [1]);
  const alice = await createClient("alice");
  const isHeldByBob = (error) => error.name === "LockHeld" && error.lock.lockedBy === "bob";
  await assert.rejects(alice.withLock(1, assert.fail), isHeldByBob);
  await assert.rejects(alice.withLock(1, assert.fail, { waitSeconds: 0.3 }), isHeldByBob);
  await service.lockDatasets("carol", [1], { steal: "true", ttlSeconds: "1" });
  assert.equal(await alice.withLock(1, () => getHolder(1), { waitSeconds: 60 }), "alice");
});

test("a token that may not lock is refused, not retried", async () => {
  const viewer = await createClient("alice", "viewer");
  await assert.rejects(viewer.withLock(1, assert.fail), { name: "Refused", reason: "FORBIDDEN" });
});

test("two runs under one token exclude each other", async () => {
  const agent = await createClient("tagger", "agent");
  const lockAsSecondRun = () => agent.withLock(1, assert.fail, { runId: "second" });
  await assert.rejects(agent.withLock(1, lockAsSecondRun, { runId: "first" }), {
    name: "LockHeld",
  });
  assert.equal(await getHolder(1), null);
});

test("a steal aborts the work, and the new holder's lock is not released", async () => {
  async function runWork({ signal }) {
    await service.lockDatasets("bob", [1], { steal: "true" });
    await setTimeout(TIMEOUT_MS, null, { signal });
  }
  const alice = await createClient("alice");
  await assert.rejects(alice.withLock(1, runWork), {
    name: "LockLost",
    reason: "taken",
    by: "bob",
  });
  assert.equal(await getHolder(1), "bob");
});

test("the work continues through a restart of the service", async () => {
  async function runWork() {
    await service.stop();
    await waitForValue(async () => proxy.listRequestsTo("/watch").length > 1, true);
    await service.start();
    return "done";
  }
  assert.equal(await (await createClient("alice")).withLock(1, runWork), "done");
});

test("an outage longer than the lease aborts the work without any response", async () => {
  function runWork({ signal }) {
    proxy.disconnectNetwork();
    return once(signal, "abort");
  }
  const alice = await createClient("alice");
  await assert.rejects(alice.withLock(1, runWork, { leaseSeconds: 3 }), { reason: "lapsed" });
});
