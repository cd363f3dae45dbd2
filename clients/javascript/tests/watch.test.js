// Watches: changes, reconnection and token scopes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Holdfast } from "../src/index.js";
import {
  createClient,
  createScopedToken,
  proxy,
  service,
  setUpService,
  trackState,
  waitForState,
} from "./support/fixture.js";
import { waitForValue, waitUntil } from "./support/wait.js";

setUpService();

function waitForDataset(watch, datasetId, expected) {
  return waitForValue(async () => {
    const { status, lock } = watch.state.of(datasetId);
    return lock?.lockedBy ?? status;
  }, expected);
}

test("a watch reports a steal, a force-release and an expiry, and only for its own ids", async () => {
  const maxId = "9223372036854775807";
  await service.lockDatasets("bob", [1, maxId]);
  const watch = trackState((await createClient("alice")).watch([1, 2, maxId]));
  assert.equal(watch.state.of(2).status, "unknown");
  await waitForDataset(watch, 2, "free");
  const initialState = watch.state;
  assert.equal(initialState.of(maxId).lock.datasetId, maxId);
  assert.equal(initialState.of(3).status, "unknown");

  await service.lockDatasets("carol", [1], { steal: "true" });
  await waitForDataset(watch, 1, "carol");
  await service.forceRelease(maxId);
  await waitForDataset(watch, maxId, "free");
  await service.lockDatasets("dave", [1], { steal: "true", ttlSeconds: "1" });
  await waitForDataset(watch, 1, "free");
  assert.equal(initialState.of(1).lock.lockedBy, "bob");
  watch.close();
  assert.equal(watch.state.of(1).status, "unknown");
});

test("a watch reports no dataset as free during a restart, and catches up afterwards", async () => {
  await service.lockDatasets("bob", [1]);
  const watch = trackState((await createClient("alice")).watch([1, 2]));
  await waitForDataset(watch, 2, "free");
  await service.stop();
  await waitForState(watch, { status: "offline" });
  assert.deepEqual([watch.state.of(1), watch.state.of(2)], Array(2).fill({ status: "unknown" }));
  assert.equal(watch.state.lastKnown.get("1").lockedBy, "bob");

  proxy.disconnectNetwork();
  await service.start();
  await service.forceRelease(1);
  await service.lockDatasets("carol", [2]);
  proxy.restoreNetwork();
  await waitForDataset(watch, 2, "carol");
  await waitForDataset(watch, 1, "free");
});

test("refreshes are reported only with the renewals option", async () => {
  await service.lockDatasets("bob", [1], { runId: "nightly" });
  const alice = await createClient("alice");
  const [defaultWatch, renewalsWatch] = [
    trackState(alice.watch([1, 2])),
    trackState(alice.watchAll({ renewals: true })),
  ];
  await waitForDataset(defaultWatch, 1, "bob");
  await waitForDataset(renewalsWatch, 1, "bob");
  const { lock } = defaultWatch.state.of(1);

  await service.callApi("POST", "/v1/runs/nightly/refresh?ttlMinutes=90");
  await waitUntil(async () => assert.ok(renewalsWatch.state.of(1).lock.expiresAt > lock.expiresAt));
  await service.lockDatasets("carol", [2]);
  await waitForDataset(defaultWatch, 2, "carol");
  assert.equal(defaultWatch.state.of(1).lock, lock);
});

test("a watch with kind lists only that kind, and reports no other dataset as free", async () => {
  await service.lockDatasets("bob", [1, 2], { runId: "nightly" });
  await service.lockDatasets("bob", [2]);
  const alice = await createClient("alice");
  const watches = [alice.watch([1, 2], { kind: "person" }), alice.watchAll({ kind: "person" })];
  for (const watch of watches.map(trackState)) {
    await waitForDataset(watch, 2, "bob");
    assert.equal(watch.state.of(1).status, "unknown");
  }
  await service.callApi("DELETE", "/v1/datasets/2/curation/lock?onBehalfOf=bob&kind=person");
  for (const watch of watches) await waitForValue(async () => watch.state.lastKnown.size, 0);
});

test("a watch continues with a new scoped token when the first expires", async () => {
  let issuedCount = 0;
  const issueToken = () => createScopedToken("alice", [1], issuedCount++ === 0 ? 3 : 900);
  const watch = trackState(new Holdfast({ url: proxy.url, token: issueToken }).watch([1]));
  await waitForValue(async () => issuedCount, 2);
  await service.lockDatasets("bob", [1]);
  await waitForDataset(watch, 1, "bob");
});

test("an id outside the scope is an error, and is never free", async () => {
  const alice = new Holdfast({ url: proxy.url, token: () => createScopedToken("alice", [1]) });
  const [listWatch, fullWatch] = [trackState(alice.watch([1, 2])), trackState(alice.watchAll())];
  await waitForState(listWatch, { status: "offline" });
  assert.equal(listWatch.state.error.reason, "FORBIDDEN");
  await waitForState(fullWatch, { status: "live" });
  assert.deepEqual(
    [listWatch.state.of(2), fullWatch.state.of(2)],
    Array(2).fill({ status: "unknown" }),
  );
});
