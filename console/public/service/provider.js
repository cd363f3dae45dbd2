// Requests to the OpenID Connect provider: authorization code with PKCE, as a public client.

import * as oauth from "../vendor/oauth4webapi/index.js";

/**
 * @typedef {{ issuer: string, clientId: string, scope: string, loginQuery: string }} Settings
 * @typedef {{ state: string, nonce: string, verifier: string }} LoginAttempt
 * @typedef {{ access: string, refresh?: string, id?: string }} Tokens
 */

const TIMEOUT_MS = 10_000;
const SETUP_HINT = "An admin must check the single sign-on configuration.";
const SETUP_ERROR_PATTERN =
  /^(invalid_(client|request|scope|target)|unauthorized_client|unsupported_)/;

/** Returns the single sign-on settings, or null if the service has no client id for the console. */
export async function loadSettings() {
  const response = await fetch("console/sign-on.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`The service responded with status ${response.status}.`);
  /** @type {Settings | null} */
  const settings = await response.json();
  // The clock skew keeps an ID token from appearing expired when this computer's clock is wrong.
  const skewMs = Date.parse(response.headers.get("Date") ?? "") - Date.now() || 0;
  return settings && { ...settings, skewSeconds: Math.round(skewMs / 1000) };
}

/**
 * Runs OpenID discovery in the browser, because the service may reach the provider at a different
 * URL.
 */
export async function discoverProvider() {
  const settings = await loadSettings();
  if (!settings) throw new Error("This service has no single sign-on.");
  if (!isSecureContext) throw new Error(`Single sign-on needs https. ${SETUP_HINT}`);
  const issuer = new URL(settings.issuer);
  const options = {
    // The service accepts an http issuer only on loopback.
    [oauth.allowInsecureRequests]: issuer.protocol === "http:",
    signal: () => AbortSignal.timeout(TIMEOUT_MS),
  };
  const server = await runWithErrorMessage(async () =>
    oauth.processDiscoveryResponse(issuer, await oauth.discoveryRequest(issuer, options)),
  );
  return new Provider(settings, server, options);
}

class Provider {
  #settings;
  #server;
  #options;
  #client;
  /** The console's own URL, including a proxy's path prefix. */
  #redirectUri = location.origin + location.pathname;

  /**
   * @param {Settings & { skewSeconds: number }} settings
   * @param {oauth.AuthorizationServer} server
   * @param {oauth.TokenEndpointRequestOptions} options
   */
  constructor(settings, server, options) {
    this.#settings = settings;
    this.#server = server;
    this.#options = options;
    this.#client = { client_id: settings.clientId, [oauth.clockSkew]: settings.skewSeconds };
  }

  /**
   * Returns the provider's authorization URL, and the secrets to store until the user returns.
   * @param {"login"} [prompt]
   */
  async startLogin(prompt) {
    const attempt = {
      state: oauth.generateRandomState(),
      nonce: oauth.generateRandomNonce(),
      verifier: oauth.generateRandomCodeVerifier(),
    };
    const extraParameters = Object.fromEntries(new URLSearchParams(this.#settings.loginQuery));
    const url = this.#buildEndpointUrl(this.#server.authorization_endpoint, {
      ...extraParameters,
      prompt: [...new Set([extraParameters.prompt, prompt])].join(" ").trim(),
      response_type: "code",
      redirect_uri: this.#redirectUri,
      scope: this.#settings.scope,
      state: attempt.state,
      nonce: attempt.nonce,
      code_challenge: await oauth.calculatePKCECodeChallenge(attempt.verifier),
      code_challenge_method: "S256",
    });
    if (!url) throw new Error(`The sign-on provider has no sign-in page. ${SETUP_HINT}`);
    return { url, attempt };
  }

  /**
   * Exchanges the authorization code for tokens.
   * @param {URLSearchParams} callbackParameters The query of the provider's redirect.
   * @param {LoginAttempt} attempt
   */
  async redeemCode(callbackParameters, { state, nonce, verifier }) {
    const [server, client] = [this.#server, this.#client];
    if (callbackParameters.get("state") !== state) {
      throw new Error("This is not the sign-in that this tab began. Sign in again.");
    }
    const tokenResponse = await runWithErrorMessage(async () => {
      const code = oauth.validateAuthResponse(server, client, callbackParameters, state);
      const response = await oauth.authorizationCodeGrantRequest(
        server,
        client,
        oauth.None(),
        code,
        this.#redirectUri,
        verifier,
        this.#options,
      );
      return oauth.processAuthorizationCodeResponse(server, client, response, {
        expectedNonce: nonce,
      });
    });
    // The service would treat an opaque access token as an unknown API token.
    if (tokenResponse.access_token.split(".").length !== 3) {
      throw new Error(`The provider's access token is not a signed JWT. ${SETUP_HINT}`);
    }
    return extractTokens(tokenResponse);
  }

  /**
   * Returns new tokens, or null if the provider has ended the session.
   * @param {string} refreshToken
   */
  refreshTokens(refreshToken) {
    const [server, client] = [this.#server, this.#client];
    return runWithErrorMessage(async () => {
      const response = await oauth.refreshTokenGrantRequest(
        server,
        client,
        oauth.None(),
        refreshToken,
        this.#options,
      );
      // Providers differ in which of these statuses they return. All mean that a retry cannot
      // succeed.
      if ([400, 401, 403].includes(response.status)) return null;
      return extractTokens(await oauth.processRefreshTokenResponse(server, client, response));
    });
  }

  /** @param {string} refreshToken */
  async revokeToken(refreshToken) {
    if (!this.#server.revocation_endpoint) return;
    const response = await oauth.revocationRequest(
      this.#server,
      this.#client,
      oauth.None(),
      refreshToken,
      this.#options,
    );
    await oauth.processRevocationResponse(response);
  }

  /**
   * Returns null if the provider has no `end_session_endpoint`.
   * @param {string} [idToken]
   */
  buildLogoutUrl(idToken) {
    const parameters = { id_token_hint: idToken, post_logout_redirect_uri: this.#redirectUri };
    return this.#buildEndpointUrl(this.#server.end_session_endpoint, parameters);
  }

  /**
   * @param {string | undefined} endpoint
   * @param {Record<string, string | undefined>} parameters
   */
  #buildEndpointUrl(endpoint, parameters) {
    if (!endpoint) return null;
    const url = new URL(endpoint);
    oauth.checkProtocol(url, !this.#options[oauth.allowInsecureRequests]);
    url.searchParams.set("client_id", this.#client.client_id);
    for (const [name, value] of Object.entries(parameters)) {
      if (value) url.searchParams.set(name, value);
    }
    return url;
  }
}

/**
 * @param {oauth.TokenEndpointResponse} tokenResponse
 * @returns {Tokens}
 */
function extractTokens(tokenResponse) {
  return {
    access: tokenResponse.access_token,
    refresh: tokenResponse.refresh_token,
    id: tokenResponse.id_token,
  };
}

/**
 * Runs `operation`, and replaces its error with a message that states who can fix the problem.
 * @template T
 * @param {() => Promise<T>} operation
 */
function runWithErrorMessage(operation) {
  return operation().catch((cause) => {
    throw new Error(describeError(cause), { cause });
  });
}

/** @param {Error} error */
function describeError(error) {
  if (
    error instanceof oauth.AuthorizationResponseError ||
    error instanceof oauth.ResponseBodyError
  ) {
    const hint = SETUP_ERROR_PATTERN.test(error.error) ? SETUP_HINT : "";
    return `The sign-on provider refused: ${error.error_description ?? error.error}. ${hint}`;
  }
  // A browser reports a provider that is down and one that rejects this origin in the same way.
  const isDown = error.cause instanceof Response && error.cause.status >= 500;
  if (isDown || error instanceof TypeError || error instanceof DOMException) {
    return `Cannot reach the sign-on provider. If it is up, its configuration must allow calls from ${location.origin}.`;
  }
  return `The sign-on provider's response cannot be used: ${error.message}. ${SETUP_HINT}`;
}
