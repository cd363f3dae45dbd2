// The admin's list of tokens.

import { listTokens, revokeToken } from "../../service/access.js";
import {
  createBadge,
  createButton,
  createNameLabel,
  createPageHeading,
} from "../../ui/controls.js";
import { showFormDialog } from "../../ui/dialog.js";
import { createElement } from "../../ui/dom.js";
import { createTimeAgo, createTimeLeft } from "../../ui/format.js";
import { createEmptyNotice } from "../../ui/notice.js";
import { showToast } from "../../ui/toast.js";
import { createPolledTable } from "../polled-table.js";
import { buildRouteLink } from "../route.js";
import { showNewTokenDialog } from "./new-token.js";
import { canReadWithoutRights } from "./reader.js";

/** @import { Token } from "../../service/access.js" */
/** @import { Session } from "../../service/session.js" */
/** @import { Column } from "../../ui/table.js" */
/** @import { View } from "../shell.js" */

/** @type {View} */
export function renderTokensView(session, signal) {
  const { element, reload } = createPolledTable(
    signal,
    {
      label: "Tokens",
      class: "tokens",
      getKey: (token) => String(token.id),
      columns: createColumns(session),
      actions: [
        {
          label: "Read rights",
          appliesTo: (token) => !canReadWithoutRights(token),
          run: (token) => location.assign(buildRouteLink("rights", { reader: token.name })),
        },
        {
          label: "Revoke",
          tone: "danger",
          run: (token) => void confirmRevokeToken(session, token, reload),
        },
      ],
    },
    () => listTokens(session.client),
    createEmptyNotice("No tokens yet", "Create one for each person and each program."),
  );
  const newTokenButton = createButton(
    "New token",
    () => showNewTokenDialog(session, reload),
    "primary",
  );
  return [
    createPageHeading("Tokens", "Who may call the service, and as what", newTokenButton),
    element,
  ];
}

/**
 * @param {Session} session
 * @returns {Column<Token>[]}
 */
function createColumns({ clock }) {
  return [
    {
      title: "Name",
      class: "key",
      renderCell: (token) => createNameLabel(token.name),
      getSortKey: (token) => token.name.toLowerCase(),
    },
    {
      title: "Role",
      class: "role",
      renderCell: ({ role, featurePrefix }) => [
        createBadge(role),
        featurePrefix && createNameLabel(`${featurePrefix}*`),
      ],
      getSortKey: ({ role }) => role,
    },
    { title: "Id", class: "id", renderCell: ({ id }) => String(id), getSortKey: ({ id }) => id },
    {
      title: "Created",
      class: "created",
      renderCell: (token) => createTimeAgo(clock, token.createdAt),
      getSortKey: (token) => -Date.parse(token.createdAt),
    },
    {
      title: "Expires in",
      class: "expires",
      renderCell({ expiresAt }) {
        if (!expiresAt) return "no expiry";
        return clock.getMsUntil(expiresAt) > 0 ? createTimeLeft(clock, expiresAt) : "expired";
      },
      getSortKey: ({ expiresAt }) => (expiresAt ? Date.parse(expiresAt) : Number.MAX_VALUE),
    },
  ];
}

/**
 * @param {Session} session
 * @param {Token} token
 * @param {() => void} onRevoked
 */
function confirmRevokeToken({ client, me }, token, onRevoked) {
  const mayBeOwnToken = token.name === me.name && token.role === me.role;
  showFormDialog({
    title: `Revoke token ${token.id}?`,
    body: [
      createElement(
        "p",
        {},
        `This ${token.role} token of `,
        createNameLabel(token.name),
        " stops working permanently.",
      ),
      createElement(
        "p",
        { class: "muted" },
        "Locks taken with it stay until they expire or are released.",
      ),
      mayBeOwnToken &&
        createElement("p", {}, "If it is the one that you signed in with, you will be signed out."),
    ],
    confirmLabel: "Revoke",
    tone: "danger",
    submit: () => revokeToken(client, token),
    onDone() {
      showToast(`Revoked token ${token.id}.`);
      onRevoked();
    },
  });
}
