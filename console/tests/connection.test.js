// Outages, reconnection and a wrong local clock.

import assert from "node:assert/strict";
import { test } from "node:test";
import { service, signInAs } from "./support/fixture.js";
import { waitUntil } from "./support/shared.js";

/** @import { ConsolePage } from "./support/console-page.js" */

const TWO_DAYS = { ttlMinutes: "2880" };

test("no page shows an empty result while the service is unreachable", async () => {
  const tab = await signInAs("alice", "admin");
  const main = tab.page.getByRole("main");
  await tab.waitForText("Nothing is locked");

  await service.stop();
  await tab.waitForConnection("Offline");
  for (const title of ["Datasets", "Runs", "Features", "Jobs", "Read rights", "Tokens"]) {
    await tab.navigateTo(title);
    await tab.waitForText("Cannot reach the service", main);
    assert.doesNotMatch(
      await main.innerText(),
      /Nothing is|No run|No feature|No job|Nobody|No tokens/,
    );
  }

  await service.start();
  await tab.waitForRows(["alice"]);
  await tab.navigateTo("Datasets");
  await tab.waitForText("Nothing is locked");
});

test("an outage marks the rows as stale, and the console reconnects automatically", async () => {
  await service.lockDatasets("alice", [1, 2]);
  const tab = await signInAs("alice", "curator");
  await service.stop();
  await tab.waitForText("What you see may be out of date.");
  await tab.page.locator(".stale").waitFor();
  await tab.clickButton("Release", tab.getRow(1));
  await tab.waitForText("The outcome is unknown", tab.page.getByRole("log"));
  await tab.waitForRows([1, 2]);

  // With the browser offline, these changes can only arrive in the next snapshot.
  await tab.page.context().setOffline(true);
  await service.start();
  await service.callApi("DELETE", "/v1/admin/datasets/1/curation/lock");
  await service.lockDatasets("bob", [3]);
  await tab.page.context().setOffline(false);
  await tab.waitForRows([2, 3]);
  await tab.waitForConnection("Live");
  assert.equal(await tab.page.locator(".stale").count(), 0);
});

test("an idle stream times out and shows as offline", async () => {
  const tab = await signInAs("alice", "viewer", { clock: new Date() });
  service.suspend();
  await tab.page.clock.runFor("01:00");
  await tab.waitForConnection("Offline");
  service.resume();
  await tab.waitForConnection("Live");
});

test("the time left is correct when the local clock is wrong by years", async () => {
  await service.lockDatasets("bob", [1], TWO_DAYS);
  const tab = await signInAs("alice", "viewer", { clock: new Date("2001-01-01") });
  assert.equal(await getTimeLeft(tab), "2 d");
});

test("time left counts down, and is corrected when the computer's clock jumps", async () => {
  await service.lockDatasets("bob", [1], TWO_DAYS);
  const tab = await signInAs("alice", "viewer", { clock: new Date() });
  service.suspend();
  await tab.page.clock.fastForward("05:00:00");
  await waitUntil(async () => assert.equal(await getTimeLeft(tab), "1 d 19 h"));

  service.resume();
  await tab.waitForConnection("Live");
  await waitUntil(async () => assert.equal(await getTimeLeft(tab), "2 d"));

  // This simulates waking from sleep: the date has advanced and `performance.now()` has not.
  const timeResponse = tab.page.waitForResponse("**/v1/time");
  await tab.page.clock.setSystemTime(new Date("2040-01-01"));
  await timeResponse;
  assert.equal(await getTimeLeft(tab), "2 d");
});

/** @param {ConsolePage} tab */
function getTimeLeft(tab) {
  return tab.getRow(1).locator(".time-left").textContent();
}
