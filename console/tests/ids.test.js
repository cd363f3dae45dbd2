// The parsing of pasted id lists.

import assert from "node:assert/strict";
import { test } from "node:test";
import { parseDatasetIds, parseFeatureIds } from "../public/ui/ids.js";

test("dataset ids are separated by commas, spaces and lines", () => {
  assert.deepEqual(parseDatasetIds("101,102"), ["101", "102"]);
  assert.deepEqual(parseDatasetIds("\n101 102\n\n"), ["101", "102"]);
  assert.deepEqual(parseDatasetIds("1, 234\r\n1000,1001\r5\t678"), [
    "1",
    "234",
    "1000",
    "1001",
    "5",
    "678",
  ]);
});

test("feature ids are separated by commas and lines, and one in double quotes is exact", () => {
  assert.deepEqual(parseFeatureIds(" a , b,, \nc,a"), ["a", "b", "c"]);
  assert.deepEqual(parseFeatureIds('" x, [y]; z" , b\n"1,234"'), [" x, [y]; z", "b", "1,234"]);
});

test("ambiguous input is rejected with its line number and the reason", () => {
  for (const parse of [parseDatasetIds, parseFeatureIds]) {
    for (const line of ["1,234", "12,045", "1 234 567", "1\u00a0234", "1\u202f234"]) {
      assert.throws(() => parse(`7\n\n${line}`), /Line 3: .* thousands separators/);
    }
    assert.throws(() => parse("1; 2"), /Line 1: .* a semicolon/);
    assert.throws(() => parse("7\n'8'"), /Line 2: .* a quote/);
    for (const indent of [0, 2]) {
      for (const ids of [[1, 2], ["1", "2"], ["1"]]) {
        assert.throws(
          () => parse(JSON.stringify(ids, null, indent)),
          /Line 1: .* a square bracket/,
        );
      }
    }
  }
  assert.throws(() => parseFeatureIds("a\nNorth Well 7"), /Line 2: “North Well 7” has a space/);
  for (const text of ['"a" "b"', '"a', 'a"b"', '""', "“a”"]) {
    assert.throws(() => parseFeatureIds(text), /a quote/);
  }
});
