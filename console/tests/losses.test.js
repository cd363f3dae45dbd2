// The warnings about lost locks.

import assert from "node:assert/strict";
import { test } from "node:test";
import { service, signInAs } from "./support/fixture.js";
import { waitForValue } from "./support/shared.js";

/** @import { ConsolePage } from "./support/console-page.js" */

/** @param {ConsolePage} tab */
function listWarnings(tab) {
  return tab.page.locator('.toast[data-tone="warning"] p').allTextContents();
}

test("each lost lock shows a persistent warning, and a release or a finished run shows none", async () => {
  await service.lockDatasets("alice", [1, 3, 4, 5]);
  await service.lockDatasets("alice", [6], { runId: "nightly" });
  const tab = await signInAs("alice", "curator");
  await tab.clickButton("Release", tab.getRow(5));
  await service.callApi("POST", "/v1/runs/nightly/release");
  await tab.waitForRows([1, 3, 4]);

  /** @type {[() => Promise<unknown>, string][]} */
  const losses = [
    [
      () => service.forceRelease(1),
      "Your lock on dataset 1 was force-released, or released from elsewhere.",
    ],
    [
      () => service.lockDatasets("alice", [2], { ttlSeconds: "4" }),
      "Your lock on dataset 2 has expired.",
    ],
    [
      () => service.lockDatasets("bob", [3], { steal: "true" }),
      "bob took over dataset 3 from you.",
    ],
    [
      () => service.lockDatasets("carol", [4], { steal: "true" }),
      "carol took over dataset 4 from you.",
    ],
  ];
  for (const [causeLoss, expectedWarning] of losses) {
    await causeLoss();
    await tab.waitForText(expectedWarning);
  }
  assert.deepEqual(
    await listWarnings(tab),
    losses.map(([, expectedWarning]) => expectedWarning),
  );
});

test("locks lost while signed out are reported at the next sign-in, until dismissed", async () => {
  await service.lockDatasets("alice", [1, 2, 3]);
  const tab = await signInAs("alice", "curator");
  await tab.waitForRows([1, 2, 3]);
  await tab.clickButton("Sign out");
  await service.forceRelease(1);
  await service.lockDatasets("bob", [2], { steal: "true" });
  await tab.submitToken((await service.createToken("alice", "curator")).token);
  await waitForValue(
    () => listWarnings(tab),
    [
      "Your lock on dataset 1 expired or was released while you were away.",
      "bob took over dataset 2 from you.",
    ],
  );

  await tab.clickButton("Dismiss", tab.page.locator(".toast").first());
  await tab.page.reload();
  await tab.waitForText("2 locks");
  await service.forceRelease(3);
  await waitForValue(
    () => listWarnings(tab),
    [
      "bob took over dataset 2 from you.",
      "Your lock on dataset 3 was force-released, or released from elsewhere.",
    ],
  );
});
