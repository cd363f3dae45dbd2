// The search box and the filters above the datasets table. Their values are stored in the URL.

import { createElement, updateChildren } from "../../ui/dom.js";
import { createTextInput } from "../../ui/form.js";
import { formatNumber } from "../../ui/format.js";
import { splitList } from "../../ui/parse.js";
import { saveRouteParameters } from "../route.js";

/** @import { Lock } from "../../service/client.js" */

const MAX_SUGGESTIONS = 1000;

/**
 * @type {{ id: string, label: string, includesLock: (lock: Lock, userName: string) => boolean }[]}
 */
const GROUPS = [
  { id: "", label: "All", includesLock: () => true },
  { id: "mine", label: "Mine", includesLock: (lock, userName) => lock.lockedBy === userName },
  { id: "people", label: "People", includesLock: (lock) => !isJob(lock) || hasBothHolds(lock) },
  { id: "jobs", label: "Jobs", includesLock: isJob },
  { id: "taken", label: "Taken over", includesLock: (lock) => lock.stolenFrom !== null },
];

/** @param {Lock} lock */
export function isJob(lock) {
  return lock.runHold !== null;
}

/**
 * Whether the lock has both a person's hold and a run's hold.
 * @param {Lock} lock
 */
export function hasBothHolds(lock) {
  return lock.personHold !== null && lock.runHold !== null;
}

/**
 * @param {string} userName
 * @param {URLSearchParams} parameters
 * @param {() => void} onChanged
 */
export function createLockFilter(userName, parameters, onChanged) {
  /** @type {Lock[]} */
  let allLocks = [];
  const search = createTextInput({
    type: "search",
    "aria-label": "Search",
    placeholder: "Search by dataset, holder, agent or run",
    value: parameters.get("q") ?? "",
  });
  const holderFilter = createExactFilter("Holder", parameters.get("holder"), () =>
    allLocks.map((lock) => lock.lockedBy),
  );
  const runFilter = createExactFilter("Run", parameters.get("run"), () =>
    allLocks.flatMap((lock) => lock.runId ?? []),
  );
  const initialGroup = GROUPS.find(({ id }) => id === parameters.get("show")) ?? GROUPS[0];
  const groups = GROUPS.map(({ id, label, includesLock }) => {
    const radio = createElement("input", {
      type: "radio",
      name: "group",
      checked: id === initialGroup.id,
    });
    const countLabel = createElement("span", { class: "group-count" });
    return {
      id,
      includesLock,
      radio,
      countLabel,
      element: createElement("label", {}, radio, label, countLabel),
    };
  });
  const choices = groups.map((group) => group.element);
  const element = createElement(
    "div",
    { class: "toolbar", oninput: handleInput },
    search,
    holderFilter.element,
    runFilter.element,
    createElement(
      "div",
      { class: "segments", role: "radiogroup", "aria-label": "Show" },
      ...choices,
    ),
  );

  function handleInput() {
    const show = groups.find(({ radio }) => radio.checked)?.id ?? "";
    saveRouteParameters({
      q: search.value,
      holder: holderFilter.input.value,
      run: runFilter.input.value,
      show,
    });
    onChanged();
  }

  /**
   * Returns the locks to show, and updates each group's count.
   * @param {Lock[]} locks
   */
  function filterLocks(locks) {
    allLocks = locks;
    const matchesSearch = createSearchPredicate(search.value);
    const [lockedBy, runId] = [holderFilter.input.value.trim().normalize(), runFilter.input.value];
    const matchingLocks = locks.filter(
      (lock) =>
        (!lockedBy || lock.lockedBy === lockedBy) &&
        (!runId || lock.runId === runId) &&
        matchesSearch(lock),
    );
    let visibleLocks = matchingLocks;
    for (const { includesLock, radio, countLabel } of groups) {
      const groupLocks = matchingLocks.filter((lock) => includesLock(lock, userName));
      updateChildren(countLabel, groupLocks.length > 0 && formatNumber(groupLocks.length));
      if (radio.checked) visibleLocks = groupLocks;
    }
    return visibleLocks;
  }

  return { element, filterLocks };
}

/**
 * Creates an input for an exact match, which suggests the values in the table.
 * @param {string} label
 * @param {string | null} value
 * @param {() => string[]} listValues
 */
function createExactFilter(label, value, listValues) {
  const suggestions = createElement("datalist", { id: `suggestions-${label}` });
  const input = createTextInput({
    "aria-label": label,
    placeholder: label,
    list: suggestions.id,
    value: value ?? "",
    // The suggestions are updated only on focus, so that a live change does not disturb the open
    // list.
    onfocus() {
      const distinctValues = [...new Set(listValues())].sort().slice(0, MAX_SUGGESTIONS);
      updateChildren(
        suggestions,
        ...distinctValues.map((name) => createElement("option", { value: name })),
      );
    },
  });
  return { input, element: createElement("div", { class: "exact-filter" }, input, suggestions) };
}

/**
 * Returns a predicate for `search`. Several numbers match exactly those dataset ids. Otherwise
 * every word must occur in the row.
 * @param {string} search
 * @returns {(lock: Lock) => boolean}
 */
function createSearchPredicate(search) {
  const terms = splitList(search.normalize().toLowerCase());
  if (terms.length === 0) return () => true;
  if (terms.length > 1 && terms.every((term) => /^\d+$/.test(term))) {
    const ids = new Set(terms);
    return (lock) => ids.has(lock.datasetId);
  }
  return ({ datasetId, lockedBy, agentName, runId, stolenFrom }) => {
    const text = [datasetId, lockedBy, agentName, runId, stolenFrom].join("\n").toLowerCase();
    return terms.every((term) => text.includes(term));
  };
}
