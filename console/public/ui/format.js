// Formats numbers, names and times for display.

import { createElement } from "./dom.js";

/** @import { Clock } from "../service/clock.js" */

const MINUTE_MS = 60_000;
const EXPIRY_WARNING_MS = 2 * MINUTE_MS;

const MAX_LISTED_NAMES = 3;

const numberFormat = new Intl.NumberFormat("en");
const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {number} value */
export function formatNumber(value) {
  return numberFormat.format(value);
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export function formatCount(amount, noun) {
  return `${formatNumber(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/**
 * Formats the distinct names as "alice, bob, carol and 2 more".
 * @param {string[]} names
 */
export function formatNameList(names) {
  const distinctNames = [...new Set(names)];
  const listedNames = distinctNames.slice(0, MAX_LISTED_NAMES);
  const omittedCount = distinctNames.length - listedNames.length;
  return (
    listedNames.join(", ") + (omittedCount > 0 ? ` and ${formatNumber(omittedCount)} more` : "")
  );
}

/**
 * Converts the API's `modifyBaseData` to "Modify base data".
 * @param {string} identifier
 */
export function formatIdentifier(identifier) {
  const spacedWords = identifier.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
  return spacedWords[0].toUpperCase() + spacedWords.slice(1);
}

/** @param {string[]} times */
export function getLatestTime(times) {
  return times.reduce((latestTime, time) =>
    Date.parse(latestTime) > Date.parse(time) ? latestTime : time,
  );
}

/** @param {number} milliseconds */
export function formatDuration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 24 * 60) return formatTwoUnits(minutes, 60, "h", "min");
  return formatTwoUnits(Math.round(minutes / 60), 24, "d", "h");
}

/**
 * @param {Clock} clock
 * @param {string} time
 */
export function createTimeAgo(clock, time) {
  const elapsedMs = -clock.getMsUntil(time);
  return createTimeElement(
    time,
    elapsedMs < MINUTE_MS ? "just now" : `${formatDuration(elapsedMs)} ago`,
  );
}

/**
 * @param {Clock} clock
 * @param {string} time
 */
export function createTimeLeft(clock, time) {
  const remainingMs = clock.getMsUntil(time);
  const element = createTimeElement(time, formatDuration(Math.max(remainingMs, 0)));
  element.classList.toggle("expiring-soon", remainingMs < EXPIRY_WARNING_MS);
  return element;
}

/** @param {string} time */
export function formatDateTime(time) {
  return dateFormat.format(Date.parse(time));
}

/**
 * @param {string} time
 * @param {string} text
 */
function createTimeElement(time, text) {
  return createElement("time", { datetime: time, title: formatDateTime(time) }, text);
}

/**
 * Formats `amount` of the small unit in both units, such as "2 h 5 min".
 * @param {number} amount
 * @param {number} smallPerLarge
 * @param {string} largeUnit
 * @param {string} smallUnit
 */
function formatTwoUnits(amount, smallPerLarge, largeUnit, smallUnit) {
  const remainder = amount % smallPerLarge;
  return `${Math.floor(amount / smallPerLarge)} ${largeUnit}${remainder > 0 ? ` ${remainder} ${smallUnit}` : ""}`;
}
