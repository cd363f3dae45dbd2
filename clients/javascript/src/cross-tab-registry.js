// The service stores one lock for all holds with the same holder name, so those holds must agree on
// which of them releases it. They register in localStorage, because a closing tab cannot await
// anything and localStorage is the only shared storage with synchronous reads.

import { isOtherPageClosed, markPageOpen, PAGE_ID } from "./closed-pages.js";
import { isBrowserPage } from "./page.js";

const KEY_PREFIX = "holdfast hold ";
const RELEASE_MARKER_TTL_MS = 30_000;
const ACTIVITY_TTL_MS = 24 * 3600_000;
// Tabs that share their last activity reach the idle timeout within this time of each other.
const IDLE_TOLERANCE_MS = 50;

/**
 * @typedef {object} Entry A hold, a release marker or the last activity. Times are in Unix
 * milliseconds.
 * @property {number} until The entry's expiry.
 * @property {string} [holder] Set only for a hold.
 * @property {string} [pageId] The page that has the hold.
 * @property {number} [idleTimeoutMs] Set only for a hold that can become idle.
 * @property {number} [activeAt] Set only for the last activity.
 */

/**
 * @type {Map<string, Map<string, Entry>>} Entries by lock key, used where localStorage is
 * unavailable.
 */
const fallbackEntries = new Map();
let nextSweepAt = 0;

/** Tracks one dataset's holds and last activity, in this process and in every tab of this origin. */
export class CrossTabRegistry {
  #lockKey;
  #ownKey;
  #releaseKey;
  #activityKey;

  /**
   * @param {string} url
   * @param {string} datasetId
   * @param {string} [jobName] The `runId` or `agentName`, unless the hold is in person.
   */
  constructor(url, datasetId, jobName) {
    this.#lockKey = KEY_PREFIX + JSON.stringify([url, datasetId, jobName]);
    this.#ownKey = `${this.#lockKey} by ${Math.random().toString(36).slice(2)}`;
    this.#releaseKey = `${this.#lockKey} released`;
    this.#activityKey = `${this.#lockKey} active`;
  }

  /**
   * Registers this hold. The entry expires after `ttlMs`, in case the tab crashes.
   * @param {string} holder
   * @param {number} ttlMs
   * @param {number} [idleTimeoutMs]
   */
  registerHold(holder, ttlMs, idleTimeoutMs) {
    markPageOpen();
    writeEntry(this.#lockKey, this.#ownKey, {
      holder,
      until: Date.now() + ttlMs,
      pageId: PAGE_ID,
      idleTimeoutMs: Number.isFinite(idleTimeoutMs) ? idleTimeoutMs : undefined,
    });
  }

  unregisterHold() {
    writeEntry(this.#lockKey, this.#ownKey, null);
  }

  /**
   * Lists the other holds that need the lock under the name `holder`. A hold whose idle timeout has
   * passed is omitted, because a throttled or frozen tab unregisters late.
   * @param {string | undefined} holder If undefined, any other hold matches.
   */
  listOtherHolds(holder) {
    const idleMs = Date.now() - (this.activeAt ?? Date.now()) + IDLE_TOLERANCE_MS;
    return listLiveEntries(this.#lockKey)
      .flatMap(([key, entry]) => (key !== this.#ownKey && entry.holder ? entry : []))
      .filter((entry) => !holder || entry.holder === holder)
      .filter((entry) => idleMs < (entry.idleTimeoutMs ?? Infinity))
      .filter((entry) => !isOtherPageClosed(entry.pageId));
  }

  /** @returns {number | undefined} The last activity in any tab, in Unix milliseconds. */
  get activeAt() {
    return readEntry(this.#lockKey, this.#activityKey)?.activeAt;
  }

  set activeAt(activeAt) {
    sweepExpiredEntries();
    writeEntry(this.#lockKey, this.#activityKey, { activeAt, until: Date.now() + ACTIVITY_TTL_MS });
  }

  /** Whether a hold has sent a release that may still be in flight. */
  get isReleasing() {
    return listLiveEntries(this.#lockKey).some(([key]) => key === this.#releaseKey);
  }

  set isReleasing(isReleasing) {
    const entry = isReleasing ? { until: Date.now() + RELEASE_MARKER_TTL_MS } : null;
    writeEntry(this.#lockKey, this.#releaseKey, entry);
  }
}

/**
 * Stores `entry` under `key`, or deletes it if `entry` is null.
 * @param {string} lockKey
 * @param {string} key
 * @param {Entry | null} entry
 */
function writeEntry(lockKey, key, entry) {
  fallbackEntries.get(lockKey)?.delete(key);
  const isStored = tryWithStorage((storage) =>
    entry ? storage.setItem(key, JSON.stringify(entry)) : storage.removeItem(key),
  );
  if (entry && !isStored) {
    fallbackEntries.set(lockKey, (fallbackEntries.get(lockKey) ?? new Map()).set(key, entry));
  }
}

/**
 * @param {string} lockKey
 * @param {string} key
 */
function readEntry(lockKey, key) {
  let entry = fallbackEntries.get(lockKey)?.get(key);
  tryWithStorage((storage) => {
    entry ??= JSON.parse(storage.getItem(key) ?? "{}");
  });
  return entry;
}

/** @param {string} lockKey */
function listLiveEntries(lockKey) {
  sweepExpiredEntries();
  return [...(fallbackEntries.get(lockKey) ?? []), ...listStoredEntries(lockKey)].filter(isLive);
}

/** @param {[string, Entry]} keyAndEntry */
function isLive([, { until }]) {
  return until > Date.now();
}

/** @param {string} prefix */
function listStoredEntries(prefix) {
  /** @type {[string, Entry][]} */
  const entries = [];
  tryWithStorage((storage) => {
    for (const key of Object.keys(storage)) {
      if (key.startsWith(prefix)) entries.push([key, JSON.parse(storage.getItem(key) ?? "{}")]);
    }
  });
  return entries;
}

/**
 * Deletes expired entries. That reads every entry, so it runs at most once per
 * `RELEASE_MARKER_TTL_MS`.
 */
function sweepExpiredEntries() {
  if (Date.now() < nextSweepAt) return;
  nextSweepAt = Date.now() + RELEASE_MARKER_TTL_MS;
  for (const [lockKey, entries] of fallbackEntries) {
    if (![...entries].some(isLive)) fallbackEntries.delete(lockKey);
  }
  for (const [key] of listStoredEntries(KEY_PREFIX).filter((entry) => !isLive(entry))) {
    tryWithStorage((storage) => storage.removeItem(key));
  }
}

/**
 * Calls `callback` with localStorage. Returns false if that is missing, blocked or full.
 * @param {(storage: Storage) => void} callback
 */
function tryWithStorage(callback) {
  try {
    if (isBrowserPage) callback(localStorage);
    return isBrowserPage;
  } catch {
    return false;
  }
}
