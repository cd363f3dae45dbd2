// Polling assertions.

import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";

/** Only a failing test waits this long, so it is generous enough for a loaded machine. */
export const TIMEOUT_MS = 90_000;

/**
 * Retries `assertion` until it stops throwing, for up to `TIMEOUT_MS`.
 * @param {() => Promise<unknown>} assertion
 */
export async function waitUntil(assertion) {
  const deadline = performance.now() + TIMEOUT_MS;
  for (;;) {
    try {
      return await assertion();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await setTimeout(50);
    }
  }
}

/**
 * Waits until `readValue` returns a value that is deeply equal to `expected`.
 * @template T
 * @param {() => Promise<T>} readValue
 * @param {T} expected
 */
export function waitForValue(readValue, expected) {
  return waitUntil(async () => assert.deepEqual(await readValue(), expected));
}
