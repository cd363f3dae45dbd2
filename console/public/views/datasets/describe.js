// Describes sets of locks, for messages and confirmation dialogs.

import { createNameLabel } from "../../ui/controls.js";
import { createCopyField } from "../../ui/copy.js";
import { createElement } from "../../ui/dom.js";
import {
  createTimeAgo,
  formatCount,
  formatNameList,
  formatNumber,
  getLatestTime,
} from "../../ui/format.js";

/** @import { Lock } from "../../service/client.js" */
/** @import { Clock } from "../../service/clock.js" */

const MAX_LISTED_HOLDERS = 8;

/** @param {string[]} ids */
export function describeDatasets(ids) {
  return ids.length === 1
    ? `dataset ${ids[0]}`
    : `${formatCount(ids.length, "dataset")} (${formatNameList(ids)})`;
}

/**
 * Creates a paragraph that names the holders and, for several locks, each holder's count.
 * @param {Clock} clock
 * @param {Lock[]} locks
 */
export function createHolderSummary(clock, locks) {
  const groups = [...Map.groupBy(locks, (lock) => lock.lockedBy)];
  groups.sort(([, left], [, right]) => right.length - left.length);
  const holders = groups
    .slice(0, MAX_LISTED_HOLDERS)
    .flatMap(([holder, { length }]) => [
      createNameLabel(holder),
      locks.length > 1 && ` (${formatNumber(length)})`,
      ", ",
    ]);
  const omittedCount = groups.length - MAX_LISTED_HOLDERS;
  const omittedText = omittedCount > 0 && `and ${formatNumber(omittedCount)} more, `;
  const lastActive = createTimeAgo(clock, getLatestTime(locks.map((lock) => lock.lastActiveAt)));
  return createElement(
    "p",
    {},
    "Held by ",
    ...holders,
    omittedText,
    "last active ",
    lastActive,
    ".",
  );
}

/** @param {Lock[]} locks The locks that a job is about to lose. */
export function createJobWarning(locks) {
  const jobs = formatNameList(locks.flatMap((lock) => lock.runId ?? lock.agentName ?? []));
  const countText = formatCount(locks.length, "lock");
  return (
    jobs &&
    createElement("p", {}, `This takes ${countText} from a job that may still be running: ${jobs}.`)
  );
}

/**
 * Lists each dataset id with its holder, separated by a tab for pasting into a spreadsheet.
 * @param {Lock[]} locks
 */
export function createHolderList(locks) {
  const lines = locks.map((lock) => `${lock.datasetId}\t${lock.lockedBy}`);
  const attributes = {
    "aria-label": "Datasets and their holders",
    rows: Math.min(lines.length, 5),
  };
  return createCopyField(createElement("textarea", attributes, lines.join("\n")));
}
