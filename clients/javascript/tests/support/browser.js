// Launches the Chromium that is on PATH.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

// In order of preference. The full browser also loads its own user interface for every context,
// which costs about a second of CPU time per test.
const EXECUTABLE_NAMES = [
  "chromium-headless-shell",
  "chromium",
  "chromium-browser",
  "google-chrome",
];

/** @param {string[]} flags */
export function launchBrowser(...flags) {
  const directories = (process.env.PATH ?? "").split(delimiter);
  const candidates = EXECUTABLE_NAMES.flatMap((name) =>
    directories.map((directory) => join(directory, name)),
  );
  const executablePath = candidates.find((path) => existsSync(path));
  if (!executablePath) {
    throw new Error(`Install Chromium: PATH has none of ${EXECUTABLE_NAMES.join(", ")}.`);
  }
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic", ...flags] });
}
