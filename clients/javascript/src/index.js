// The package's entry point. The React hooks are in `holdfast-client/react`.

export { HoldfastError, LockHeld, LockLost, Refused, Unreachable } from "./errors.js";
export { Holdfast } from "./holdfast.js";

/**
 * @typedef {import("./hold.js").Hold} Hold
 * @typedef {import("./watch.js").Watch} Watch
 * @typedef {import("./types.js").DatasetId} DatasetId
 * @typedef {import("./types.js").HoldOptions} HoldOptions
 * @typedef {import("./types.js").HoldState} HoldState
 * @typedef {import("./types.js").Lock} Lock
 * @typedef {import("./types.js").Schemas} Schemas
 * @typedef {import("./types.js").WatchState} WatchState
 */
