// A field whose text can be copied to the clipboard.

import { createButton } from "./controls.js";
import { createElement } from "./dom.js";

/**
 * Makes `source` read-only, and returns it with a Copy button and a status line.
 * @param {HTMLInputElement | HTMLTextAreaElement} source
 * @param {string} [hint]
 */
export function createCopyField(source, hint = "") {
  source.readOnly = true;
  source.addEventListener("focus", () => source.select());
  const statusLine = createElement("p", { class: "muted", role: "status" }, hint);
  async function copyToClipboard() {
    try {
      await navigator.clipboard.writeText(source.value);
      statusLine.textContent = `Copied. ${hint}`;
    } catch {
      // A page served over plain HTTP has no clipboard.
      source.focus();
      statusLine.textContent =
        "The browser did not allow copying. The text is selected: copy it yourself.";
    }
  }
  return [
    createElement(
      "div",
      { class: "toolbar copyable" },
      source,
      createButton("Copy", copyToClipboard),
    ),
    statusLine,
  ];
}
