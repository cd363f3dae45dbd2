// The controls that each role gets, and the actions on other holders' locks.

import assert from "node:assert/strict";
import { test } from "node:test";
import { service, signInAs } from "./support/fixture.js";

const COMMON_PAGES = ["Datasets", "Runs", "Features"];
const READ_ONLY = {
  canTake: false,
  ownActions: [],
  otherActions: [],
  runActions: ["Show"],
  pages: COMMON_PAGES,
};

const EXPECTED_CONTROLS = {
  viewer: READ_ONLY,
  application: READ_ONLY,
  curator: {
    ...READ_ONLY,
    canTake: true,
    ownActions: ["Renew", "Release"],
    otherActions: ["Take over"],
  },
  agent: {
    canTake: true,
    ownActions: ["Take over", "Release"],
    otherActions: ["Take over", "Release"],
    runActions: ["Show", "Release run"],
    pages: COMMON_PAGES,
  },
  admin: {
    canTake: true,
    ownActions: ["Renew", "Release"],
    otherActions: ["Take over", "Force-release"],
    runActions: ["Show", "Release run"],
    pages: [...COMMON_PAGES, "Jobs", "Tokens", "Read rights"],
  },
};

for (const [role, expected] of Object.entries(EXPECTED_CONTROLS)) {
  test(`the ${role} role gets exactly the controls that it may use`, async () => {
    await service.lockDatasets("alice", [1]);
    await service.lockDatasets("bob", [2], { runId: "nightly" });
    const tab = await signInAs("alice", role);

    await tab.waitForRowActions(1, expected.ownActions);
    await tab.waitForRowActions(2, expected.otherActions);
    const takeButton = tab.page.getByRole("button", { name: "Take datasets" });
    assert.equal(await takeButton.isVisible(), expected.canTake);
    assert.deepEqual(await tab.page.getByRole("link").allTextContents(), expected.pages);
    await tab.navigateTo("Runs");
    await tab.waitForRowActions("nightly", expected.runActions);
  });
}

test("an agent must name the holder, and takes, takes over and releases for them", async () => {
  const tab = await signInAs("annotator", "agent");
  await tab.clickButton("Take datasets");
  await tab.submitDialog("Take", { "Dataset ids": "7" });
  await tab.waitForText("Name the person that the lock is for.", tab.dialog);
  await tab.submitDialog("Take", { "On behalf of": " alice " });
  await tab.waitForText("alice", tab.getRow(7));

  await tab.clickButton("Take over", tab.getRow(7));
  await tab.submitDialog("Take over", { "On behalf of": "bob + co" });
  await tab.waitForText("bob + co", tab.getRow(7));

  await tab.clickButton("Release", tab.getRow(7));
  await tab.submitDialog("Release");
  await tab.waitForText("Nothing is locked");
});

test("an admin force-releases only after confirming", async () => {
  await service.lockDatasets("bob", [7]);
  const tab = await signInAs("alice", "admin");
  await tab.clickButton("Force-release", tab.getRow(7));
  await tab.waitForText("Held by bob", tab.dialog);
  await tab.submitDialog("Cancel");
  assert.equal((await service.getLock(7)).lockedBy, "bob");

  await tab.clickButton("Force-release", tab.getRow(7));
  await tab.submitDialog("Force-release");
  await tab.waitForText("Released dataset 7.");
  assert.equal((await service.getLock(7)).locked, false);
});

test("a force-release skips a dataset whose holder changed after the dialog opened", async () => {
  await service.lockDatasets("bob", [7]);
  const tab = await signInAs("alice", "admin");
  await tab.clickButton("Force-release", tab.getRow(7));
  await service.lockDatasets("carol", [7], { steal: "true" });
  await tab.waitForText("carol");

  await tab.submitDialog("Force-release");
  await tab.waitForText("Not released: dataset 7 had a new holder or was no longer locked.");
  assert.equal((await service.getLock(7)).lockedBy, "carol");

  await tab.clickButton("Force-release", tab.getRow(7));
  await tab.waitForText("Held by carol", tab.dialog);
});

test("a force-release and a take-over skip a newer run with the same holder name", async () => {
  const tab = await signInAs("alice", "admin");
  for (const [id, action, refusal] of /** @type {const} */ ([
    [7, "Force-release", "Not released: dataset 7"],
    [8, "Take over", "Not taken over: dataset 8"],
  ])) {
    await service.lockDatasets("bob", [id], { runId: "nightly-1" });
    await tab.clickButton(action, tab.getRow(id));
    await tab.waitForText("a job that may still be running: nightly-1", tab.dialog);
    await service.lockDatasets("bob", [id], { runId: "nightly-2", steal: "true" });
    await tab.submitDialog(action);
    await tab.waitForText(refusal);
    assert.equal((await service.getLock(id)).runId, "nightly-2");
  }
});

test("a take-over for the holder joins their run and does not end it", async () => {
  await service.lockDatasets("bob", [7], { runId: "nightly" });
  const tab = await signInAs("alice", "admin");
  await tab.clickButton("Take over", tab.getRow(7));
  await tab.submitDialog("Take over", { "On behalf of": "bob" });
  await tab.waitForText("In person", tab.getRow(7));
  assert.equal((await service.getLock(7)).runId, "nightly");
});

test("an agent sees why it cannot release a lock of a run with another token name", async () => {
  await service.lockDatasets("bob", [7], { runId: "nightly" });
  const tab = await signInAs("annotator", "agent");
  await tab.clickButton("Release", tab.getRow(7));
  await tab.submitDialog("Release");
  await tab.waitForText("or belongs to a run that uses a token of another name");
});
