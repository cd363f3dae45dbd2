// Polling, for the data that has no watch stream: features, jobs, tokens and read rights.

const POLL_INTERVAL_MS = 2000;

/**
 * Calls `load` now and every `POLL_INTERVAL_MS` until `signal` aborts. Returns a function that
 * reloads immediately and discards any response still in flight.
 * @template T
 * @param {{ load: () => Promise<T>, onLoaded: (value: T) => void, onError: (error: Error) => void }} callbacks
 * @param {AbortSignal} signal
 */
export function startPolling({ load, onLoaded, onError }, signal) {
  let latestGeneration = 0;

  async function restartPolling() {
    const generation = ++latestGeneration;
    const isCurrent = () => generation === latestGeneration && !signal.aborted;
    while (isCurrent()) {
      try {
        const value = await load();
        if (isCurrent()) onLoaded(value);
      } catch (error) {
        if (isCurrent()) onError(/** @type {Error} */ (error));
      }
      // Animation frames stop in a hidden tab, which pauses the polling.
      await new Promise((resolve) =>
        setTimeout(() => requestAnimationFrame(resolve), POLL_INTERVAL_MS),
      );
    }
  }

  restartPolling();
  return () => void restartPolling();
}
