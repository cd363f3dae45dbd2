// Times a page of 1,000 locks through the library, beside a bare fetch of the same.
// HOLDFAST_TOKEN must be an agent's or an admin's. It locks 1,000 unused ids while it runs.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { Holdfast } from "../src/index.js";

const ROW_COUNT = 1000;
const [WARM_UP_ROUNDS, MEASURED_ROUNDS] = [50, 300];
const { HOLDFAST_URL: url, HOLDFAST_TOKEN: token } = process.env;
if (!url || !token) {
  console.error("time-page: set HOLDFAST_URL and HOLDFAST_TOKEN");
  process.exit(2);
}

const holdfast = new Holdfast({ url, token });
const datasetIds = Array.from({ length: ROW_COUNT }, (_, index) => 9_000_000_000 + index);

/**
 * @param {string} route
 * @param {object} body
 */
function postJson(route, body) {
  const init = { method: "POST", headers: { Authorization: `Bearer ${token}` } };
  const routeUrl = `${url.replace(/\/$/, "")}/v1/datasets/curation/locks/${route}`;
  return fetch(routeUrl, { ...init, body: JSON.stringify(body) });
}

/** The benchmark cases. Each returns the number of locks that it read. */
const CASES = {
  "query, fetch": async () => {
    const { data } = await (await postJson("query", { datasetIds })).json();
    return Object.keys(data).length;
  },
  "query, library": async () => (await holdfast.locks(datasetIds)).size,
  "first snapshot, fetch": async () => {
    const { body } = await postJson("watch", { datasetIds, renewals: false });
    let text = "";
    for await (const chunk of body.pipeThrough(new TextDecoderStream())) {
      text += chunk;
      if (text.endsWith("\n\n")) break;
    }
    return Object.keys(JSON.parse(text.slice(text.indexOf("{"))).data).length;
  },
  "first snapshot, library": () => {
    const watch = holdfast.watch(datasetIds);
    return new Promise((resolve, reject) => {
      watch.subscribe(({ status, error, lastKnown }) => {
        if (status === "live") resolve(lastKnown.size);
        if (error) reject(error);
      });
    }).finally(() => watch.close());
  },
};

const runId = `time-page-${randomUUID()}`;
const durationsByCase = new Map(Object.keys(CASES).map((name) => [name, []]));
try {
  await holdfast.call("POST /v1/datasets/curation/locks", {
    query: { runId },
    body: { datasetIds },
  });
  for (let round = -WARM_UP_ROUNDS; round < MEASURED_ROUNDS; round++) {
    // Shuffle the cases each round, so that none always pays for another's cleanup.
    for (const [name, readLocks] of Object.entries(CASES).sort(() => Math.random() - 0.5)) {
      const startedAt = performance.now();
      assert.equal(await readLocks(), ROW_COUNT);
      if (round >= 0) durationsByCase.get(name).push(performance.now() - startedAt);
    }
  }
} finally {
  await holdfast.call("POST /v1/runs/{runId}/release", { path: { runId } });
}

console.log(`${ROW_COUNT} locks, ${MEASURED_ROUNDS} rounds, Node ${process.version}`);
for (const [name, durations] of durationsByCase) {
  durations.sort((left, right) => left - right);
  const formatQuantile = (quantile) =>
    `${durations[Math.floor(MEASURED_ROUNDS * quantile)].toFixed(2)} ms`;
  console.log(
    `${name.padEnd(24)} median ${formatQuantile(0.5)}, 95th percentile ${formatQuantile(0.95)}`,
  );
}
