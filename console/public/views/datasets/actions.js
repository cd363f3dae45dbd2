// The actions on a row of the datasets table, and on a selection of rows.

import { forceReleaseLocks, releaseLocks } from "../../service/datasets.js";
import { canAcquireLocks, confirmSteal } from "./acquire.js";
import { confirmRefresh, refreshLock } from "./refresh.js";
import { confirmRelease, releaseOwnLock } from "./release.js";

/** @import { Lock } from "../../service/client.js" */
/** @import { Session } from "../../service/session.js" */
/** @import { Action } from "../../ui/table.js" */

/**
 * @param {Session} session
 * @returns {Action<Lock>[]}
 */
export function createLockActions(session) {
  if (!canAcquireLocks(session)) return [];
  const { me, permissions } = session;
  /** @param {Lock} lock */
  const isOwnLock = (lock) => permissions.canLockForSelf && lock.lockedBy === me.name;
  return [
    {
      label: "Renew",
      appliesTo: isOwnLock,
      run: (lock) => refreshLock(session, lock),
      runOnMany: (locks) => confirmRefresh(session, locks),
    },
    {
      label: "Release",
      appliesTo: isOwnLock,
      run: (lock) => releaseOwnLock(session, lock),
      runOnMany: (locks) => confirmRelease(session, locks, "Release", releaseLocks),
    },
    {
      label: "Take over",
      appliesTo: (lock) => !isOwnLock(lock),
      ...createDialogHandlers((locks) => confirmSteal(session, locks)),
    },
    {
      label: "Release",
      tone: "danger",
      appliesTo: (lock) => permissions.canLockForOthers && !permissions.isAdmin && !isOwnLock(lock),
      ...createDialogHandlers((locks) => confirmRelease(session, locks, "Release", releaseLocks)),
    },
    {
      label: "Force-release",
      tone: "danger",
      appliesTo: (lock) => permissions.isAdmin && !isOwnLock(lock),
      ...createDialogHandlers((locks) =>
        confirmRelease(session, locks, "Force-release", forceReleaseLocks),
      ),
    },
  ];
}

/**
 * Returns the handlers of an action that uses the same dialog for one row and for many.
 * @param {(locks: Lock[]) => void} showDialog
 */
function createDialogHandlers(showDialog) {
  return { run: (/** @type {Lock} */ lock) => showDialog([lock]), runOnMany: showDialog };
}
