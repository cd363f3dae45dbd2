// Toasts: messages about what has just happened.

import { suppressClicks } from "./click-suppression.js";
import { createElement, requireElement } from "./dom.js";
import { describeWriteError } from "./form.js";

const SUCCESS_TTL_MS = 6000;
const MAX_SUCCESS_TOASTS = 3;

const toastContainer = requireElement("#toasts");

/** @param {string} message */
export function showToast(message) {
  const element = addToast(message, "success");
  setTimeout(() => removeToast(element), SUCCESS_TTL_MS);
  const successes = toastContainer.querySelectorAll('[data-tone="success"]');
  if (successes.length > MAX_SUCCESS_TOASTS) removeToast(successes[0]);
}

/**
 * Shows a warning that stays until it is dismissed, however many messages follow.
 * @param {string} message
 * @param {() => void} [onDismissed]
 */
export function showWarning(message, onDismissed = () => {}) {
  addToast(message, "warning").querySelector("button")?.addEventListener("click", onDismissed);
}

/**
 * Shows a warning for a failed write.
 * @param {Error} error
 */
export function showWriteError(error) {
  showWarning(describeWriteError(error));
}

export function clearToasts() {
  toastContainer.replaceChildren();
}

/**
 * @param {string} message
 * @param {"success" | "warning"} tone
 */
function addToast(message, tone) {
  const dismissButton = createElement("button", { "aria-label": "Dismiss" }, "×");
  const element = createElement(
    "div",
    { class: "toast", "data-tone": tone },
    createElement("p", {}, message),
    dismissButton,
  );
  dismissButton.addEventListener("click", () => removeToast(element));
  toastContainer.append(element);
  toastContainer.scrollTop = toastContainer.scrollHeight;
  // Appending has moved the older toasts up.
  for (const button of toastContainer.querySelectorAll("button")) suppressClicks(button);
  return element;
}

/** @param {Element} element */
function removeToast(element) {
  if (element.isConnected && toastContainer.matches(":hover")) suppressClicks();
  element.remove();
}
