// The state machine of one hold: acquire, wait, refresh, detect a loss, become idle and release.

import { addInputListener, addPageListener } from "./page.js";
import { createChildController, raceWithSignal } from "./signals.js";
import { Store } from "./store.js";
import { DeadlineTimer, getRetryDelayMs, sleep } from "./time.js";
import { Watch } from "./watch.js";

/** @import { ActivityTracker } from "./activity.js" */
/** @import { Api } from "./api.js" */
/** @import { LeaseClient } from "./lease-client.js" */
/** @import { HoldState, Lock } from "./types.js" */

const SHARED_HOLD_POLL_INTERVAL_MS = 2000;
const ACTIVITY_POLL_INTERVAL_MS = 500;
// Limits the writes to localStorage while the pointer moves.
const INPUT_THROTTLE_MS = 250;

/** @type {HoldState} */
export const ACQUIRING = { status: "acquiring", error: null };
/** @type {HoldState} */
export const RELEASED = { status: "released" };
/** @type {HoldState} */
const IDLE = { status: "idle" };

/**
 * One dataset's lock: acquired as soon as it is free, and refreshed until `release`, except while
 * the person is idle.
 */
export class Hold {
  #api;
  #leaseClient;
  #activity;
  #store = new Store(() => this.#computeState());
  #lifetime = new AbortController();
  #attempt = new AbortController();
  /**
   * The state according to the last response. `#computeState` decides whether it is still valid.
   */
  #reportedState = ACQUIRING;
  /** @type {Watch | undefined} */
  #watch;
  #expiryTimer = new DeadlineTimer(() => this.#store.notifyListeners());

