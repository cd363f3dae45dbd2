// Keeps a copy of the curation locks current, by streaming or by polling.

import { createNoResponseError } from "./errors.js";
import { readEvents } from "./event-stream.js";
import { LockTable } from "./lock-table.js";
import { addPageListener, isPageHidden } from "./page.js";
import { createChildController } from "./signals.js";
import { Store } from "./store.js";
import { runInStreamSlot } from "./stream-slots.js";
import { Deadline, DeadlineTimer, getRetryDelayMs, sleep } from "./time.js";

/** @import { Api } from "./api.js" */
/** @import { WatchOptions, WatchState } from "./types.js" */

const POLL_INTERVAL_MS = 2000;
// A stream that is idle for this long counts as broken. The service sends a comment every 15 s.
const IDLE_TIMEOUT_MS = 25_000;
// How long the table stays live while the next response is awaited, so that a reconnect with a new
// token does not show as offline.
const GRACE_PERIOD_MS = 3000;
const IDLE_TIMEOUT_ERROR = createNoResponseError();

/** @type {WatchState} */
export const CONNECTING = {
  status: "connecting",
  error: null,
  of: () => ({ status: "unknown" }),
  lastKnown: new Map(),
};

/** The locks on some datasets, or on all, kept current until `close`. */
export class Watch {
  #api;
  #datasetIds;
  #options;
  #table;
  #store = new Store(() => this.#computeState());
  #lifetime = new AbortController();
  #connection = new AbortController();
  #reportedState = CONNECTING;
  #freshUntil = new Deadline(0);
  #staleTimer = new DeadlineTimer(() => this.#store.notifyListeners());
  #failureCount = 0;

  /**
   * @param {Api} api
   * @param {string[] | undefined} datasetIds
   * @param {WatchOptions} [options]
   */
  constructor(api, datasetIds, { renewals = false, background = false, kind } = {}) {
    this.#api = api;
    this.#datasetIds = datasetIds;
    this.#options = { renewals, background, kind };
    this.#table = new LockTable(datasetIds, this.#options);
    addPageListener("visibilitychange", () => this.reconnect(), this.#lifetime.signal);
    addPageListener("online", () => this.reconnect(), this.#lifetime.signal);
    this.reconnect();
  }

  /** @returns {WatchState} */
  get state() {
    return this.#store.state;
  }

  /**
   * Calls `listener` now and on every change. Returns a function that unsubscribes.
   * @param {(state: WatchState) => void} listener
   */
  subscribe(listener) {
    return this.#store.subscribe(listener);
  }

  /** Reconnects immediately. The watch also reconnects automatically, but after a delay. */
  reconnect() {
    if (this.#lifetime.signal.aborted) return;
    this.#connection.abort();
    this.#connection = createChildController(this.#lifetime.signal);
    if (isPageHidden() && !this.#options.background) return this.#markStale("connecting");
    if (this.state.status === "live") {
      this.#markFresh(Math.min(this.#freshUntil.remainingMs, GRACE_PERIOD_MS));
    }
    // The loop rejects only when its signal aborts.
    this.#runWatchLoop(this.#connection.signal).catch(() => {});
  }

  close() {
    this.#lifetime.abort();
    this.#markStale("closed");
  }

  /** @param {AbortSignal} signal */
  async #runWatchLoop(signal) {
    const slotOptions = { isExpensiveToPoll: !this.#datasetIds };
    for (;;) {
      try {
        const hasStreamed = await runInStreamSlot(
          this.#api.url,
          () => this.#readStream(signal),
          slotOptions,
        );
        if (!hasStreamed) await this.#pollLocks(signal);
        signal.throwIfAborted();
        const delayMs = hasStreamed ? getRetryDelayMs(0) : POLL_INTERVAL_MS;
        this.#markFresh(delayMs + GRACE_PERIOD_MS);
        await sleep(delayMs, signal);
      } catch (error) {
        signal.throwIfAborted();
        this.#markStale("offline", /** @type {Error} */ (error));
        await sleep(getRetryDelayMs(this.#failureCount++), signal);
      }
    }
  }

  /**
   * Applies the stream's events to the table. Returns when the service closes the stream normally.
   * @param {AbortSignal} parentSignal
   */
  async #readStream(parentSignal) {
    const controller = createChildController(parentSignal);
    const { signal } = controller;
    const idleTimer = new DeadlineTimer(() => controller.abort(IDLE_TIMEOUT_ERROR));
    let hasSnapshot = false;
    try {
      idleTimer.schedule(new Deadline(IDLE_TIMEOUT_MS));
      const { renewals, kind } = this.#options;
      const body = { datasetIds: this.#datasetIds, renewals, kind };
      const route = "POST /v1/datasets/curation/locks/watch";
      for await (const events of readEvents(
        await this.#api.fetchResponse(route, { body, signal }),
        signal,
      )) {
        idleTimer.schedule(new Deadline(IDLE_TIMEOUT_MS));
        for (const { name, body } of events) {
          if (name === "snapshot") this.#table.applySnapshot(Object.values(body.data));
          if (name === "change") this.#table.applyChanges(Object.values(body.data));
          hasSnapshot ||= name === "snapshot";
        }
        if (hasSnapshot && !signal.aborted) this.#markFresh(IDLE_TIMEOUT_MS);
      }
      if (!hasSnapshot) throw createNoResponseError();
    } finally {
      idleTimer.cancel();
      controller.abort();
    }
  }

  /** @param {AbortSignal} signal */
  async #pollLocks(signal) {
    const datasetIds = this.#datasetIds;
    const { body } = await (datasetIds
      ? this.#api.sendRequest("POST /v1/datasets/curation/locks/query", {
          body: { datasetIds },
          signal,
        })
      : this.#api.sendRequest("GET /v1/datasets/curation/locks/active", {
          query: { kind: this.#options.kind },
          signal,
        }));
    signal.throwIfAborted();
    this.#table.applySnapshot(Object.values(body.data));
  }

  /**
   * Marks the table as current for the next `durationMs`.
   * @param {number} durationMs
   */
  #markFresh(durationMs) {
    const lastKnown = this.#table.heldLocks;
    if (this.#reportedState.status !== "live" || this.#reportedState.lastKnown !== lastKnown) {
      this.#reportedState = {
        status: "live",
        error: null,
        of: this.#table.createLookup(),
        lastKnown,
      };
    }
    this.#failureCount = 0;
    this.#freshUntil = new Deadline(durationMs);
    this.#staleTimer.schedule(this.#freshUntil);
    this.#store.notifyListeners();
  }

  /**
   * @param {WatchState["status"]} status
   * @param {Error | null} error
   */
  #markStale(status, error = null) {
    this.#reportedState = {
      ...CONNECTING,
      status,
      error,
      lastKnown: this.#reportedState.lastKnown,
    };
    this.#staleTimer.cancel();
    this.#store.notifyListeners();
  }

  /** @returns {WatchState} */
  #computeState() {
    if (this.#reportedState.status !== "live" || !this.#freshUntil.hasPassed) {
      return this.#reportedState;
    }
    return {
      ...this.#reportedState,
      status: "offline",
      error: IDLE_TIMEOUT_ERROR,
      of: CONNECTING.of,
    };
  }
}
