// Dataset ids go up to 2^63-1, beyond JavaScript's safe integers, so the client represents them as
// strings.

/** @import { DatasetId } from "./types.js" */

const MAX_DATASET_ID = 2n ** 63n - 1n;
// Neither pattern can match inside a JSON string, where every quote is escaped with a backslash.
const ID_FIELD_PATTERN = /([{,]"datasetId":)(\d+)/g;
const ID_LIST_PATTERN = /^\{"data":\[[\d,]+\]\}$/;

/**
 * Converts a bigint to a string, and throws for a number above 2^53-1. Returns other values as they
 * are.
 * @param {unknown} value
 */
export function toWireValue(value) {
  if (typeof value === "number" && value > Number.MAX_SAFE_INTEGER) {
    throw new RangeError(
      `${value} exceeds 2^53-1 and may have been rounded. Pass a string or a bigint.`,
    );
  }
  return typeof value === "bigint" ? String(value) : value;
}

/**
 * Validates a dataset id, and returns it as the service formats it: decimal, with no leading zeros.
 * @param {DatasetId} id
 */
export function normalizeDatasetId(id) {
  const text = String(toWireValue(id));
  if (/^[1-9]\d{0,17}$/.test(text)) return text;
  if (/^\d+$/.test(text) && BigInt(text) <= MAX_DATASET_ID) return String(BigInt(text));
  throw new RangeError(`“${text}” is not a dataset id. Ids are integers from 0 to 2^63-1.`);
}

/**
 * `JSON.parse`, with dataset ids as strings.
 * @param {string} json
 */
export function parseResponseJson(json) {
  if (ID_LIST_PATTERN.test(json)) return { data: json.match(/\d+/g) };
  return JSON.parse(json.replace(ID_FIELD_PATTERN, '$1"$2"'));
}
