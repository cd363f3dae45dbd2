// Placeholders for missing content. An empty result and an unknown result must never look alike.

import { Unreachable } from "../service/client.js";
import { createElement } from "./dom.js";

/** @import { LiveLocks } from "../service/live-locks.js" */

/**
 * @param {string} title
 * @param {string} detail
 */
export function createEmptyNotice(title, detail) {
  return createNotice("empty", title, detail);
}

export function createLoadingNotice() {
  return createNotice("loading", "Loading…");
}

/** @param {Error} error */
export function createErrorNotice(error) {
  return error instanceof Unreachable
    ? createNotice("error", "Cannot reach the service", error.message, "The console keeps trying.")
    : createNotice("error", "This cannot be shown", error.message);
}

/**
 * Returns `emptyNotice` only while the watch is live, and otherwise an error or loading notice.
 * @param {LiveLocks} locks
 * @param {HTMLElement} emptyNotice
 */
export function selectNotice(locks, emptyNotice) {
  if (locks.isLive) return emptyNotice;
  return locks.error ? createErrorNotice(locks.error) : createLoadingNotice();
}

/**
 * @param {"empty" | "loading" | "error"} kind
 * @param {string} title
 * @param {string[]} details
 */
function createNotice(kind, title, ...details) {
  const lines = details.map((detail) => createElement("p", {}, detail));
  return createElement(
    "div",
    { class: `notice ${kind}`, role: "status" },
    createElement("strong", {}, title),
    ...lines,
  );
}
