// The observable state of a hold or a watch.

/**
 * A state with subscribers. It is computed on every read, so it is correct even when timers are
 * late. It keeps its object identity until a field changes.
 * @template {object} State
 */
export class Store {
  #computeState;
  #events = new EventTarget();
  /** @type {State | undefined} */
  #cachedState;

  /** @param {() => State} computeState */
  constructor(computeState) {
    this.#computeState = computeState;
  }

  /** @returns {State} */
  get state() {
    const nextState = this.#computeState();
    if (!this.#cachedState || !hasEqualFields(this.#cachedState, nextState)) {
      this.#cachedState = nextState;
    }
    return this.#cachedState;
  }

  /**
   * @param {(state: State) => void} listener
   * @returns {() => void}
   */
  subscribe(listener) {
    let deliveredState = this.state;
    listener(deliveredState);
    const deliverState = () => {
      if (deliveredState === this.state) return;
      deliveredState = this.state;
      listener(deliveredState);
    };
    // An EventTarget isolates the listeners, so one that throws cannot stop the refresh loop.
    this.#events.addEventListener("change", deliverState);
    return () => this.#events.removeEventListener("change", deliverState);
  }

  /** Calls the listeners if the state has changed. */
  notifyListeners() {
    this.#events.dispatchEvent(new Event("change"));
  }
}

/**
 * @param {Record<string, any>} left
 * @param {Record<string, any>} right
 */
function hasEqualFields(left, right) {
  return Object.keys({ ...left, ...right }).every((key) => left[key] === right[key]);
}
