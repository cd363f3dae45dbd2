// Tells tabs that close at the same moment about each other. Each tab's process caches
// localStorage, so both would still see the other's hold there, and neither would release the lock.
// Chromium orders cookie reads and writes across processes, so if each tab writes a cookie and then
// reads the cookies, at least one of them sees the other's.

import { isBrowserPage } from "./page.js";

const COOKIE_PREFIX = "holdfast-closed-";
// Long enough for a change to localStorage to reach every tab.
const COOKIE_TTL_SECONDS = 10;

/** Identifies this page among the site's tabs. */
export const PAGE_ID = Math.random().toString(36).slice(2);

let hasCookie = false;

export function markPageClosed() {
  hasCookie = true;
  writeCookie(COOKIE_TTL_SECONDS);
}

/** Reverts `markPageClosed`, for a page that was restored from the back-forward cache. */
export function markPageOpen() {
  if (hasCookie) writeCookie(0);
  hasCookie = false;
}

/** @param {string | undefined} pageId */
export function isOtherPageClosed(pageId) {
  try {
    return (
      isBrowserPage && pageId !== PAGE_ID && document.cookie.includes(`${COOKIE_PREFIX}${pageId}=`)
    );
  } catch {
    // A sandboxed frame may not read cookies.
    return false;
  }
}

/** @param {number} ttlSeconds */
function writeCookie(ttlSeconds) {
  try {
    // biome-ignore lint/suspicious/noDocumentCookie: a closing page cannot await the Cookie Store API.
    document.cookie = `${COOKIE_PREFIX}${PAGE_ID}=1; Max-Age=${ttlSeconds}; Path=/; SameSite=Strict`;
  } catch {
    // A sandboxed frame may not write cookies.
  }
}
