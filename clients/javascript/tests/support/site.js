// Serves app.jsx and alice's scoped tokens to Chromium, from an origin other than the service's.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { after } from "node:test";
import { build } from "esbuild";
import { launchBrowser } from "./browser.js";
import { cleanupCallbacks, createScopedToken, proxy, setUpService } from "./fixture.js";
import { createRange } from "./service.js";
import { TIMEOUT_MS, waitForValue } from "./wait.js";

// Plain HTTP under any name but localhost is not a secure context.
export const INSECURE_HOST = "insecure.test";

const PAGE_HTML = '<!doctype html><main></main><script type="module" src="/app.js"></script>';

// A development build, since only there does StrictMode mount twice.
const { outputFiles } = await build({
  entryPoints: [join(import.meta.dirname, "app.jsx")],
  define: { "process.env.NODE_ENV": '"development"' },
  jsx: "automatic",
  bundle: true,
  write: false,
});

const server = createServer(async ({ url }, response) => {
  const sendResponse = (type, text) => response.setHeader("Content-Type", type).end(text);
  if (url === "/app.js") return sendResponse("text/javascript", outputFiles[0].text);
  if (url !== "/token") return sendResponse("text/html", PAGE_HTML);
  const token = await createScopedToken("alice", createRange(1, 102)).catch(() => null);
  sendResponse("application/json", JSON.stringify(token));
});
await once(server.listen(0, "127.0.0.1").unref(), "listening");
const getOrigin = (host) => `http://${host}:${server.address().port}`;

const chromium = await launchBrowser(`--host-resolver-rules=MAP ${INSECURE_HOST} 127.0.0.1`);
setUpService("--cors-origin", ["127.0.0.1", INSECURE_HOST].map(getOrigin).join());
after(() => chromium.close());

/**
 * Creates a browser context, and returns a function that opens a tab in it. A script error fails
 * the test.
 */
export async function openBrowser(host = "127.0.0.1") {
  const context = await chromium.newContext();
  const errors = [];
  context.setDefaultTimeout(TIMEOUT_MS);
  context.on("weberror", (event) => errors.push(event.error().message));
  cleanupCallbacks.push(() => context.close().then(() => assert.deepEqual(errors, [])));
  return async (query = {}) => {
    const tab = await context.newPage();
    await tab.goto(`${getOrigin(host)}/?${new URLSearchParams({ url: proxy.url, ...query })}`);
    return tab;
  };
}

export function waitForText(tab, elementId, text) {
  return waitForValue(() => tab.locator(`#${elementId}`).textContent(), text);
}

/** Opens one tab per query in a new browser context, and waits until each holds its dataset. */
export async function openEditorTabs(host, queries) {
  const openTab = await openBrowser(host);
  const tabs = [];
  for (const query of queries) {
    tabs.push(await openTab(query));
    await waitForText(tabs.at(-1), "hold", `${query.edit} held`);
  }
  return tabs;
}

/** Pauses the tab's scripts, the worst case of throttling. Returns a function that resumes them. */
export async function freezeTab(tab) {
  const session = await tab.context().newCDPSession(tab);
  await session.send("Debugger.enable");
  await session.send("Debugger.pause");
  return () => session.detach();
}
