// Fetches, validates and caches the bearer token.

import { Unreachable } from "./errors.js";
import { raceWithSignal } from "./signals.js";

/** @import { TokenSource } from "./types.js" */

const FETCH_TIMEOUT_MS = 30_000;

/**
 * Caches a token until the service rejects it. Using `expiresAt` instead would depend on this
 * computer's clock, and would miss a token that was revoked or has too narrow a scope.
 */
export class TokenCache {
  #source;
  /** @type {string | null} */
  #cachedToken = null;
  /** @type {Promise<string> | null} The fetch in progress, which concurrent requests share. */
  #pendingFetch = null;

  /** @param {TokenSource} source */
  constructor(source) {
    this.#source = typeof source === "function" ? source : validateToken(source);
  }

  async getToken() {
    if (typeof this.#source === "string") return this.#source;
    return this.#cachedToken ?? this.#fetchToken(this.#source);
  }

  /**
   * Returns a replacement for `rejectedToken`, or the same token if the source has no other.
   * @param {string} rejectedToken
   */
  async replaceToken(rejectedToken) {
    if (typeof this.#source === "string") return rejectedToken;
    if (this.#cachedToken && this.#cachedToken !== rejectedToken) return this.#cachedToken;
    return this.#fetchToken(this.#source);
  }

  /** @param {Exclude<TokenSource, string>} source */
  #fetchToken(source) {
    this.#pendingFetch ??= raceWithSignal(
      Promise.resolve().then(source),
      AbortSignal.timeout(FETCH_TIMEOUT_MS),
    )
      .then((result) => {
        this.#cachedToken = validateToken(typeof result === "string" ? result : result?.token);
        return this.#cachedToken;
      })
      .catch((cause) => {
        throw new Unreachable(`Could not get a token: ${cause?.message ?? cause}`, { cause });
      })
      .finally(() => {
        this.#pendingFetch = null;
      });
    return this.#pendingFetch;
  }
}

/**
 * Returns the trimmed token, or throws. Otherwise `fetch` would reject the invalid header, which
 * looks like a network failure.
 * @param {unknown} token
 */
function validateToken(token) {
  if (typeof token === "string" && /^[ -~]+$/.test(token.trim())) return token.trim();
  throw new TypeError("token must be a non-empty string of printable ASCII characters.");
}
