// The live table of curation locks.

import {
  createBadge,
  createButton,
  createMutedText,
  createNameLabel,
  createPageHeading,
} from "../../ui/controls.js";
import { createElement, updateChildren } from "../../ui/dom.js";
import { createTimeAgo, formatCount } from "../../ui/format.js";
import { createEmptyNotice, selectNotice } from "../../ui/notice.js";
import { createLeaseColumns } from "../lease-columns.js";
import { createLiveTable } from "../live-table.js";
import { canAcquireLocks, showAcquireDialog } from "./acquire.js";
import { createLockActions } from "./actions.js";
import { createLockFilter, hasBothHolds, isJob } from "./filter.js";

/** @import { Lock } from "../../service/client.js" */
/** @import { Session } from "../../service/session.js" */
/** @import { Column } from "../../ui/table.js" */
/** @import { View } from "../shell.js" */

/** @type {View} */
export function renderDatasetsView(session, signal, parameters) {
  const { locks, me } = session;
  const summary = createElement("span");
  const filter = createLockFilter(me.name, parameters, () => {
    updateRows();
    table.moveCursor(0);
  });
  const table = createLiveTable(
    session,
    signal,
    {
      label: "Locked datasets",
      class: "datasets",
      getKey: (lock) => lock.datasetId,
      columns: createColumns(session),
      actions: createLockActions(session),
    },
    updateRows,
  );

  function updateRows() {
    const heldLocks = [...locks.heldLocks.values()];
    const emptyNotice =
      heldLocks.length === 0
        ? createEmptyNotice(
            "Nothing is locked",
            "A dataset appears here the moment someone takes it.",
          )
        : createEmptyNotice("No lock matches", "Try another search or filter.");
    table.setItems(filter.filterLocks(heldLocks), selectNotice(locks, emptyNotice));
    updateChildren(summary, locks.isLive && heldLocks.length > 0 && summariseLocks(heldLocks));
  }

  const takeButton =
    canAcquireLocks(session) &&
    createButton("Take datasets", () => showAcquireDialog(session), "primary");
  return [createPageHeading("Datasets", summary, takeButton), filter.element, table.element];
}

/** @param {Lock[]} heldLocks */
function summariseLocks(heldLocks) {
  const holders = new Set(heldLocks.map((lock) => lock.lockedBy));
  return `${formatCount(heldLocks.length, "lock")}, ${formatCount(holders.size, "holder")}`;
}

/**
 * @param {Session} session
 * @returns {Column<Lock>[]}
 */
function createColumns({ clock, me }) {
  return [
    {
      title: "Dataset",
      class: "key",
      renderCell: (lock) => createNameLabel(lock.datasetId),
      getSortKey: (lock) => BigInt(lock.datasetId),
    },
    {
      title: "Holder",
      class: "holder",
      renderCell: (lock) => [
        createNameLabel(lock.lockedBy),
        lock.lockedBy === me.name && createBadge("you", "accent"),
      ],
      getSortKey: (lock) => lock.lockedBy.toLowerCase(),
    },
    {
      title: "Person or job",
      class: "kind",
      renderCell: (lock) => (isJob(lock) ? createJobCell(lock) : createMutedText("Person")),
    },
    ...createLeaseColumns(clock),
    {
      title: "Taken from",
      class: "taken",
      renderCell: ({ stolenFrom, stolenAt }) =>
        stolenFrom && stolenAt && [createNameLabel(stolenFrom), createTimeAgo(clock, stolenAt)],
    },
  ];
}

/** @param {Lock} lock */
function createJobCell(lock) {
  const label = [lock.agentName, lock.runId].filter(Boolean).join(" · ");
  return [
    hasBothHolds(lock) && createBadge("In person"),
    createBadge("Job", "job"),
    createNameLabel(label),
  ];
}
