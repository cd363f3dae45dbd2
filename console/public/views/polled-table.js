// A table whose rows are polled.

import { startPolling } from "../service/poll.js";
import { createErrorNotice } from "../ui/notice.js";
import { Table } from "../ui/table.js";

/** @import { TableOptions } from "../ui/table.js" */

/**
 * Returns the table's element, and a function that reloads its rows immediately.
 * @template T
 * @param {AbortSignal} signal
 * @param {TableOptions<T>} options
 * @param {() => Promise<T[]>} loadItems
 * @param {HTMLElement} emptyNotice
 */
export function createPolledTable(signal, options, loadItems, emptyNotice) {
  const table = new Table(options, signal);
  const reload = startPolling(
    {
      load: loadItems,
      onLoaded: (items) => table.setItems(items, emptyNotice),
      onError: (error) => table.setItems([], createErrorNotice(error)),
    },
    signal,
  );
  return { element: table.element, reload };
}
