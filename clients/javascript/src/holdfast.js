// The client's public class.

import { ActivityTracker } from "./activity.js";
import { Api } from "./api.js";
import { CrossTabRegistry } from "./cross-tab-registry.js";
import { Hold } from "./hold.js";
import { normalizeDatasetId } from "./ids.js";
import { KeyedMutex } from "./keyed-mutex.js";
import { LeaseClient } from "./lease-client.js";
import { isBrowserPage } from "./page.js";
import { Watch } from "./watch.js";
import { runWhileHeld } from "./with-lock.js";

/** @import { ResponseBody, Request, Route } from "./routes.js" */
/** @import * as types from "./types.js" */

const DEFAULT_IDLE_TIMEOUT_SECONDS = 1800;

/** A client of one holdfast service, for one user. */
export class Holdfast {
  #api;
  #mutex = new KeyedMutex();

  /** @param {types.ClientOptions} options */
  constructor(options) {
    this.#api = new Api(options);
  }

  /**
   * Holds a dataset while `work` runs. Throws `LockHeld` if someone else has it, and `LockLost` if
   * it was not held to the end. The hold never becomes idle.
   * @template T
   * @param {types.DatasetId} datasetId
   * @param {(guard: types.LockGuard) => T | Promise<T>} work
   * @param {types.WithLockOptions} [options]
   * @returns {Promise<T>}
   */
  async withLock(datasetId, work, { waitSeconds = 0, ...options } = {}) {
    if (!(waitSeconds >= 0)) {
      throw new RangeError(`waitSeconds must be at least 0, not ${waitSeconds}.`);
    }
    return runWhileHeld(
      this.#createHold(datasetId, options),
      normalizeDatasetId(datasetId),
      waitSeconds,
      work,
    );
  }

  /**
   * Acquires a dataset's lock as soon as it is free, and refreshes it until `release`, except
   * while the person is idle.
   * @param {types.DatasetId} datasetId
   * @param {types.HoldOptions} [options]
   */
  hold(datasetId, options = {}) {
    // Outside a page there is no input, so a program that never calls `touch` would lose its lock.
    const { idleTimeoutSeconds = isBrowserPage ? DEFAULT_IDLE_TIMEOUT_SECONDS : undefined } =
      options;
    if (idleTimeoutSeconds === undefined) return this.#createHold(datasetId, options);
    if (!(idleTimeoutSeconds >= 1)) {
      throw new RangeError(
        `idleTimeoutSeconds must be at least 1, or Infinity, not ${idleTimeoutSeconds}.`,
      );
    }
    return this.#createHold(datasetId, options, idleTimeoutSeconds * 1000);
  }

  /**
   * @param {types.DatasetId} datasetId
   * @param {types.LeaseOptions} options
   * @param {number} [idleTimeoutMs] If undefined, the hold does not track activity.
   */
  #createHold(datasetId, options, idleTimeoutMs) {
    const [api, id] = [this.#api, normalizeDatasetId(datasetId)];
    const registry = new CrossTabRegistry(api.url, id, options.runId ?? options.agentName);
    const activity = idleTimeoutMs ? new ActivityTracker(registry, idleTimeoutMs) : undefined;
    const dependencies = { api, mutex: this.#mutex, registry, activity };
    return new Hold(api, new LeaseClient(id, options, dependencies), activity);
  }

  /**
   * Watches the locks on these datasets.
   * @param {readonly types.DatasetId[]} datasetIds
   * @param {types.WatchOptions} [options]
   */
  watch(datasetIds, options) {
    return new Watch(this.#api, datasetIds.map(normalizeDatasetId), options);
  }

  /**
   * Watches every lock that the token may read.
   * @param {types.WatchOptions} [options]
   */
  watchAll(options) {
    return new Watch(this.#api, undefined, options);
  }

  /**
   * Reads the current locks on these datasets, by dataset id. Free datasets are omitted.
   * @param {readonly types.DatasetId[]} datasetIds
   */
  async locks(datasetIds) {
    const body = { datasetIds: datasetIds.map(normalizeDatasetId) };
    const { data } = await this.call("POST /v1/datasets/curation/locks/query", { body });
    return /** @type {Map<string, types.Lock>} */ (new Map(Object.entries(data)));
  }

  /**
   * Calls any route once, and returns the response's body.
   * @template {Route} R
   * @param {R} route
   * @param {Request<R>} [request]
   * @returns {Promise<ResponseBody<R>>}
   */
  async call(route, request) {
    return (await this.send(route, request)).body;
  }

  /**
   * Like `call`, with the response's headers.
   * @template {Route} R
   * @param {R} route
   * @param {Request<R>} [request]
   * @returns {Promise<{ body: ResponseBody<R>, headers: Headers }>}
   */
  send(route, request) {
    return this.#api.sendRequest(route, request);
  }
}
