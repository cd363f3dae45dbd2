// The layout around every view: navigation, the connection status and the signed-in account.

import { createBadge, createButton, createLogo, createNameLabel } from "../ui/controls.js";
import { createElement, updateChildren } from "../ui/dom.js";
import { renderRightsView } from "./access/rights.js";
import { renderTokensView } from "./access/tokens.js";
import { startLossWarnings } from "./datasets/losses.js";
import { renderDatasetsView } from "./datasets/view.js";
import { renderJobsView } from "./features/jobs.js";
import { renderFeaturesView } from "./features/view.js";
import { getCurrentRoute } from "./route.js";
import { renderRunsView } from "./runs.js";

/** @import { Session } from "../service/session.js" */

/**
 * A view's signal aborts when the user leaves it.
 * @typedef {(session: Session, signal: AbortSignal, parameters: URLSearchParams) => Node[]} View
 * @type {{ id: string, title: string, renderView: View, adminOnly?: boolean }[]}
 */
const PAGES = [
  { id: "datasets", title: "Datasets", renderView: renderDatasetsView },
  { id: "runs", title: "Runs", renderView: renderRunsView },
  { id: "features", title: "Features", renderView: renderFeaturesView },
  { id: "jobs", title: "Jobs", renderView: renderJobsView, adminOnly: true },
  { id: "tokens", title: "Tokens", renderView: renderTokensView, adminOnly: true },
  { id: "rights", title: "Read rights", renderView: renderRightsView, adminOnly: true },
];

const TEXT_ENTRY_SELECTOR = 'input:not([type="checkbox"]), dialog';

/**
 * @param {Element} root
 * @param {Session} session
 */
export function mountShell(root, session) {
  const pages = PAGES.filter((page) => session.permissions.isAdmin || !page.adminOnly);
  const links = pages.map((page) => createElement("a", { href: `#${page.id}` }, page.title));
  const main = createElement("main", { class: "page", tabindex: -1 });
  const { indicator, banner } = createConnectionStatus(session);
  const header = createElement(
    "header",
    {},
    createLogo(),
    createElement("nav", {}, ...links),
    indicator,
    createAccountMenu(session),
  );
  root.replaceChildren(header, banner, main);

  let viewController = new AbortController();
  function showCurrentPage() {
    const { pageId, parameters } = getCurrentRoute();
    const page = pages.find(({ id }) => id === pageId) ?? pages[0];
    viewController.abort();
    viewController = new AbortController();
    links.forEach((link, index) => {
      link.ariaCurrent = pages[index] === page ? "page" : null;
    });
    document.title = `${page.title} · holdfast`;
    main.replaceChildren(...page.renderView(session, viewController.signal, parameters));
    main.focus();
  }

  const { signal } = session;
  signal.addEventListener("abort", () => viewController.abort());
  window.addEventListener("hashchange", showCurrentPage, { signal });
  document.addEventListener("keydown", (event) => focusSearchOnSlash(event, main), { signal });
  startLossWarnings(session);
  showCurrentPage();
}

/** @param {Session} session */
function createAccountMenu({ me, endSession }) {
  const signOutButton = createButton("Sign out", () => endSession());
  return createElement(
    "div",
    { class: "account" },
    createNameLabel(me.name),
    ...me.roles.map((role) => createBadge(role)),
    signOutButton,
  );
}

/** @param {Session} session */
function createConnectionStatus({ locks, signal }) {
  const indicator = createElement("span", { class: "connection", role: "status" });
  const banner = createElement("div", { class: "banner", role: "alert" });
  const warning = [
    createElement("strong", {}, "Cannot reach the service."),
    " What you see may be out of date. Reconnecting… ",
    createButton("Retry now", () => locks.reconnect()),
  ];
  function updateStatus() {
    const notLiveLabel = locks.error ? "Offline" : "Connecting";
    indicator.dataset.state = locks.isLive ? "Live" : notLiveLabel;
    updateChildren(indicator, indicator.dataset.state);
    updateChildren(banner, ...(locks.error ? warning : []));
  }
  locks.addEventListener("change", updateStatus, { signal });
  updateStatus();
  return { indicator, banner };
}

/**
 * @param {KeyboardEvent} event
 * @param {HTMLElement} main
 */
function focusSearchOnSlash(event, main) {
  if (event.key !== "/" || document.activeElement?.closest(TEXT_ENTRY_SELECTOR)) return;
  event.preventDefault();
  main.querySelector("input")?.focus();
}
