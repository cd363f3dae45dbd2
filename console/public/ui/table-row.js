// One rendered row of a table.

import { suppressClicks } from "./click-suppression.js";
import { createElement, updateChildren } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Action, Column } from "./table.js" */

let rowCount = 0;

/** @template T */
export class TableRow {
  element = createElement("tr", { id: `row-${++rowCount}` });
  /** The row's zero-based index in the whole table. */
  index = 0;
  #item;
  #columns;
  #actions;
  /**
   * The row's index and button labels at the last render. Clicks are suppressed when they change.
   */
  #layoutKey = "";

  /**
   * @param {T} item
   * @param {Column<T>[]} columns
   * @param {Action<T>[]} actions
   */
  constructor(item, columns, actions) {
    this.#item = item;
    this.#columns = columns;
    this.#actions = actions;
  }

  /**
   * @param {T} item
   * @param {number} index
   * @param {boolean} hasCursor
   * @param {Child} checkbox
   */
  render(item, index, hasCursor, checkbox) {
    this.#item = item;
    this.index = index;
    this.element.ariaRowIndex = String(index + 2);
    this.element.classList.toggle("cursor", hasCursor);
    const cells = this.#columns.map((column) =>
      createElement(
        "td",
        { class: column.class, "data-label": column.title },
        ...[column.renderCell(item)].flat(),
      ),
    );
    if (checkbox) cells[0].prepend(checkbox);
    const buttons = this.#actions
      .filter((action) => action.appliesTo?.(item) ?? true)
      .map((action) => this.#createActionButton(action, hasCursor));
    updateChildren(this.element, ...cells, createElement("td", { class: "actions" }, ...buttons));

    const layoutKey = [index, ...buttons.map((button) => button.textContent)].join();
    if (layoutKey !== this.#layoutKey) suppressClicks(this.element);
    this.#layoutKey = layoutKey;
  }

  /**
   * @param {Action<T>} action
   * @param {boolean} isTabStop
   */
  #createActionButton({ label, tone, run }, isTabStop) {
    const onclick = () => {
      suppressClicks(this.element);
      // The button is reused across renders, so it must act on the row's current item.
      run(this.#item);
    };
    return createElement("button", { class: tone, tabindex: isTabStop ? 0 : -1, onclick }, label);
  }
}
