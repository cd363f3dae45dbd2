// Small elements that many views share.

import { createElement } from "./dom.js";

/** @import { Child } from "./dom.js" */

const SUFFIX_LENGTH = 8;
const graphemeSegmenter = new Intl.Segmenter();

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {"primary" | "danger"} [tone]
 */
export function createButton(label, onclick, tone) {
  return createElement("button", { type: "button", class: tone, onclick }, label);
}

/**
 * @param {string} label
 * @param {"accent" | "job" | "warning"} [tone]
 */
export function createBadge(label, tone) {
  return createElement("span", { class: "badge", "data-tone": tone }, label);
}

/** @param {string} text */
export function createMutedText(text) {
  return createElement("span", { class: "muted" }, text);
}

/**
 * Displays a user-supplied name or id. It is truncated if it does not fit, and cannot change the
 * direction of the surrounding text. Its suffix is a separate element, so that a narrow screen can
 * truncate the middle.
 * @param {string} text
 */
export function createNameLabel(text) {
  if (text.length <= SUFFIX_LENGTH) return createElement("bdi", { title: text }, text);
  const suffixIndex = graphemeSegmenter
    .segment(text)
    .containing(text.length - SUFFIX_LENGTH)?.index;
  const parts = [text.slice(0, suffixIndex), text.slice(suffixIndex)].map((part) =>
    createElement("span", {}, part),
  );
  return createElement("bdi", { title: text }, ...parts);
}

export function createLogo() {
  const icon = createElement("img", { src: "console/icon.svg", alt: "", width: 24, height: 24 });
  return createElement("span", { class: "brand" }, icon, "holdfast");
}

/**
 * @param {string} title
 * @param {Child} summary
 * @param {Child[]} controls
 */
export function createPageHeading(title, summary, ...controls) {
  return createElement(
    "div",
    { class: "page-heading" },
    createElement("h1", {}, title),
    createElement("p", { class: "muted" }, summary),
    ...controls,
  );
}
