// Forms that display their errors, and form fields.

import { Unreachable } from "../service/client.js";
import { createElement } from "./dom.js";

/** @import { Attributes, Child } from "./dom.js" */

let fieldCount = 0;

/**
 * A form that runs one `submit` at a time, and shows what it throws above the `buttons`.
 * @param {{ fields: Child[], buttons?: Child, submit: () => unknown, error?: string }} parts
 */
export function createForm({ fields, buttons, submit, error }) {
  const message = createElement("p", { class: "form-error", role: "alert" }, error);
  const element = createElement("form", {}, ...fields, message, buttons);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    message.textContent = "";
    try {
      await submit();
    } catch (failure) {
      message.textContent = describeError(/** @type {Error} */ (failure));
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}

/**
 * A single input with its button beside it.
 * @param {HTMLInputElement} input
 * @param {(text: string) => void} onLookUp
 */
export function createLookupForm(input, onLookUp) {
  const row = createElement(
    "div",
    { class: "toolbar" },
    input,
    createElement("button", {}, "Look up"),
  );
  return createForm({ fields: [row], submit: () => onLookUp(input.value) });
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} [hint]
 */
export function createField(label, control, hint) {
  control.id = `field-${++fieldCount}`;
  const hintId = `${control.id}-hint`;
  if (hint) control.setAttribute("aria-describedby", hintId);
  return createElement(
    "div",
    { class: "field" },
    createElement("label", { for: control.id }, label),
    control,
    hint && createElement("small", { id: hintId, class: "muted" }, hint),
  );
}

const NO_AUTOCORRECT = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/** @param {Attributes} [attributes] */
export function createTextInput(attributes) {
  return createElement("input", { ...NO_AUTOCORRECT, ...attributes });
}

/** @param {string} placeholder */
export function createListInput(placeholder) {
  const input = createElement("textarea", { ...NO_AUTOCORRECT, rows: 3, placeholder });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    input.form?.requestSubmit();
  });
  return input;
}

/** @param {Error} error */
function describeError(error) {
  if (!(error instanceof Unreachable)) return error.message;
  return `Cannot reach the service. ${error.message}`;
}

/**
 * Returns the message for a failed write. A write that got no response may still have been applied.
 * @param {Error} error
 */
export function describeWriteError(error) {
  if (!(error instanceof Unreachable)) return error.message;
  return `The outcome is unknown: check before you try again. ${error.message}`;
}
