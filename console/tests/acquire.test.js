// The Take, Take over, Renew and Release actions on datasets.

import assert from "node:assert/strict";
import { test } from "node:test";
import { service, signInAs } from "./support/fixture.js";

test("a curator takes pasted ids for the chosen lease, and releases one", async () => {
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Take datasets");
  await tab.dialog.getByLabel("Lease").selectOption("8 hours");
  await tab.submitDialog("Take", { "Dataset ids": "\ufeff 10, 9\r\n\r\n200\t009," });
  await tab.waitForText("Took 3 datasets");
  await tab.waitForRows([9, 10, 200]);
  const { lockedBy, lockedAt, expiresAt } = await service.getLock(9);
  assert.equal(lockedBy, "alice");
  assert.equal(Date.parse(expiresAt) - Date.parse(lockedAt), 8 * 3600_000);

  await tab.clickButton("Release", tab.getRow(10));
  await tab.waitForRows([9, 200]);
});

test("Renew refreshes a lock with its previous lease length", async () => {
  await service.lockDatasets("alice", [7], { ttlMinutes: "120" });
  const initialLock = await service.getLock(7);
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Renew", tab.getRow(7));
  await tab.waitForText("Dataset 7 is yours for another 2 h.");
  assert.ok((await service.getLock(7)).expiresAt > initialLock.expiresAt);
});

test("one invalid id prevents the whole request, and the message names it", async () => {
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Take datasets");
  for (const [ids, message] of [
    [" , ", "Enter at least one dataset id."],
    ["1, GSE1234", "“GSE1234” is not a dataset id."],
    ["1\n\n1,234", "Line 3: “1,234” looks like one number with thousands separators."],
    ["1 9223372036854775808", "9223372036854775808 is too large"],
  ]) {
    await tab.submitDialog("Take", { "Dataset ids": ids });
    await tab.waitForText(message, tab.dialog);
  }
  assert.equal((await service.getLock(1)).locked, false);
});

test("ids past JavaScript's safe integers stay exact", async () => {
  const [belowMaxId, maxId] = ["9223372036854775806", "9223372036854775807"];
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Take datasets");
  await tab.submitDialog("Take", { "Dataset ids": `${maxId} ${belowMaxId}` });
  await tab.waitForRows([belowMaxId, maxId]);
  await tab.clickButton("Release", tab.getRow(maxId));
  await tab.waitForRows([belowMaxId]);
});

test("taking a held dataset offers a take-over, and the previous holder is notified", async () => {
  await service.lockDatasets("bob", [2]);
  const bob = await signInAs("bob", "curator");
  const alice = await signInAs("alice", "curator");
  await alice.clickButton("Take datasets");
  await alice.submitDialog("Take", { "Dataset ids": "1 2" });
  await alice.waitForText("Held by bob", alice.dialog);
  assert.equal((await service.getLock(1)).lockedBy, "alice");
  assert.equal((await service.getLock(2)).lockedBy, "bob");

  await alice.submitDialog("Take over");
  await bob.waitForText("alice took over dataset 2 from you.");
  await bob.waitForText("bob", bob.getRow(2).locator(".taken"));
  await alice.waitForRowActions(2, ["Renew", "Release"]);
});

test("a take-over skips a dataset whose holder changed after the dialog opened", async () => {
  await service.lockDatasets("bob", [7]);
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Take over", tab.getRow(7));
  await service.lockDatasets("carol", [7], { steal: "true" });
  await tab.submitDialog("Take over");
  await tab.waitForText("Not taken over: dataset 7, now held by carol.");
  assert.equal((await service.getLock(7)).lockedBy, "carol");
});

test("a take-over that has already been applied is reported as successful", async () => {
  await service.lockDatasets("bob", [7], { runId: "nightly" });
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Take over", tab.getRow(7));
  await service.lockDatasets("alice", [7], { steal: "true" });
  await tab.submitDialog("Take over");
  await tab.waitForText("Took over dataset 7.");
});

test("a take-over from several holders steals every lock whose holder is unchanged", async () => {
  await service.lockDatasets("bob", [1, 2]);
  await service.lockDatasets("carol", [3]);
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Take datasets");
  await tab.submitDialog("Take", { "Dataset ids": "1 2 3" });
  await tab.waitForText("Held by bob (2), carol (1)", tab.dialog);
  await service.lockDatasets("carol", [2], { steal: "true" });
  await tab.submitDialog("Take over");
  await tab.waitForText("Took over 2 datasets (1, 3).");
  await tab.waitForText("Not taken over: dataset 2, now held by carol.");
  assert.equal((await service.getLock(2)).lockedBy, "carol");
});

test("a lock with a person's and a run's hold shows both, and Release ends only the person's", async () => {
  await service.lockDatasets("alice", [7], { runId: "nightly" });
  await service.lockDatasets("alice", [7]);
  const tab = await signInAs("alice", "curator");
  await tab.page.getByRole("radio", { name: "People" }).check();
  await tab.waitForText("In person", tab.getRow(7));
  await tab.waitForText("nightly", tab.getRow(7));

  await tab.clickButton("Release", tab.getRow(7));
  await tab.waitForText("Run nightly still holds it.");
  await tab.waitForRows([]);
  const { inPerson, runId } = await service.getLock(7);
  assert.deepEqual([inPerson, runId], [false, "nightly"]);
});

test("a curator can renew a lock that only their run holds, and must confirm its release", async () => {
  await service.lockDatasets("alice", [7], { runId: "nightly" });
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Renew", tab.getRow(7));
  await tab.waitForText("Dataset 7 is yours for another");
  await tab.clickButton("Release", tab.getRow(7));
  await tab.waitForText("from a job that may still be running: nightly.", tab.dialog);
  assert.equal((await service.getLock(7)).runId, "nightly");
  await tab.submitDialog("Release");
  await tab.waitForText("Nothing is locked");
});

test("a job's hold without a run id can be renewed and released", async () => {
  await service.lockDatasets("alice", [7], { agentName: "tagger" });
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Renew", tab.getRow(7));
  await tab.waitForText("Dataset 7 is yours for another");
  await tab.clickButton("Release", tab.getRow(7));
  await tab.submitDialog("Release");
  await tab.waitForText("Nothing is locked");
});

test("taking an already held dataset never shortens its lease, and can lengthen it", async () => {
  await service.lockDatasets("alice", [1], { ttlMinutes: "10080" });
  await service.lockDatasets("alice", [2], { ttlMinutes: "5" });
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Take datasets");
  await tab.submitDialog("Take", { "Dataset ids": "1 2 3" });
  await tab.waitForText("Already held, and renewed: 2 datasets (1, 2).");
  await tab.waitForText("Took dataset 3.");
  await tab.waitForText("7 d", tab.getRow(1));
  await tab.waitForText("30 min", tab.getRow(2));
});

test("a Renew that does not move the expiry is reported", async () => {
  await service.lockDatasets("alice", [7], { runId: "nightly", ttlMinutes: "600" });
  await service.lockDatasets("alice", [7]);
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Renew", tab.getRow(7));
  await tab.waitForText("No time was added to dataset 7");
});

test("pasted ids are previewed before any lock is acquired", async () => {
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Take datasets");
  await tab.dialog.getByLabel("Dataset ids").fill("1,234 007 7");
  const previewItems = tab.dialog.getByLabel("Understood as").locator("strong, code");
  assert.deepEqual(await previewItems.allTextContents(), ["3 ids:", "1", "234", "7"]);
  assert.equal((await service.getLock(1)).locked, false);
});
