// Every curation lock, kept current by the library's watch.

/** @import { Holdfast } from "./client.js" */

const CHANGE_EVENT_INTERVAL_MS = 100;

/**
 * Emits `change` at most once per `CHANGE_EVENT_INTERVAL_MS`, so that a large table can keep up.
 */
export class LiveLocks extends EventTarget {
  #watch;
  #isChangeScheduled = false;

  /**
   * @param {Holdfast} client
   * @param {AbortSignal} signal
   */
  constructor(client, signal) {
    super();
    this.#watch = client.watchAll({ renewals: true });
    this.#watch.subscribe(() => this.#scheduleChangeEvent());
    signal.addEventListener("abort", () => this.#watch.close());
  }

  /** Whether `held` is current. If not, it is what was last known. */
  get isLive() {
    return this.#watch.state.status === "live";
  }

  /** The error that ended the last connection attempt, or null. */
  get error() {
    return this.#watch.state.error;
  }

  /** The held locks, by dataset id. */
  get heldLocks() {
    return this.#watch.state.lastKnown;
  }

  reconnect() {
    this.#watch.reconnect();
  }

  #scheduleChangeEvent() {
    if (this.#isChangeScheduled) return;
    this.#isChangeScheduled = true;
    setTimeout(() => {
      this.#isChangeScheduled = false;
      this.dispatchEvent(new Event("change"));
    }, CHANGE_EVENT_INTERVAL_MS);
  }
}
