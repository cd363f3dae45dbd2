// Notifies the user, on any page, when they lose a lock. The service keeps no history, so this
// compares the current locks with a snapshot that is kept in localStorage between visits.

import { excludeLockIds, getDatasetIds } from "../../service/datasets.js";
import { formatNameList } from "../../ui/format.js";
import { showWarning } from "../../ui/toast.js";
import { describeDatasets } from "./describe.js";

/** @import { Lock } from "../../service/client.js" */
/** @import { Session } from "../../service/session.js" */

/**
 * The user's locks by dataset id. `until` is the expiry, or null unless the user holds the lock in
 * person.
 * @typedef {Record<string, { stolenAt: string | null, until: string | null }>} LockSnapshot
 */

/** A lock that ends within this time of its expiry counts as expired, not as force-released. */
const CLOCK_TOLERANCE_MS = 500;
const MAX_STORED_WARNINGS = 20;

const LOSS_MESSAGES = {
  expired: "has expired",
  forced: "was force-released, or released from elsewhere",
  ended: "has ended. Your run still holds it",
  away: "expired or was released while you were away",
};

/** @type {Set<string>} The datasets that the user is releasing from this tab. */
const pendingReleaseIds = new Set();

/**
 * Runs `release`, and keeps the locks that it releases from being reported as lost.
 * @param {Session} session
 * @param {Lock[]} locks
 * @param {() => Promise<Lock[]>} release Returns the locks that it ended.
 */
export async function releaseWithoutLossWarning({ me }, locks, release) {
  const ownIds = getDatasetIds(locks.filter((lock) => isHeldInPerson(lock, me.name)));
  for (const id of ownIds) pendingReleaseIds.add(id);
  /** @type {Lock[]} */
  let releasedLocks = [];
  try {
    releasedLocks = await release();
    return releasedLocks;
  } finally {
    for (const id of excludeLockIds(ownIds, releasedLocks)) pendingReleaseIds.delete(id);
  }
}

/** @param {Session} session */
export function startLossWarnings({ locks, clock, me, signal }) {
  const storageKey = `holdfast.seen ${location.pathname} ${me.name}`;
  /** @type {LockSnapshot} */
  let snapshot = {};
  let wasAway = true;
  pendingReleaseIds.clear();
  const addWarning = restoreWarnings(`holdfast.losses ${location.pathname} ${me.name}`);

  /** @param {string} id */
  function classifyLoss(id) {
    const lock = locks.heldLocks.get(id);
    const { stolenAt = null, until = null } = snapshot[id] ?? {};
    const hasEnded = until !== null && !(lock && isHeldInPerson(lock, me.name));
    const wasExpected = hasEnded && pendingReleaseIds.delete(id);
    // A run that steals from its own person has the same holder name, so only `stolenAt` identifies
    // a new steal.
    if (lock?.stolenFrom === me.name && lock.stolenAt !== stolenAt) return "taken";
    if (!hasEnded || wasExpected) return null;
    if (wasAway) return "away";
    // `until` may be the expiry of the run's hold, so it does not show why the person's hold ended.
    if (lock?.lockedBy === me.name) return "ended";
    return clock.getMsUntil(until) < CLOCK_TOLERANCE_MS ? "expired" : "forced";
  }

  function reportLosses() {
    wasAway ||= !locks.isLive;
    if (!locks.isLive) return;
    // Reload the snapshot, because another tab may have reported the losses in the meantime.
    if (wasAway) snapshot = JSON.parse(localStorage.getItem(storageKey) ?? "null") ?? snapshot;
    const newSnapshot = selectUserLocks(me.name, locks.heldLocks.values());
    for (const [loss, ids] of Map.groupBy(
      Object.keys({ ...snapshot, ...newSnapshot }),
      classifyLoss,
    )) {
      const newHolders = formatNameList(
        ids.flatMap((id) => locks.heldLocks.get(id)?.lockedBy ?? []),
      );
      if (loss === "taken") {
        addWarning(`${newHolders} took over ${describeDatasets(ids)} from you.`);
      } else if (loss) {
        addWarning(`Your lock on ${describeDatasets(ids)} ${LOSS_MESSAGES[loss]}.`);
      }
    }
    snapshot = newSnapshot;
    wasAway = false;
    saveItems(storageKey, snapshot);
  }

  locks.addEventListener("change", reportLosses, { signal });
}

/**
 * Shows the warnings that were not dismissed before a reload or a sign-out. Returns a function that
 * shows and stores a new one.
 * @param {string} key
 */
function restoreWarnings(key) {
  /** @returns {string[]} */
  const readWarnings = () => JSON.parse(localStorage.getItem(key) ?? "[]");
  /** @param {string} message */
  const listOtherWarnings = (message) => readWarnings().filter((other) => other !== message);
  /** @param {string} message */
  function addWarning(message) {
    showWarning(message, () => saveItems(key, listOtherWarnings(message)));
    saveItems(key, [...listOtherWarnings(message), message].slice(-MAX_STORED_WARNINGS));
  }
  readWarnings().forEach(addWarning);
  return addWarning;
}

/**
 * @param {string} userName
 * @param {Iterable<Lock>} locks
 */
function selectUserLocks(userName, locks) {
  /** @type {LockSnapshot} */
  const snapshot = {};
  for (const lock of locks) {
    const until = isHeldInPerson(lock, userName) ? lock.expiresAt : null;
    if (until || lock.stolenFrom === userName) {
      snapshot[lock.datasetId] = { stolenAt: lock.stolenAt, until };
    }
  }
  return snapshot;
}

/**
 * @param {Lock} lock
 * @param {string} userName
 */
function isHeldInPerson(lock, userName) {
  return lock.lockedBy === userName && lock.inPerson;
}

/**
 * @param {string} key
 * @param {LockSnapshot | string[]} items
 */
function saveItems(key, items) {
  try {
    if (Object.keys(items).length > 0) return localStorage.setItem(key, JSON.stringify(items));
  } catch {
    // The storage is full. The old value is out of date, so it is removed.
  }
  localStorage.removeItem(key);
}
