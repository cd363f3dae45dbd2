// A virtualized table: it renders only the rows in view. It is one tab stop. The arrow keys move a
// cursor through the rows, Space selects, and Tab moves to the buttons of the cursor's row.

import { suppressClicks } from "./click-suppression.js";
import { createElement, updateChildren } from "./dom.js";
import { createLoadingNotice } from "./notice.js";
import { TableHead } from "./table-head.js";
import { TableRow } from "./table-row.js";
import { TableSelection } from "./table-selection.js";
import { showToast } from "./toast.js";

/** @import { Child } from "./dom.js" */

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {string} class
 * @property {(item: T) => Child | Child[]} renderCell
 * @property {(item: T) => string | number | bigint} [getSortKey] Makes the column sortable.
 */

/**
 * @template T
 * @typedef {object} Action
 * @property {string} label
 * @property {"danger"} [tone]
 * @property {(item: T) => boolean} [appliesTo]
 * @property {(item: T) => unknown} run
 * @property {(items: T[]) => unknown} [runOnMany] Makes the rows selectable. It must prompt for
 * confirmation.
 */

/**
 * @template T
 * @typedef {object} TableOptions
 * @property {string} label
 * @property {string} class Selects the column widths in the style sheet.
 * @property {(item: T) => string} getKey
 * @property {Column<T>[]} columns
 * @property {string} [descendingBy] A column's title. Without it, the first column sorts ascending.
 * @property {Action<T>[]} actions
 */

/** The number of rows rendered above and below the visible ones. */
const OVERSCAN_ROWS = 8;

/** @template T */
export class Table {
  element;
  #options;
  #grid;
  #head;
  #selection;
  #body = createElement("tbody");
  #notice = createElement("div", { class: "table-notice" }, createLoadingNotice());
  /** @type {T[]} */
  #items = [];
  /** @type {Map<string, TableRow<T>>} */
  #renderedRows = new Map();
  #cursor = 0;