  /**
   * @param {Api} api
   * @param {LeaseClient} leaseClient
   * @param {ActivityTracker} [activity] Without it, the hold never becomes idle.
   */
  constructor(api, leaseClient, activity) {
    this.#api = api;
    this.#leaseClient = leaseClient;
    this.#activity = activity;
    addPageListener("pagehide", () => this.#handlePageHide(), this.#lifetime.signal);
    addPageListener("pageshow", () => this.#handlePageShow(), this.#lifetime.signal);
    this.#startAttempt();
    if (!activity) return;
    addInputListener(() => this.#handleActivity(INPUT_THROTTLE_MS), this.#lifetime.signal);
    // The loop rejects only when its signal aborts.
    this.#pollActivity(this.#lifetime.signal).catch(() => {});
  }

  /** @returns {HoldState} */
  get state() {
    return this.#store.state;
  }

  /**
   * Calls `listener` now and on every change. Returns a function that unsubscribes.
   * @param {(state: HoldState) => void} listener
   */
  subscribe(listener) {
    return this.#store.subscribe(listener);
  }

  /**
   * Records activity, such as an autosave. That restarts the idle timeout, and an idle hold requests
   * the lock again.
   */
  touch() {
    this.#handleActivity();
  }

  /** Requests a lost or idle hold's lock again. */
  retake() {
    this.touch();
    if (this.#reportedState.status === "lost") this.#startAttempt();
  }

  /** Steals the lock, but only from the holder whom `state` names. */
  takeOver() {
    const { state } = this;
    this.touch();
    if (state.status === "waiting") this.#startAttempt(state.lock.lockedBy);
    if (state.status === "lost") this.#startAttempt(state.by ?? undefined);
  }

  /**
   * Stops the hold and releases the lock, unless another hold in this process or browser shares it.
   * Never rejects.
   */
  release() {
    this.#lifetime.abort();
    this.#setState(RELEASED);
    return this.#leaseClient.releaseLock();
  }

  /** @param {number} [minIntervalMs] */
  #handleActivity(minIntervalMs) {
    if (this.#reportedState === RELEASED) return;
    // After the computer has slept, input can arrive before any timer has detected the timeout.
    this.#suspendIfIdle();
    this.#activity?.recordActivity(this.#reportedState === IDLE ? 0 : minIntervalMs);
    this.#resumeIfActive();
  }

  /**
   * Detects the idle timeout, and activity in other tabs.
   * @param {AbortSignal} signal
   */
  async #pollActivity(signal) {
    for (;;) {
      await sleep(ACTIVITY_POLL_INTERVAL_MS, signal);
      this.#suspendIfIdle();
      this.#resumeIfActive();
    }
  }

  /** A lost hold stays lost, so that the person sees the loss on returning. */
  get #hasIdleTimeoutPassed() {
    const canBecomeIdle = ["acquiring", "waiting", "held"].includes(this.#reportedState.status);
    return canBecomeIdle && this.#activity?.isIdle;
  }

  /** Aborts the current attempt and releases the lock, if the idle timeout has passed. */
  #suspendIfIdle() {
    if (!this.#hasIdleTimeoutPassed) return;
    this.#attempt.abort();
    this.#leaseClient.releaseIdleLock();
    this.#setState(IDLE);
  }

  #resumeIfActive() {
    if (this.#reportedState === IDLE && !this.#activity?.isIdle) this.#startAttempt();
  }

  /** @param {string} [stealFrom] */
  #startAttempt(stealFrom) {
    this.#attempt.abort();
    this.#attempt = createChildController(this.#lifetime.signal);
    // The loop rejects only when its signal aborts.
    this.#runHoldLoop(this.#attempt.signal, stealFrom).catch(() => {});
  }

  /**
   * @param {AbortSignal} signal
   * @param {string} [stealFrom]
   */
  async #runHoldLoop(signal, stealFrom) {
    let lock = await this.#acquireWithRetry(signal, stealFrom);
    for (;;) {
      this.#setState({ status: "held", lock }, signal);
      const loss = this.#leaseClient.classifyLoss(await this.#maintainUntilLost(signal));
      // A lock that ended after the idle timeout, as when the computer slept, is not a loss.
      this.#suspendIfIdle();
      signal.throwIfAborted();
      // A release by the page before a reload looks like a force-release, and must be undone.
      if (loss.reason === "forced" && this.#leaseClient.hasConcurrentRelease) {
        lock = await this.#acquireWithRetry(signal);
      } else {
        const rejoinedLock = await this.#leaseClient.rejoinAfterLateRelease(signal);
        signal.throwIfAborted();
        if (rejoinedLock) {
          lock = rejoinedLock;
          continue;
        }
        this.#leaseClient.markNotHeld();
        this.#setState({ status: "lost", ...loss }, signal);
        lock = await this.#waitForSharedHold(signal);
      }
    }
  }

  /**
   * @param {AbortSignal} signal
   * @param {string} [stealFrom]
   */
  async #acquireWithRetry(signal, stealFrom) {
    this.#setState(ACQUIRING, signal);
    for (let failureCount = 0; ;) {
      this.#suspendIfIdle();
      try {
        const { granted, lock } = await this.#leaseClient.acquireLock(signal, stealFrom);
        if (granted) return lock;
        [failureCount, stealFrom] = [0, undefined];
        if (lock) await this.#waitForHolderChange(lock, signal);
      } catch (error) {
        this.#setState({ status: "acquiring", error: /** @type {Error} */ (error) }, signal);
        await sleep(getRetryDelayMs(failureCount++), signal);
      }
    }
  }

