// A table's column headings, and the sort order that clicking them selects.

import { createElement } from "./dom.js";

/** @import { TableOptions } from "./table.js" */

/** @template T */
export class TableHead {
  element;
  #tieBreakColumn;
  #sortColumn;
  #isDescending;
  #headings;

  /**
   * @param {TableOptions<T>} options
   * @param {() => void} onSorted
   */
  constructor({ columns, descendingBy }, onSorted) {
    this.#tieBreakColumn = columns[0];
    this.#sortColumn = columns.find(({ title }) => title === descendingBy) ?? columns[0];
    this.#isDescending = descendingBy !== undefined;
    this.#headings = columns.map((column) => {
      const onclick = () => {
        this.#isDescending = column === this.#sortColumn && !this.#isDescending;
        this.#sortColumn = column;
        this.#updateSortIndicator();
        onSorted();
      };
      const label = createElement(
        column.getSortKey ? "button" : "span",
        column.getSortKey && { onclick },
        column.title,
      );
      return { column, cell: createElement("th", { scope: "col", class: column.class }, label) };
    });
    const cells = this.#headings.map(({ cell }) => cell);
    const actions = createElement("th", {
      scope: "col",
      class: "actions",
      "aria-label": "Actions",
    });
    this.element = createElement(
      "thead",
      {},
      createElement("tr", { "aria-rowindex": 1 }, ...cells, actions),
    );
    this.#updateSortIndicator();
  }

  /** @param {T[]} items */
  sortItems(items) {
    const { getSortKey } = this.#sortColumn;
    if (!getSortKey) return items;
    const direction = this.#isDescending ? -1 : 1;
    return items
      .map((item) => ({
        item,
        primaryKey: getSortKey(item),
        secondaryKey: this.#tieBreakColumn.getSortKey?.(item) ?? 0,
      }))
      .sort(
        (left, right) =>
          direction * compareKeys(left.primaryKey, right.primaryKey) ||
          compareKeys(left.secondaryKey, right.secondaryKey),
      )
      .map(({ item }) => item);
  }

  #updateSortIndicator() {
    const direction = this.#isDescending ? "descending" : "ascending";
    for (const { column, cell } of this.#headings) {
      cell.ariaSort = column === this.#sortColumn && column.getSortKey ? direction : null;
    }
  }
}

/**
 * @param {string | number | bigint} left
 * @param {string | number | bigint} right
 */
function compareKeys(left, right) {
  return left < right ? -1 : Number(left > right);
}
