// The Take and Take over dialogs, which acquire and steal locks.

import { acquireLocks, excludeLockIds, getDatasetIds, stealLocks } from "../../service/datasets.js";
import { showFormDialog, showMessageDialog } from "../../ui/dialog.js";
import { createElement } from "../../ui/dom.js";
import { createField, createTextInput } from "../../ui/form.js";
import { createIdListField } from "../../ui/id-list.js";
import { parseDatasetIds } from "../../ui/ids.js";
import { showToast, showWarning } from "../../ui/toast.js";
import {
  createHolderList,
  createHolderSummary,
  createJobWarning,
  describeDatasets,
} from "./describe.js";
import { isJob } from "./filter.js";

/** @import { Lock } from "../../service/client.js" */
/** @import { LeaseOptions } from "../../service/datasets.js" */
/** @import { Session } from "../../service/session.js" */

const DATASET_IDS_FIELD = {
  label: "Dataset ids",
  placeholder: "42, 43, 108",
  hint: "Separated by commas, spaces or lines.",
};

const LEASE_OPTIONS = [
  { label: "30 minutes", minutes: 30 },
  { label: "2 hours", minutes: 2 * 60 },
  { label: "8 hours", minutes: 8 * 60 },
  { label: "1 day", minutes: 24 * 60 },
  { label: "7 days", minutes: 7 * 24 * 60 },
];

/** @param {Session} session */
export function canAcquireLocks({ permissions }) {
  return permissions.canLockForSelf || permissions.canLockForOthers;
}

/** @param {Session} session */
export function showAcquireDialog(session) {
  const idField = createIdListField(DATASET_IDS_FIELD, parseDatasetIds);
  const { fields, readTerms } = createLeaseOptionFields(session);
  showFormDialog({
    title: "Take datasets",
    body: [...idField.fields, ...fields],
    confirmLabel: "Take",
    async submit() {
      const [requestedIds, terms] = [idField.readIds(), readTerms()];
      const previousLocks = session.locks.heldLocks;
      return { previousLocks, terms, ...(await acquireLocks(session.client, requestedIds, terms)) };
    },
    onDone({ previousLocks, terms, grantedLocks, conflictingLocks }) {
      const alreadyHeldLocks = grantedLocks.filter(({ datasetId, lockedBy }) => {
        const previousLock = previousLocks.get(datasetId);
        return previousLock?.lockedBy === lockedBy && previousLock.inPerson;
      });
      const grantedIds = excludeLockIds(getDatasetIds(grantedLocks), alreadyHeldLocks);
      if (alreadyHeldLocks.length > 0) {
        showToast(
          `Already held, and renewed: ${describeDatasets(getDatasetIds(alreadyHeldLocks))}.`,
        );
      }
      if (grantedIds.length > 0) showToast(`Took ${describeDatasets(grantedIds)}.`);
      if (conflictingLocks.length > 0) confirmSteal(session, conflictingLocks, terms);
    },
  });
}

/**
 * @param {Session} session
 * @param {Lock[]} locks
 * @param {LeaseOptions} [defaultTerms]
 */
export function confirmSteal(session, locks, defaultTerms) {
  const { client, clock } = session;
  const ids = getDatasetIds(locks);
  const { fields, readTerms } = createLeaseOptionFields(session, defaultTerms);
  showFormDialog({
    title: `Take over ${describeDatasets(ids)}?`,
    body: [
      createHolderSummary(clock, locks),
      createJobWarning(locks.filter(isJob)),
      ...(locks.length > 1 ? createHolderList(locks) : []),
      createElement("p", { class: "muted" }, "Everyone will see from whom it was taken."),
      ...fields,
    ],
    confirmLabel: "Take over",
    submit: () => stealLocks(client, locks, readTerms()),
    onDone(conflictingLocks) {
      const grantedIds = excludeLockIds(ids, conflictingLocks);
      if (grantedIds.length > 0) showToast(`Took over ${describeDatasets(grantedIds)}.`);
      if (conflictingLocks.length > 0) reportNewHolders(conflictingLocks);
    },
  });
}

/** @param {Lock[]} locks */
function reportNewHolders(locks) {
  const title = `Not taken over: ${describeDatasets(getDatasetIds(locks))}`;
  if (locks.length === 1) {
    showWarning(`${title}, now held by ${locks[0].lockedBy}.`);
  } else {
    showMessageDialog(
      title,
      createElement("p", {}, "These datasets have a new holder."),
      ...createHolderList(locks),
    );
  }
}

/**
 * @param {Session} session
 * @param {LeaseOptions} [defaultTerms]
 */
function createLeaseOptionFields({ me, permissions }, defaultTerms) {
  const holderInput = createTextInput({
    value: defaultTerms?.onBehalfOf,
    placeholder: permissions.canLockForSelf ? me.name : undefined,
  });
  const options = LEASE_OPTIONS.map(({ label, minutes }) =>
    createElement(
      "option",
      { value: minutes, selected: minutes === defaultTerms?.ttlMinutes },
      label,
    ),
  );
  const leaseSelect = createElement("select", {}, ...options);

  /** @returns {LeaseOptions} */
  function readTerms() {
    const onBehalfOf = holderInput.value.trim() || undefined;
    if (!onBehalfOf && !permissions.canLockForSelf) {
      throw new Error("Name the person that the lock is for.");
    }
    return { onBehalfOf, ttlMinutes: Number(leaseSelect.value) };
  }

  const fields = [
    permissions.canLockForOthers && createField("On behalf of", holderInput),
    createField("Lease", leaseSelect),
  ];
  return { fields, readTerms };
}
