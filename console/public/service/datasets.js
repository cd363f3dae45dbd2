// The routes for curation locks and runs.

import { getLatestTime } from "../ui/format.js";
import { splitIntoChunks } from "./chunks.js";

/** @import { Holdfast, Lock } from "./client.js" */

/**
 * @typedef {{ ttlMinutes: number, onBehalfOf?: string }} LeaseOptions A lease's length and holder.
 * @typedef {{ onBehalfOf?: string, runId?: string, kind?: "person" | "job" }} HoldSelector Selects the
 * person's or the run's hold.
 */

const MAX_IDS_PER_REQUEST = 50_000;

/**
 * Acquires the datasets. Returns the granted locks and the conflicting ones.
 * @param {Holdfast} client
 * @param {string[]} ids
 * @param {LeaseOptions & { steal?: boolean, ifHeldBy?: string, seenAt?: string }} query
 */
export async function acquireLocks(client, ids, query) {
  /** @type {Lock[]} */
  const grantedLocks = [];
  /** @type {Lock[]} */
  const conflictingLocks = [];
  for (const datasetIds of splitIntoChunks(ids, MAX_IDS_PER_REQUEST)) {
    const body = { datasetIds };
    const { data } = await client.call("POST /v1/datasets/curation/locks", { query, body });
    for (const { granted, lock } of Object.values(data)) {
      (granted ? grantedLocks : conflictingLocks).push(/** @type {Lock} */ (lock));
    }
  }
  return { grantedLocks, conflictingLocks };
}

/**
 * Steals each lock, unless it has a holder or a hold that `locks` does not show. Returns the current
 * locks of the datasets that were not stolen.
 * @param {Holdfast} client
 * @param {Lock[]} locks
 * @param {LeaseOptions} terms
 */
export async function stealLocks(client, locks, terms) {
  const seenAt = getLatestAcquireTime(locks);
  const refusedLocks = [];
  for (const [ifHeldBy, holderLocks] of Map.groupBy(locks, (lock) => lock.lockedBy)) {
    // Stealing from the same holder would only end that holder's run, so this acquires normally.
    const query =
      ifHeldBy === terms.onBehalfOf ? terms : { ...terms, steal: true, ifHeldBy, seenAt };
    const { conflictingLocks } = await acquireLocks(client, getDatasetIds(holderLocks), query);
    refusedLocks.push(conflictingLocks);
  }
  return refusedLocks.flat();
}

/**
 * Refreshes each hold with its previous lease length. Returns the refreshed locks.
 * @param {Holdfast} client
 * @param {Lock[]} locks
 */
export async function refreshLocks(client, locks) {
  const refreshedLocks = [];
  for (const { selector, ids } of groupByHold(locks)) {
    refreshedLocks.push(await sendRefresh(client, ids, selector));
  }
  return refreshedLocks.flat();
}

/**
 * Releases one hold of each lock. Returns the locks whose hold had not already ended.
 * @param {Holdfast} client
 * @param {Lock[]} locks
 */
export async function releaseLocks(client, locks) {
  /** @type {Record<string, boolean>} */
  const isReleasedById = {};
  for (const { selector, ids } of groupByHold(locks)) {
    for (const datasetIds of splitIntoChunks(ids, MAX_IDS_PER_REQUEST)) {
      const request = { query: selector, body: { datasetIds } };
      const { data } = await client.call("POST /v1/datasets/curation/locks/release", request);
      Object.assign(isReleasedById, data);
    }
  }
  return locks.filter((lock) => isReleasedById[lock.datasetId]);
}

/**
 * Force-releases each lock, unless it has a hold that `locks` does not show. Returns the released
 * locks.
 * @param {Holdfast} client
 * @param {Lock[]} locks
 */
export async function forceReleaseLocks(client, locks) {
  const seenAt = getLatestAcquireTime(locks);
  const releasedLocks = [];
  for (const [lockedBy, holderLocks] of Map.groupBy(locks, (lock) => lock.lockedBy)) {
    for (const chunk of splitIntoChunks(holderLocks, MAX_IDS_PER_REQUEST)) {
      const request = { query: { lockedBy, seenAt }, body: { datasetIds: getDatasetIds(chunk) } };
      const { data } = await client.call("POST /v1/admin/datasets/curation/locks/release", request);
      releasedLocks.push(chunk.filter((lock) => data[lock.datasetId].released));
    }
  }
  return releasedLocks.flat();
}

/**
 * Releases a run's locks, and returns their number.
 * @param {Holdfast} client
 * @param {string} runId
 */
export async function releaseRun(client, runId) {
  return (await client.call("POST /v1/runs/{runId}/release", { path: { runId } })).data.length;
}

/** @param {Lock[]} locks */
export function getDatasetIds(locks) {
  return locks.map((lock) => lock.datasetId);
}

/**
 * Returns the `ids` that are not the dataset of any of `locks`.
 * @param {string[]} ids
 * @param {Lock[]} locks
 */
export function excludeLockIds(ids, locks) {
  const excludedIds = new Set(getDatasetIds(locks));
  return ids.filter((id) => !excludedIds.has(id));
}

/**
 * Returns the time at which the newest hold in `locks` was acquired. As `seenAt`, it spares every
 * hold that was acquired after `locks` were displayed, such as a restarted job's under the same
 * holder name.
 * @param {Lock[]} locks
 */
function getLatestAcquireTime(locks) {
  const holds = locks.flatMap(({ personHold, runHold }) =>
    [personHold ?? [], runHold ?? []].flat(),
  );
  return getLatestTime(holds.map((hold) => hold.lockedAt));
}

/**
 * @param {Holdfast} client
 * @param {string[]} ids
 * @param {HoldSelector} query
 */
async function sendRefresh(client, ids, query) {
  const locks = [];
  for (const datasetIds of splitIntoChunks(ids, MAX_IDS_PER_REQUEST)) {
    const body = { datasetIds };
    const { data } = await client.call("POST /v1/datasets/curation/locks/refresh", { query, body });
    locks.push(Object.values(data).flatMap(({ refreshed, lock }) => (refreshed ? lock : [])));
  }
  return /** @type {Lock[]} */ (locks.flat());
}

/** @param {Lock[]} locks */
function groupByHold(locks) {
  const groups = Map.groupBy(locks, (lock) => JSON.stringify(getHoldSelector(lock))).values();
  return Array.from(groups, (group) => ({
    selector: getHoldSelector(group[0]),
    ids: getDatasetIds(group),
  }));
}

/**
 * Selects the person's hold if there is one, and otherwise the run's.
 * @param {Lock} lock
 * @returns {HoldSelector}
 */
function getHoldSelector({ lockedBy, inPerson, runId }) {
  if (inPerson) return { onBehalfOf: lockedBy, kind: "person" };
  return { onBehalfOf: lockedBy, ...(runId ? { runId } : { kind: "job" }) };
}
