// The state that lasts from sign-in to sign-out.

import { Holdfast } from "./client.js";
import { Clock } from "./clock.js";
import { LiveLocks } from "./live-locks.js";

/** @import { Role } from "./access.js" */
/** @import { Schemas } from "./client.js" */

/**
 * @typedef {string | (() => Promise<string>)} Credential A token, or single sign-on's token
 * function.
 */

/**
 * @typedef {object} Session
 * @property {Schemas["Me"]} me
 * @property {ReturnType<typeof getPermissions>} permissions
 * @property {Holdfast} client
 * @property {Clock} clock
 * @property {LiveLocks} locks
 * @property {AbortSignal} signal Aborted when the session ends.
 * @property {(reason?: string) => void} endSession
 */

/**
 * @param {Credential} token
 * @param {(reason?: string) => void} onEnded
 * @returns {Promise<Session>}
 */
export async function openSession(token, onEnded) {
  let onRejected = () => {};
  const client = new Holdfast({
    url: ".",
    token,
    retryForbidden: false,
    onUnauthenticated: () => onRejected(),
  });
  const me = await client.call("GET /v1/me");
  const clock = new Clock(client);
  await clock.synchronise();
  const lifetime = new AbortController();
  const { signal } = lifetime;
  const locks = new LiveLocks(client, signal);

  /** @param {string} [reason] */
  function endSession(reason) {
    if (signal.aborted) return;
    lifetime.abort();
    onEnded(reason);
  }

  const rejectionMessage =
    typeof token === "string"
      ? "The service no longer accepts your token. Sign in with another."
      : "Your sign-in has ended. Sign in again.";
  onRejected = () => endSession(rejectionMessage);
  clock.startTicking(signal);
  keepClockSynchronised(clock, locks, signal);
  return { me, permissions: getPermissions(me.roles), client, clock, locks, signal, endSession };
}

/**
 * Decides which controls to show. The service enforces the rules.
 * @param {Role[]} roles
 */
function getPermissions(roles) {
  const isAdmin = roles.includes("admin");
  return {
    canLockForSelf: isAdmin || roles.includes("curator"),
    canLockForOthers: isAdmin || roles.includes("agent"),
    isAdmin,
  };
}

/**
 * Synchronises the clock again after a jump, and after an outage, during which the database may
 * have been replaced.
 * @param {Clock} clock
 * @param {LiveLocks} locks
 * @param {AbortSignal} signal
 */
function keepClockSynchronised(clock, locks, signal) {
  let isDue = false;
  async function synchroniseClockIfDue() {
    isDue ||= locks.error !== null;
    if (!isDue || !locks.isLive) return;
    isDue = false;
    await clock.synchronise().catch(scheduleSynchronisation);
  }
  function scheduleSynchronisation() {
    isDue = true;
  }
  clock.addEventListener("jump", scheduleSynchronisation, { signal });
  clock.addEventListener("tick", synchroniseClockIfDue, { signal });
}
