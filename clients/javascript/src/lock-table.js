// A watch's local copy of the held locks.

import { normalizeDatasetId } from "./ids.js";

/** @import { DatasetId, DatasetState, Lock, Schemas, WatchOptions } from "./types.js" */

const REFRESH_FIELDS = ["lastActiveAt", "expiresAt"];

/** @param {Schemas["Lock"]} lock */
export function toHeldLock(lock) {
  return lock.locked ? /** @type {Lock} */ (lock) : null;
}

/**
 * The held locks by dataset id. Each change creates a new map, so earlier states stay immutable.
 */
export class LockTable {
  /** @type {ReadonlyMap<string, Lock>} */
  heldLocks = new Map();
  #watchedIds;
  #ignoredFields;
  #kind;

  /**
   * @param {string[] | undefined} datasetIds
   * @param {WatchOptions} options
   */
  constructor(datasetIds, { renewals, kind }) {
    this.#watchedIds = new Set(datasetIds);
    this.#kind = kind;
    this.#ignoredFields = renewals ? [] : REFRESH_FIELDS;
  }

  /**
   * Replaces the contents with `locks`. Keeps the same map if nothing differs, so that polling
   * causes no render.
   * @param {Schemas["Lock"][]} snapshotLocks
   */
  applySnapshot(snapshotLocks) {
    // The route that polls a list of datasets has no `kind` parameter.
    const holdField = this.#kind === "job" ? "runHold" : "personHold";
    const locks = this.#kind ? snapshotLocks.filter((lock) => lock[holdField]) : snapshotLocks;
    const isUnchanged = (/** @type {Schemas["Lock"]} */ lock) =>
      this.#serializeLock(lock) === this.#serializeLock(this.heldLocks.get(lock.datasetId));
    if (locks.length === this.heldLocks.size && locks.every(isUnchanged)) return;
    this.heldLocks = new Map();
    this.applyChanges(locks);
  }

  /**
   * Returns `lock` as JSON for comparison, without the ignored fields of the lock and of its holds.
   * @param {Schemas["Lock"] | undefined} lock
   */
  #serializeLock(lock) {
    return JSON.stringify(lock, (key, value) =>
      this.#ignoredFields.includes(key) ? undefined : value,
    );
  }

  /**
   * Adds or replaces the held locks in `locks`, and removes the free ones.
   * @param {Schemas["Lock"][]} locks
   */
  applyChanges(locks) {
    const heldLocks = new Map(this.heldLocks);
    for (const lockState of locks) {
      const lock = toHeldLock(lockState);
      if (lock) heldLocks.set(lockState.datasetId, lock);
      else heldLocks.delete(lockState.datasetId);
    }
    this.heldLocks = heldLocks;
  }

  /**
   * Returns a function that looks a dataset up in the table's current contents.
   * @returns {(id: DatasetId) => DatasetState}
   */
  createLookup() {
    const { heldLocks } = this;
    return (datasetId) => {
      const id = normalizeDatasetId(datasetId);
      const lock = heldLocks.get(id);
      if (lock) return { status: "held", lock };
      // `watchAll` receives nothing about datasets outside its token's scope, so an absent dataset
      // is free only if the watch names it. With `kind`, a holder of the other kind may have it.
      return { status: this.#watchedIds.has(id) && !this.#kind ? "free" : "unknown" };
    };
  }
}
