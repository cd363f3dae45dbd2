// The panel that shows and edits one reader's rights.

import { changeRights, getRights, listTokens } from "../../service/access.js";
import { startPolling } from "../../service/poll.js";
import { createButton, createNameLabel } from "../../ui/controls.js";
import { createElement, updateChildren } from "../../ui/dom.js";
import { createTextInput } from "../../ui/form.js";
import { formatCount } from "../../ui/format.js";
import { createEmptyNotice, createErrorNotice } from "../../ui/notice.js";
import { Table } from "../../ui/table.js";
import { showWriteError } from "../../ui/toast.js";
import { saveRouteParameters } from "../route.js";
import { confirmChangeAll, confirmRevokeFeatures, showFeatureListDialog } from "./change-rights.js";

/** @import { Rights, Token } from "../../service/access.js" */
/** @import { Session } from "../../service/session.js" */
/** @import { ChangeRights } from "./change-rights.js" */

/**
 * @param {Session} session
 * @param {AbortSignal} signal
 * @param {string} reader
 * @param {string} query
 */
export function createReaderPanel({ client, clock }, signal, reader, query) {
  /** @type {ChangeRights} */
  const applyChange = (action, scope) =>
    changeRights(client, action, reader, scope).finally(reload);
  /** @type {Rights | null} */
  let rights = null;
  const heading = createElement("div", { class: "card-heading" });
  const searchInput = createTextInput({
    type: "search",
    "aria-label": "Search",
    placeholder: "Search these features",
    value: query,
    oninput() {
      saveRouteParameters({ reader, q: searchInput.value });
      updateRows();
    },
  });
  /** @type {Table<string>} */
  const table = new Table(
    {
      label: "Readable features",
      class: "rights",
      getKey: (id) => id,
      columns: [
        { title: "Feature", class: "key", renderCell: createNameLabel, getSortKey: (id) => id },
      ],
      actions: [
        {
          label: "Revoke",
          tone: "danger",
          run: (id) => applyChange("revoke", { featureIds: [id] }).catch(showWriteError),
          runOnMany: (ids) => confirmRevokeFeatures(reader, ids, applyChange),
        },
      ],
    },
    signal,
  );
  table.element.prepend(
    heading,
    createElement("div", { class: "card-heading toolbar" }, searchInput),
  );

  function updateRows() {
    if (!rights) return;
    const searchText = searchInput.value.trim().toLowerCase();
    const matchingIds = rights.featureIds.filter((id) => id.toLowerCase().includes(searchText));
    table.setItems(matchingIds, selectEmptyNotice(rights));
  }

  /** @param {[Rights, Token[]]} rightsAndTokens */
  function showRights([loadedRights, tokens]) {
    rights = loadedRights;
    const { allFeatures, featureIds } = rights;
    const hasFeatureIds = featureIds.length > 0;
    const liveTokens = tokens.filter(
      ({ expiresAt }) => !expiresAt || clock.getMsUntil(expiresAt) > 0,
    );
    updateChildren(
      heading,
      createElement("h2", {}, createNameLabel(reader), ` ${describeAccess(rights, liveTokens)}`),
      !allFeatures &&
        createButton("Grant features", () => showFeatureListDialog(reader, "grant", applyChange)),
      !allFeatures &&
        createButton("Grant all", () => confirmChangeAll(reader, "grant", applyChange)),
      hasFeatureIds &&
        createButton(
          "Revoke features",
          () => showFeatureListDialog(reader, "revoke", applyChange),
          "danger",
        ),
      (allFeatures || hasFeatureIds) &&
        createButton("Revoke all", () => confirmChangeAll(reader, "revoke", applyChange), "danger"),
    );
    updateRows();
  }

  /** @param {Error} error */
  function showError(error) {
    rights = null;
    updateChildren(heading);
    table.setItems([], createErrorNotice(error));
  }

  const loadRights = () => Promise.all([getRights(client, reader), listTokens(client)]);
  const reload = startPolling(
    { load: loadRights, onLoaded: showRights, onError: showError },
    signal,
  );
  return table.element;
}

/**
 * Describes what the reader may read, by granted rights and by the roles of their `tokens`.
 * @param {Rights} rights
 * @param {Token[]} tokens
 */
function describeAccess({ reader, allFeatures, featureIds }, tokens) {
  if (allFeatures) return "may read every feature";
  const accessByRole = tokens
    .filter((token) => token.name === reader && canReadWithoutRights(token))
    .map(({ role, featurePrefix }) => {
      const prefixClause = featurePrefix ? ` that begins with “${featurePrefix}”` : "";
      return `every feature${prefixClause} as an ${role}`;
    });
  const grantedText = formatCount(featureIds.length, "feature");
  // The token list omits the configured admin and single sign-on users, so the text must not claim
  // that the reader can read nothing.
  if (accessByRole.length === 0) {
    return featureIds.length > 0 ? `may read ${grantedText}` : "has been granted no features";
  }
  const accessTexts = [
    ...new Set(accessByRole),
    ...(featureIds.length > 0 ? [`${grantedText} by right`] : []),
  ];
  return `may read ${accessTexts.join(", and ")}`;
}

/** @param {Token} token */
export function canReadWithoutRights({ role }) {
  return role === "application" || role === "admin";
}

/** @param {Rights} rights */
function selectEmptyNotice({ allFeatures, featureIds }) {
  if (allFeatures) return createEmptyNotice("Every feature", "That includes future ones.");
  if (featureIds.length > 0) return createEmptyNotice("No feature matches", "Try another search.");
  return createEmptyNotice(
    "No read rights",
    "A viewer, curator or agent needs them to see a feature.",
  );
}
