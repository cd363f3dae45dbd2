// The Runs page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { service, signInAs } from "./support/fixture.js";
import { createRange } from "./support/shared.js";

test("a run shows its agent, holders, count and expiry, and links to its datasets", async () => {
  await service.lockDatasets("alice", [1, 2], { runId: "run-1", agentName: "annotator" });
  await service.lockDatasets("bob", [3], {
    runId: "run-1",
    agentName: "annotator",
    ttlMinutes: "2880",
  });
  // The person's longer lease is not the run's.
  await service.lockDatasets("bob", [3], { ttlMinutes: "10080" });
  await service.lockDatasets("bob", [4], { runId: "run-10" });
  await service.lockDatasets("bob", [5]);
  const tab = await signInAs("carol", "viewer");
  await tab.navigateTo("Runs");

  await tab.waitForRows(["run-1", "run-10"]);
  const cellTexts = await tab
    .getRow("run-1")
    .locator(".agent, .holder, .size, .time-left")
    .allTextContents();
  assert.deepEqual(cellTexts, ["annotator", "alice, bob", "3", "2 d"]);

  await tab.clickButton("Show", tab.getRow("run-1"));
  await tab.waitForRows([1, 2, 3]);
  await tab.page.getByRole("combobox", { name: "Run" }).clear();
  await tab.waitForRows([1, 2, 3, 4, 5]);
});

test("releasing a run frees its datasets, but not a hold in person", async () => {
  const runId = "nightly/7 #2?";
  await service.lockDatasets("alice", createRange(1, 3000), { runId });
  await service.lockDatasets("alice", [1]);
  const tab = await signInAs("carol", "admin");
  await tab.navigateTo("Runs");

  await tab.clickButton("Release run", tab.getRow(runId));
  await tab.submitDialog("Release run");
  await tab.waitForText("Released 3,000 datasets.");
  await tab.waitForText("No run holds a lock");
  await tab.navigateTo("Datasets");
  await tab.waitForRows([1]);
});

test("an agent cannot release a run with another token name, and sees a warning", async () => {
  await service.lockDatasets("alice", [1], { runId: "nightly" });
  const tab = await signInAs("annotator", "agent");
  await tab.navigateTo("Runs");
  await tab.clickButton("Release run", tab.getRow("nightly"));
  await tab.submitDialog("Release run");
  await tab.waitForText("Nothing was released");
  assert.equal((await service.getLock(1)).runId, "nightly");
});
