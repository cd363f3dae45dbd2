// Plain API calls: dataset ids, input validation, token replacement and network errors.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Holdfast, Unreachable } from "../src/index.js";
import {
  createClient,
  createScopedToken,
  proxy,
  service,
  setUpService,
} from "./support/fixture.js";
import { waitUntil } from "./support/wait.js";

setUpService();

test("ids above 2^53 stay exact in maps, lists, error bodies and run releases", async () => {
  const ids = ["9223372036854775806", "9223372036854775807"];
  const holder = '{"datasetId":1,';
  await service.lockDatasets(holder, ids, { runId: "nightly" });
  const admin = await createClient("alice", "admin");

  const locks = await admin.locks([BigInt(ids[0]), ids[1], 5]);
  assert.deepEqual([...locks.keys()], ids);
  assert.equal(locks.get(ids[0]).lockedBy, holder);
  const active = await admin.call("GET /v1/datasets/curation/locks/active");
  assert.deepEqual(
    active.data.map((lock) => lock.datasetId),
    ids,
  );
  await assert.rejects(
    admin.call("POST /v1/datasets/{id}/curation/lock", { path: { id: ids[0] } }),
    (error) => error.reason === "HELD_BY_ANOTHER" && error.body.datasetId === ids[0],
  );
  const run = await admin.call("POST /v1/runs/{runId}/release", { path: { runId: "nightly" } });
  assert.deepEqual(run.data.sort(), ids);
});

test("invalid input is rejected before any request is sent", async () => {
  const alice = await createClient("alice");
  assert.throws(() => alice.hold(2 ** 53), /may have been rounded/);
  for (const id of [-1, 1.5, "", " 7", "GSE1", 2n ** 63n, undefined, Number.NaN]) {
    assert.throws(() => alice.hold(id), /is not a dataset id/);
  }
  assert.throws(() => alice.hold(1, { leaseSeconds: 0 }), /leaseSeconds/);
  for (const idleTimeoutSeconds of [0, -1, Number.NaN, null]) {
    assert.throws(() => alice.hold(1, { idleTimeoutSeconds }), /idleTimeoutSeconds/);
  }
  await assert.rejects(alice.withLock(1, assert.fail, { waitSeconds: -1 }), /waitSeconds/);
  await assert.rejects(
    alice.call("GET /v1/features/{id}/locks", { path: { id: ".." } }),
    RangeError,
  );
  assert.throws(() => new Holdfast({ url: proxy.url, token: undefined }), /token must be/);
  assert.throws(
    () => new Holdfast({ url: "localhost:8080", token: "x" }),
    /not an HTTP or HTTPS URL/,
  );
  assert.deepEqual(proxy.requests, []);
});

test("concurrent requests with an expired token fetch one replacement", async () => {
  const issued = [];
  async function issueToken() {
    issued.push(await createScopedToken("alice", [1], issued.length === 0 ? 3 : 900));
    return issued.at(-1);
  }
  const alice = new Holdfast({ url: proxy.url, token: issueToken });
  await alice.locks([1]);
  const staleClient = new Holdfast({ url: proxy.url, token: issued[0].token });
  await waitUntil(() => assert.rejects(staleClient.locks([1]), { reason: "UNAUTHENTICATED" }));

  await Promise.all([alice.locks([1]), alice.locks([1]), alice.locks([1])]);
  assert.equal(issued.length, 2);
});

test("call accepts a bigint, and rejects a number that may have been rounded", async () => {
  const admin = await createClient("alice", "admin");
  const body = { datasetIds: [2n ** 53n] };
  await admin.call("POST /v1/datasets/curation/locks", { body });
  const rounded = 2 ** 53 + 1;
  for (const [route, request] of [
    ["DELETE /v1/admin/datasets/{id}/curation/lock", { path: { id: rounded } }],
    ["GET /v1/datasets/curation/locks", { query: { datasets: [1, rounded] } }],
    ["POST /v1/datasets/curation/locks/release", { body: { datasetIds: [rounded] } }],
  ]) {
    await assert.rejects(admin.call(route, request), /may have been rounded/);
  }
  assert.equal((await admin.locks(body.datasetIds)).size, 1);
});

test("a request outside the token's scope is retried once with a new token", async () => {
  const scopeIds = [1];
  const alice = new Holdfast({ url: proxy.url, token: () => createScopedToken("alice", scopeIds) });
  await assert.rejects(alice.locks([2]), { status: 403, reason: "FORBIDDEN" });
  assert.equal(proxy.listRequestsTo("/query").length, 2);
  scopeIds.push(2);
  assert.deepEqual(await alice.locks([2]), new Map());
});

test("a token function that fails is called again by the next request", async () => {
  const tokenResults = [
    () => Promise.reject(new Error("signed out")),
    () => ({}),
    () => createScopedToken("alice", [1]),
  ];
  const alice = new Holdfast({ url: proxy.url, token: () => tokenResults.shift()() });
  await assert.rejects(alice.locks([1]), /Could not get a token: signed out/);
  await assert.rejects(alice.locks([1]), /Could not get a token: token must be/);
  assert.equal((await alice.call("GET /v1/me")).name, "alice");
});

test("a missing response throws Unreachable, and an abort throws the signal's reason", async () => {
  const alice = await createClient("alice");
  proxy.dropNextResponse("/me");
  await assert.rejects(alice.call("GET /v1/me"), Unreachable);
  service.suspend();
  await assert.rejects(alice.call("GET /v1/me", { timeoutMs: 50 }), Unreachable);
  await assert.rejects(alice.call("GET /v1/me", { signal: AbortSignal.timeout(50) }), {
    name: "TimeoutError",
  });
});
