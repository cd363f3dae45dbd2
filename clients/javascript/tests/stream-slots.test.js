// The limit on watch streams across browser tabs, and the fallback to polling.

import assert from "node:assert/strict";
import { test } from "node:test";
import { proxy, service } from "./support/fixture.js";
import { createRange } from "./support/service.js";
import { INSECURE_HOST, openBrowser, openEditorTabs, waitForText } from "./support/site.js";
import { waitForValue } from "./support/wait.js";

const countOpenStreams = async () =>
  proxy.listRequestsTo("/watch").filter((request) => request.isOpen).length;

for (const [contextName, host, expectedStreamCount] of [
  ["a secure context", "127.0.0.1", 3],
  ["an insecure context", INSECURE_HOST, 0],
]) {
  test(`in ${contextName}, ten tabs stay current and leave connections for calls`, async () => {
    const ids = createRange(1, 10);
    const tabs = await openEditorTabs(
      host,
      ids.map((edit) => ({ edit })),
    );
    await waitForValue(countOpenStreams, expectedStreamCount);
    await service.lockDatasets("bob", [...ids, 101], { steal: "true" });
    for (const [index, tab] of tabs.entries()) {
      await waitForText(tab, "queue", "bob free");
      await waitForText(tab, "hold", `${ids[index]} lost taken bob`);
      assert.equal((await tab.evaluate(() => holdfast.call("GET /v1/me"))).name, "alice");
    }

    for (const tab of tabs.slice(0, 7)) await tab.close();
    await waitForValue(countOpenStreams, expectedStreamCount);
  });
}

test("a hidden tab closes its streams, and its hold still detects a steal", async () => {
  const [tab] = await openEditorTabs("127.0.0.1", [{ edit: 1 }]);
  await waitForText(tab, "queue", "free free");
  await setHidden(tab, true);
  await waitForText(tab, "queue", "unknown unknown");
  await waitForValue(countOpenStreams, 0);
  await service.lockDatasets("bob", [1, 101], { steal: "true" });
  await waitForText(tab, "hold", "1 lost taken bob");
  await setHidden(tab, false);
  await waitForText(tab, "queue", "bob free");
});

/** Overrides `document.hidden`, because every tab is visible under Playwright. */
function setHidden(tab, value) {
  return tab.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, value);
}

test("a hold detects a steal when Web Locks are denied", async () => {
  const tab = await (await openBrowser())();
  // Chromium rejects like this when the site's data is blocked.
  await tab.addInitScript(() => {
    navigator.locks.request = () => Promise.reject(new DOMException("denied", "SecurityError"));
  });
  await tab.goto(`${tab.url()}&edit=1`);
  await waitForText(tab, "hold", "1 held");
  await service.lockDatasets("bob", [1], { steal: "true" });
  await waitForValue(
    async () => (await tab.locator("#hold").textContent()).startsWith("1 lost"),
    true,
  );
});
