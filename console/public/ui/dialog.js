// Modal dialogs. The browser keeps the focus inside, closes them on Escape and returns the focus.

import { suppressClicks } from "./click-suppression.js";
import { createButton } from "./controls.js";
import { createElement, requireElement } from "./dom.js";
import { createForm, describeWriteError } from "./form.js";
import { showWriteError } from "./toast.js";

/** @import { Child } from "./dom.js" */

/**
 * @template T
 * @typedef {object} FormDialogOptions
 * @property {string} title
 * @property {Child[]} body
 * @property {string} confirmLabel The label of the submit button.
 * @property {"primary" | "danger"} [tone]
 * @property {() => Promise<T>} submit If it throws, the dialog stays open and shows the error.
 * @property {(result: T) => void} [onDone] Runs once the dialog has closed.
 */

/**
 * @template T
 * @param {FormDialogOptions<T>} options
 */
export function showFormDialog({ title, body, confirmLabel, tone = "primary", submit, onDone }) {
  // Cancel comes first, so that it has the focus in a dialog with no fields.
  const cancelButton = createButton("Cancel", () => closeDialog(dialog));
  const progress = createElement("small", { class: "muted", role: "status" });
  const buttons = createElement(
    "footer",
    {},
    progress,
    cancelButton,
    createElement("button", { class: `solid ${tone}` }, confirmLabel),
  );

  /**
   * A sent request cannot be cancelled, so the dialog cannot be either until the response arrives.
   * @param {boolean} isPending
   */
  function setPending(isPending) {
    cancelButton.disabled = isPending;
    dialog.setAttribute("closedby", isPending ? "none" : "closerequest");
    progress.textContent = isPending ? "Sent. Waiting for the response…" : "";
  }

  async function submitAndClose() {
    setPending(true);
    try {
      const result = await submit();
      closeDialog(dialog);
      onDone?.(result);
    } catch (failure) {
      const error = /** @type {Error} */ (failure);
      // A browser without `closedby` closes the dialog on a second Escape.
      if (!dialog.open) showWriteError(error);
      throw new Error(describeWriteError(error));
    } finally {
      setPending(false);
    }
  }

  const dialog = openDialog(title, createForm({ fields: body, buttons, submit: submitAndClose }));
  dialog.addEventListener("cancel", (event) => cancelButton.disabled && event.preventDefault());
}

/**
 * @param {string} title
 * @param {Child[]} body
 */
export function showMessageDialog(title, ...body) {
  const doneButton = createButton("Done", () => closeDialog(dialog), "primary");
  const dialog = openDialog(title, ...body, createElement("footer", {}, doneButton));
}

/**
 * @param {string} title
 * @param {Child[]} content
 */
function openDialog(title, ...content) {
  const dialog = createElement(
    "dialog",
    { "aria-label": title },
    createElement("h2", {}, title),
    ...content,
  );
  dialog.addEventListener("close", () => dialog.remove());
  // Otherwise the auto-repeat of a held Enter key would confirm the dialog that it opened.
  dialog.addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter") event.preventDefault();
  });
  // The dialog is inside #app, so that signing out removes it.
  requireElement("#app").append(dialog);
  dialog.showModal();
  suppressClicks();
  return dialog;
}

/** @param {HTMLDialogElement} dialog */
function closeDialog(dialog) {
  dialog.close();
  suppressClicks();
}
