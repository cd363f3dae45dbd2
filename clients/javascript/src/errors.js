// The errors that the client throws.

/** @import { Lock, Loss, Schemas } from "./types.js" */

export class HoldfastError extends Error {}

/** There was no usable response, so a write may or may not have been applied. */
export class Unreachable extends HoldfastError {
  name = "Unreachable";
}

/** The service rejected the request with a 4xx status. */
export class Refused extends HoldfastError {
  name = "Refused";

  /**
   * @param {string} message
   * @param {number} status
   * @param {any} body
   */
  constructor(message, status, body) {
    super(message);
    this.status = status;
    /** @type {Schemas["Reason"] | null} Null if the response came from a proxy. */
    this.reason = body?.error?.errors?.[0]?.reason ?? null;
    /** The whole response body. A 409 has the lock, or the conflicts, beside `error`. */
    this.body = body;
  }
}

/** `withLock` found someone else holding the dataset. */
export class LockHeld extends HoldfastError {
  name = "LockHeld";

  /** @param {Lock} lock */
  constructor(lock) {
    super(`Dataset ${lock.datasetId} is held by ${lock.lockedBy}.`);
    this.lock = lock;
  }
}

/** The lock ended, or may have, before the work in `withLock` did. */
export class LockLost extends HoldfastError {
  name = "LockLost";

  /**
   * @param {string} datasetId
   * @param {Loss} loss
   */
  constructor(datasetId, { reason, by }) {
    const description = {
      taken: `was taken by ${by}`,
      lapsed: "expired",
      forced: "was force-released",
    }[reason];
    super(`The lock on dataset ${datasetId} ${description}.`);
    this.reason = reason;
    this.by = by;
  }
}

/** @param {unknown} [cause] */
export function createNoResponseError(cause) {
  return new Unreachable("The service did not respond.", { cause });
}
