// Runs the real service with its own PostgreSQL, and calls its API as the admin.

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { rm } from "node:fs/promises";
import { createServer } from "node:net";
import { resolve } from "node:path";
import { waitUntil } from "./wait.js";

/** @import { ChildProcess } from "node:child_process" */
/** @import { AddressInfo } from "node:net" */

const BINARY_PATH =
  process.env.HOLDFAST_BIN ?? resolve(import.meta.dirname, "../../../../target/debug/holdfast");

const LOCKS_PATH = "/v1/datasets/curation/locks";

export class Service {
  url = "";
  /** @type {string[]} More flags for `holdfast serve`. */
  flags = [];
  adminToken = randomBytes(24).toString("hex");
  // The directory is directly under /tmp, because PostgreSQL's socket path must be short and
  // accessible to its user.
  #dataDirectory = `/tmp/holdfast-js-${randomBytes(6).toString("hex")}`;
  /** @type {ChildProcess | null} */
  #process = null;

  /** Starts the service, or restarts it with the same address and data. */
  async start() {
    if (this.#process) return;
    this.url ||= `http://127.0.0.1:${await findFreePort()}`;
    const flags = ["--listen", new URL(this.url).host, "--data-dir", this.#dataDirectory];
    const child = spawn(BINARY_PATH, ["serve", ...flags, ...this.flags], {
      env: { PATH: process.env.PATH, HOLDFAST_ADMIN_TOKEN: this.adminToken },
      stdio: ["ignore", "ignore", "pipe"],
    });
    let log = "";
    child.stderr.on("data", (text) => {
      log += text;
    });
    await once(child, "spawn");
    this.#process = child;
    child.on("exit", () => {
      this.#process = null;
    });
    await waitUntil(async () => {
      if (this.#process) await this.callApi("GET", "/readyz");
    });
    if (!this.#process) throw new Error(`${BINARY_PATH} did not start:\n${log}`);
  }

  async stop() {
    if (!this.#process) return;
    const exited = once(this.#process, "exit");
    this.resume();
    this.#process.kill("SIGTERM");
    await exited;
  }

  async destroy() {
    await this.stop();
    await rm(this.#dataDirectory, { recursive: true, force: true });
  }

  /** Suspends the process, so that its connections stay open but receive nothing. */
  suspend() {
    this.#process?.kill("SIGSTOP");
  }

  resume() {
    this.#process?.kill("SIGCONT");
  }

  /**
   * Calls the API as the admin, and throws unless it succeeds.
   * @param {string} method
   * @param {string} path
   * @param {unknown} [body]
   */
  async callApi(method, path, body) {
    const response = await fetch(this.url + path, {
      method,
      headers: { Authorization: `Bearer ${this.adminToken}` },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    // Parse dataset ids as strings, because the largest would be rounded as numbers.
    const jsonWithStringIds = text.replaceAll(/"datasetId":(\d+)/g, '"datasetId":"$1"');
    return text.startsWith("{") ? JSON.parse(jsonWithStringIds) : text;
  }

  /**
   * @param {string} name
   * @param {string} role
   * @returns {Promise<{ id: number, token: string }>}
   */
  createToken(name, role) {
    return this.callApi("POST", "/v1/admin/tokens", { name, role });
  }

  /**
   * @param {string} holder
   * @param {(number | string)[]} datasetIds
   * @param {Record<string, string>} [options] More query parameters, such as `runId` or `steal`.
   */
  lockDatasets(holder, datasetIds, options) {
    const query = new URLSearchParams({ onBehalfOf: holder, ...options });
    return this.callApi("POST", `${LOCKS_PATH}?${query}`, { datasetIds });
  }

  /** @param {number | string} datasetId */
  forceRelease(datasetId) {
    return this.callApi("DELETE", `/v1/admin/datasets/${datasetId}/curation/lock`);
  }

  /** @param {number | string} datasetId */
  getLock(datasetId) {
    return this.callApi("GET", `/v1/datasets/${datasetId}/curation/lock`);
  }

  /**
   * @param {string} process
   * @param {string[]} featureIds
   * @param {"shared" | "exclusive"} mode
   * @param {string} [type]
   */
  lockFeatures(process, featureIds, mode, type) {
    const locks = featureIds.map((featureId) => ({ featureId, mode, type }));
    return this.callApi("POST", "/v1/feature-locks", { process, locks });
  }

  /** Releases every lock and revokes every token, which is much faster than creating a database. */
  async reset() {
    const active = await this.callApi("GET", `${LOCKS_PATH}/active`);
    const datasetIds = active.data.map((/** @type {any} */ lock) => lock.datasetId);
    await this.lockDatasets("admin", datasetIds, { steal: "true" });
    await this.callApi("POST", `${LOCKS_PATH}/release`, { datasetIds });
    await this.callApi("POST", "/v1/admin/feature-locks/release", { tokenName: "admin" });
    const tokens = await this.callApi("GET", "/v1/admin/tokens");
    for (const { id } of tokens.data) await this.callApi("DELETE", `/v1/admin/tokens/${id}`);
  }
}

/**
 * Returns `length` consecutive integers, starting at `first`.
 * @param {number} first
 * @param {number} length
 */
export function createRange(first, length) {
  return Array.from({ length }, (_, index) => first + index);
}

export async function findFreePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}
