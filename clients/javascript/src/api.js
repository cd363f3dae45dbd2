// The HTTP transport: builds a request's URL, adds the token and a timeout, and maps failures to
// errors.

import { createNoResponseError, Refused, Unreachable } from "./errors.js";
import { parseResponseJson, toWireValue } from "./ids.js";
import { createChildController, raceWithSignal } from "./signals.js";
import { TokenCache } from "./token-cache.js";

/** @import { AnyRequest, ResponseBody, Request, Route } from "./routes.js" */
/** @import { ClientOptions } from "./types.js" */

const DEFAULT_TIMEOUT_MS = 30_000;

export class Api {
  #tokenCache;
  #retryForbidden;
  #onUnauthenticated;

  /** @param {ClientOptions} options */
  constructor({ url, token, retryForbidden = true, onUnauthenticated }) {
    const { origin, pathname, protocol } = new URL(url, globalThis.location?.href);
    if (!url || !/^https?:$/.test(protocol)) {
      throw new TypeError(`url “${url}” is not an HTTP or HTTPS URL.`);
    }
    this.url = origin + pathname.replace(/\/+$/, "");
    this.#tokenCache = new TokenCache(token);
    this.#retryForbidden = retryForbidden;
    this.#onUnauthenticated = onUnauthenticated;
  }

  /**
   * Sends a request and parses the whole response body.
   * @template {Route} R
   * @param {R} route
   * @param {Request<R>} [request]
   * @returns {Promise<{ body: ResponseBody<R>, headers: Headers }>}
   */
  async sendRequest(route, request) {
    const attempt = createChildController(request?.signal);
    const { signal } = attempt;
    const timer = setTimeout(
      () => attempt.abort(createNoResponseError()),
      request?.timeoutMs ?? DEFAULT_TIMEOUT_MS,
    );
    try {
      const response = await this.fetchResponse(route, {
        .../** @type {AnyRequest} */ (request),
        signal,
      });
      const parsedBody =
        response.status === 204 ? undefined : response.text().then(parseResponseJson);
      return {
        body: await parsedBody?.catch(createNetworkErrorHandler(signal)),
        headers: response.headers,
      };
    } finally {
      clearTimeout(timer);
      attempt.abort();
    }
  }

  /**
   * Sends a request and returns a successful response with its body unread.
   * @param {Route} route
   * @param {AnyRequest & { signal: AbortSignal }} request
   */
  async fetchResponse(route, { path = {}, query = {}, body, signal, keepalive }) {
    const [method, template] = route.split(" ");
    const url = this.url + expandPathTemplate(template, path) + buildQueryString(query);
    const init = {
      method,
      body: JSON.stringify(body, (_, value) => toWireValue(value)),
      signal,
      keepalive,
    };
    /** @param {string} token */
    function fetchWithToken(token) {
      const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
      return fetch(url, { ...init, headers }).catch(createNetworkErrorHandler(signal));
    }

    const token = await raceWithSignal(this.#tokenCache.getToken(), signal);
    let response = await fetchWithToken(token);
    // A 401 or 403 changed nothing, so a retry is safe. A new token may be unexpired or have a
    // wider scope.
    if (response.status === 401 || (response.status === 403 && this.#retryForbidden)) {
      const newToken = await raceWithSignal(this.#tokenCache.replaceToken(token), signal);
      if (newToken !== token) response = await fetchWithToken(newToken);
    }
    if (response.ok) return response;
    const failure = await readResponseError(response);
    if (response.status === 401) this.#onUnauthenticated?.();
    throw failure;
  }
}

/**
 * Returns a `catch` handler for network failures. It throws the abort reason if `signal` has
 * aborted, and `Unreachable` otherwise.
 * @param {AbortSignal} signal
 * @returns {(cause: unknown) => never}
 */
export function createNetworkErrorHandler(signal) {
  return (cause) => {
    throw signal.aborted ? signal.reason : createNoResponseError(cause);
  };
}

/**
 * @param {string} template
 * @param {Record<string, unknown>} values
 */
function expandPathTemplate(template, values) {
  return template.replace(/\{(\w+)\}/g, (_, name) => {
    const segment = String(toWireValue(values[name]) ?? "");
    // URL parsers resolve "", "." and ".." even if they are percent-encoded, so the request would
    // reach another route.
    if (/^\.{0,2}$/.test(segment)) throw new RangeError(`“${segment}” cannot be a name or an id.`);
    return encodeURIComponent(segment);
  });
}

/** @param {Record<string, unknown>} query */
function buildQueryString(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    value === null || value === undefined
      ? []
      : `${name}=${encodeURIComponent(String([value].flat().map(toWireValue)))}`,
  );
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

/**
 * Converts an error response to `Unreachable` if a retry may succeed, and to `Refused` otherwise.
 * @param {Response} response
 */
async function readResponseError(response) {
  const { status } = response;
  // A proxy's error page is not JSON.
  const body = await response
    .text()
    .then(parseResponseJson)
    .catch(() => null);
  const message = body?.error?.message ?? `The server responded with status ${status}.`;
  const isTransient = status >= 500 || status === 408 || status === 429;
  return isTransient ? new Unreachable(message) : new Refused(message, status, body);
}
