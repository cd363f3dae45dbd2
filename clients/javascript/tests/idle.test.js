// The idle timeout in Chromium: input, several tabs, frozen tabs and a computer that sleeps.

import assert from "node:assert/strict";
import { test } from "node:test";
import { cleanupCallbacks, getHolder, proxy, service } from "./support/fixture.js";
import { freezeTab, openBrowser, openEditorTabs, waitForText } from "./support/site.js";
import { waitForValue, waitUntil } from "./support/wait.js";

const getRenderHistory = (tab) => tab.evaluate(() => window.renderHistory);

/** Moves the tab's wall clock forward without running any timer, as after the computer has slept. */
function advanceWallClock(tab, seconds) {
  return tab.evaluate((offsetMs) => {
    const readClock = Date.now;
    Date.now = () => readClock() + offsetMs;
  }, seconds * 1000);
}

/** Calls `action` repeatedly until the returned function is called. */
function repeatAction(action) {
  const timer = setInterval(() => action().catch(() => {}), 200);
  const stopAction = () => clearInterval(timer);
  cleanupCallbacks.push(stopAction);
  return stopAction;
}

test("an unattended tab releases its lock, and the next input acquires it again", async () => {
  const [tab] = await openEditorTabs("127.0.0.1", [{ edit: 1, idle: 4 }]);
  const stopEvents = repeatAction(() => tab.evaluate(() => dispatchEvent(new Event("keydown"))));
  await waitForText(tab, "hold", "1 idle");
  await waitForValue(() => getHolder(1), null);
  stopEvents();

  repeatAction(() => tab.keyboard.press("a"));
  await waitForText(tab, "hold", "1 held");
  assert.equal(await getHolder(1), "alice");
});

test("an idle tab does not wait for a lock, and its next input does not steal one", async () => {
  await service.lockDatasets("bob", [1]);
  const tab = await (await openBrowser())({ edit: 1, idle: 3 });
  await waitForText(tab, "hold", "1 idle");
  // Only the queue's stream remains open.
  await waitForValue(async () => proxy.requests.filter((request) => request.isOpen).length, 1);
  await service.forceRelease(1);
  await service.lockDatasets("carol", [1, 101]);
  await waitForText(tab, "queue", "carol free");
  assert.equal((await getRenderHistory(tab)).at(-1), "1 idle");

  repeatAction(() => tab.mouse.move(Math.random() * 100, 10));
  await waitForText(tab, "hold", "1 waiting");
  assert.equal(await getHolder(1), "carol");
});

test("activity in one tab counts in every tab on that dataset, and on no other", async () => {
  const openTab = await openBrowser();
  const activeTab = await openTab({ edit: 1, idle: 5 });
  const stopTouching = repeatAction(() => activeTab.evaluate(() => window.touchHold()));
  const sameDatasetTab = await openTab({ edit: 1, idle: 5 });
  const otherDatasetTab = await openTab({ edit: 2, idle: 7 });
  await waitForText(otherDatasetTab, "hold", "2 idle");
  assert.deepEqual(await getRenderHistory(sameDatasetTab), ["1 acquiring", "1 held"]);

  stopTouching();
  for (const tab of [activeTab, sameDatasetTab]) await waitForText(tab, "hold", "1 idle");
  await waitForValue(() => getHolder(1), null);

  repeatAction(() => activeTab.keyboard.press("a"));
  await waitForText(sameDatasetTab, "hold", "1 held");
  assert.equal(await getHolder(2), null);
});

test("a frozen tab does not delay the release after the idle timeout", async () => {
  const [frozenTab] = await openEditorTabs("127.0.0.1", [
    { edit: 1, idle: 6 },
    { edit: 1, idle: 6 },
  ]);
  const resumeTab = await freezeTab(frozenTab);
  await waitForValue(() => getHolder(1), null);
  await resumeTab();
  await waitForText(frozenTab, "hold", "1 idle");
});

test("the default timeout is 1,800 s, and includes the time that the computer slept", async () => {
  const [tab] = await openEditorTabs("127.0.0.1", [{ edit: 1 }]);
  await advanceWallClock(tab, 1700);
  await waitUntil(async () => assert.ok(proxy.listRequestsTo("/refresh").length > 0));
  await waitForText(tab, "hold", "1 held");
  await advanceWallClock(tab, 100);
  await waitForText(tab, "hold", "1 idle");
  await waitForValue(() => getHolder(1), null);
});

test("activity before any timer has run after a long sleep acquires the expired lock", async () => {
  const [tab] = await openEditorTabs("127.0.0.1", [{ edit: 1 }]);
  proxy.disconnectNetwork();
  await service.forceRelease(1);
  await tab.evaluate(() => {
    const readClock = Date.now;
    Date.now = () => readClock() + 7200_000;
    window.touchHold();
  });
  proxy.restoreNetwork();
  await waitForValue(() => getHolder(1), "alice");
  await waitForText(tab, "hold", "1 held");
});

test("a computer that wakes idle does not release the person's hold on another computer", async () => {
  const [tab] = await openEditorTabs("127.0.0.1", [{ edit: 1 }]);
  await service.lockDatasets("alice", [1], { ttlMinutes: "60" });
  await advanceWallClock(tab, 7200);
  await waitForText(tab, "hold", "1 idle");
  // The acquire that follows the input is queued behind the decision about the release.
  await tab.keyboard.press("a");
  await waitForText(tab, "hold", "1 held");
  assert.deepEqual(proxy.listRequestsTo("/release"), []);
});

test("an idle tab does not release the hold of a person who works on another computer", async () => {
  const [tab] = await openEditorTabs("127.0.0.1", [{ edit: 1, idle: 7 }]);
  repeatAction(() => service.lockDatasets("alice", [1]));
  await waitForText(tab, "hold", "1 idle");
  await tab.keyboard.press("a");
  await waitForText(tab, "hold", "1 held");
  assert.deepEqual(proxy.listRequestsTo("/release"), []);
});

test("withLock never becomes idle, and a lost hold stays lost", async () => {
  const [tab] = await openEditorTabs("127.0.0.1", [{ edit: 1 }]);
  await tab.evaluate(
    () =>
      new Promise((onStarted) => {
        window.holdfast.withLock(2, () => new Promise(onStarted));
      }),
  );
  await service.lockDatasets("bob", [1], { steal: "true" });
  await waitForText(tab, "hold", "1 lost taken bob");
  await service.forceRelease(1);
  const { lastActiveAt } = await service.getLock(2);
  await advanceWallClock(tab, 7200);
  await waitUntil(async () => assert.ok((await service.getLock(2)).lastActiveAt > lastActiveAt));
  await tab.keyboard.press("a");
  assert.equal(await tab.locator("#hold").textContent(), "1 lost taken bob");
});