  /**
   * @param {TableOptions<T>} options
   * @param {AbortSignal} signal
   */
  constructor(options, signal) {
    this.#options = options;
    this.#head = new TableHead(options, () => {
      this.#items = this.#head.sortItems(this.#items);
      this.moveCursor(0);
    });
    const attributes = { role: "grid", tabindex: 0, "aria-label": options.label };
    this.#grid = createElement("table", attributes, this.#head.element, this.#body);
    const bulkActions = options.actions.filter((action) => action.runOnMany);
    if (bulkActions.length > 0) {
      this.#selection = new TableSelection(options.getKey, bulkActions, () => this.render());
    }
    const rows = createElement("div", { class: "table-rows" }, this.#grid, this.#notice);
    this.element = createElement(
      "div",
      { class: `card table ${options.class}` },
      this.#selection?.element,
      rows,
    );

    this.#grid.addEventListener("scroll", () => this.render());
    this.#grid.addEventListener("keydown", (event) => this.#handleKeyDown(event));
    this.#body.addEventListener("click", (event) => this.#handleClick(event), { capture: true });
    const resizeObserver = new ResizeObserver(() => {
      // A resize means that content above the table may have moved its rows.
      suppressClicks(this.#body);
      this.render();
    });
    resizeObserver.observe(this.#grid);
    signal.addEventListener("abort", () => resizeObserver.disconnect());
  }

  /**
   * @param {T[]} items
   * @param {Child} notice Shown if there are no items.
   */
  setItems(items, notice) {
    const { getKey } = this.#options;
    const cursorKey = this.#items.length > 0 ? getKey(this.#items[this.#cursor]) : null;
    this.#items = this.#head.sortItems(items);
    const newCursorIndex = this.#items.findIndex((item) => getKey(item) === cursorKey);
    this.#cursor = this.#clampIndex(newCursorIndex >= 0 ? newCursorIndex : this.#cursor);
    this.#grid.ariaRowCount = String(items.length + 1);
    updateChildren(this.#notice, items.length === 0 && notice);
    const { scrollTop } = this.#grid;
    this.#selection?.setItems(this.#items);
    this.render();
    // When a list shrinks while scrolled to its end, the rows move down although their indexes are
    // unchanged.
    if (this.#grid.scrollTop !== scrollTop) suppressClicks(this.#body);
  }

  /**
   * Puts the cursor on a row, and scrolls it into view.
   * @param {number} index
   */
  moveCursor(index) {
    this.#cursor = this.#clampIndex(index);
    const { rowHeight, viewHeight } = this.#measureHeights();
    const top = this.#cursor * rowHeight;
    const minScrollTop = Math.max(this.#grid.scrollTop, top + rowHeight - viewHeight);
    this.#grid.scrollTop = Math.min(minScrollTop, top);
    this.render();
  }

  render() {
    if (!this.element.isConnected) return;
    const { rowHeight, viewHeight } = this.#measureHeights();
    this.#body.style.height = `${this.#items.length * rowHeight}px`;
    // After the list has shrunk, the old padding still keeps `scrollTop` too large.
    const top = Math.min(this.#grid.scrollTop, this.#items.length * rowHeight - viewHeight);
    const startIndex = Math.max(Math.floor(top / rowHeight) - OVERSCAN_ROWS, 0);
    const endIndex = startIndex + Math.ceil(viewHeight / rowHeight) + 2 * OVERSCAN_ROWS;
    this.#body.style.paddingTop = `${startIndex * rowHeight}px`;

    const hadFocus = this.#body.contains(document.activeElement);
    this.#renderRows(startIndex, endIndex);
    if (hadFocus && !this.#body.contains(document.activeElement)) this.#focusGrid();
    const cursorRow = this.#body.querySelector(".cursor");
    if (cursorRow) this.#grid.setAttribute("aria-activedescendant", cursorRow.id);
    else this.#grid.removeAttribute("aria-activedescendant");
  }

  /**
   * @param {number} startIndex
   * @param {number} endIndex
   */
  #renderRows(startIndex, endIndex) {
    const { getKey, columns, actions } = this.#options;
    const visibleItems = new Map(
      this.#items.slice(startIndex, endIndex).map((item) => [getKey(item), item]),
    );
    for (const [rowKey, row] of this.#renderedRows) {
      if (visibleItems.has(rowKey)) continue;
      row.element.remove();
      this.#renderedRows.delete(rowKey);
    }
    [...visibleItems].forEach(([rowKey, item], childIndex) => {
      const row = this.#renderedRows.get(rowKey) ?? new TableRow(item, columns, actions);
      this.#renderedRows.set(rowKey, row);
      const index = startIndex + childIndex;
      row.render(item, index, index === this.#cursor, this.#selection?.createCheckbox(item));
      const existingRow = this.#body.children.item(childIndex);
      if (existingRow !== row.element) this.#body.insertBefore(row.element, existingRow);
    });
  }

  /** @param {KeyboardEvent} event */
  #handleKeyDown(event) {
    if (event.key === " " && event.target === this.#grid && this.#selection) {
      event.preventDefault();
      if (this.#items.length > 0) this.#selection.toggleItem(this.#items[this.#cursor]);
    }
    const { rowHeight, viewHeight } = this.#measureHeights();
    const rowsPerPage = Math.floor(viewHeight / rowHeight);
    const rowCount = this.#items.length;
    const cursorSteps = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -rowsPerPage,
      PageDown: rowsPerPage,
      Home: -rowCount,
      End: rowCount,
    };
    if (!(event.key in cursorSteps)) return;
    event.preventDefault();
    this.#focusGrid();
    this.moveCursor(
      this.#cursor + cursorSteps[/** @type {keyof typeof cursorSteps} */ (event.key)],
    );
  }

  /** @param {MouseEvent} event */
  #handleClick(event) {
    const path = event.composedPath();
    const row = [...this.#renderedRows.values()].find(({ element }) => path.includes(element));
    if (!row) return;
    // A dialog then returns the focus to the table, which still exists if the row has been removed.
    this.#focusGrid();
    this.#cursor = row.index;
    requestAnimationFrame(() => this.render());
    showNameIfTruncated(/** @type {Element} */ (event.target).closest("bdi"));
  }

  #focusGrid() {
    this.#grid.focus({ preventScroll: true });
  }

  #measureHeights() {
    return {
      rowHeight: Number.parseFloat(getComputedStyle(this.#body).gridAutoRows),
      viewHeight: this.#grid.clientHeight - this.#head.element.offsetHeight,
    };
  }

  /** @param {number} index */
  #clampIndex(index) {
    return Math.max(Math.min(index, this.#items.length - 1), 0);
  }
}

/**
 * Shows a truncated name in full in a toast, because a touch screen cannot hover for the title.
 * @param {HTMLElement | null} nameLabel
 */
function showNameIfTruncated(nameLabel) {
  const parts = nameLabel ? [nameLabel, ...nameLabel.children] : [];
  if (nameLabel && parts.some((part) => part.scrollWidth > part.clientWidth)) {
    showToast(nameLabel.title);
  }
}
