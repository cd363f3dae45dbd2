// Keyboard use, escaping, narrow screens, colour schemes and the API page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openConsole, service, signInAs } from "./support/fixture.js";
import { createRange, waitForValue } from "./support/shared.js";

test("a curator signs in, takes, finds and releases with the keyboard alone", async () => {
  await service.lockDatasets("bob", createRange(1, 500));
  const { token } = await service.createToken("alice", "curator");
  const tab = await openConsole();
  const { keyboard } = tab.page;
  /** @param {string[]} keys */
  async function pressKeys(...keys) {
    for (const key of keys) await keyboard.press(key);
  }

  await tab.page.locator("input:focus").waitFor();
  await keyboard.type(`${token}\n`);
  await tab.waitForConnection("Live");
  await pressKeys("Tab", "Enter");
  await keyboard.type("900\n");
  await tab.waitForText("501 locks");
  await tab.dialog.waitFor({ state: "hidden" });

  const keysToTable = ["Tab", "Tab", "Tab", "Tab", "Tab"];
  const keysPastHeadings = ["Tab", "Tab", "Tab", "Tab"];
  await pressKeys("/", ...keysToTable, "End", "ArrowUp", ...keysPastHeadings, "Tab", "Enter");
  await tab.waitForText("Take over dataset 500?", tab.dialog);
  await pressKeys("Escape", "ArrowDown", ...keysPastHeadings, "Tab", "Tab", "Enter");
  await tab.waitForText("Released dataset 900.");
  await tab.waitForText("500 locks");
  assert.equal(await tab.page.locator(":focus").getAttribute("role"), "grid");

  await keyboard.type("/499");
  await tab.waitForRows([499]);
});

test("a change to the table leaves the focus on its button", async () => {
  await service.lockDatasets("bob", [5]);
  const tab = await signInAs("alice", "curator");
  await tab.getRow(5).getByRole("button").focus();
  await service.lockDatasets("carol", [1, 5], { steal: "true" });
  await tab.waitForRows([1, 5]);
  assert.equal(await tab.getRow(5).locator(":focus").textContent(), "Take over");
});

test("names that look like markup are shown as text everywhere", async () => {
  const markup = "<img src=x onerror=alert(1)>";
  await service.lockDatasets(markup, [1], { runId: markup, agentName: markup });
  await service.lockFeatures("job-1", [markup], "shared");
  const tab = await signInAs(markup, "admin");
  await tab.waitForText(markup, tab.getRow(1).locator(".holder"));
  await tab.waitForText(markup, tab.page.getByRole("banner"));

  for (const [title, action] of [
    ["Runs", "Release run"],
    ["Features", "Force-release"],
    ["Tokens", "Revoke"],
  ]) {
    await tab.navigateTo(title);
    await tab.clickButton(action, tab.getRow(markup));
    await tab.waitForText(markup, tab.dialog);
    assert.equal(await tab.page.locator("img[onerror]").count(), 0);
    await tab.submitDialog("Cancel");
  }

  const policy = (await fetch(service.url)).headers.get("Content-Security-Policy");
  assert.match(policy ?? "", /default-src 'none'.*require-trusted-types-for 'script'/);
});

test("on a narrow screen every control fits and is large enough to tap, even with long names", async () => {
  const longName = "x".repeat(255);
  const width = 360;
  await service.lockDatasets("bob", [1]);
  await service.lockDatasets(`${longName.slice(1)}y`, [1], {
    steal: "true",
    runId: longName,
    agentName: longName,
  });
  await service.lockFeatures("job-1", [longName], "shared");
  const tab = await signInAs(longName, "admin", { viewport: { width, height: 640 } });
  const hasOverflow = () =>
    tab.page
      .locator("html, button, input, td")
      .evaluateAll(
        (elements, maxRight) =>
          elements.some((element) => element.getBoundingClientRect().right > maxRight),
        width,
      );
  const listSmallTargets = () =>
    tab.page
      .locator("button, nav a, .row-checkbox")
      .evaluateAll((elements) =>
        elements
          .filter((element) => element.getBoundingClientRect().height < 44)
          .map((element) => element.outerHTML),
      );

  for (const title of ["Runs", "Features", "Jobs", "Tokens", "Datasets"]) {
    await tab.navigateTo(title);
    await tab.rows.first().waitFor();
    assert.equal(await hasOverflow(), false, title);
    assert.deepEqual(await listSmallTargets(), [], title);
  }
  await tab.clickButton("Force-release", tab.getRow(1));
  assert.equal(await hasOverflow(), false, "dialog");
  await tab.submitDialog("Force-release");
  await tab.waitForText("Nothing is locked");
});

test("on a phone a long name keeps its suffix, and a tap shows it in full", async () => {
  const holder = "maria.fernandez.de.la.cruz@lab-two";
  await service.lockDatasets(holder, [1]);
  const phone = { viewport: { width: 360, height: 640 }, hasTouch: true };
  const tab = await signInAs("alice", "viewer", phone);
  const cell = tab.getRow(1).locator(".holder");
  const [cellBox, suffixBox] = [
    await cell.boundingBox(),
    await cell.getByText("@lab-two").boundingBox(),
  ];
  assert.ok(cellBox && suffixBox && suffixBox.x + suffixBox.width <= cellBox.x + cellBox.width + 1);
  await cell.locator("bdi").tap();
  await tab.waitForText(holder, tab.page.getByRole("log"));
});

test("the API page has the product's title, and prefills required parameters", async () => {
  const { page } = await openConsole();
  await page.goto(`${service.url}/docs`);
  assert.equal(await page.title(), "API · holdfast");
  await page.getByText("Get one reader's rights").click();
  assert.equal(await page.getByPlaceholder("reader").inputValue(), "alice");
});

test("the colours follow the system's light or dark setting", async () => {
  const tab = await openConsole({ colorScheme: "light" });
  async function isDark() {
    const colour = await tab.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    return colour.match(/\d+/g)?.every((channel) => Number(channel) < 64);
  }
  assert.equal(await isDark(), false);
  await tab.page.emulateMedia({ colorScheme: "dark" });
  await waitForValue(isDark, true);
});
