// The implementation of `Holdfast.withLock`.

import { createNoResponseError, LockHeld, LockLost, Refused } from "./errors.js";
import { Deadline, DeadlineTimer, UNREACHABLE_TIMEOUT_MS } from "./time.js";

/** @import { Hold } from "./hold.js" */
/** @import { HoldState, LockGuard, Loss } from "./types.js" */

/**
 * Waits for `hold` to be granted, runs `work`, and always releases the hold.
 * @template T
 * @param {Hold} hold
 * @param {string} datasetId
 * @param {number} waitSeconds
 * @param {(guard: LockGuard) => T | Promise<T>} work
 */
export async function runWhileHeld(hold, datasetId, waitSeconds, work) {
  const lossController = new AbortController();
  let unsubscribe = () => {};
  function abortIfLost() {
    const loss = getLoss(hold.state);
    if (loss) lossController.abort(new LockLost(datasetId, loss));
  }
  function throwIfLost() {
    abortIfLost();
    lossController.signal.throwIfAborted();
  }
  try {
    await waitForGrant(hold, waitSeconds * 1000);
    unsubscribe = hold.subscribe(abortIfLost);
    throwIfLost();
    const result = await work({ signal: lossController.signal, check: throwIfLost });
    throwIfLost();
    return result;
  } catch (error) {
    // Node's built-in functions wrap a signal's abort reason in an `AbortError`.
    const wrapsLoss = error instanceof Error && error.cause instanceof LockLost;
    throw wrapsLoss && error.name === "AbortError" ? error.cause : error;
  } finally {
    unsubscribe();
    await hold.release();
  }
}

/**
 * Resolves when `hold` is granted. Rejects if the request is refused, if another holder remains
 * after `waitMs`, or if the service stays unreachable.
 * @param {Hold} hold
 * @param {number} waitMs
 * @returns {Promise<void>}
 */
function waitForGrant(hold, waitMs) {
  const waitDeadline = new Deadline(waitMs);
  const retryDeadline = new Deadline(waitMs + UNREACHABLE_TIMEOUT_MS);
  /** @type {PromiseWithResolvers<void>} */
  const { promise, resolve, reject } = Promise.withResolvers();
  const timer = new DeadlineTimer(checkState);
  function checkState() {
    const { state } = hold;
    if (state.status === "waiting") {
      if (waitDeadline.hasPassed) reject(new LockHeld(state.lock));
    } else if (state.status !== "acquiring") resolve();
    else if (state.error instanceof Refused) reject(state.error);
    else if (retryDeadline.hasPassed) reject(state.error ?? createNoResponseError());
    timer.schedule(waitDeadline.hasPassed ? retryDeadline : waitDeadline);
  }
  const unsubscribe = hold.subscribe(checkState);
  return promise.finally(() => {
    unsubscribe();
    timer.cancel();
  });
}

/**
 * Returns the loss that `state` shows, or null. An outage is not a loss until the lease ends.
 * @param {HoldState} state
 * @returns {Loss | null}
 */
function getLoss(state) {
  if (state.status === "held") return null;
  if (state.status === "unknown") return state.leaseEnded ? { reason: "lapsed", by: null } : null;
  return state.status === "lost" ? state : { reason: "forced", by: null };
}
