// One feature's lock counts, and the operations that they block.

import { createBadge, createMutedText, createNameLabel } from "../../ui/controls.js";
import { createElement } from "../../ui/dom.js";
import { createTimeLeft, formatDateTime, formatIdentifier, formatNumber } from "../../ui/format.js";

/** @import { Clock } from "../../service/clock.js" */
/** @import { Feature } from "../../service/features.js" */
/** @import { Child } from "../../ui/dom.js" */

/**
 * @param {Clock} clock
 * @param {Feature} feature
 */
export function renderFeatureDetails(clock, feature) {
  const { featureId, locked, expiresAt, writing, waiting, locks, operations } = feature;
  const heading = createElement(
    "div",
    { class: "card-heading" },
    createElement("h2", {}, createNameLabel(featureId)),
    locked ? createBadge("Locked", "warning") : createBadge("Not locked", "accent"),
    writing && createBadge("Writing", "job"),
    waiting > 0 && createBadge(`${formatNumber(waiting)} waiting`),
    expiresAt &&
      createNote(
        `Locked until ${formatDateTime(expiresAt)}, in `,
        createTimeLeft(clock, expiresAt),
        ", unless renewed.",
      ),
    writing && createNote("A job holds a write permit on it."),
    featureId !== featureId.trim() && createNote("This id begins or ends with a space."),
  );
  const lockRows = Object.entries(locks).map(([type, { shared, exclusive }]) => [
    formatIdentifier(type),
    createLockCount(shared),
    createLockCount(exclusive),
  ]);
  const operationRows = Object.entries(operations).map(([operation, { allowed, blockedBy }]) => [
    formatIdentifier(operation),
    allowed ? createMutedText("Allowed") : createBadge("Blocked", "warning"),
    blockedBy.map(formatIdentifier).join(", "),
  ]);
  return [
    heading,
    createDetailsTable("Locks", ["Lock type", "Shared", "Exclusive"], lockRows),
    createDetailsTable("Operations", ["Operation", "Status", "Blocked by"], operationRows),
  ];
}

/** @param {number} lockCount */
export function createLockCount(lockCount) {
  return lockCount > 0
    ? createElement("strong", {}, formatNumber(lockCount))
    : createMutedText("0");
}

/** @param {Child[]} text */
function createNote(...text) {
  return createElement("p", { class: "muted" }, ...text);
}

/**
 * @param {string} label
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
function createDetailsTable(label, headings, rows) {
  const head = createElement(
    "tr",
    {},
    ...headings.map((heading) => createElement("th", { scope: "col" }, heading)),
  );
  const body = rows.map((cells) =>
    createElement("tr", {}, ...cells.map((cell) => createElement("td", {}, cell))),
  );
  const parts = [createElement("thead", {}, head), createElement("tbody", {}, ...body)];
  return createElement("table", { class: "details-table", "aria-label": label }, ...parts);
}
