// Parses pasted lists of ids by the rule in docs/cli.md. Ambiguous input is rejected.

const MAX_DATASET_ID = 2n ** 63n - 1n;
// A spreadsheet may group digits with a no-break or a thin space.
const GROUPED_NUMBER_PATTERN = /^\d{1,3}([, \u00a0\u2009\u202f]\d{3})+$/;
const LIST_ITEM_PATTERN = /\s*"([^"]+)"\s*(?=,|$)|[^,]+/g;

/** @type {[RegExp, string][]} Characters that suggest another list format, with their names. */
const AMBIGUOUS_CHARACTERS = [
  [/[[\]]/, "a square bracket"],
  [/;/, "a semicolon"],
  [/["'“”‘’]/, "a quote"],
  [/\s/, "a space"],
];

/** @param {string} text */
export function parseDatasetIds(text) {
  const parseLine = (/** @type {string} */ line) =>
    (line.match(/[^\s,]+/g) ?? []).map(parseDatasetId);
  return parseLines(text, "dataset id", parseLine);
}

/** @param {string} text */
export function parseFeatureIds(text) {
  return parseLines(text, "feature id", (line) =>
    Array.from(line.matchAll(LIST_ITEM_PATTERN))
      .map(([item, quoted]) => quoted ?? parseUnquotedFeatureId(item.trim()))
      .filter(Boolean),
  );
}

/**
 * Returns the distinct ids of all lines, and throws if there are none.
 * @param {string} text
 * @param {string} noun
 * @param {(line: string) => string[]} parseLine
 */
function parseLines(text, noun, parseLine) {
  const lines = text.split(/\r\n|\r|\n/).map((line) => line.trim());
  const hasMultipleLines = lines.filter(Boolean).length > 1;
  const ids = lines.flatMap((line, index) => {
    try {
      if (hasMultipleLines) rejectGroupedNumber(line);
      return parseLine(line);
    } catch (error) {
      throw new Error(`Line ${index + 1}: ${/** @type {Error} */ (error).message}`);
    }
  });
  if (ids.length === 0) throw new Error(`Enter at least one ${noun}.`);
  return [...new Set(ids)];
}

/** @param {string} line */
function rejectGroupedNumber(line) {
  if (!GROUPED_NUMBER_PATTERN.test(line)) return;
  const hint = "Remove them, or put each id on its own line.";
  throw new Error(`“${line}” looks like one number with thousands separators. ${hint}`);
}

/** @param {string} item */
function parseDatasetId(item) {
  if (!/^\d+$/.test(item)) {
    const characterName = findAmbiguousCharacter(item);
    throw new Error(
      `“${item}” is not a dataset id. ${characterName ? `It has ${characterName}.` : "Ids are numbers."}`,
    );
  }
  if (BigInt(item) > MAX_DATASET_ID) {
    throw new Error(`${item} is too large to be a dataset id. The maximum is ${MAX_DATASET_ID}.`);
  }
  return String(BigInt(item));
}

/** @param {string} item */
function parseUnquotedFeatureId(item) {
  const characterName = findAmbiguousCharacter(item);
  if (!characterName) return item;
  const hint = "Separate ids with commas or lines, or put it in double quotes if it is one id.";
  throw new Error(`“${item}” has ${characterName}. ${hint}`);
}

/** @param {string} item */
function findAmbiguousCharacter(item) {
  return AMBIGUOUS_CHARACTERS.find(([pattern]) => pattern.test(item))?.[1];
}
