// Regenerates docs/console.png from a real service with a few example locks.

import { resolve } from "node:path";
import { ConsolePage } from "../tests/support/console-page.js";
import { createRange, launchBrowser, Service } from "../tests/support/shared.js";

const SCREENSHOT_PATH = resolve(import.meta.dirname, "../../docs/console.png");

/** @param {Service} service */
async function createExampleLocks(service) {
  await service.lockDatasets("alice", [1042], { ttlMinutes: "120" });
  await service.lockDatasets("bob", [1187, 2210]);
  await service.lockDatasets("carol", [1311], { ttlSeconds: "50" });
  await service.lockDatasets("dave", [2210], { steal: "true", ttlMinutes: "60" });
  await service.lockDatasets("erin", [2764], { ttlMinutes: "480" });
  await service.lockDatasets("bob", createRange(3051, 3), {
    agentName: "annotator",
    runId: "nightly-214",
  });
  await service.lockDatasets("alice", [3052], { steal: "true", ttlMinutes: "45" });
  await service.lockDatasets("carol", createRange(4400, 240), {
    agentName: "auditor",
    runId: "audit-37",
    ttlMinutes: "20",
  });
}

const service = new Service();
const browser = await launchBrowser();
try {
  await service.start();
  await createExampleLocks(service);
  const page = await browser.newPage({
    viewport: { width: 1280, height: 640 },
    deviceScaleFactor: 2,
  });
  await page.goto(service.url);
  const tab = new ConsolePage(page);
  await tab.submitToken((await service.createToken("alice", "admin")).token);
  await tab.waitForText("holders");
  await tab.getRow(2210).hover();
  await page.screenshot({ path: SCREENSHOT_PATH });
} finally {
  await browser.close();
  await service.destroy();
}
