// Each fault is marked at the guilty line, under the number that the line has in its file.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { pageTest, read, root, within } from "./harness.js";

const REJECTED = join(root, "crates/verify/tests/cases");

/** By file, each marked line with some of its words. */
const MARKS = {
  [`${REJECTED}/reject-early-result-over-input.lir`]: { 9: "needs v0 in r0" },
  [`${REJECTED}/reject-integer-in-map.lir`]: { 10: "rejected here" },
  [`${REJECTED}/reject-spilled-on-one-path.lir`]: {
    7: "s0 holds nothing",
    17: "garbage",
    18: "needs v0",
  },
  [`${REJECTED}/reject-stale-copy-of-reference.lir`]: {
    11: "omits s0",
    12: "stale",
    13: "needs v0",
  },
  [`${REJECTED}/reject-stale-slot-listed-later.lir`]: { 11: "omits s0", 12: "needs v0 in s0" },
  [`${REJECTED}/reject-tied-reference-lost.lir`]: { 9: "rejected here" },
  [`${REJECTED}/reject-tied-result-elsewhere.lir`]: { 9: "rejected here" },
  [`${REJECTED}/reject-wrong-on-third-trip.lir`]: {
    8: "defines v1",
    12: "needs v0",
    14: "brings v1 to r0",
    15: "overwrites v0 in r1 with v1",
  },
  "../cases/slot-overwritten.lir": {
    7: "defines v1",
    13: "overwrites v0 in s0 with v1",
    19: "brings v1 to r0",
    20: "needs v0",
  },
  "../cases/pairs-and-parts.lir": { 18: "d0 overlaps f1", 19: "needs v2 in f1" },
  "../cases/two-mistakes.hir": { 21: "f64", 25: "f64" },
  "../cases/unset-and-mistyped.hir": { 9: "%t", 10: "f64" },
  "../cases/refine-integer-to-object.hir": { 10: "refine" },
  [join(root, "crates/hir/tests/cases/check/reject-three-faults.hir")]: {
    12: "omits",
    13: "%t",
    14: "%s",
  },
};

/**
 * @param {import("playwright-core").Page} page
 * @param {string} text
 * @param {Record<number, string>} wanted
 */
async function assertMarks(page, text, wanted) {
  const rows = await within(page, "Input", ".row").evaluateAll((all) =>
    all.map((row) => ({
      number: row.querySelector(".gutter").dataset.number,
      text: row.title,
      marks: [...row.querySelectorAll(".mark")].map((it) => it.textContent).join(),
    })),
  );
  const lines = text.split(/\r\n|\r|\n/);
  for (const row of rows) assert.ok(row.text.startsWith(lines[row.number - 1].trim()), row.text);
  const marked = rows.filter((row) => row.marks);
  assert.deepEqual(
    marked.map((row) => row.number),
    Object.keys(wanted),
  );
  const banner = await page.textContent(".banner");
  for (const { number, marks } of marked) {
    assert.ok(marks.includes(wanted[number]), `${number}: ${marks}`);
    assert.ok(banner.includes(`line ${number}: `), banner);
  }
}

for (const [path, wanted] of Object.entries(MARKS)) {
  pageTest(basename(path), read(path), 1, (page) => assertMarks(page, read(path), wanted));
}

test("no rejected allocation is left out", () => {
  const names = readdirSync(REJECTED).filter((it) => it.startsWith("reject-"));
  assert.deepEqual(
    names.filter((it) => !(`${REJECTED}/${it}` in MARKS)),
    [],
  );
});

for (const path of ["../cases/slot-overwritten.lir", "../cases/two-mistakes.hir"]) {
  const text = read(path).replaceAll("\n", "\r");
  pageTest(`${basename(path)} with carriage returns`, text, 1, (page) =>
    assertMarks(page, text, MARKS[path]),
  );
}

const UNPARSED = "; a comment\nfunc @f() {\nentry:\n  retrun\n}\n";

pageTest("a syntax error is marked", UNPARSED, 2, async (page) => {
  await page.goto(`${page.url()}#function=@f&value=%25x`);
  await assertMarks(page, UNPARSED, { 4: "retrun" });
  await page.click(".banner button");
  assert.match(page.url(), /#function=@f&value=%25x$/);
});
