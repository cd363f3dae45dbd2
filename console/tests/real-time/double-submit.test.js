// Double clicks, clicks on rows that have moved, and writes whose response is slow or lost.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { service, signInAs } from "../support/fixture.js";
import { createRange } from "../support/shared.js";

/** @import { Locator } from "playwright-core" */

/**
 * Moves the mouse to a button. Returns a function that clicks that position, whatever is there by
 * then.
 * @param {Locator} scope
 * @param {string} name
 */
async function hoverButton(scope, name) {
  await scope.getByRole("button", { name, exact: true }).hover();
  const { mouse } = scope.page();
  return () => mouse.down().then(() => mouse.up());
}

/**
 * Polls without a delay until the presence of `text` equals `isPresent`, so that the next click
 * falls within the suppression interval.
 * @param {Locator} scope
 * @param {string} text
 * @param {boolean} isPresent
 */
async function waitForTextPresence(scope, text, isPresent) {
  while ((await scope.textContent())?.includes(text) !== isPresent);
}

/** Waits long enough for a write that should not have been sent to arrive. */
const waitForPendingRequests = () => setTimeout(500);

const REAL_TIME = { realTimeAnimations: true };

test("a double click on Release releases one lock", async () => {
  await service.lockDatasets("alice", [1001, 1002]);
  const tab = await signInAs("alice", "curator", REAL_TIME);
  const clickPosition = await hoverButton(tab.getRow(1001), "Release");
  await clickPosition();
  await waitForTextPresence(tab.page.getByRole("grid"), "1001", false);
  await clickPosition();
  await waitForPendingRequests();
  await tab.waitForRows([1002]);
});

test("a double click on Release releases one lock at the end of a long list, where rows move down", async () => {
  await service.lockDatasets("alice", createRange(1001, 100));
  const tab = await signInAs("alice", "curator", REAL_TIME);
  await tab.getRow(1001).waitFor();
  await tab.page.getByRole("grid").press("End");
  const clickPosition = await hoverButton(tab.getRow(1100), "Release");
  await clickPosition();
  await waitForTextPresence(tab.page.getByRole("grid"), "1100", false);
  await clickPosition();
  await waitForPendingRequests();
  assert.equal((await service.getLock(1099)).locked, true);
});

test("a double click on Revoke revokes one right", async () => {
  const rights = { reader: "bob", featureIds: ["well-1", "well-2"] };
  await service.callApi("POST", "/v1/admin/feature-readers/grant", rights);
  const tab = await signInAs("alice", "admin", REAL_TIME);
  await tab.navigateTo("Read rights");
  await tab.submitLookup("Reader", "bob");
  const clickPosition = await hoverButton(tab.getRow("well-1"), "Revoke");
  await clickPosition();
  await waitForTextPresence(tab.page.getByRole("grid"), "well-1", false);
  await clickPosition();
  await waitForPendingRequests();
  await tab.waitForRows(["well-2"]);
});

test("a click on a row that a live change has just moved does nothing", async () => {
  await service.lockDatasets("alice", [1002, 1003]);
  const tab = await signInAs("alice", "curator", REAL_TIME);
  const clickPosition = await hoverButton(tab.getRow(1003), "Release");
  await service.lockDatasets("bob", [1001]);
  await waitForTextPresence(tab.page.getByRole("grid"), "1001", true);
  await clickPosition();
  await waitForPendingRequests();
  await tab.waitForRows([1001, 1002, 1003]);
});

test("a second tap after a dialog opens or closes is ignored, so the secret stays visible", async () => {
  const phone = { viewport: { width: 360, height: 640 }, hasTouch: true };
  const tab = await signInAs("alice", "admin", { ...phone, ...REAL_TIME });
  await tab.navigateTo("Tokens");
  /** @param {Locator} target */
  async function tapWithoutWaiting(target) {
    const boundingBox = await target.boundingBox();
    assert.ok(boundingBox);
    await tab.page.touchscreen.tap(
      boundingBox.x + boundingBox.width / 2,
      boundingBox.y + boundingBox.height / 2,
    );
  }
  await tab.clickButton("New token");
  await tab.submitDialog("Create", { Name: "bob" });
  await waitForTextPresence(tab.page.locator("#app"), "Copy the token now", true);
  await tapWithoutWaiting(tab.dialog.getByRole("button", { name: "Done" }));
  await waitForPendingRequests();
  assert.equal(await tab.page.getByLabel("Secret").isVisible(), true);

  await tab.submitDialog("Done");
  await tapWithoutWaiting(tab.getRow("alice").getByRole("button", { name: "Revoke" }));
  await waitForPendingRequests();
  assert.equal(await tab.dialog.count(), 0);
});

test("a dialog cannot be cancelled once its request is sent", async () => {
  await service.lockDatasets("bob", [7]);
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Take over", tab.getRow(7));
  service.suspend();
  await tab.submitDialog("Take over");
  await tab.waitForText("Sent. Waiting for the response…", tab.dialog);
  assert.equal(await tab.dialog.getByRole("button", { name: "Cancel" }).isDisabled(), true);
  for (const key of ["Escape", "Escape", "Escape"]) await tab.page.keyboard.press(key);
  assert.equal(await tab.dialog.isVisible(), true);
  service.resume();
  await tab.waitForText("Took over dataset 7.");
});

test("a write whose response is lost is reported as having an unknown outcome", async () => {
  await service.lockDatasets("bob", [7]);
  const tab = await signInAs("alice", "admin");
  await tab.page.route("**/v1/admin/datasets/**", async (route) => {
    await route.fetch();
    await route.abort();
  });
  await tab.clickButton("Force-release", tab.getRow(7));
  await tab.submitDialog("Force-release");
  await tab.waitForText("The outcome is unknown", tab.dialog);
  assert.equal((await service.getLock(7)).locked, false);
});
