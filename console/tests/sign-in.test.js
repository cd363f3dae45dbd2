// Signing in and out with a token.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openConsole, service, signInAs } from "./support/fixture.js";

test("a pasted token is accepted with spaces, quotes or a Bearer prefix", async () => {
  const { token } = await service.createToken("alice", "curator");
  const tab = await openConsole();
  for (const pasted of [`  ${token}\t`, `"${token}"`, `Authorization: Bearer ${token}`]) {
    await tab.submitToken(pasted);
    await tab.waitForText("alice", tab.page.getByRole("banner"));
    await tab.clickButton("Sign out");
  }
});

test("a failed sign-in shows a message that names the cause", async () => {
  const tab = await openConsole();
  await tab.submitToken("  ");
  await tab.waitForText("Enter a token.");
  await tab.submitToken("hf_unknown");
  await tab.waitForText("This token is not accepted.");
  await tab.submitToken(`${service.adminToken}\u200b`);
  await tab.waitForText("invisible or non-ASCII character");
  await service.stop();
  await tab.submitToken(service.adminToken);
  await tab.waitForText("Cannot reach the service.");
});

test("a reload keeps the session and the page, and signing out forgets the token", async () => {
  const tab = await signInAs("alice", "viewer");
  await tab.navigateTo("Runs");
  await tab.page.reload();
  await tab.waitForText("No run holds a lock");

  await tab.clickButton("Sign out");
  await tab.page.getByLabel("Token").waitFor();
  assert.equal(await tab.page.evaluate(() => sessionStorage.length + localStorage.length), 0);
});

test("revoking the token signs its user out and shows the reason", async () => {
  const { id, token } = await service.createToken("alice", "curator");
  const tab = await openConsole();
  await tab.submitToken(token);
  await tab.clickButton("Take datasets");

  await service.callApi("DELETE", `/v1/admin/tokens/${id}`);
  await tab.waitForText("no longer accepts your token");
  assert.equal(await tab.dialog.count(), 0);
});
