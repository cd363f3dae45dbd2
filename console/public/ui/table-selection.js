// The selected rows of a table, and the toolbar that acts on them.

import { createButton } from "./controls.js";
import { createElement, updateChildren } from "./dom.js";
import { formatNumber } from "./format.js";

/** @import { Action } from "./table.js" */

/** @template T */
export class TableSelection {
  element;
  #getKey;
  #actions;
  #onChange;
  /** @type {T[]} */
  #items = [];
  /** @type {Set<string>} */
  #selectedKeys = new Set();
  #selectAllCheckbox = createElement("input", { type: "checkbox", "aria-label": "Select all" });
  #summary = createElement("span");
  #buttons = createElement("div");

  /**
   * @param {(item: T) => string} getKey
   * @param {Action<T>[]} actions
   * @param {() => void} onChange
   */
  constructor(getKey, actions, onChange) {
    this.#getKey = getKey;
    this.#actions = actions;
    this.#onChange = onChange;
    this.#selectAllCheckbox.addEventListener("change", () => {
      this.#selectItems(this.#selectAllCheckbox.checked ? this.#items : []);
      onChange();
    });
    const label = createElement("label", {}, this.#selectAllCheckbox, this.#summary);
    const attributes = { class: "selection", role: "group", "aria-label": "Selection" };
    this.element = createElement("div", attributes, label, this.#buttons);
  }

  /**
   * Sets the listed items and deselects all others, so that no action affects a row that is not
   * listed.
   * @param {T[]} items
   */
  setItems(items) {
    this.#items = items;
    this.#selectItems(this.#getSelectedItems());
  }

  /** @param {T} item */
  toggleItem(item) {
    if (!this.#selectedKeys.delete(this.#getKey(item))) this.#selectedKeys.add(this.#getKey(item));
    this.#selectItems(this.#getSelectedItems());
    this.#onChange();
  }

  /** @param {T} item */
  createCheckbox(item) {
    const input = createElement("input", {
      type: "checkbox",
      tabindex: -1,
      "aria-label": `Select ${this.#getKey(item)}`,
      checked: this.#selectedKeys.has(this.#getKey(item)),
      onchange: () => this.toggleItem(item),
    });
    return createElement("label", { class: "row-checkbox" }, input);
  }

  /** @param {Action<T>} [action] If given, only the items that it applies to are returned. */
  #getSelectedItems(action) {
    if (this.#selectedKeys.size === 0) return [];
    return this.#items.filter(
      (item) => this.#selectedKeys.has(this.#getKey(item)) && (action?.appliesTo?.(item) ?? true),
    );
  }

  /** @param {T[]} items */
  #selectItems(items) {
    this.#selectedKeys = new Set(items.map(this.#getKey));
    const [selectedCount, totalCount] = [items.length, this.#items.length];
    this.#selectAllCheckbox.disabled = totalCount === 0;
    this.#selectAllCheckbox.checked = selectedCount > 0 && selectedCount === totalCount;
    this.#selectAllCheckbox.indeterminate = selectedCount > 0 && selectedCount < totalCount;
    const selectAllLabel = totalCount > 0 ? `Select all ${formatNumber(totalCount)}` : "Select all";
    updateChildren(
      this.#summary,
      selectedCount > 0
        ? `${formatNumber(selectedCount)} of ${formatNumber(totalCount)} selected`
        : selectAllLabel,
    );
    updateChildren(
      this.#buttons,
      ...this.#actions.map((action) => this.#createActionButton(action)),
    );
  }

  /** @param {Action<T>} action */
  #createActionButton(action) {
    const { length } = this.#getSelectedItems(action);
    const runAction = () => action.runOnMany?.(this.#getSelectedItems(action));
    return (
      length > 0 && createButton(`${action.label} ${formatNumber(length)}`, runAction, action.tone)
    );
  }
}
