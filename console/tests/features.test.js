// The Features and Jobs pages.

import assert from "node:assert/strict";
import { test } from "node:test";
import { service, signInAs } from "./support/fixture.js";
import { createRange, waitForValue } from "./support/shared.js";

test("a feature shows its lock counts and blocked operations, and updates them", async () => {
  await service.lockFeatures("job-1", ["well-7"], "shared", "observationDeletion");
  await service.lockFeatures("job-2", ["well-7"], "shared", "observationDeletion");
  const tab = await signInAs("importer", "application");
  await tab.navigateTo("Features");
  await tab.submitLookup("Feature id", "well-7");

  await tab.page.getByRole("row", { name: "Observation deletion 2 0" }).waitFor();
  await tab.waitForText(/Locked until .*, in 30 min/);
  const blockedCells = tab.page.locator("tr:has(.badge) td:first-child");
  const listBlockedOperations = async () => (await blockedCells.allTextContents()).sort();
  await waitForValue(listBlockedOperations, ["Delete feature", "Delete observation"]);

  await service.callApi("DELETE", "/v1/admin/features/well-7/locks");
  await tab.waitForText("Not locked");
  await waitForValue(listBlockedOperations, []);
});

test("a feature id is looked up exactly as typed", async () => {
  const id = 'north field, "2"; [a]/b';
  await service.lockFeatures("job-1", [id], "exclusive", "featureData");
  const tab = await signInAs("importer", "application");
  await tab.navigateTo("Features");
  await tab.submitLookup("Feature id", "..");
  await tab.waitForText("“..” cannot be a name or an id.");
  await tab.submitLookup("Feature id", `${id} `);
  await tab.waitForText("This id begins or ends with a space.");
  await tab.waitForText("Not locked");
  await tab.submitLookup("Feature id", id);
  await tab.page.getByRole("row", { name: "Feature data 0 1" }).waitFor();
});

test("without read rights a feature is refused, not shown as free", async () => {
  const tab = await signInAs("dave", "viewer");
  await tab.navigateTo("Features");
  await tab.submitLookup("Feature id", "well-7");
  await tab.waitForText("This cannot be shown");

  const rights = { reader: "dave", featureIds: ["well-7"] };
  await service.callApi("POST", "/v1/admin/feature-readers/grant", rights);
  await tab.waitForText("Not locked");
});

test("an admin pages through the locked features and force-releases one", async () => {
  const firstPage = createRange(100, 200).map((number) => `a&b +${number}`);
  await service.lockFeatures("job-1", [...firstPage, "well-7"], "exclusive");
  const tab = await signInAs("alice", "admin");
  await tab.navigateTo("Features");
  await tab.clickButton("Next");
  await tab.waitForRows(["well-7"]);
  await tab.clickButton("Details", tab.getRow("well-7"));
  await tab.waitForText(/^Locked$/);

  await tab.clickButton("Force-release", tab.getRow("well-7"));
  await tab.submitDialog("Force-release");
  await tab.waitForText("Released 4 locks on well-7.");
  await tab.waitForText("Not locked");
  await tab.getRow(firstPage[0]).waitFor();
});

test("a feature with only a write permit is listed as Writing", async () => {
  const locks = [{ featureId: "well-7", mode: "write", operation: "createObservation" }];
  await service.callApi("POST", "/v1/feature-locks", { process: "ingest", locks });
  const tab = await signInAs("alice", "admin");
  await tab.navigateTo("Features");
  await tab.waitForText("Writing", tab.getRow("well-7"));
  await tab.clickButton("Details", tab.getRow("well-7"));
  await tab.waitForText("A job holds a write permit on it.");
  await tab.waitForText("Not locked");
});

test("a force-release does not release locks granted after the dialog opened", async () => {
  await service.lockFeatures("old", ["well-7"], "exclusive");
  const tab = await signInAs("alice", "admin");
  await tab.navigateTo("Features");
  await tab.clickButton("Force-release", tab.getRow("well-7"));
  await service.callApi("DELETE", "/v1/admin/features/well-7/locks");
  await service.lockFeatures("new", ["well-7"], "exclusive");
  await tab.page.waitForResponse("**/v1/admin/feature-locks?*");
  await tab.submitDialog("Force-release");
  await tab.waitForText("Nothing was released");
  assert.equal((await service.callApi("GET", "/v1/features/well-7/locks")).locked, true);
});

test("jobs are listed least recently active first, and Free releases only one job's locks", async () => {
  await service.lockFeatures("m-dead", ["well-7", "well-8"], "shared");
  await service.lockFeatures("z-slow", ["well-7"], "shared");
  await service.lockFeatures("a-busy", ["well-7"], "shared");
  const tab = await signInAs("alice", "admin");
  await tab.navigateTo("Jobs");
  await tab.waitForRows(["m-dead", "z-slow", "a-busy"]);
  await tab.clickButton("Free", tab.getRow("m-dead"));
  await tab.waitForText("m-dead of admin holds 2 features", tab.dialog);
  await tab.submitDialog("Free");
  await tab.waitForText("Released 8 locks of m-dead.");
  await tab.waitForRows(["z-slow", "a-busy"]);
});
