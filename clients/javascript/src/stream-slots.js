// Limits the watch streams of a site's tabs. A browser opens six connections to a host for all tabs
// together, and each stream occupies one. So the tabs share `MAX_STREAMS` slots, implemented as Web
// Locks, and a watch without a slot polls. One stream cannot serve all tabs, because their tokens
// may have different scopes.

import { isBrowserPage, isPageHidden } from "./page.js";

const MAX_STREAMS = 3;

/**
 * Runs `readStream` if a slot is free. Returns whether it ran.
 * @param {string} url
 * @param {() => Promise<void>} readStream
 * @param {{ isExpensiveToPoll: boolean }} options
 */
export async function runInStreamSlot(url, readStream, { isExpensiveToPoll }) {
  const runStream = () => readStream().then(() => true);
  if (!isBrowserPage) return runStream();
  if (isPageHidden()) return false;
  // Without Web Locks the streams cannot be counted, so only a watch that is expensive to poll
  // streams.
  if (!(await hasWebLocks())) return isExpensiveToPoll && runStream();
  for (let slot = 0; slot < MAX_STREAMS; slot++) {
    const name = `holdfast stream ${slot} ${new URL(url).origin}`;
    const hasRun = await navigator.locks.request(
      name,
      { ifAvailable: true },
      (webLock) => webLock && runStream(),
    );
    if (hasRun) return true;
  }
  return false;
}

/** Web Locks exist only in a secure context, and are denied where the site's data is blocked. */
function hasWebLocks() {
  return navigator.locks?.request("holdfast", { ifAvailable: true }, () => true).catch(() => false);
}
