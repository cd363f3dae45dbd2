// Helpers for abort signals.

/**
 * Returns a controller whose signal also aborts with `parentSignal`. Abort it when it is no longer
 * needed, so that its listeners can be garbage collected.
 * @param {AbortSignal} [parentSignal]
 * @returns {AbortController}
 */
export function createChildController(parentSignal) {
  const controller = new AbortController();
  if (!parentSignal) return controller;
  const signal = AbortSignal.any([parentSignal, controller.signal]);
  return { signal, abort: (reason) => controller.abort(reason) };
}

/**
 * Returns a promise that settles like `promise`, or rejects as soon as `signal` aborts.
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal} signal
 * @returns {Promise<T>}
 */
export function raceWithSignal(promise, signal) {
  return new Promise((resolve, reject) => {
    const handleAbort = () => reject(signal.reason);
    if (signal.aborted) handleAbort();
    signal.addEventListener("abort", handleAbort, { once: true });
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", handleAbort));
  });
}
