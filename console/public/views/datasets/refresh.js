// The Renew action, which refreshes the user's own locks.

import { excludeLockIds, getDatasetIds, refreshLocks } from "../../service/datasets.js";
import { showFormDialog } from "../../ui/dialog.js";
import { createElement } from "../../ui/dom.js";
import { formatDuration } from "../../ui/format.js";
import { showToast, showWarning, showWriteError } from "../../ui/toast.js";
import { createHolderSummary, describeDatasets } from "./describe.js";

/** @import { Lock } from "../../service/client.js" */
/** @import { Clock } from "../../service/clock.js" */
/** @import { Session } from "../../service/session.js" */

/**
 * @param {Session} session
 * @param {Lock} lock
 */
export function refreshLock({ client, clock }, lock) {
  refreshLocks(client, [lock]).then(
    (refreshedLocks) => reportRefresh(clock, [lock], refreshedLocks),
    showWriteError,
  );
}

/**
 * @param {Session} session
 * @param {Lock[]} locks
 */
export function confirmRefresh({ client, clock }, locks) {
  showFormDialog({
    title: `Renew ${describeDatasets(getDatasetIds(locks))}?`,
    body: [
      createHolderSummary(clock, locks),
      createElement("p", { class: "muted" }, "Each gets the lease that it was last given."),
    ],
    confirmLabel: "Renew",
    submit: () => refreshLocks(client, locks),
    onDone: (refreshedLocks) => reportRefresh(clock, locks, refreshedLocks),
  });
}

/**
 * @param {Clock} clock
 * @param {Lock[]} requestedLocks
 * @param {Lock[]} refreshedLocks
 */
function reportRefresh(clock, requestedLocks, refreshedLocks) {
  const previousExpiryById = new Map(
    requestedLocks.map((lock) => [lock.datasetId, lock.expiresAt]),
  );
  const extendedLocks = refreshedLocks.filter(
    (lock) => lock.expiresAt !== previousExpiryById.get(lock.datasetId),
  );
  const unchangedIds = excludeLockIds(getDatasetIds(refreshedLocks), extendedLocks);
  const lostIds = excludeLockIds(getDatasetIds(requestedLocks), refreshedLocks);
  if (extendedLocks.length === 1) {
    const [{ datasetId, expiresAt }] = extendedLocks;
    showToast(
      `Dataset ${datasetId} is yours for another ${formatDuration(clock.getMsUntil(expiresAt))}.`,
    );
  }
  if (extendedLocks.length > 1) {
    showToast(`Renewed ${describeDatasets(getDatasetIds(extendedLocks))}.`);
  }
  if (unchangedIds.length > 0) {
    showToast(
      `No time was added to ${describeDatasets(unchangedIds)}: the current lease already ends later.`,
    );
  }
  if (lostIds.length > 0) {
    showWarning(`Not renewed: you no longer hold ${describeDatasets(lostIds)}.`);
  }
}
