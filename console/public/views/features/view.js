// The Features page: looks up one feature and, for an admin, lists all locked features.

import { getFeature } from "../../service/features.js";
import { startPolling } from "../../service/poll.js";
import { createPageHeading } from "../../ui/controls.js";
import { createElement, updateChildren } from "../../ui/dom.js";
import { createLookupForm, createTextInput } from "../../ui/form.js";
import { createEmptyNotice, createErrorNotice, createLoadingNotice } from "../../ui/notice.js";
import { saveRouteParameters } from "../route.js";
import { renderFeatureDetails } from "./details.js";
import { createLockedFeaturesTable } from "./locked-list.js";

/** @import { View } from "../shell.js" */

/** @type {View} */
export function renderFeaturesView(session, signal, parameters) {
  let featureId = parameters.get("id");
  const input = createTextInput({
    "aria-label": "Feature id",
    placeholder: "Feature id",
    required: true,
    value: featureId ?? "",
  });
  const details = createElement("section", {
    class: "card feature",
    "aria-label": "Feature",
    tabindex: 0,
  });
  const promptNotice = createEmptyNotice("Look up a feature", "See its locks and what they block.");

  /** @param {string} id */
  async function loadDetails(id) {
    return renderFeatureDetails(session.clock, await getFeature(session.client, id));
  }

  const reload = startPolling(
    {
      load: async () => (featureId ? loadDetails(featureId) : [promptNotice]),
      onLoaded: (parts) => updateChildren(details, ...parts),
      onError: (error) => updateChildren(details, createErrorNotice(error)),
    },
    signal,
  );

  /** @param {string} id */
  function showFeature(id) {
    featureId = input.value = id;
    saveRouteParameters({ id });
    updateChildren(details, createLoadingNotice());
    details.scrollIntoView({ block: "nearest" });
    reload();
  }

  return [
    createPageHeading(
      "Features",
      "Locks that prevent changes to a feature’s data. Holders are never shown.",
    ),
    createLookupForm(input, showFeature),
    createElement(
      "div",
      { class: "split" },
      details,
      session.permissions.isAdmin && createLockedFeaturesTable(session, signal, showFeature),
    ),
  ];
}
