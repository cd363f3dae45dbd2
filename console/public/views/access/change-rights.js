// The dialogs that grant and revoke read rights.

import { createNameLabel } from "../../ui/controls.js";
import { showFormDialog } from "../../ui/dialog.js";
import { createElement } from "../../ui/dom.js";
import { formatCount, formatNameList } from "../../ui/format.js";
import { createIdListField } from "../../ui/id-list.js";
import { parseFeatureIds } from "../../ui/ids.js";

/** @import { Scope } from "../../service/access.js" */
/** @typedef {(action: keyof typeof ACTIONS, scope: Scope) => Promise<void>} ChangeRights */

const ACTIONS = /** @type {const} */ ({
  grant: {
    label: "Grant",
    tone: "primary",
    listEffect: " will be able to read these.",
    allEffect: " will be able to read every feature.",
  },
  revoke: {
    label: "Revoke",
    tone: "danger",
    listEffect: " will lose the right to read these.",
    allEffect: " will lose every read right.",
  },
});

const FEATURE_IDS_FIELD = {
  label: "Feature ids",
  placeholder: "well-7, well-8",
  hint: "Separated by commas or lines. An id in double quotes is taken as written.",
};

/**
 * @param {string} reader
 * @param {keyof typeof ACTIONS} action
 * @param {ChangeRights} applyChange
 */
export function showFeatureListDialog(reader, action, applyChange) {
  const { label, tone, listEffect } = ACTIONS[action];
  const idField = createIdListField(FEATURE_IDS_FIELD, parseFeatureIds);
  showFormDialog({
    title: `${label} features`,
    body: [createElement("p", {}, createNameLabel(reader), listEffect), ...idField.fields],
    confirmLabel: label,
    tone,
    submit: () => applyChange(action, { featureIds: idField.readIds() }),
  });
}

/**
 * @param {string} reader
 * @param {string[]} featureIds
 * @param {ChangeRights} applyChange
 */
export function confirmRevokeFeatures(reader, featureIds, applyChange) {
  const { label, tone, listEffect } = ACTIONS.revoke;
  showFormDialog({
    title: `${label} ${formatCount(featureIds.length, "feature")} (${formatNameList(featureIds)})?`,
    body: [createElement("p", {}, createNameLabel(reader), listEffect)],
    confirmLabel: label,
    tone,
    submit: () => applyChange("revoke", { featureIds }),
  });
}

/**
 * @param {string} reader
 * @param {keyof typeof ACTIONS} action
 * @param {ChangeRights} applyChange
 */
export function confirmChangeAll(reader, action, applyChange) {
  const { label, tone, allEffect } = ACTIONS[action];
  showFormDialog({
    title: `${label} all features?`,
    body: [createElement("p", {}, createNameLabel(reader), allEffect)],
    confirmLabel: `${label} all`,
    tone,
    submit: () => applyChange(action, { allFeatures: true }),
  });
}
