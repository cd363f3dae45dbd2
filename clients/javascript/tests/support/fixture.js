// The service and proxy of a test file, and helpers that use them.

import assert from "node:assert/strict";
import { after, afterEach, before } from "node:test";
import { Holdfast } from "../../src/index.js";
import { FaultProxy } from "./fault-proxy.js";
import { Service } from "./service.js";
import { waitUntil } from "./wait.js";

export const service = new Service();
export const proxy = new FaultProxy();
/** Functions to call when the current test ends. */
export const cleanupCallbacks = [];

/** Starts a service behind a fault proxy for this test file, and resets both after each test. */
export function setUpService(...flags) {
  service.flags = flags;
  before(async () => {
    await service.start();
    await proxy.start(service.url);
  });
  afterEach(async () => {
    service.resume();
    await service.start();
    proxy.restoreNetwork();
    await Promise.all(cleanupCallbacks.splice(0).map((callback) => callback()));
    await service.reset();
    proxy.reset();
  });
  after(() => service.destroy());
}

export async function createClient(name, role = "curator") {
  const { token } = await service.createToken(name, role);
  return new Holdfast({ url: proxy.url, token });
}

export function createScopedToken(name, datasetIds, ttlSeconds) {
  return service.callApi("POST", "/v1/tokens", { name, role: "curator", datasetIds, ttlSeconds });
}

/** Records the statuses of a hold or a watch in its `history`, and closes it when the test ends. */
export function trackState(holdOrWatch) {
  cleanupCallbacks.push(() => (holdOrWatch.release ? holdOrWatch.release() : holdOrWatch.close()));
  holdOrWatch.history = [];
  holdOrWatch.subscribe(({ status }) => {
    if (holdOrWatch.history.at(-1) !== status) holdOrWatch.history.push(status);
  });
  return holdOrWatch;
}

/** Waits until a hold's or a watch's state has these fields. */
export function waitForState(holdOrWatch, expected) {
  return waitUntil(async () =>
    assert.deepEqual(holdOrWatch.state, { ...holdOrWatch.state, ...expected }),
  );
}

export async function getHolder(datasetId) {
  return (await service.getLock(datasetId)).lockedBy;
}

/**
 * Waits until the lock's current `expiresAt` has passed, and asserts that a refresh has kept the same
 * grant live.
 */
export async function waitForRefreshPastExpiry(datasetId) {
  const { expiresAt, lockedAt } = await service.getLock(datasetId);
  await waitUntil(async () =>
    assert.ok((await service.callApi("GET", "/v1/time")).now > expiresAt),
  );
  assert.equal((await service.getLock(datasetId)).lockedAt, lockedAt);
}
