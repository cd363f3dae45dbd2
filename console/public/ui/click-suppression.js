// Suppresses clicks on elements that have just appeared or moved, because the user aimed at what
// was there before.

// This is longer than a double click, and than the time a user needs to notice a change.
const SUPPRESSION_MS = 600;

/**
 * Makes `element` ignore the pointer for `SUPPRESSION_MS`. The keyboard is unaffected, because the
 * focus moves with its element.
 * @param {Element} element
 */
export function suppressClicks(element = document.body) {
  element.animate({ pointerEvents: ["none", "none"] }, SUPPRESSION_MS);
}

// A suppressed click reaches the root element, where it would move the focus out of a dialog.
document.addEventListener("mousedown", (event) => {
  if (event.target === document.documentElement) event.preventDefault();
});
