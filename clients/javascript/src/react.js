// The React hooks.

import { useMemo, useSyncExternalStore } from "react";
import { ACQUIRING, RELEASED } from "./hold.js";
import { normalizeDatasetId } from "./ids.js";
import { CONNECTING } from "./watch.js";

/** @import { Hold } from "./hold.js" */
/** @import { Holdfast } from "./holdfast.js" */
/** @import { DatasetId, HoldOptions, HoldState, WatchOptions, WatchState } from "./types.js" */

// The delay between unmounting and releasing. A component that mounts within it, as under
// StrictMode or on the next route, finds the lock still held.
const RELEASE_DELAY_MS = 1000;

/**
 * Watches the locks on `datasetIds`, which need not be the same array on each render.
 * @param {Holdfast} holdfast
 * @param {readonly DatasetId[]} datasetIds
 * @param {WatchOptions} [options]
 * @returns {WatchState}
 */
export function useLocks(holdfast, datasetIds, { renewals, background, kind } = {}) {
  const joinedIds = [...new Set(datasetIds.map(normalizeDatasetId))].sort().join();
  const store = useMemo(() => {
    const openSource = () =>
      holdfast.watch(joinedIds ? joinedIds.split(",") : [], { renewals, background, kind });
    return createExternalStore(CONNECTING, openSource, (watch) => watch.close());
  }, [holdfast, joinedIds, renewals, background, kind]);
  return useSyncExternalStore(store.subscribe, store.getSnapshot, store.getServerSnapshot);
}

/**
 * Holds a dataset while the component is mounted, or nothing if the id is null.
 * @param {Holdfast} holdfast
 * @param {DatasetId | null} datasetId
 * @param {HoldOptions} [options]
 * @returns {HoldState & Pick<Hold, "touch" | "retake" | "takeOver">}
 */
export function useHold(holdfast, datasetId, options = {}) {
  const { leaseSeconds, idleTimeoutSeconds, onBehalfOf, runId, agentName } = options;
  const id = datasetId === null ? null : normalizeDatasetId(datasetId);
  const store = useMemo(() => {
    const holdOptions = { leaseSeconds, idleTimeoutSeconds, onBehalfOf, runId, agentName };
    return createExternalStore(
      id === null ? RELEASED : ACQUIRING,
      () => (id === null ? null : holdfast.hold(id, holdOptions)),
      (hold) => setTimeout(() => hold.release(), RELEASE_DELAY_MS),
    );
  }, [holdfast, id, leaseSeconds, idleTimeoutSeconds, onBehalfOf, runId, agentName]);
  const state = useSyncExternalStore(store.subscribe, store.getSnapshot, store.getServerSnapshot);
  const actions = useMemo(
    () => ({
      touch: () => store.getSource()?.touch(),
      retake: () => store.getSource()?.retake(),
      takeOver: () => store.getSource()?.takeOver(),
    }),
    [store],
  );
  return useMemo(() => ({ ...state, ...actions }), [state, actions]);
}

/**
 * Adapts a hold or a watch to `useSyncExternalStore`. It calls `openSource` only when React
 * subscribes, because React may discard a render.
 * @template State
 * @template {{ state: State, subscribe(listener: () => void): () => void }} Source
 * @param {State} initialState
 * @param {() => Source | null} openSource
 * @param {(source: Source) => void} closeSource
 */
function createExternalStore(initialState, openSource, closeSource) {
  /** @type {Source | null} */
  let currentSource = null;
  return {
    getSource: () => currentSource,
    getSnapshot: () => currentSource?.state ?? initialState,
    getServerSnapshot: () => initialState,
    /** @param {() => void} onChange */
    subscribe(onChange) {
      currentSource = openSource();
      const unsubscribe = currentSource?.subscribe(onChange);
      return () => {
        unsubscribe?.();
        if (currentSource) closeSource(currentSource);
        currentSource = null;
      };
    },
  };
}
