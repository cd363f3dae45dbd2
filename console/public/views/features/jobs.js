// The admin's list of the jobs that hold feature locks, for finding one that has crashed.

import { listJobs, releaseJobLocks } from "../../service/features.js";
import { createNameLabel, createPageHeading } from "../../ui/controls.js";
import { showFormDialog } from "../../ui/dialog.js";
import { createElement } from "../../ui/dom.js";
import { createTimeAgo, formatCount, formatNumber } from "../../ui/format.js";
import { createEmptyNotice } from "../../ui/notice.js";
import { showToast, showWarning } from "../../ui/toast.js";
import { createLeaseColumns } from "../lease-columns.js";
import { createPolledTable } from "../polled-table.js";

/** @import { Job } from "../../service/features.js" */
/** @import { Session } from "../../service/session.js" */
/** @import { Column } from "../../ui/table.js" */
/** @import { View } from "../shell.js" */

/** @type {View} */
export function renderJobsView(session, signal) {
  const { element, reload } = createPolledTable(
    signal,
    {
      label: "Jobs",
      class: "jobs",
      getKey: (job) => JSON.stringify([job.tokenName, job.process]),
      columns: createColumns(session),
      descendingBy: "Last active",
      actions: [
        {
          label: "Free",
          tone: "danger",
          run: (job) => void confirmReleaseJob(session, job, reload),
        },
      ],
    },
    () => listJobs(session.client),
    createEmptyNotice("No job holds a feature", "Jobs with feature locks or permits appear here."),
  );
  return [createPageHeading("Jobs", "The processes that hold feature locks or permits"), element];
}

/**
 * @param {Session} session
 * @returns {Column<Job>[]}
 */
function createColumns({ clock }) {
  return [
    {
      title: "Process",
      class: "key",
      renderCell: (job) => createNameLabel(job.process),
      getSortKey: (job) => job.process,
    },
    { title: "Token name", class: "agent", renderCell: (job) => createNameLabel(job.tokenName) },
    {
      title: "Features",
      class: "size",
      renderCell: (job) => formatNumber(job.features),
      getSortKey: (job) => job.features,
    },
    ...createLeaseColumns(clock),
  ];
}

/**
 * @param {Session} session
 * @param {Job} job
 * @param {() => void} onReleased
 */
function confirmReleaseJob({ client, clock }, job, onReleased) {
  const holdingText = ` holds ${formatCount(job.features, "feature")}, last active `;
  showFormDialog({
    title: "Free this job’s features?",
    body: [
      createElement(
        "p",
        {},
        createNameLabel(job.process),
        " of ",
        createNameLabel(job.tokenName),
        holdingText,
        createTimeAgo(clock, job.lastActiveAt),
        ".",
      ),
      createElement(
        "p",
        { class: "muted" },
        "Other jobs keep their locks. This job keeps any that it has acquired since that time.",
      ),
    ],
    confirmLabel: "Free",
    tone: "danger",
    submit: () => releaseJobLocks(client, job),
    onDone(releasedCount) {
      if (releasedCount > 0) {
        showToast(`Released ${formatCount(releasedCount, "lock")} of ${job.process}.`);
      } else {
        showWarning(`Nothing was released: those locks of ${job.process} had already ended.`);
      }
      onReleased();
    },
  });
}
