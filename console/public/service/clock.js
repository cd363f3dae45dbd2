// Estimates the database's time. This computer's clock may be wrong, so it is used only to measure
// intervals.

/** @import { Holdfast } from "./client.js" */

const TICK_INTERVAL_MS = 1000;
const JUMP_THRESHOLD_MS = 2000;
const SLOW_ROUND_TRIP_MS = 1000;

/**
 * Emits `tick` every second, or `jump` if the local clocks have diverged and it must be
 * synchronised again.
 */
export class Clock extends EventTarget {
  #client;
  #offsetMs = 0;

  /** @param {Holdfast} client */
  constructor(client) {
    super();
    this.#client = client;
  }

  /** @param {AbortSignal} signal */
  startTicking(signal) {
    // `performance.now()` may stop while the computer sleeps and `Date.now()` does not, so a change
    // in their difference reveals a sleep.
    let lastSkewMs = Date.now() - performance.now();
    const timer = setInterval(() => {
      const skewMs = Date.now() - performance.now();
      this.dispatchEvent(
        new Event(Math.abs(skewMs - lastSkewMs) > JUMP_THRESHOLD_MS ? "jump" : "tick"),
      );
      lastSkewMs = skewMs;
    }, TICK_INTERVAL_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  async synchronise() {
    // The offset's error is up to half the round trip, so a slow measurement is repeated once.
    if ((await this.#measureOffset()) > SLOW_ROUND_TRIP_MS) await this.#measureOffset();
  }

  /** Returns the database's current time, in Unix milliseconds. */
  getTimeMs() {
    return performance.now() + this.#offsetMs;
  }

  /**
   * Returns the milliseconds from now until the timestamp `time`, which are negative if it has
   * passed.
   * @param {string} time
   */
  getMsUntil(time) {
    return Date.parse(time) - this.getTimeMs();
  }

  /** Updates the offset, and returns the request's round-trip time in milliseconds. */
  async #measureOffset() {
    const sentAt = performance.now();
    const { now } = await this.#client.call("GET /v1/time");
    const roundTripMs = performance.now() - sentAt;
    this.#offsetMs = Date.parse(now) - (sentAt + roundTripMs / 2);
    return roundTripMs;
  }
}
