// Actions on several selected rows.

import assert from "node:assert/strict";
import { test } from "node:test";
import { service, signInAs } from "./support/fixture.js";
import { createRange } from "./support/shared.js";

test("an admin force-releases all matching locks at once, except those with a new hold", async () => {
  await service.lockDatasets("bob", createRange(1, 200), { runId: "nightly" });
  await service.lockDatasets("carol", createRange(201, 100), { runId: "nightly" });
  await service.lockDatasets("bob", [900]);
  const tab = await signInAs("alice", "admin");
  await tab.page.getByRole("combobox", { name: "Run" }).fill("nightly");
  await tab.selectAllRows();
  await tab.clickButton("Force-release 300");
  await tab.waitForText("Force-release 300 datasets", tab.dialog);
  await tab.waitForText("Held by bob (200), carol (100)", tab.dialog);
  await service.lockDatasets("dave", [5], { steal: "true" });
  await service.lockDatasets("bob", [6]);
  await service.callApi("POST", "/v1/runs/nightly/refresh");
  await tab.submitDialog("Force-release");
  await tab.waitForText("Released 298 datasets");
  await tab.waitForText("Not released: 2 datasets (5, 6)");
  await tab.navigateTo("Datasets");
  await tab.waitForRows([5, 6, 900]);
});

test("each action affects only the selected rows that it applies to", async () => {
  await service.lockDatasets("alice", [1, 2, 3]);
  await service.lockDatasets("alice", [4], { runId: "nightly" });
  await service.lockDatasets("bob", [5, 6]);
  const initialLock = await service.getLock(4);
  const tab = await signInAs("alice", "curator");
  await tab.selectAllRows();
  await tab.getRow(3).getByRole("checkbox").click();
  await tab.page.getByRole("grid").press("End");
  await tab.page.keyboard.press("Space");
  await tab.waitForText("4 of 6 selected");

  await tab.clickButton("Renew 3");
  await tab.submitDialog("Renew");
  await tab.waitForText("Renewed 3 datasets");
  assert.ok((await service.getLock(4)).expiresAt > initialLock.expiresAt);
  await tab.clickButton("Take over 1");
  await tab.submitDialog("Take over");
  await tab.clickButton("Release 4");
  await tab.waitForText("This takes 1 lock from a job", tab.dialog);
  await tab.submitDialog("Release");
  await tab.waitForRows([3, 6]);
  assert.equal(await tab.page.getByText("Your lock on").count(), 0);
});

test("a row that a search hides is no longer selected", async () => {
  await service.lockDatasets("alice", [1, 2]);
  const tab = await signInAs("alice", "curator");
  await tab.waitForRows([1, 2]);
  await tab.selectAllRows();
  await tab.search.fill("2");
  await tab.search.clear();
  await tab.waitForText("1 of 2 selected");
});

test("Take lists every conflicting dataset with its holder, for copying", async () => {
  await service.lockDatasets("bob", createRange(1, 40));
  await service.lockDatasets("carol", [41]);
  const permissions = ["clipboard-read", "clipboard-write"];
  const tab = await signInAs("alice", "curator", { permissions });
  await tab.clickButton("Take datasets");
  await tab.submitDialog("Take", { "Dataset ids": createRange(1, 42).join(" ") });
  await tab.submitDialog("Copy");
  await tab.waitForText("Copied.");
  const lines = [...createRange(1, 40).map((id) => `${id}\tbob`), "41\tcarol"];
  assert.equal(await tab.page.evaluate(() => navigator.clipboard.readText()), lines.join("\n"));

  await service.lockDatasets("dave", [2, 3], { steal: "true" });
  await tab.submitDialog("Take over");
  await tab.waitForText("Took over 39 datasets");
  assert.equal(await tab.dialog.getByRole("textbox").inputValue(), "2\tdave\n3\tdave");
});
