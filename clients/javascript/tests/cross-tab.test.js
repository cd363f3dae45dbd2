// Locks that several browser tabs hold, and frozen tabs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { getHolder, proxy, service, waitForRefreshPastExpiry } from "./support/fixture.js";
import { freezeTab, INSECURE_HOST, openEditorTabs, waitForText } from "./support/site.js";
import { waitForValue } from "./support/wait.js";

for (const [contextName, host, isSecure] of [
  ["a secure context", "127.0.0.1", true],
  ["an insecure context", INSECURE_HOST, false],
]) {
  test(`in ${contextName}, only closing the last of two tabs releases the lock`, async () => {
    const [first, second] = await openEditorTabs(host, [
      { edit: 1, lease: 6 },
      { edit: 1, lease: 6 },
    ]);
    assert.equal(await first.evaluate(() => isSecureContext), isSecure);
    await first.close();
    await waitForRefreshPastExpiry(1);
    assert.deepEqual(proxy.listRequestsTo("/release"), []);

    await second.close();
    await waitForValue(async () => proxy.listRequestsTo("/release").length, 1);
    await waitForValue(() => getHolder(1), null);
  });
}

test("takeOver in one tab restores the hold in the other tab too", async () => {
  const tabs = await openEditorTabs("127.0.0.1", [{ edit: 1 }, { edit: 1 }]);
  await service.lockDatasets("bob", [1], { steal: "true" });
  for (const tab of tabs) await waitForText(tab, "hold", "1 lost taken bob");
  await tabs[0].getByText("Take over").click();
  for (const tab of tabs) await waitForText(tab, "hold", "1 held");
});

test("a frozen tab finds its lock expired, unless another tab refreshed it", async () => {
  const [soleHolderTab, sharingTab] = await openEditorTabs(
    "127.0.0.1",
    [1, 2, 2].map((edit) => ({ edit, lease: 6 })),
  );
  const resumeCallbacks = [await freezeTab(soleHolderTab), await freezeTab(sharingTab)];
  await waitForValue(() => getHolder(1), null);
  await waitForRefreshPastExpiry(2);
  for (const resumeTab of resumeCallbacks) await resumeTab();
  await waitForText(soleHolderTab, "hold", "1 lost lapsed");
  await waitForText(sharingTab, "hold", "2 held");
});

for (const [description, endHold] of [
  ["close", () => dispatchEvent(new Event("pagehide"))],
  ["call release", () => window.hold.release()],
]) {
  test(`two tabs that ${description} at the same moment release the lock`, async () => {
    const tabs = await openEditorTabs("127.0.0.1", [{ edit: 2 }, { edit: 3 }]);
    for (const tab of tabs) {
      await tab.evaluate(() => {
        window.hold = window.holdfast.hold(1);
      });
      await tab.waitForFunction(() => window.hold.state.status === "held");
    }
    // Each tab blocks its event loop until `endAt`, so neither receives the other's change to
    // localStorage before it ends its own hold.
    const endAt = Date.now() + 1500;
    const script = `while (Date.now() < ${endAt}); (${endHold})(); undefined`;
    await Promise.all(tabs.map((tab) => tab.evaluate(script)));
    await waitForValue(() => getHolder(1), null);
  });
}

test("closing two tabs together releases the lock", async () => {
  for (const edit of [1, 2, 3]) {
    const tabs = await openEditorTabs("127.0.0.1", [{ edit }, { edit }]);
    await Promise.all(tabs.map((tab) => tab.close({ runBeforeUnload: true })));
    await waitForValue(() => getHolder(edit), null);
  }
});
