// Measures how long the person who has a hold has been idle.

import { Deadline } from "./time.js";

/** @import { CrossTabRegistry } from "./cross-tab-registry.js" */

/** The time of the last activity on one dataset, in this tab or any other. */
export class ActivityTracker {
  #registry;
  #lastActivity = new Deadline(0);
  /** @type {number | undefined} The registry's `activeAt` when it was last read or written. */
  #sharedActiveAt;

  /**
   * Opening a hold is its first activity.
   * @param {CrossTabRegistry} registry
   * @param {number} idleTimeoutMs May be `Infinity`.
   */
  constructor(registry, idleTimeoutMs) {
    this.#registry = registry;
    this.idleTimeoutMs = idleTimeoutMs;
    this.recordActivity();
  }

  /** @param {number} [minIntervalMs] Nothing is recorded within this time of the last activity. */
  recordActivity(minIntervalMs = 0) {
    if (minIntervalMs > 0 && this.#lastActivity.elapsedMs < minIntervalMs) return;
    this.#lastActivity = new Deadline(0);
    this.#sharedActiveAt = Date.now();
    this.#registry.activeAt = this.#sharedActiveAt;
  }

  /** The time since the last activity, including any time that the computer slept. */
  get idleMs() {
    const { activeAt } = this.#registry;
    // Each shared value is converted only once, so that one in the future, after the wall clock was
    // set back, does not count as continuous activity.
    if (activeAt !== undefined && activeAt !== this.#sharedActiveAt) {
      this.#sharedActiveAt = activeAt;
      const sharedIdleMs = Math.max(Date.now() - activeAt, 0);
      if (sharedIdleMs < this.#lastActivity.elapsedMs) {
        this.#lastActivity = new Deadline(-sharedIdleMs);
      }
    }
    return this.#lastActivity.elapsedMs;
  }

  get isIdle() {
    // The first comparison avoids reading localStorage on every render.
    return this.#lastActivity.elapsedMs >= this.idleTimeoutMs && this.idleMs >= this.idleTimeoutMs;
  }
}
