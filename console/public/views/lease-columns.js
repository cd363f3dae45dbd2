// The table columns that describe a lease.

import { createElement } from "../ui/dom.js";
import { createTimeAgo, createTimeLeft } from "../ui/format.js";

/** @import { Clock } from "../service/clock.js" */
/** @import { Column } from "../ui/table.js" */
/** @typedef {{ lastActiveAt: string, expiresAt: string }} Lease */

/**
 * Returns the "Last active" and "Time left" columns, for a lock, a run or a job.
 * @param {Clock} clock
 * @returns {Column<Lease>[]}
 */
export function createLeaseColumns(clock) {
  return [
    {
      title: "Last active",
      class: "last-active",
      renderCell: (lease) => createTimeAgo(clock, lease.lastActiveAt),
      getSortKey: (lease) => -Date.parse(lease.lastActiveAt),
    },
    {
      title: "Time left",
      class: "time-left",
      renderCell: (lease) => [createLeaseBar(clock, lease), createTimeLeft(clock, lease.expiresAt)],
      getSortKey: (lease) => lease.expiresAt,
    },
  ];
}

/**
 * Creates a bar that is full at `lastActiveAt` and empty at `expiresAt`.
 * @param {Clock} clock
 * @param {Lease} lease
 */
function createLeaseBar(clock, { lastActiveAt, expiresAt }) {
  const remainingFraction =
    clock.getMsUntil(expiresAt) / (Date.parse(expiresAt) - Date.parse(lastActiveAt));
  const bar = createElement("span", { class: "lease-bar" });
  bar.style.setProperty("--remaining", `${Math.max(Math.round(remainingFraction * 100), 0)}%`);
  return bar;
}
