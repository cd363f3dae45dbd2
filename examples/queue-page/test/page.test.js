// Runs the example's backend and page against the real service, in Chromium.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { launchBrowser } from "../../../clients/javascript/tests/support/browser.js";
import { findFreePort, Service } from "../../../clients/javascript/tests/support/service.js";
import { TIMEOUT_MS } from "../../../clients/javascript/tests/support/wait.js";

test("two curators see each other in the queue, one takes over, and an idle one releases", async (testContext) => {
  const port = await findFreePort();
  const origin = `http://127.0.0.1:${port}`;
  const service = new Service();
  service.flags = ["--cors-origin", origin];
  testContext.after(() => service.destroy());
  await service.start();
  const { token } = await service.createToken("queue-page", "agent");
  const backend = spawn(process.execPath, ["server.js"], {
    env: { HOLDFAST_URL: service.url, HOLDFAST_TOKEN: token, PORT: port },
    stdio: ["ignore", "pipe", "inherit"],
  });
  testContext.after(() => backend.kill());
  await once(backend.stdout, "readable");
  const browser = await launchBrowser();
  testContext.after(() => browser.close());

  async function openPageAs(user, query = "") {
    const page = await browser.newPage();
    page.setDefaultTimeout(TIMEOUT_MS);
    await page.goto(`${origin}/?user=${user}${query}`);
    return {
      clickText: (label) => page.getByText(label, { exact: true }).click(),
      waitForText: (text) => page.getByText(text, { exact: true }).waitFor(),
      waitForHolder: (id, text) =>
        page.locator(`tbody tr:nth-child(${id})`).getByText(text).waitFor(),
      pressKey: (key) => page.keyboard.press(key),
      isEditable: () => page.getByLabel("Notes").isEditable(),
    };
  }

  const [alice, bob] = [await openPageAs("alice"), await openPageAs("bob")];
  await bob.waitForHolder(1000, "free");
  await alice.clickText("Open 1000");
  await alice.waitForText("Yours.");
  await bob.waitForHolder(1000, "alice");

  await bob.clickText("Open 1000");
  await bob.waitForText("alice has it.");
  await bob.clickText("Take it");
  await bob.waitForText("Yours.");
  await alice.waitForText("bob took it.");
  assert.deepEqual([await alice.isEditable(), await bob.isEditable()], [false, true]);

  await alice.clickText("Back to the queue");
  await alice.waitForHolder(1000, "bob");
  await bob.clickText("Back to the queue");
  await alice.waitForHolder(1000, "free");

  const carol = await openPageAs("carol", "&idle=5");
  await carol.clickText("Open 1");
  await alice.waitForHolder(1, "carol");
  await carol.waitForText("Released while you were away. Click or type to continue.");
  await alice.waitForHolder(1, "free");
  await carol.pressKey("a");
  await alice.waitForHolder(1, "carol");
});
