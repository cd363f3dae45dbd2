// The Datasets table: live updates, search, filters, sorting and virtualized rows.

import assert from "node:assert/strict";
import { test } from "node:test";
import { service, signInAs } from "./support/fixture.js";
import { createRange } from "./support/shared.js";

test("the table updates as a lock is acquired, stolen, released and expires", async () => {
  const tab = await signInAs("alice", "viewer");
  await service.lockDatasets("bob", [1, 2], { agentName: "annotator", runId: "nightly" });
  await tab.waitForText("annotator · nightly", tab.getRow(1));

  await service.lockDatasets("carol", [1], { steal: "true" });
  await tab.waitForText("carol", tab.getRow(1).locator(".holder"));
  await tab.waitForText("Person", tab.getRow(1));
  await tab.waitForText("bob", tab.getRow(1).locator(".taken"));

  await service.callApi("POST", "/v1/runs/nightly/release");
  await tab.waitForRows([1]);

  await service.lockDatasets("dave", [1], { steal: "true", ttlSeconds: "1" });
  await tab.waitForText("Nothing is locked");
});

test("search, filters and sorting select and order the rows", async () => {
  await service.lockDatasets("alice", [5], { ttlMinutes: "60" });
  await service.lockDatasets("Bob", [50, 51], { agentName: "annotator", ttlMinutes: "90" });
  await service.lockDatasets("carol", [51], { steal: "true", ttlMinutes: "30" });
  const tab = await signInAs("alice", "curator");

  for (const [search, ids] of Object.entries({
    " bob ": [50, 51],
    "ANNOT bob": [50],
    "5, 51 99": [5, 51],
    nobody: [],
  })) {
    await tab.search.fill(search);
    await tab.waitForRows(ids);
  }
  await tab.waitForText("No lock matches");
  await tab.search.clear();

  const groups = { Mine: [5], People: [5, 51], Jobs: [50], "Taken over": [51], All: [5, 50, 51] };
  for (const [name, ids] of Object.entries(groups)) {
    await tab.page.getByRole("radio", { name }).check();
    await tab.waitForRows(ids);
  }

  await tab.clickButton("Time left");
  await tab.waitForRows([51, 5, 50]);
  await tab.clickButton("Time left");
  await tab.waitForRows([50, 5, 51]);
});

test("with 25,000 locks, only the visible rows are rendered and every row can be reached", async () => {
  await service.lockDatasets("bob", createRange(1, 25_000), { runId: "nightly" });
  const tab = await signInAs("alice", "viewer");
  await tab.waitForText("25,000 locks");
  assert.ok((await tab.rows.count()) < 60);

  const grid = tab.page.getByRole("grid");
  await grid.evaluate((element) => element.scrollTo(0, element.scrollHeight));
  await tab.getRow(25_000).waitFor();
  assert.ok((await tab.rows.count()) < 60);

  await service.lockDatasets("carol", [25_000], { steal: "true" });
  await tab.waitForText("carol", tab.getRow(25_000));

  await tab.search.fill("12345");
  await tab.waitForRows([12_345]);
  await tab.search.clear();
  await grid.press("End");
  await service.callApi("POST", "/v1/runs/nightly/release");
  await tab.waitForRows([25_000]);
  assert.equal(await grid.evaluate((element) => element.scrollTop), 0);
});

test("the holder and run filters match exactly, and the URL stores every filter", async () => {
  await service.lockDatasets("dan", [1, 2, 13]);
  await service.lockDatasets("dan", [14], { runId: "run-1" });
  await service.lockDatasets("dan", [15], { runId: "run-10" });
  await service.lockDatasets("jordan", [16]);
  await service.lockDatasets("bob", [2], { steal: "true" });
  const tab = await signInAs("alice", "viewer");
  await tab.page.getByRole("combobox", { name: "Holder" }).fill("dan");
  await tab.waitForRows([1, 13, 14, 15]);
  await tab.page.getByRole("radio", { name: "Jobs" }).check();
  await tab.page.reload();
  await tab.waitForRows([14, 15]);
  await tab.page.getByRole("combobox", { name: "Run" }).fill("run-1");
  await tab.search.fill("14");
  await tab.page.reload();
  await tab.waitForRows([14]);
  assert.equal(new URL(tab.page.url()).hash.split("?")[1], "q=14&holder=dan&run=run-1&show=jobs");
  assert.equal(await tab.search.inputValue(), "14");
});
