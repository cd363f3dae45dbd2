// scripts/check-javascript compiles and runs this outside the checkout, on the packed library.

import assert from "node:assert/strict";
import { Holdfast, type Lock, Refused } from "holdfast-client";
import type { useHold } from "holdfast-client/react";

const { HOLDFAST_URL = "", HOLDFAST_TOKEN = "" } = process.env;
const holdfast = new Holdfast({ url: HOLDFAST_URL, token: HOLDFAST_TOKEN });

const lock: Lock | undefined = await holdfast.withLock(2n ** 62n, async () => {
  return (await holdfast.locks([2n ** 62n])).get("4611686018427387904");
});
assert.equal(lock?.lockedBy, "admin");

const freeLock = await holdfast.call("GET /v1/datasets/{id}/curation/lock", { path: { id: "7" } });
assert.equal(freeLock.datasetId satisfies string, "7");

// @ts-expect-error The spec has no such route.
await assert.rejects(holdfast.call("GET /v1/nothing"), Refused);
const query = { holder: "alice" };
// @ts-expect-error The spec has no such parameter.
await assert.rejects(holdfast.call("GET /v1/datasets/curation/locks/active", { query }), Refused);

export function getNewHolder(hold: ReturnType<typeof useHold>): string | null {
  // @ts-expect-error Only a lost hold has a reason.
  hold.reason;
  return hold.status === "lost" ? hold.by : null;
}
