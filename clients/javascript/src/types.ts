// The public types of the client's options, states and results.

import type { components } from "../spec/openapi.js";

/** Every schema of openapi.yaml, with dataset ids as strings. */
export type Schemas = components["schemas"];

/** Pass an id above 2^53 as a string or a bigint. Ids always come back as strings. */
export type DatasetId = string | number | bigint;

type SetWhileHeld = "lockedBy" | "lockedAt" | "lastActiveAt" | "expiresAt";

/** A curation lock that someone holds. */
export type Lock = Schemas["Lock"] & { [Field in SetWhileHeld]: string };

/**
 * A token, or a function that fetches one. The function may return the response body of `POST
 * /v1/tokens`.
 */
export type TokenSource = string | (() => Promise<string | { token: string }>);

export interface ClientOptions {
  /** The service's URL, with any path prefix and without `/v1`. */
  url: string | URL;
  token: TokenSource;
  /**
   * Whether a 403 is retried once with a new token, whose scope may be wider. The default is true.
   */
  retryForbidden?: boolean;
  /** Called when the service rejects the token and no valid replacement is available. */
  onUnauthenticated?: () => void;
}

export interface WatchOptions {
  /** Also report changes that only move `lastActiveAt` and `expiresAt`. */
  renewals?: boolean;
  /** Keep watching while the tab is hidden. */
  background?: boolean;
  /** Report only the locks that a person holds, or only those that a job holds. */
  kind?: "person" | "job";
}

export type DatasetState =
  { status: "held"; lock: Lock } | { status: "free" | "unknown"; lock?: undefined };

export interface WatchState {
  status: "connecting" | "live" | "offline" | "closed";
  /** The reason that the watch is offline. */
  error: Error | null;
  /** A dataset is `unknown` unless the watch is live, and `free` only if the watch names it. */
  of(datasetId: DatasetId): DatasetState;
  /** The held locks by id. Out of date unless the watch is live. */
  lastKnown: ReadonlyMap<string, Lock>;
}

export interface LeaseOptions {
  /** How long the lock outlives a crash or an outage. 300 by default. */
  leaseSeconds?: number;
  /** The holder, if not the token's own name. */
  onBehalfOf?: string;
  /** Hold the lock as this run of a job, not in person. */
  runId?: string;
  /** The program's label. It also makes the hold a job's, with or without `runId`. */
  agentName?: string;
}

export interface HoldOptions extends LeaseOptions {
  /**
   * The time without activity after which the lock is released, or `Infinity`. The default is 1,800
   * in a browser page. Elsewhere there is no default timeout.
   */
  idleTimeoutSeconds?: number;
}

export type Loss = { reason: "taken"; by: string } | { reason: "lapsed" | "forced"; by: null };

export type HoldState =
  | { status: "acquiring"; error: Error | null }
  | { status: "waiting"; lock: Lock }
  | { status: "held"; lock: Lock }
  | { status: "unknown"; error: Error | null; leaseEnded: boolean }
  | ({ status: "lost" } & Loss)
  | { status: "idle" }
  | { status: "released" };

export interface WithLockOptions extends LeaseOptions {
  /** How long to wait while someone else holds the lock. 0 by default. */
  waitSeconds?: number;
}

export interface LockGuard {
  /** Aborts with a `LockLost` when the lock is lost, or before its lease can have ended. */
  signal: AbortSignal;
  /**
   * Throws that `LockLost`. It reads the clock, so it is correct even immediately after a pause.
   */
  check(): void;
}
