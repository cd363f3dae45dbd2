// The route is the URL's fragment, such as `#datasets?run=nightly-7`.

export function getCurrentRoute() {
  const [pageId, query] = location.hash.slice(1).split("?");
  return { pageId, parameters: new URLSearchParams(query) };
}

/**
 * @param {string} pageId
 * @param {Record<string, string>} parameters
 */
export function buildRouteLink(pageId, parameters) {
  const nonEmptyEntries = Object.entries(parameters).filter(([, value]) => value !== "");
  return nonEmptyEntries.length > 0
    ? `#${pageId}?${new URLSearchParams(nonEmptyEntries)}`
    : `#${pageId}`;
}

/**
 * Stores `parameters` in the URL without reloading the view, so that the URL restores what is
 * shown.
 * @param {Record<string, string>} parameters
 */
export function saveRouteParameters(parameters) {
  history.replaceState(null, "", buildRouteLink(getCurrentRoute().pageId, parameters));
}
