// Page visibility, lifecycle and input events. Outside a browser page, these functions do nothing.

export const isBrowserPage = typeof document !== "undefined";

// `scroll` is omitted, because scripts and layout changes cause it too.
const INPUT_EVENT_TYPES = ["keydown", "input", "pointerdown", "pointermove", "click", "wheel"];

export function isPageHidden() {
  return isBrowserPage && document.hidden;
}

/**
 * @param {"visibilitychange" | "online" | "pagehide" | "pageshow"} type
 * @param {() => void} listener
 * @param {AbortSignal} signal
 */
export function addPageListener(type, listener, signal) {
  if (!isBrowserPage) return;
  (type === "visibilitychange" ? document : window).addEventListener(type, listener, { signal });
}

/**
 * Calls `listener` on the user's input anywhere in the page, even if a handler stops the event's
 * propagation. Events that a script dispatches are ignored.
 * @param {() => void} listener
 * @param {AbortSignal} signal
 */
export function addInputListener(listener, signal) {
  if (!isBrowserPage) return;
  const options = { capture: true, passive: true, signal };
  for (const type of INPUT_EVENT_TYPES) {
    window.addEventListener(type, (event) => event.isTrusted && listener(), options);
  }
}
