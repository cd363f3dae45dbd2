// Batch runs: the curation locks, grouped by their run id.

import { releaseRun } from "../service/datasets.js";
import { createNameLabel, createPageHeading } from "../ui/controls.js";
import { showFormDialog } from "../ui/dialog.js";
import { createElement } from "../ui/dom.js";
import {
  createTimeAgo,
  formatCount,
  formatNameList,
  formatNumber,
  getLatestTime,
} from "../ui/format.js";
import { createEmptyNotice, selectNotice } from "../ui/notice.js";
import { showToast, showWarning } from "../ui/toast.js";
import { createLeaseColumns } from "./lease-columns.js";
import { createLiveTable } from "./live-table.js";
import { buildRouteLink } from "./route.js";

/** @import { Lock } from "../service/client.js" */
/** @import { Session } from "../service/session.js" */
/** @import { Column } from "../ui/table.js" */
/** @import { View } from "./shell.js" */
/** @typedef {ReturnType<typeof summariseRun>} Run */

/** @type {View} */
export function renderRunsView(session, signal) {
  const { locks, permissions } = session;
  const emptyNotice = createEmptyNotice(
    "No run holds a lock",
    "Jobs that lock with a run id appear here.",
  );
  const table = createLiveTable(
    session,
    signal,
    {
      label: "Runs",
      class: "runs",
      getKey: (run) => run.id,
      columns: createColumns(session),
      actions: [
        {
          label: "Show",
          run: ({ id }) => location.assign(buildRouteLink("datasets", { run: id })),
        },
        {
          label: "Release run",
          tone: "danger",
          appliesTo: () => permissions.canLockForOthers,
          run: (run) => confirmReleaseRun(session, run),
        },
      ],
    },
    () => table.setItems(groupIntoRuns(locks.heldLocks.values()), selectNotice(locks, emptyNotice)),
  );
  return [createPageHeading("Runs", "Batch jobs and the datasets that they hold"), table.element];
}

/** @param {Iterable<Lock>} locks */
function groupIntoRuns(locks) {
  const groups = [...Map.groupBy(locks, (lock) => lock.runId)];
  return groups.flatMap(([id, group]) => (id === null ? [] : summariseRun(id, group)));
}

/**
 * @param {string} id
 * @param {Lock[]} locks
 */
function summariseRun(id, locks) {
  const runHolds = locks.flatMap((lock) => lock.runHold ?? []);
  return {
    id,
    lockCount: locks.length,
    agents: formatNameList(locks.flatMap((lock) => lock.agentName ?? [])),
    holders: formatNameList(locks.map((lock) => lock.lockedBy)),
    lastActiveAt: getLatestTime(runHolds.map((hold) => hold.lastActiveAt)),
    expiresAt: getLatestTime(runHolds.map((hold) => hold.expiresAt)),
  };
}

/**
 * @param {Session} session
 * @returns {Column<Run>[]}
 */
function createColumns({ clock }) {
  return [
    {
      title: "Run",
      class: "key",
      renderCell: (run) => createNameLabel(run.id),
      getSortKey: (run) => run.id,
    },
    { title: "Agent", class: "agent", renderCell: (run) => createNameLabel(run.agents) },
    { title: "On behalf of", class: "holder", renderCell: (run) => createNameLabel(run.holders) },
    {
      title: "Datasets",
      class: "size",
      renderCell: (run) => formatNumber(run.lockCount),
      getSortKey: (run) => run.lockCount,
    },
    ...createLeaseColumns(clock),
  ];
}

/**
 * @param {Session} session
 * @param {Run} run
 */
function confirmReleaseRun({ client, clock }, run) {
  const lastActive = createTimeAgo(clock, run.lastActiveAt);
  showFormDialog({
    title: "Release the whole run?",
    body: [
      createElement(
        "p",
        {},
        createNameLabel(run.id),
        ` holds ${formatCount(run.lockCount, "dataset")}, last active `,
        lastActive,
        ".",
      ),
      createElement("p", { class: "muted" }, "This frees its datasets. It does not stop the job."),
    ],
    confirmLabel: "Release run",
    tone: "danger",
    submit: () => releaseRun(client, run.id),
    onDone(releasedCount) {
      if (releasedCount > 0) {
        showToast(`Released ${formatCount(releasedCount, "dataset")}.`);
      } else {
        showWarning(
          "Nothing was released: the run has ended, or its locks were acquired with a token of another name.",
        );
      }
    },
  });
}
