// Importing this module starts a service and a browser for the test file, and resets both after
// each test. A script error or a Content-Security-Policy violation fails the test that caused it.

import assert from "node:assert/strict";
import { after, afterEach, before } from "node:test";
import { ConsolePage } from "./console-page.js";
import { launchBrowser, Service, TIMEOUT_MS } from "./shared.js";

/** @import { Browser, BrowserContextOptions } from "playwright-core" */

/**
 * `clock` sets the browser's clock. `realTimeAnimations` keeps the click suppression at its real
 * length.
 * @typedef {BrowserContextOptions & { clock?: Date, realTimeAnimations?: boolean }} Options
 */

// The console suppresses clicks for 600 ms after most changes, by means of an animation. Playing
// animations faster saves that wait before nearly every click.
const ANIMATION_PLAYBACK_RATE = 50;

export const service = new Service();
/** @type {Browser} */
let browser;
/** @type {string[]} */
const pageErrors = [];

before(async () => {
  [browser] = await Promise.all([launchBrowser(), service.start()]);
});

afterEach(async () => {
  await Promise.all(browser.contexts().map((context) => context.close()));
  service.resume();
  await service.start();
  await service.reset();
  assert.deepEqual(pageErrors.splice(0), []);
});

after(async () => {
  await browser?.close();
  await service.destroy();
});

/** @param {Options} [options] */
export async function openConsole({ clock, realTimeAnimations, ...options } = {}) {
  const context = await browser.newContext(options);
  context.setDefaultTimeout(TIMEOUT_MS);
  if (clock) await context.clock.install({ time: clock });
  await context.addInitScript(() => {
    addEventListener("securitypolicyviolation", (event) => {
      throw new Error(`Content-Security-Policy violation: ${event.violatedDirective}`);
    });
  });
  const page = await context.newPage();
  page.on("pageerror", (error) => pageErrors.push(error.message));
  if (!realTimeAnimations) {
    const devTools = await context.newCDPSession(page);
    await devTools.send("Animation.enable");
    await devTools.send("Animation.setPlaybackRate", { playbackRate: ANIMATION_PLAYBACK_RATE });
  }
  await page.goto(service.url);
  return new ConsolePage(page);
}

/**
 * @param {string} name
 * @param {string} role
 * @param {Options} [options]
 */
export async function signInAs(name, role, options) {
  const { token } = await service.createToken(name, role);
  const tab = await openConsole(options);
  await tab.submitToken(token);
  await tab.waitForConnection("Live");
  return tab;
}
