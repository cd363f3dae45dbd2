// A first-in, first-out mutex per key.

/** Runs the tasks that have the same key one after another. */
export class KeyedMutex {
  /** @type {Map<string, Promise<unknown>>} The completion of each key's last queued task. */
  #queueTails = new Map();

  /**
   * @template T
   * @param {string} key
   * @param {() => Promise<T>} task
   * @returns {Promise<T>}
   */
  runExclusive(key, task) {
    const result = (this.#queueTails.get(key) ?? Promise.resolve()).then(task);
    const deleteIfLast = () =>
      this.#queueTails.get(key) === completion && this.#queueTails.delete(key);
    /** @type {Promise<unknown>} */
    const completion = result.then(deleteIfLast, deleteIfLast);
    this.#queueTails.set(key, completion);
    return result;
  }
}
