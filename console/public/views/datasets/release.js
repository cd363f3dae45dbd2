// Releases the user's own locks or, after confirmation, anyone's.

import { excludeLockIds, getDatasetIds, releaseLocks } from "../../service/datasets.js";
import { showFormDialog } from "../../ui/dialog.js";
import { createElement } from "../../ui/dom.js";
import { formatNameList } from "../../ui/format.js";
import { showToast, showWarning, showWriteError } from "../../ui/toast.js";
import { createHolderSummary, createJobWarning, describeDatasets } from "./describe.js";
import { hasBothHolds, isJob } from "./filter.js";
import { releaseWithoutLossWarning } from "./losses.js";

/** @import { Lock } from "../../service/client.js" */
/** @import { Session } from "../../service/session.js" */
/** @typedef {typeof releaseLocks} ReleaseFunction */

/**
 * @param {Session} session
 * @param {Lock} lock
 */
export function releaseOwnLock(session, lock) {
  if (endsJobHold(lock, releaseLocks)) {
    confirmRelease(session, [lock], "Release", releaseLocks);
  } else {
    sendRelease(session, [lock], releaseLocks).then(
      createReleaseReporter([lock], releaseLocks),
      showWriteError,
    );
  }
}

/**
 * @param {Session} session
 * @param {Lock[]} locks
 * @param {string} actionLabel
 * @param {ReleaseFunction} release
 */
export function confirmRelease(session, locks, actionLabel, release) {
  showFormDialog({
    title: `${actionLabel} ${describeDatasets(getDatasetIds(locks))}?`,
    body: [
      createHolderSummary(session.clock, locks),
      createJobWarning(locks.filter((lock) => endsJobHold(lock, release))),
      createElement(
        "p",
        { class: "muted" },
        "A dataset whose holder has changed in the meantime is skipped.",
      ),
    ],
    confirmLabel: actionLabel,
    tone: "danger",
    submit: () => sendRelease(session, locks, release),
    onDone: createReleaseReporter(locks, release),
  });
}

/**
 * @param {Session} session
 * @param {Lock[]} locks
 * @param {ReleaseFunction} release
 */
function sendRelease(session, locks, release) {
  return releaseWithoutLossWarning(session, locks, () => release(session.client, locks));
}

/**
 * @param {Lock} lock
 * @param {ReleaseFunction} release
 */
function endsJobHold(lock, release) {
  return isJob(lock) && !keepsRunHold(lock, release);
}

/**
 * Whether the run still holds `lock` afterwards: a normal release ends only the person's hold.
 * @param {Lock} lock
 * @param {ReleaseFunction} release
 */
function keepsRunHold(lock, release) {
  return release === releaseLocks && hasBothHolds(lock);
}

/**
 * Returns a function that reports which of `requestedLocks` were released.
 * @param {Lock[]} requestedLocks
 * @param {ReleaseFunction} release
 * @returns {(releasedLocks: Lock[]) => void}
 */
function createReleaseReporter(requestedLocks, release) {
  return (releasedLocks) => {
    const runHeldLocks = releasedLocks.filter((lock) => keepsRunHold(lock, release));
    const runNames = formatNameList(runHeldLocks.flatMap((lock) => lock.runId ?? []));
    const runHeldText =
      runNames &&
      ` Run ${runNames} still holds ${releasedLocks.length > 1 ? describeDatasets(getDatasetIds(runHeldLocks)) : "it"}.`;
    if (releasedLocks.length > 0) {
      showToast(`Released ${describeDatasets(getDatasetIds(releasedLocks))}.${runHeldText}`);
    }
    const unreleasedIds = excludeLockIds(getDatasetIds(requestedLocks), releasedLocks);
    const mayBelongToOtherToken =
      release === releaseLocks && requestedLocks.some((lock) => lock.runId && !lock.inPerson);
    const otherTokenText = mayBelongToOtherToken
      ? ", or belongs to a run that uses a token of another name"
      : "";
    if (unreleasedIds.length > 0) {
      showWarning(
        `Not released: ${describeDatasets(unreleasedIds)} had a new holder or was no longer locked${otherTokenText}.`,
      );
    }
  };
}
