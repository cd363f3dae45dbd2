// Single sign-on against a real OpenID Connect provider.

import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { openConsole, service } from "./support/fixture.js";
import { startPrefixProxy } from "./support/prefix-proxy.js";
import { TestProvider } from "./support/provider.js";
import { waitForValue, waitUntil } from "./support/shared.js";

/** @import { ConsolePage } from "./support/console-page.js" */

const provider = new TestProvider();
let prefixedUrl = "";

beforeEach(async () => {
  provider.reset();
  if (prefixedUrl) return;
  // The provider and the service each need the other's address.
  await service.stop();
  prefixedUrl = await startPrefixProxy(service.url);
  await provider.start([`${service.url}/`, prefixedUrl]);
  service.flags = provider.flags;
  await service.start();
});

/**
 * @param {ConsolePage} tab
 * @param {string} account
 */
async function signOn(tab, account, button = "Use single sign-on") {
  await tab.clickButton(button);
  await tab.page.getByLabel("Account").fill(account);
  await tab.clickButton("Continue");
}

/**
 * @param {string} account
 * @param {Parameters<typeof openConsole>} options
 */
async function openSignedOnConsole(account, ...options) {
  const tab = await openConsole(...options);
  await signOn(tab, account);
  await tab.waitForConnection("Live");
  return tab;
}

/** @param {ConsolePage} tab */
const countStoredItems = (tab) =>
  tab.page.evaluate(() => sessionStorage.length + localStorage.length);

test("behind a path prefix, a user signs in, returns to the requested page, and signs out", async () => {
  const tab = await openConsole();
  await tab.page.goto(`${prefixedUrl}#runs`);
  await signOn(tab, "alice");
  await tab.waitForText("No run holds a lock");
  assert.equal(tab.page.url().split("?")[0], `${prefixedUrl}#runs`);
  await tab.page.reload();
  await tab.waitForText("alice", tab.page.getByRole("banner"));
  assert.deepEqual(provider.settings.events, ["authorization_code"]);

  await tab.clickButton("Sign out");
  await tab.page.getByRole("button", { name: "Leave" }).waitFor();
  assert.deepEqual(provider.settings.events, ["authorization_code", "revoked"]);
  await tab.clickButton("Leave");
  await tab.page.waitForURL(prefixedUrl);
  assert.equal(await countStoredItems(tab), 0);
  await signOn(tab, "bob");
  await tab.waitForText("bob", tab.page.getByRole("banner"));
});

test("a person with two roles sees both, and has the controls of both", async () => {
  await service.lockDatasets("bob", [1]);
  await service.lockDatasets("carol", [2]);
  const tab = await openSignedOnConsole("bob", {
    clock: new Date(Date.now() + 5 * 86_400_000),
  });
  const badges = tab.page.getByRole("banner").locator(".badge");
  await waitForValue(() => badges.allTextContents(), ["curator", "agent"]);
  await tab.clickButton("Renew", tab.getRow(1));
  await tab.waitForRowActions(2, ["Take over", "Release"]);
});

test("tokens are refreshed, also after a provider outage, until the provider ends the session", async () => {
  provider.settings.tokenTtlSeconds = 1;
  const tab = await openSignedOnConsole("alice");
  await waitUntil(async () => assert.ok(provider.settings.events.includes("refresh_token")));
  provider.settings.isDown = true;
  await tab.waitForConnection("Offline");
  provider.settings.isDown = false;
  await service.lockDatasets("carol", [7]);
  await tab.waitForRows([7]);

  provider.settings.accounts.alice = undefined;
  await tab.waitForText("Your sign-in has ended.");
  assert.equal(await countStoredItems(tab), 0);
});

test("a 403 does not request new tokens from the provider", async () => {
  const tab = await openSignedOnConsole("alice");
  await tab.navigateTo("Features");
  await tab.submitLookup("Feature id", "well-7");
  await tab.waitForText("This cannot be shown");
  assert.deepEqual(provider.settings.events, ["authorization_code"]);
});

test("without a refresh token, the session ends with its access token", async () => {
  Object.assign(provider.settings, { tokenTtlSeconds: 1, issuesRefreshTokens: false });
  const tab = await openSignedOnConsole("alice");
  await tab.waitForText("Your sign-in has ended.");
  await tab.clickButton("Use single sign-on");
  await tab.waitForConnection("Live");
});

test("a sign-in that fails because of the configuration names the cause", async () => {
  for (const [overrides, message] of /** @type {const} */ ([
    [{ audience: "other" }, /another audience.*configuration \(--oidc-audience\)/],
    [{ format: "opaque" }, /not a signed JWT.*configuration/],
    [{ accounts: { alice: {} } }, /no `roles` claim.*configuration \(--oidc-role-claim\)/],
  ])) {
    provider.reset();
    Object.assign(provider.settings, overrides);
    const tab = await openConsole();
    await signOn(tab, "alice");
    await tab.waitForText(message);
    assert.equal(await countStoredItems(tab), 0);
  }
});

test("a user who declines or has no role sees the reason, and can use another account", async () => {
  const tab = await openConsole();
  await signOn(tab, "");
  await tab.waitForText("The sign-on provider refused: access_denied.");
  await signOn(tab, "guest");
  await tab.waitForText("ask an admin for a role");
  await signOn(tab, "alice", "Use another account");
  await tab.waitForText("alice", tab.page.getByRole("banner"));
});

test("a callback for a sign-in that this tab did not begin is not redeemed", async () => {
  const tab = await openConsole();
  const unsolicitedCallbackUrl = `${service.url}/?code=stray&state=stray`;
  await tab.page.goto(unsolicitedCallbackUrl);
  await tab.waitForText("This sign-in began in another tab");
  await tab.clickButton("Use single sign-on");
  await tab.page.getByLabel("Account").waitFor();
  await tab.page.goto(unsolicitedCallbackUrl);
  await tab.waitForText("This is not the sign-in that this tab began.");
  assert.equal(tab.page.url(), `${service.url}/`);
});

test("while the provider is down, signing out shows a warning and token sign-in still works", async () => {
  const tab = await openSignedOnConsole("alice");
  provider.settings.isDown = true;
  await tab.clickButton("Sign out");
  await tab.waitForText("signed out here, but not at the provider");
  assert.equal(await countStoredItems(tab), 0);
  await tab.clickButton("Use single sign-on");
  await tab.waitForText(/^Cannot reach the sign-on provider/);
  await tab.submitToken(service.adminToken);
  await tab.waitForConnection("Live");
});
