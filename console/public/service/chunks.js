// Splits long id lists for the bulk routes.

/**
 * Splits `items` into arrays of at most `chunkSize` elements.
 * @template T
 * @param {T[]} items
 * @param {number} chunkSize
 */
export function splitIntoChunks(items, chunkSize) {
  return [...Map.groupBy(items, (_, index) => Math.floor(index / chunkSize)).values()];
}
