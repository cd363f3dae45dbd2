// A real OpenID Connect provider on loopback. It has custom pages, because the default ones load
// web fonts.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";
import { findFreePort } from "./shared.js";

/** @import { IncomingMessage, ServerResponse } from "node:http" */

const RESOURCE = "urn:holdfast";
const HOUR_SECONDS = 3600;

function createDefaultSettings() {
  return {
    audience: "holdfast",
    /** @type {"jwt" | "opaque"} */
    format: "jwt",
    tokenTtlSeconds: HOUR_SECONDS,
    issuesRefreshTokens: true,
    isDown: false,
    /** @type {Record<string, Record<string, unknown> | undefined>} Extra claims, by account. */
    accounts: {
      alice: { roles: ["curators"] },
      bob: { roles: "curators agents" },
      guest: { roles: [] },
    },
    /** @type {string[]} The type of each successful grant, and `revoked` for each revocation. */
    events: [],
  };
}

export class TestProvider {
  url = "";
  settings = createDefaultSettings();
  #server = createServer();

  reset() {
    this.settings = createDefaultSettings();
  }

  /** @param {string[]} redirectUris The allowed redirect URIs. */
  async start(redirectUris) {
    const port = await findFreePort();
    this.url = `http://127.0.0.1:${port}`;
    const provider = new Provider(this.url, this.#buildConfiguration(redirectUris));
    provider.on("grant.success", (context) =>
      this.settings.events.push(`${context.oidc.params?.grant_type}`),
    );
    provider.on("grant.revoked", () => this.settings.events.push("revoked"));
    const handleRequest = provider.callback();
    this.#server.on("request", (request, response) => {
      if (this.settings.isDown) response.destroy();
      else if (request.url?.startsWith("/interaction/")) {
        handleInteraction(provider, request, response);
      } else {
        handleRequest(request, response);
      }
    });
    await once(this.#server.listen(port, "127.0.0.1").unref(), "listening");
  }

  /**
   * @param {string[]} redirectUris
   * @returns {import("oidc-provider").Configuration}
   */
  #buildConfiguration(redirectUris) {
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    return {
      clients: [
        {
          client_id: "console",
          token_endpoint_auth_method: "none",
          grant_types: ["authorization_code", "refresh_token"],
          redirect_uris: redirectUris,
          post_logout_redirect_uris: redirectUris,
        },
      ],
      jwks: { keys: [privateKey.export({ format: "jwk" })] },
      ttl: {
        AccessToken: () => this.settings.tokenTtlSeconds,
        Grant: HOUR_SECONDS,
        IdToken: HOUR_SECONDS,
        Interaction: HOUR_SECONDS,
        RefreshToken: HOUR_SECONDS,
        Session: HOUR_SECONDS,
      },
      findAccount: (_, sub) =>
        this.settings.accounts[sub] && { accountId: sub, claims: () => ({ sub }) },
      extraTokenClaims: (_, token) =>
        "accountId" in token ? this.settings.accounts[token.accountId] : undefined,
      issueRefreshToken: () => this.settings.issuesRefreshTokens,
      clientBasedCORS: (_, origin) => redirectUris.some((url) => new URL(url).origin === origin),
      renderError: (context, errorDetails) => {
        context.body = errorDetails;
      },
      features: {
        devInteractions: { enabled: false },
        revocation: { enabled: true },
        rpInitiatedLogout: {
          logoutSource: (context, form) => {
            context.body = `${form}<button form="op.logoutForm" name="logout" value="yes">Leave</button>`;
          },
        },
        resourceIndicators: {
          useGrantedResource: () => true,
          getResourceServerInfo: () => ({
            scope: "locks",
            audience: this.settings.audience,
            accessTokenFormat: this.settings.format,
          }),
        },
      },
    };
  }

  /** The `holdfast serve` flags that trust this provider. */
  get flags() {
    return Object.entries({
      issuer: this.url,
      audience: "holdfast",
      "name-claim": "sub",
      role: "curators=curator;agents=agent",
      "client-id": "console",
      scope: "openid locks",
      "login-query": `resource=${RESOURCE}`,
    }).map(([name, value]) => `--oidc-${name}=${value}`);
  }
}

/**
 * Shows the login form, and then grants consent for the submitted account. An empty account
 * declines.
 * @param {Provider} provider
 * @param {IncomingMessage} request
 * @param {ServerResponse} response
 */
async function handleInteraction(provider, request, response) {
  const accountId = new URL(request.url ?? "", provider.issuer).searchParams.get("account");
  if (accountId === null) {
    response.setHeader("Content-Type", "text/html");
    response.end(
      '<form><input name="account" aria-label="Account"><button>Continue</button></form>',
    );
  } else if (accountId === "") {
    await provider.interactionFinished(request, response, { error: "access_denied" });
  } else {
    const grant = new provider.Grant({ accountId, clientId: "console" });
    grant.addOIDCScope("openid");
    grant.addResourceScope(RESOURCE, "locks");
    const consent = { grantId: await grant.save() };
    await provider.interactionFinished(request, response, { login: { accountId }, consent });
  }
}
