// The Tokens and Read rights pages.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openConsole, service, signInAs } from "./support/fixture.js";
import { waitUntil } from "./support/shared.js";

test("an admin creates a token, copies its secret once, and revokes it", async () => {
  const permissions = ["clipboard-read", "clipboard-write"];
  const admin = await signInAs("alice", "admin", { permissions });
  await admin.navigateTo("Tokens");
  await admin.clickButton("New token");
  await admin.submitDialog("Create");
  await admin.waitForText("Enter a name.", admin.dialog);
  await admin.dialog.getByLabel("Role").selectOption("curator");
  await admin.dialog.getByLabel("Expires in").selectOption("30 days");
  await admin.submitDialog("Create", { Name: " bob " });
  await admin.submitDialog("Copy");
  await admin.waitForText("Copied.");
  const secret = await admin.page.evaluate(() => navigator.clipboard.readText());
  await admin.submitDialog("Done");
  await admin.waitForText("30 d", admin.getRow("bob"));
  await admin.page.getByLabel("Secret").waitFor({ state: "detached" });
  await admin.waitForText("curator", admin.getRow("bob"));

  const bob = await openConsole();
  await bob.submitToken(secret);
  await bob.waitForConnection("Live");

  await admin.clickButton("Revoke", admin.getRow("bob"));
  await admin.submitDialog("Revoke");
  await admin.waitForRows(["alice"]);
  await bob.waitForText("no longer accepts your token");
});

test("an admin grants and revokes read rights", async () => {
  await service.createToken("bob", "viewer");
  const getRightsOfBob = () => service.callApi("GET", "/v1/admin/feature-readers/bob");
  const tab = await signInAs("alice", "admin");
  await tab.navigateTo("Tokens");
  await tab.clickButton("Read rights", tab.getRow("bob"));
  await tab.waitForText("No read rights");

  await tab.clickButton("Grant features");
  await tab.submitDialog("Grant", { "Feature ids": "well-1\na; b" });
  await tab.waitForText("Line 2: “a; b” has a semicolon.", tab.dialog);
  await tab.submitDialog("Grant", { "Feature ids": 'well-7, well-8\n"north field"' });
  await tab.waitForRows(["north field", "well-7", "well-8"]);
  await tab.clickButton("Revoke", tab.getRow("well-7"));
  await tab.waitForRows(["north field", "well-8"]);

  await tab.clickButton("Grant all");
  await tab.submitDialog("Grant all");
  await tab.waitForText("bob may read every feature");
  assert.equal((await getRightsOfBob()).allFeatures, true);

  await tab.clickButton("Revoke all");
  await tab.submitDialog("Revoke all");
  await tab.waitForText("No read rights");
  assert.deepEqual(await getRightsOfBob(), { reader: "bob", allFeatures: false, featureIds: [] });

  await tab.submitLookup("Reader", " carol ");
  await tab.waitForText("carol has been granted no features");
});

test("readers are listed, and their rights are searched and revoked by list", async () => {
  const featureIds = ["lake-1", "lake-2", "well-1", "well-2", "well-3"];
  await service.callApi("POST", "/v1/admin/feature-readers/grant", { reader: "erin", featureIds });
  const tab = await signInAs("alice", "admin");
  await tab.navigateTo("Read rights");
  await tab.waitForText("5 features", tab.getRow("erin"));
  await tab.clickButton("Show", tab.getRow("erin"));

  await tab.search.fill("LAKE");
  await tab.page.reload();
  await tab.waitForRows(["lake-1", "lake-2"]);
  await tab.selectAllRows();
  await tab.clickButton("Revoke 2");
  await tab.submitDialog("Revoke");
  await tab.waitForText("No feature matches");
  await tab.search.clear();

  await tab.clickButton("Revoke features");
  await tab.submitDialog("Revoke", { "Feature ids": "well-1\nwell-3" });
  await tab.waitForRows(["well-2"]);
});

test("an application token can be limited to a prefix, and is shown as reading without rights", async () => {
  await service.createToken("exporter", "application");
  const tab = await signInAs("alice", "admin");
  await tab.navigateTo("Tokens");
  await tab.clickButton("New token");
  assert.equal(await tab.dialog.getByLabel("Feature prefix").isVisible(), false);
  await tab.dialog.getByLabel("Role").selectOption("application");
  await tab.submitDialog("Create", { Name: "importer", "Feature prefix": "survey/" });
  await tab.submitDialog("Done");
  await tab.waitForText("survey/*", tab.getRow("importer"));

  await tab.navigateTo("Read rights");
  await tab.submitLookup("Reader", "importer");
  await tab.waitForText(
    "importer may read every feature that begins with “survey/” as an application",
  );
  await tab.submitLookup("Reader", "exporter");
  await tab.waitForText("exporter may read every feature as an application");

  // The request is retried if a stall has left `expiresAt` in the past.
  await waitUntil(async () => {
    const expiringToken = {
      name: "brief",
      role: "application",
      expiresAt: new Date(Date.now() + 2000),
    };
    await service.callApi("POST", "/v1/admin/tokens", expiringToken);
  });
  await tab.submitLookup("Reader", "brief");
  await tab.waitForText("brief has been granted no features");
});
