// The React hooks, in Chromium.

import assert from "node:assert/strict";
import { test } from "node:test";
import { getHolder, proxy, service } from "./support/fixture.js";
import { INSECURE_HOST, openBrowser, waitForText } from "./support/site.js";
import { waitForValue } from "./support/wait.js";

const getRenderHistory = (tab) => tab.evaluate(() => window.renderHistory);
const navigateTo = (tab, route) => tab.evaluate((route) => window.setRoute(route), route);

test("the hooks show current locks, and unknown while the network is down", async () => {
  await service.lockDatasets("bob", [101]);
  const tab = await (await openBrowser())({ edit: 1 });
  await waitForText(tab, "queue", "bob free");
  await waitForText(tab, "hold", "1 held");

  proxy.disconnectNetwork();
  await waitForText(tab, "queue", "unknown unknown");
  await waitForText(tab, "hold", "1 unknown");
  await service.lockDatasets("carol", [102]);
  proxy.restoreNetwork();
  await waitForText(tab, "queue", "bob carol");
  await waitForText(tab, "hold", "1 held");
});

test("a polling watch applies kind, and keeps its state when only a hold's times change", async () => {
  await service.lockDatasets("bob", [101]);
  await service.lockDatasets("bob", [102], { runId: "nightly" });
  const tab = await (await openBrowser(INSECURE_HOST))();
  await tab.evaluate(() => {
    window.setRoute(null);
    window.watch = window.holdfast.watch([101, 102], { kind: "job" });
  });
  await tab.waitForFunction(() => window.watch.state.status === "live");
  const initialLocks = await tab.evaluateHandle(() => window.watch.state.lastKnown);
  assert.deepEqual(await initialLocks.evaluate((locks) => [...locks.keys()]), ["102"]);

  await service.callApi("POST", "/v1/runs/nightly/refresh");
  // The queue polls too, so five more requests include at least two from this watch.
  const expectedCount = proxy.listRequestsTo("/query").length + 5;
  await waitForValue(async () => proxy.listRequestsTo("/query").length >= expectedCount, true);
  assert.ok(await initialLocks.evaluate((locks) => locks === window.watch.state.lastKnown));
});

test("StrictMode and moving between routes keep one lock, and unmounting frees it", async () => {
  const tab = await (await openBrowser())({ edit: 1 });
  await waitForText(tab, "hold", "1 held");
  await tab.evaluate(async () => {
    for (const route of [null, { page: "second", id: 1 }, null, { page: "third", id: 1 }]) {
      window.setRoute(route);
      await new Promise((resolve) => setTimeout(resolve, 20));
    }
  });
  await waitForText(tab, "hold", "1 held");
  // Only the streams of the queue and of the last hold remain open.
  await waitForValue(
    async () => proxy.listRequestsTo("/watch").filter((request) => request.isOpen).length,
    2,
  );
  assert.deepEqual(proxy.listRequestsTo("/release"), []);
  assert.deepEqual(new Set(await getRenderHistory(tab)), new Set(["1 acquiring", "1 held"]));

  await navigateTo(tab, null);
  await waitForValue(() => getHolder(1), null);
});

test("useHold never shows the previous id's state for a new id", async () => {
  await service.lockDatasets("bob", [2]);
  const tab = await (await openBrowser())({ edit: 1 });
  await waitForText(tab, "hold", "1 held");
  await navigateTo(tab, { page: "first", id: 2 });
  await waitForText(tab, "hold", "2 waiting");
  assert.deepEqual(await getRenderHistory(tab), [
    "1 acquiring",
    "1 held",
    "2 acquiring",
    "2 waiting",
  ]);
  await waitForValue(() => getHolder(1), null);

  await tab.getByText("Take over").click();
  await waitForText(tab, "hold", "2 held");
});

test("a reload keeps the lock even if the old page's release arrives last", async () => {
  const tab = await (await openBrowser())({ edit: 1 });
  await waitForText(tab, "hold", "1 held");
  const { lockedAt } = await service.getLock(1);
  const delayedRelease = proxy.delayNextRequest("/release");
  await tab.reload();
  await waitForText(tab, "hold", "1 held");

  await (await delayedRelease)();
  await waitForValue(async () => (await service.getLock(1)).lockedAt > lockedAt, true);
  await waitForText(tab, "hold", "1 held");
  await service.forceRelease(1);
  await waitForText(tab, "hold", "1 lost forced");
});

test("a page releases on entering the back-forward cache, and reacquires when restored", async () => {
  const tab = await (await openBrowser())({ edit: 1 });
  // Playwright disables the back-forward cache, so the test dispatches its events.
  const dispatchPageEvent = (type) => tab.evaluate((type) => dispatchEvent(new Event(type)), type);
  await waitForText(tab, "hold", "1 held");
  await dispatchPageEvent("pagehide");
  await waitForValue(() => getHolder(1), null);
  await waitForText(tab, "hold", "1 released");
  await dispatchPageEvent("pageshow");
  await waitForText(tab, "hold", "1 held");
});
