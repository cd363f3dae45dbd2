// The acquire, refresh and release requests of one hold.

import { markPageClosed, PAGE_ID } from "./closed-pages.js";
import { Unreachable } from "./errors.js";
import { toHeldLock } from "./lock-table.js";
import { addPageListener } from "./page.js";
import {
  Deadline,
  getRetryDelayMs,
  sleep,
  sleepInBackground,
  UNREACHABLE_TIMEOUT_MS,
} from "./time.js";

/** @import { ActivityTracker } from "./activity.js" */
/** @import { Api } from "./api.js" */
/** @import { CrossTabRegistry } from "./cross-tab-registry.js" */
/** @import { KeyedMutex } from "./keyed-mutex.js" */
/** @import { LeaseOptions, Lock, Loss, Schemas } from "./types.js" */
/** @typedef {{ granted: true, lock: Lock } | { granted: false, lock: Lock | null }} Outcome */

// The default lease must outlast a background tab's timers, which may run only once a minute.
const DEFAULT_LEASE_SECONDS = 300;
// The fraction of a lease for which the lock counts as held. The remainder gives the holder time to
// stop.
const SAFE_LEASE_FRACTION = 0.9;
// The time for a change to localStorage to reach the other tabs.
const STORAGE_PROPAGATION_MS = 1000;
// The service's `lastActiveAt` can be this much later than the activity that a hold reported,
// because `idleSeconds` is rounded down and the request takes time.
const ACTIVITY_TOLERANCE_MS = 3000;

/** Sends one hold's requests, and tracks the lease that their responses confirm. */
export class LeaseClient {
  /** The lock cannot have expired before this deadline. */
  leaseDeadline = new Deadline(0);
  #api;
  #mutex;
  #options;
  #registry;
  #activity;
  /** @type {Lock | undefined} The lock in the last successful acquire or refresh. */
  #confirmedLock;
  /** Whether the service may have granted the lock, even if the response was lost. */
  #mayHoldLock = false;
  /** After this deadline, every lease that this hold has requested has ended. */
  #latestExpiry = new Deadline(0);
  /** Whether the hold has ended, and the service has yet to confirm its release. */
  #isReleasePending = false;
  /** Whether another hold's release was still in flight when this hold was granted. */
  #expectsLateRelease = false;
  /** The time of the last acquire, on the service's clock and on this computer's. */
  #acquiredAt = { serviceMs: 0, local: new Deadline(0) };
  /**
   * @type {number | undefined} If the hold ended by its idle timeout, the time of its last
   * activity on the service's clock.
   */
  #idleSinceMs;

  /**
   * @param {string} datasetId
   * @param {LeaseOptions} options
   * @param {{ api: Api, mutex: KeyedMutex, registry: CrossTabRegistry, activity?: ActivityTracker }}
   * dependencies Without `activity`, every refresh counts as activity.
   */
  constructor(datasetId, options, { api, mutex, registry, activity }) {
    const { leaseSeconds = DEFAULT_LEASE_SECONDS } = options;
    if (!Number.isInteger(leaseSeconds) || leaseSeconds < 1) {
      throw new RangeError(`leaseSeconds must be an integer of at least 1, not ${leaseSeconds}.`);
    }
    this.datasetId = datasetId;
    this.leaseMs = leaseSeconds * 1000;
    this.#api = api;
    this.#mutex = mutex;
    this.#options = { ...options, leaseSeconds };
    this.#registry = registry;
    this.#activity = activity;
  }

