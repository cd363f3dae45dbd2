// Deadlines and timers that stay correct when the computer sleeps, the process is paused or a tab
// is throttled.

// `setTimeout` does not count the time that the computer sleeps, so a deadline is checked at least
// this often.
const MAX_TIMER_DELAY_MS = 1000;
const INITIAL_RETRY_DELAY_MS = 250;
const MAX_RETRY_DELAY_MS = 5000;

/** How long a caller waits while an unreachable service is retried. It covers a restart. */
export const UNREACHABLE_TIMEOUT_MS = 15_000;

/**
 * A point in time, which has passed once either clock reaches it: the monotonic clock may stop
 * during sleep, and the wall clock can be set back.
 */
export class Deadline {
  #wallClockMs;
  #monotonicMs;

  /** @param {number} durationMs The time from now until the deadline. */
  constructor(durationMs) {
    this.#wallClockMs = Date.now() + durationMs;
    this.#monotonicMs = performance.now() + durationMs;
  }

  get remainingMs() {
    return Math.min(this.#wallClockMs - Date.now(), this.#monotonicMs - performance.now());
  }

  /** The time since the deadline passed. */
  get elapsedMs() {
    return -this.remainingMs;
  }

  get hasPassed() {
    return this.remainingMs <= 0;
  }
}

/** Calls `onDeadline` when the deadline that was last scheduled has passed. */
export class DeadlineTimer {
  #onDeadline;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /** @param {() => void} onDeadline */
  constructor(onDeadline) {
    this.#onDeadline = onDeadline;
  }

  /** @param {Deadline} deadline */
  schedule(deadline) {
    this.cancel();
    const checkDeadline = () => (deadline.hasPassed ? this.#onDeadline() : this.schedule(deadline));
    this.#timer = setTimeout(
      checkDeadline,
      Math.max(Math.min(deadline.remainingMs, MAX_TIMER_DELAY_MS), 0),
    );
  }

  cancel() {
    clearTimeout(this.#timer);
  }
}

/**
 * Resolves after `durationMs`, or rejects when `signal` aborts.
 * @param {number} durationMs
 * @param {AbortSignal} [signal]
 * @returns {Promise<void>}
 */
export function sleep(durationMs, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const timer = new DeadlineTimer(() => {
      signal?.removeEventListener("abort", handleAbort);
      resolve();
    });
    function handleAbort() {
      timer.cancel();
      reject(signal?.reason);
    }
    signal?.addEventListener("abort", handleAbort, { once: true });
    timer.schedule(new Deadline(durationMs));
  });
}

/**
 * Resolves after `durationMs`, but does not keep a Node.js process running.
 * @param {number} durationMs
 * @returns {Promise<void>}
 */
export function sleepInBackground(durationMs) {
  return new Promise((resolve) => {
    /** @type {any} A number in a browser, and a `Timeout` in Node.js. */
    const timer = setTimeout(resolve, durationMs);
    timer.unref?.();
  });
}

/**
 * Returns an exponential backoff with jitter, so that clients do not all reconnect at once after a
 * restart.
 * @param {number} failureCount The number of consecutive failures before the latest one.
 */
export function getRetryDelayMs(failureCount) {
  return (
    Math.min(INITIAL_RETRY_DELAY_MS * 2 ** failureCount, MAX_RETRY_DELAY_MS) *
    (0.5 + Math.random() / 2)
  );
}