  /**
   * Waits until `lock` is released or its holder changes.
   * @param {Lock} lock
   * @param {AbortSignal} signal
   */
  async #waitForHolderChange(lock, signal) {
    this.#setState({ status: "waiting", lock }, signal);
    await this.#watchUntil(
      (currentLock) =>
        currentLock?.lockedBy !== lock.lockedBy ||
        currentLock.runId !== lock.runId ||
        currentLock.inPerson !== lock.inPerson,
      signal,
    );
  }

  /**
   * Refreshes and watches the lock until it is lost. Returns the lock that replaced it, or null.
   * @param {AbortSignal} parentSignal
   */
  async #maintainUntilLost(parentSignal) {
    const controller = createChildController(parentSignal);
    const isLost = (/** @type {Lock | null} */ currentLock) => {
      if (!currentLock || !this.#leaseClient.ownsLock(currentLock)) return true;
      this.#setState({ status: "held", lock: currentLock }, controller.signal);
      return false;
    };
    try {
      return await Promise.race([
        this.#refreshUntilRefused(controller.signal),
        this.#watchUntil(isLost, controller.signal),
      ]);
    } finally {
      controller.abort();
    }
  }

  /**
   * Refreshes the lock when half a lease remains before its deadline, and retries failures. Returns
   * the dataset's current lock, or null, once a refresh is refused.
   * @param {AbortSignal} signal
   */
  async #refreshUntilRefused(signal) {
    const { leaseMs } = this.#leaseClient;
    for (let failureCount = 0; ;) {
      const refreshDelayMs = this.#leaseClient.leaseDeadline.remainingMs - leaseMs / 2;
      await sleep(
        failureCount ? Math.min(getRetryDelayMs(failureCount - 1), leaseMs / 8) : refreshDelayMs,
        signal,
      );
      this.#suspendIfIdle();
      signal.throwIfAborted();
      const outcome = await this.#leaseClient.refreshLock(signal).catch(() => null);
      if (outcome && !outcome.granted) return outcome.lock;
      failureCount = outcome ? 0 : failureCount + 1;
      // Only reset the expiry timer: the lock in the response may be older than the watch's copy.
      this.#setState(this.#reportedState, signal);
    }
  }

  /**
   * Waits until another tab reacquires the lock, and then shares it.
   * @param {AbortSignal} signal
   */
  async #waitForSharedHold(signal) {
    for (;;) {
      await sleep(SHARED_HOLD_POLL_INTERVAL_MS, signal);
      if (this.#activity?.isIdle || !this.#leaseClient.isShared) continue;
      const outcome = await this.#leaseClient.refreshLock(signal).catch(() => null);
      if (outcome?.granted) return outcome.lock;
    }
  }

  /**
   * Waits until the dataset's lock satisfies `isDone`. Each call opens a new watch, so that it
   * never sees a state older than the last response.
   * @param {(lock: Lock | null) => boolean} isDone
   * @param {AbortSignal} signal
   * @returns {Promise<Lock | null>}
   */
  async #watchUntil(isDone, signal) {
    signal.throwIfAborted();
    const { datasetId } = this.#leaseClient;
    const watch = new Watch(this.#api, [datasetId], { background: true });
    this.#watch = watch;
    const { promise, resolve } = Promise.withResolvers();
    watch.subscribe(({ status, of }) => {
      if (signal.aborted || status === "closed") return;
      const lock = of(datasetId).lock ?? null;
      if (status === "live" && isDone(lock)) resolve(lock);
      else this.#store.notifyListeners();
    });
    return raceWithSignal(promise, signal).finally(() => watch.close());
  }

  #handlePageHide() {
    if (this.#reportedState.status === "lost") return;
    this.#attempt.abort();
    this.#leaseClient.releaseLockOnPageHide();
    this.#setState(RELEASED);
  }

  /** Reacquires the lock when the browser restores the page from its back-forward cache. */
  #handlePageShow() {
    if (this.#reportedState !== RELEASED) return;
    this.#activity?.recordActivity();
    this.#startAttempt();
  }

  /**
   * @param {HoldState} state
   * @param {AbortSignal} [signal] If it has aborted, this throws and leaves the state unchanged.
   */
  #setState(state, signal) {
    signal?.throwIfAborted();
    this.#reportedState = state;
    if (state.status === "held") this.#expiryTimer.schedule(this.#leaseClient.leaseDeadline);
    else this.#expiryTimer.cancel();
    this.#store.notifyListeners();
  }

  /** @returns {HoldState} */
  #computeState() {
    if (this.#hasIdleTimeoutPassed) return IDLE;
    const error = this.#watch?.state.error ?? null;
    const leaseEnded = this.#leaseClient.leaseDeadline.hasPassed;
    const { status } = this.#reportedState;
    if (status === "held" && (error || leaseEnded)) return { status: "unknown", error, leaseEnded };
    if (status === "waiting" && error) return { status: "acquiring", error };
    return this.#reportedState;
  }
}
