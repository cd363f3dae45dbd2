// The states of a hold, and its interaction with other holders and runs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Holdfast } from "../src/index.js";
import {
  createClient,
  createScopedToken,
  getHolder,
  proxy,
  service,
  setUpService,
  trackState,
  waitForRefreshPastExpiry,
  waitForState,
} from "./support/fixture.js";
import { waitForValue, waitUntil } from "./support/wait.js";

setUpService();

const HELD = { status: "held" };

async function acquireHold(client, datasetId, options) {
  const hold = trackState(client.hold(datasetId, options));
  await waitForState(hold, HELD);
  return hold;
}

test("a hold outlives its lease and its token, and ends on release", async () => {
  const alice = new Holdfast({ url: proxy.url, token: () => createScopedToken("alice", [1], 3) });
  const hold = await acquireHold(alice, 1, { leaseSeconds: 6 });
  await waitForRefreshPastExpiry(1);
  await hold.release();
  assert.equal(hold.state.status, "released");
  assert.equal(await getHolder(1), null);
});

test("a hold waits for each holder, and acquires the dataset when it is free", async () => {
  await service.lockDatasets("bob", [1]);
  const hold = trackState((await createClient("alice")).hold(1));
  await waitForValue(async () => hold.state.lock?.lockedBy, "bob");
  await service.lockDatasets("carol", [1], { steal: "true" });
  await waitForValue(async () => hold.state.lock?.lockedBy, "carol");
  await service.forceRelease(1);
  await waitForState(hold, HELD);
  assert.deepEqual(hold.history, ["acquiring", "waiting", "held"]);
});

test("a steal reports the new holder, and takeOver steals the lock back", async () => {
  const hold = await acquireHold(await createClient("alice"), 1);
  await service.lockDatasets("bob", [1], { steal: "true" });
  await waitForState(hold, { status: "lost", reason: "taken", by: "bob" });
  hold.takeOver();
  await waitForState(hold, HELD);
  assert.equal(hold.state.lock.stolenFrom, "bob");
});

test("takeOver does not steal from a holder other than the one in the state", async () => {
  const hold = await acquireHold(await createClient("alice"), 1);
  await service.lockDatasets("bob", [1], { steal: "true" });
  await waitForState(hold, { by: "bob" });
  await service.lockDatasets("carol", [1], { steal: "true" });
  hold.takeOver();
  await waitForState(hold, { status: "waiting" });
  assert.equal(await getHolder(1), "carol");
});

test("a force-released lock stays lost until retake is called", async () => {
  const hold = await acquireHold(await createClient("alice"), 1);
  await service.forceRelease(1);
  await waitForState(hold, { status: "lost", reason: "forced", by: null });
  assert.equal(await getHolder(1), null);
  hold.retake();
  await waitForState(hold, HELD);
});

test("a person's hold never refreshes or releases their run's, and reports a steal by a run", async () => {
  await service.lockDatasets("alice", [1, 2], { runId: "nightly", ttlMinutes: "1" });
  const alice = await createClient("alice");
  const { expiresAt } = await service.getLock(1);
  const hold = await acquireHold(alice, 1);
  assert.deepEqual([hold.state.lock.inPerson, hold.state.lock.runId], [true, "nightly"]);
  await hold.release();
  const remainingLock = await service.getLock(1);
  assert.deepEqual(
    [remainingLock.inPerson, remainingLock.runId, remainingLock.expiresAt],
    [false, "nightly", expiresAt],
  );

  const other = await acquireHold(alice, 2);
  await service.lockDatasets("alice", [2], { runId: "weekly", steal: "true" });
  await waitForState(other, { status: "lost", reason: "taken", by: "alice" });
  await other.release();
  assert.equal((await service.getLock(2)).runId, "weekly");
});

test("a hold does not shorten the holder's longer lease", async () => {
  await service.lockDatasets("alice", [1], { ttlMinutes: "480" });
  const { expiresAt } = await service.getLock(1);
  const hold = await acquireHold(await createClient("alice"), 1);
  assert.equal(hold.state.lock.expiresAt, expiresAt);
});

test("a hold with only agentName is a job's, and never affects the person's hold", async () => {
  const hold = await acquireHold(await createClient("alice"), 1, {
    agentName: "tagger",
    leaseSeconds: 4,
  });
  assert.equal(hold.state.lock.inPerson, false);
  await waitForRefreshPastExpiry(1);
  await service.lockDatasets("alice", [1]);
  await hold.release();
  const { inPerson, runHold } = await service.getLock(1);
  assert.deepEqual([inPerson, runHold], [true, null]);
  assert.deepEqual(hold.history, ["acquiring", "held", "released"]);
});

test("outside a page, a hold with idleTimeoutSeconds becomes idle until touch", async () => {
  const hold = await acquireHold(await createClient("alice"), 1, { idleTimeoutSeconds: 3 });
  await waitForState(hold, { status: "idle" });
  await waitForValue(() => getHolder(1), null);
  hold.touch();
  await waitForState(hold, HELD);
  await hold.release();
  hold.touch();
  assert.deepEqual(hold.history, ["acquiring", "held", "idle", "acquiring", "held", "released"]);
});

test("lastActiveAt is the last activity, not the last refresh", async () => {
  const options = { leaseSeconds: 6, idleTimeoutSeconds: Infinity };
  const hold = await acquireHold(await createClient("alice"), 1, options);
  const initialLock = await service.getLock(1);
  const readChangeMs = async (field) =>
    Date.parse((await service.getLock(1))[field]) - Date.parse(initialLock[field]);
  await waitUntil(async () => assert.ok((await readChangeMs("expiresAt")) > 6000));
  assert.ok((await readChangeMs("lastActiveAt")) < 3000);
  hold.touch();
  await waitUntil(async () => assert.ok((await readChangeMs("lastActiveAt")) > 5000));
});

test("of two holds with one holder name, only the last to end releases the lock", async () => {
  const alice = await createClient("alice");
  const [first, second] = [await acquireHold(alice, 1), await acquireHold(alice, 1)];
  await first.release();
  assert.equal(await getHolder(1), "alice");
  await second.release();
  assert.equal(await getHolder(1), null);
});

test("two holds both keep the lock when an earlier hold's release arrives after their grants", async () => {
  const previousHold = await acquireHold(await createClient("alice"), 1);
  const delayedRelease = proxy.delayNextRequest("/release");
  previousHold.release();
  const forwardRelease = await delayedRelease;
  const alice = await createClient("alice");
  const holds = [await acquireHold(alice, 1), await acquireHold(alice, 1)];
  const { lockedAt } = holds[0].state.lock;
  await forwardRelease();
  for (const hold of holds) {
    await waitUntil(async () => assert.ok(hold.state.lock.lockedAt > lockedAt));
    assert.ok(!hold.history.includes("lost"));
  }
});

test("a release waits for its own acquire, and the next hold for that release", async () => {
  const alice = await createClient("alice");
  const [delayedAcquire, delayedRelease] = [
    proxy.delayNextRequest("/locks"),
    proxy.delayNextRequest("/release"),
  ];
  const first = trackState(alice.hold(1));
  const forwardAcquire = await delayedAcquire;
  first.release();
  const second = trackState(alice.hold(1));
  await forwardAcquire();
  await (await delayedRelease)();
  await waitForState(second, HELD);
  const writes = proxy.requests
    .map(({ path }) => path.split("/").at(-1))
    .filter((name) => ["locks", "release"].includes(name));
  assert.deepEqual(writes, ["locks", "release", "locks"]);
  assert.deepEqual(first.history, ["acquiring", "released"]);
});
