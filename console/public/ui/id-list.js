// A field for pasted ids, with a preview of how they are parsed.

import { createElement, updateChildren } from "./dom.js";
import { createField, createListInput } from "./form.js";
import { formatCount, formatNumber } from "./format.js";

const MAX_PREVIEW_IDS = 500;

/**
 * @param {{ label: string, placeholder: string, hint: string }} texts
 * @param {(text: string) => string[]} parseIds
 */
export function createIdListField({ label, placeholder, hint }, parseIds) {
  const input = createListInput(placeholder);
  const preview = createElement("output", { class: "id-preview", "aria-label": "Understood as" });
  const readIds = () => parseIds(input.value);
  input.addEventListener("input", () => {
    try {
      updateChildren(preview, ...(input.value ? createPreviewItems(readIds()) : []));
    } catch (error) {
      updateChildren(preview, /** @type {Error} */ (error).message);
    }
  });
  return { fields: [createField(label, input, hint), preview], readIds };
}

/** @param {string[]} ids */
function createPreviewItems(ids) {
  const omittedCount = ids.length - MAX_PREVIEW_IDS;
  return [
    createElement("strong", {}, `${formatCount(ids.length, "id")}:`),
    ...ids.slice(0, MAX_PREVIEW_IDS).map((id) => createElement("code", { dir: "auto" }, id)),
    omittedCount > 0 && `and ${formatNumber(omittedCount)} more`,
  ];
}