  /**
   * Acquires the lock under the dataset's mutex, so that the request cannot overtake an earlier
   * hold's release.
   * @param {AbortSignal} signal
   * @param {string} [ifHeldBy] The holder to steal the lock from.
   * @returns {Promise<Outcome>}
   */
  async acquireLock(signal, ifHeldBy) {
    const outcome = await this.#sendAcquire(signal, ifHeldBy);
    if (outcome.granted) {
      const serviceMs = Date.parse((this.#selectHold(outcome.lock) ?? outcome.lock).lastActiveAt);
      this.#acquiredAt = { serviceMs, local: new Deadline(0) };
    }
    return outcome;
  }

  /**
   * @param {AbortSignal} signal
   * @param {string} [ifHeldBy]
   * @returns {Promise<Outcome>}
   */
  #sendAcquire(signal, ifHeldBy) {
    return this.#mutex.runExclusive(this.datasetId, async () => {
      signal.throwIfAborted();
      this.#mayHoldLock ||= this.#isReleasePending;
      this.#isReleasePending = false;
      this.#idleSinceMs = undefined;
      // A refresh shows whether a recent release has reached the service. If it has not, the marker
      // stays, so that the release is not mistaken for a force-release when it arrives.
      if (this.#registry.isReleasing) {
        const refreshOutcome = await this.refreshLock(signal);
        this.#expectsLateRelease = refreshOutcome.granted;
        if (refreshOutcome.granted) return refreshOutcome;
        this.#registry.isReleasing = false;
      }

      this.#mayHoldLock = true;
      const { onBehalfOf, runId, agentName, leaseSeconds: ttlSeconds } = this.#options;
      const stealParameters = ifHeldBy ? { steal: true, ifHeldBy } : {};
      const deadline = this.#startLease();
      // This request has no abort signal, because a later release must wait for its outcome.
      const { body } = await this.#api.sendRequest("POST /v1/datasets/curation/locks", {
        ...this.#buildRequest(),
        query: { onBehalfOf, runId, agentName, ttlSeconds, ...stealParameters },
      });
      const { granted, lock } = body.data[this.datasetId];
      return this.#recordOutcome(granted, lock, deadline);
    });
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<Outcome>}
   */
  async refreshLock(signal) {
    const deadline = this.#startLease();
    const idleSeconds = this.#activity && Math.floor(this.#activity.idleMs / 1000);
    const { body } = await this.#api.sendRequest("POST /v1/datasets/curation/locks/refresh", {
      ...this.#buildRequest(),
      query: { ...this.#getHoldSelector(), ttlSeconds: this.#options.leaseSeconds, idleSeconds },
      signal,
    });
    signal.throwIfAborted();
    const { refreshed, lock } = body.data[this.datasetId];
    return this.#recordOutcome(refreshed, lock, deadline);
  }

  /**
   * Returns the lock if a late release ended it, and another hold of this client has acquired it
   * again. That hold has removed the release marker, so `hasConcurrentRelease` is false.
   * @param {AbortSignal} signal
   */
  async rejoinAfterLateRelease(signal) {
    if (!this.#expectsLateRelease) return null;
    this.#expectsLateRelease = false;
    const outcome = await this.#mutex
      .runExclusive(this.datasetId, () => this.refreshLock(signal))
      .catch(() => null);
    return outcome?.granted ? outcome.lock : null;
  }

  /**
   * Releases the lock, unless another hold shares it. Never rejects. In an outage it returns after
   * `UNREACHABLE_TIMEOUT_MS`, and the retries continue until the lease has ended.
   */
  async releaseLock() {
    const isSharedWithOtherTab = await this.#mutex.runExclusive(this.datasetId, async () => {
      const mayHoldLock = this.#endHold();
      const otherHolds = this.#listOtherHolds();
      await this.#sendPendingRelease();
      return mayHoldLock && otherHolds.some(({ pageId }) => pageId !== PAGE_ID);
    });
    if (isSharedWithOtherTab) this.#releaseIfAbandoned();
    if (!this.#isReleasePending) return;
    const timeoutController = new AbortController();
    const timeout = sleep(UNREACHABLE_TIMEOUT_MS, timeoutController.signal);
    await Promise.race([this.#retryPendingRelease(), timeout]);
    timeoutController.abort();
  }

  /** Releases the lock, unless the person has been active on another computer since this hold was. */
  releaseIdleLock() {
    const { serviceMs, local } = this.#acquiredAt;
    const activeMs = Math.max(local.elapsedMs - (this.#activity?.idleMs ?? 0), 0);
    this.#idleSinceMs = this.#confirmedLock && serviceMs + activeMs;
    return this.releaseLock();
  }

  /** Releases the lock without waiting for the mutex or retrying, which a closing page cannot do. */
  releaseLockOnPageHide() {
    if (this.#endHold() && this.isShared) markPageClosed();
    this.#sendPendingRelease();
  }

  /** Unregisters the hold, and returns whether it needs a release. */
  #endHold() {
    this.#isReleasePending ||= this.#mayHoldLock;
    this.markNotHeld();
    return this.#isReleasePending;
  }

  /**
   * Releases the lock if the tabs that shared it ended their holds at the same moment as this one.
   * Each of them then saw the other's stale registration, and sent no release.
   */
  async #releaseIfAbandoned() {
    await sleep(STORAGE_PROPAGATION_MS);
    if (this.#mayHoldLock || this.isShared) return;
    this.#isReleasePending = true;
    await this.#retryPendingRelease();
  }

  /** The mutex is free between attempts, so a new hold can acquire the lock and end the retries. */
  async #retryPendingRelease() {
    const listenerController = new AbortController();
    addPageListener("pagehide", () => this.#sendPendingRelease(), listenerController.signal);
    for (let failureCount = 0; this.#isReleasePending; failureCount++) {
      await sleepInBackground(getRetryDelayMs(failureCount));
      await this.#mutex.runExclusive(this.datasetId, () => this.#sendPendingRelease());
      if (this.#latestExpiry.hasPassed) this.#isReleasePending = false;
    }
    listenerController.abort();
  }

  /** Makes one attempt, after which the release is still pending only if there was no response. */
  async #sendPendingRelease() {
    if (!this.#isReleasePending) return;
    try {
      const needsQuery = this.#latestExpiry.hasPassed || this.#idleSinceMs !== undefined;
      const isOwnHold = !needsQuery || (await this.#isHoldUnusedElsewhere());
      if (isOwnHold && !this.#mayHoldLock && !this.isShared) {
        this.#registry.isReleasing = true;
        await this.#api.sendRequest("POST /v1/datasets/curation/locks/release", {
          ...this.#buildRequest(),
          query: this.#getHoldSelector(),
          keepalive: true,
        });
      }
      this.#isReleasePending = false;
    } catch (error) {
      if (!(error instanceof Unreachable)) this.#isReleasePending = false;
    }
  }

  /**
   * Whether the hold exists and no other computer uses it. A computer that is idle, or wakes after
   * its lease, must not end the hold of a person who is working on another one.
   */
  async #isHoldUnusedElsewhere() {
    const route = "POST /v1/datasets/curation/locks/query";
    const { body } = await this.#api.sendRequest(route, this.#buildRequest());
    const currentHold = this.#selectHold(body.data[this.datasetId]);
    if (!currentHold) return false;
    if (this.#latestExpiry.hasPassed) {
      return currentHold.expiresAt === this.#selectHold(this.#confirmedLock)?.expiresAt;
    }
    const activeAtMs = Date.parse(currentHold.lastActiveAt);
    return activeAtMs <= (this.#idleSinceMs ?? Infinity) + ACTIVITY_TOLERANCE_MS;
  }

  /** @param {Pick<Lock, "personHold" | "runHold"> | undefined} lock */
  #selectHold(lock) {
    return this.#isJob ? lock?.runHold : lock?.personHold;
  }

  /** Records that this hold no longer has the lock, so that it sends no release. */
  markNotHeld() {
    this.#mayHoldLock = false;
    this.#registry.unregisterHold();
  }

  /** Whether another tab or component holds the same lock. */
  get isShared() {
    return this.#listOtherHolds().length > 0;
  }

  #listOtherHolds() {
    return this.#registry.listOtherHolds(this.#confirmedLock?.lockedBy);
  }

  get #isJob() {
    return Boolean(this.#options.runId || this.#options.agentName);
  }

  /**
   * Whether another hold's release, such as the previous page's after a reload, may have reached
   * the service after this hold's grant.
   */
  get hasConcurrentRelease() {
    return this.#registry.isReleasing;
  }

  /**
   * Whether `lock` still includes this hold: the same holder, and the same run or the person.
   * @param {Lock | null | undefined} lock
   */
  ownsLock(lock) {
    if (!lock || lock.lockedBy !== this.#confirmedLock?.lockedBy) return false;
    if (!this.#isJob) return lock.inPerson;
    const { runId = null, agentName } = this.#options;
    if (lock.runHold === null || lock.runId !== runId) return false;
    return runId !== null || lock.agentName === agentName;
  }

  /**
   * Infers why the lock was lost. The service keeps no history, so the reason comes from the
   * dataset's current `lock` and from whether the lease has expired.
   * @param {Lock | null} lock
   * @returns {Loss}
   */
  classifyLoss(lock) {
    const { lockedBy, lockedAt, stolenAt } = /** @type {Lock} */ (this.#confirmedLock);
    const isNewSteal = lock?.stolenAt && lock.stolenAt !== stolenAt && lock.stolenAt >= lockedAt;
    // If the lease has not expired, a steal from another holder means that the lock was first
    // stolen from this one.
    if (isNewSteal && (lock.stolenFrom === lockedBy || !this.leaseDeadline.hasPassed)) {
      return { reason: "taken", by: lock.lockedBy };
    }
    return { reason: this.leaseDeadline.hasPassed ? "lapsed" : "forced", by: null };
  }

  /**
   * @param {boolean} granted
   * @param {Schemas["Lock"]} lockState
   * @param {Deadline} deadline
   * @returns {Outcome}
   */
  #recordOutcome(granted, lockState, deadline) {
    const lock = toHeldLock(lockState);
    if (!granted || !lock) {
      this.markNotHeld();
      return { granted: false, lock };
    }
    this.leaseDeadline = deadline;
    this.#confirmedLock = lock;
    this.#mayHoldLock = true;
    this.#registry.registerHold(lock.lockedBy, deadline.remainingMs, this.#activity?.idleTimeoutMs);
    return { granted, lock };
  }

  /**
   * Returns the `leaseDeadline` for a request that is about to be sent. The lease is counted from
   * now, because the response may be delayed.
   */
  #startLease() {
    this.#latestExpiry = new Deadline(this.leaseMs + this.#buildRequest().timeoutMs);
    return new Deadline(this.leaseMs * SAFE_LEASE_FRACTION);
  }

  /**
   * Returns the query parameters that select only this hold. Without them, a request could affect
   * the hold of the same person's run.
   */
  #getHoldSelector() {
    const { onBehalfOf, runId } = this.#options;
    if (runId !== undefined) return { onBehalfOf, runId };
    return { onBehalfOf, kind: /** @type {"job" | "person"} */ (this.#isJob ? "job" : "person") };
  }

  /**
   * Returns the body and timeout for a bulk route. Those report a conflict as an outcome, not as an
   * error.
   */
  #buildRequest() {
    // The timeout is short enough for a retry within the lease.
    const timeoutMs = Math.min(Math.max(this.leaseMs / 4, 2000), 10_000);
    return { body: { datasetIds: [this.datasetId] }, timeoutMs };
  }
}
