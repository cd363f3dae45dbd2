// A table whose rows come from the watch stream.

import { Table } from "../ui/table.js";

/** @import { Session } from "../service/session.js" */
/** @import { TableOptions } from "../ui/table.js" */

/**
 * Creates a table that counts its times down, fades while the watch is offline, and calls
 * `updateRows` when the locks change.
 * @template T
 * @param {Session} session
 * @param {AbortSignal} signal
 * @param {TableOptions<T>} options
 * @param {() => void} updateRows
 */
export function createLiveTable({ clock, locks }, signal, options, updateRows) {
  const table = new Table(options, signal);
  function handleChange() {
    table.element.classList.toggle("stale", locks.error !== null);
    updateRows();
  }
  locks.addEventListener("change", handleChange, { signal });
  clock.addEventListener("tick", () => table.render(), { signal });
  // The first call is deferred, because `updateRows` uses the table that this function returns.
  queueMicrotask(handleChange);
  return table;
}
