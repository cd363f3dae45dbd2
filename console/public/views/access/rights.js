// The Read rights page: the list of readers, or one reader's rights.

import { listReaders } from "../../service/access.js";
import { createNameLabel, createPageHeading } from "../../ui/controls.js";
import { createLookupForm, createTextInput } from "../../ui/form.js";
import { formatCount } from "../../ui/format.js";
import { createEmptyNotice } from "../../ui/notice.js";
import { parseName } from "../../ui/parse.js";
import { createPolledTable } from "../polled-table.js";
import { buildRouteLink } from "../route.js";
import { createReaderPanel } from "./reader.js";

/** @import { Holdfast } from "../../service/client.js" */
/** @import { View } from "../shell.js" */

/** @type {View} */
export function renderRightsView(session, signal, parameters) {
  const reader = parameters.get("reader") ?? "";
  const input = createTextInput({ "aria-label": "Reader", placeholder: "Name", value: reader });
  return [
    createPageHeading(
      "Read rights",
      "Who may see the locks on which features. Applications and admins need none.",
    ),
    createLookupForm(input, (text) => openReader(parseName(text))),
    reader
      ? createReaderPanel(session, signal, reader, parameters.get("q") ?? "")
      : createReadersTable(session.client, signal),
  ];
}

/** @param {string} reader */
function openReader(reader) {
  location.assign(buildRouteLink("rights", { reader }));
}

/**
 * @param {Holdfast} client
 * @param {AbortSignal} signal
 */
function createReadersTable(client, signal) {
  return createPolledTable(
    signal,
    {
      label: "Readers",
      class: "readers",
      getKey: ({ reader }) => reader,
      columns: [
        {
          title: "Name",
          class: "key",
          renderCell: ({ reader }) => createNameLabel(reader),
          getSortKey: ({ reader }) => reader.toLowerCase(),
        },
        {
          title: "May read",
          class: "access",
          renderCell: (summary) =>
            summary.allFeatures ? "every feature" : formatCount(summary.features, "feature"),
          getSortKey: (summary) => (summary.allFeatures ? Number.MAX_VALUE : summary.features),
        },
      ],
      actions: [{ label: "Show", run: ({ reader }) => openReader(reader) }],
    },
    () => listReaders(client),
    createEmptyNotice("Nobody has read rights", "Look up a name to grant some."),
  ).element;
}
