// The admin's list of locked features, a page at a time.

import { forceReleaseFeature, listLockedFeatures } from "../../service/features.js";
import { startPolling } from "../../service/poll.js";
import { createBadge, createButton, createNameLabel } from "../../ui/controls.js";
import { showFormDialog } from "../../ui/dialog.js";
import { createElement, updateChildren } from "../../ui/dom.js";
import { createTimeLeft, formatCount } from "../../ui/format.js";
import { createEmptyNotice, createErrorNotice } from "../../ui/notice.js";
import { Table } from "../../ui/table.js";
import { showToast, showWarning } from "../../ui/toast.js";
import { createLockCount } from "./details.js";

/** @import { LockedFeature } from "../../service/features.js" */
/** @import { Session } from "../../service/session.js" */
/** @import { Column } from "../../ui/table.js" */

/**
 * @param {Session} session
 * @param {AbortSignal} signal
 * @param {(id: string) => void} showFeature
 */
export function createLockedFeaturesTable(session, signal, showFeature) {
  /** @type {string[]} The `after` cursors of the pages from the second to the current one. */
  let pageCursors = [];
  const pager = createElement("div", { class: "pager" });
  const table = new Table(
    {
      label: "Locked features",
      class: "features",
      getKey: (feature) => feature.featureId,
      columns: createColumns(session),
      actions: [
        { label: "Details", run: (feature) => showFeature(feature.featureId) },
        {
          label: "Force-release",
          tone: "danger",
          run: (feature) => confirmForceRelease(session, feature, reload),
        },
      ],
    },
    signal,
  );
  table.element.append(pager);
  session.clock.addEventListener("tick", () => table.render(), { signal });

  /** @type {string[] | null} */
  let nextPageCursors = null;
  const previousButton = createButton("Previous", () => goToPage(pageCursors.slice(0, -1)));
  const nextButton = createButton("Next", () => nextPageCursors && goToPage(nextPageCursors));

  /** @param {string[]} newCursors */
  function goToPage(newCursors) {
    pageCursors = newCursors;
    table.moveCursor(0);
    reload();
  }

  const reload = startPolling(
    {
      load: () => listLockedFeatures(session.client, pageCursors.at(-1)),
      onLoaded(page) {
        if (page.features.length === 0 && pageCursors.length > 0) {
          return goToPage(pageCursors.slice(0, -1));
        }
        table.setItems(
          page.features,
          createEmptyNotice("No feature is locked", "Locked ones appear here."),
        );
        nextPageCursors = page.next === null ? null : [...pageCursors, page.next];
        previousButton.disabled = pageCursors.length === 0;
        nextButton.disabled = nextPageCursors === null;
        const isOnlyPage = previousButton.disabled && nextButton.disabled;
        updateChildren(
          pager,
          ...(isOnlyPage ? [] : [`Page ${pageCursors.length + 1}`, previousButton, nextButton]),
        );
      },
      onError: (error) => table.setItems([], createErrorNotice(error)),
    },
    signal,
  );
  return table.element;
}

/**
 * @param {Session} session
 * @returns {Column<LockedFeature>[]}
 */
function createColumns({ clock }) {
  /**
   * @param {"shared" | "exclusive"} mode
   * @returns {Column<LockedFeature>["renderCell"]}
   */
  const createTotalRenderer = (mode) => (feature) =>
    createLockCount(Object.values(feature.locks).reduce((sum, counts) => sum + counts[mode], 0));
  return [
    {
      title: "Locked feature",
      class: "key",
      renderCell: (feature) => [
        createNameLabel(feature.featureId),
        feature.writing && createBadge("Writing", "job"),
      ],
    },
    { title: "Shared", class: "shared", renderCell: createTotalRenderer("shared") },
    { title: "Exclusive", class: "exclusive", renderCell: createTotalRenderer("exclusive") },
    {
      title: "Waiting",
      class: "waiting",
      renderCell: (feature) => createLockCount(feature.waiting),
    },
    {
      title: "Time left",
      class: "time-left",
      renderCell: ({ expiresAt }) => expiresAt && createTimeLeft(clock, expiresAt),
    },
  ];
}

/**
 * @param {Session} session
 * @param {LockedFeature} feature
 * @param {() => void} onReleased
 */
function confirmForceRelease({ client }, feature, onReleased) {
  const { featureId } = feature;
  showFormDialog({
    title: "Force-release this feature?",
    body: [
      createElement(
        "p",
        {},
        "This ends every lock and permit now on ",
        createNameLabel(featureId),
        ", including those of running jobs.",
      ),
      createElement("p", {}, "To release only a crashed job’s locks, use the Jobs page."),
      createElement("p", { class: "muted" }, "Locks granted in the meantime are not released."),
    ],
    confirmLabel: "Force-release",
    tone: "danger",
    submit: () => forceReleaseFeature(client, feature),
    onDone(releasedCount) {
      if (releasedCount > 0) {
        showToast(`Released ${formatCount(releasedCount, "lock")} on ${featureId}.`);
      } else {
        showWarning(`Nothing was released: those locks on ${featureId} had already ended.`);
      }
      onReleased();
    },
  });
}
