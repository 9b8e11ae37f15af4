// Follows a value, a block or a line through the stages.

import { blockAt } from "./model.js";
import { hirName, tokenize } from "./syntax.js";

/** @import { Stage } from "./model.js" */

/**
 * @typedef {object} Choice
 * @property {string} kind `value`, `block`, `location`, `line` or `text`
 * @property {string} name
 * @property {number} stage where it was chosen
 * @property {Set<string>[]} names what it is called in each stage
 * @property {number[][]} lines the lines to light in each stage, sorted
 */

/**
 * What the panels ask of the page.
 * @typedef {object} Actions
 * @property {(stage: number, kind: string, name: string, line?: number) => void} choose
 * @property {(stage: number, line: number) => void} chooseLine
 * @property {(stage: number, line: number) => void} scrolled
 */

/**
 * @param {Stage[]} stages
 * @param {number} stage
 * @param {string} kind
 * @param {string} name
 * @returns {Choice}
 */
export function chooseName(stages, stage, kind, name) {
  const names = stages.map(() => new Set([name]));
  if (kind === "value") followValue(stages, stage, names);
  const label = kind === "block" && stages[stage].blocks.find((block) => block.name === name);
  if (label) {
    relatedLines(stages, stage, label.line).forEach((lines, index) => {
      const blocks = lines.map((line) => stages[index].blocks[blockAt(stages[index], line)]);
      names[index] = new Set(blocks.filter(Boolean).map((block) => block.name));
    });
  }
  /** @type {number[][]} */
  const lines = [];
  stages.forEach((it, index) => {
    const followsLines = it.syntax === "assembly" && kind !== "block" && kind !== "text";
    lines.push(
      followsLines ? derivedLines(it, lines[index - 1]) : mentions(it, kind, names[index]),
    );
  });
  if (kind === "value") addSafepoints(stages, names, lines);
  return { kind, name, stage, names, lines };
}

/**
 * Only an allocation names a value at the calls where it is a root. This lights those calls in the
 * stages before it too.
 * @param {Stage[]} stages
 * @param {Set<string>[]} names
 * @param {number[][]} lines
 */
function addSafepoints(stages, names, lines) {
  const last = stages.findLastIndex((it) => it.syntax === "lir");
  if (last < 0) return;
  let calls = lines[last].filter((line) =>
    tokenize(stages[last], line).some((token) => token.isRoot && names[last].has(token.name)),
  );
  for (let index = last; index > 0; index--) {
    calls = calls.flatMap((line) => stages[index].origins[line] ?? []);
    lines[index - 1] = [...new Set([...lines[index - 1], ...calls])].sort((a, b) => a - b);
  }
}

/**
 * @param {Stage[]} stages
 * @param {number} stage
 * @param {number} line
 * @returns {Choice}
 */
export function chooseLine(stages, stage, line) {
  const name = `line ${line + stages[stage].firstNumber}`;
  const names = stages.map(() => new Set());
  return { kind: "line", name, stage, names, lines: relatedLines(stages, stage, line) };
}

/**
 * Whatever a typed word names in the first stage that has it, or else the lines that contain it.
 * @param {Stage[]} stages
 * @param {string} word
 */
export function search(stages, word) {
  const readings = [
    ["value", word],
    ["block", word],
    ["value", `%${word}`],
    ["value", hirName(word.startsWith("%") ? word : `%"${word}"`)],
    ["location", word],
  ];
  for (const [kind, name] of readings) {
    const stage = stages.findIndex((it) => mentions(it, kind, new Set([name])).length > 0);
    if (stage >= 0) return chooseName(stages, stage, kind, name);
  }
  const stage = stages.findIndex((it) => it.lines.some((line) => line.includes(word)));
  return chooseName(stages, Math.max(stage, 0), "text", word);
}

/**
 * @param {Stage[]} stages
 * @param {number} start
 * @param {Set<string>[]} names
 */
function followValue(stages, start, names) {
  for (let index = start + 1; index < stages.length; index++) {
    const pairs = stages[index].renames?.filter(([older]) => names[index - 1].has(older));
    names[index] = new Set(pairs?.map(([, newer]) => newer) ?? names[index - 1]);
  }
  for (let index = start; index > 0; index--) {
    const pairs = stages[index].renames?.filter(([, newer]) => names[index].has(newer));
    names[index - 1] = new Set(pairs?.map(([older]) => older) ?? names[index]);
  }
}

/** A line on which a name may be spelt otherwise than the printer has it. */
const RESPELT = /"|%\s|\b[vb]0\d/;

/**
 * @param {Stage} stage
 * @param {string} kind
 * @param {Set<string>} names
 */
function mentions(stage, kind, names) {
  const [first] = names;
  return [...stage.lines.keys()].filter((line) => {
    const text = stage.lines[line];
    if (kind === "text") return text.includes(first);
    // Looking for the one name first saves splitting nearly every line.
    const isAbsent = names.size === 1 && !text.includes(first) && !RESPELT.test(text);
    if (names.size === 0 || isAbsent) return false;
    return tokenize(stage, line).some((token) => token.kind === kind && names.has(token.name));
  });
}

/**
 * @param {Stage} stage
 * @param {number[]} sources lines of the stage before
 */
function derivedLines(stage, sources) {
  const wanted = new Set(sources);
  return [...stage.lines.keys()].filter((line) => wanted.has(stage.origins[line] ?? -1));
}

/**
 * @param {Stage[]} stages
 * @param {number} start
 * @param {number} line
 */
function relatedLines(stages, start, line) {
  const lines = stages.map((_, index) => (index === start ? [line] : []));
  for (let index = start + 1; index < stages.length; index++) {
    lines[index] = derivedLines(stages[index], lines[index - 1]);
  }
  for (let index = start; index > 0; index--) {
    lines[index - 1] = lines[index].flatMap((it) => stages[index].origins[it] ?? []);
  }
  return lines;
}

/** How far back to look for a line that has a counterpart in the next stage. */
const REACH = 200;

/**
 * In each stage, the line that comes closest to standing for this one.
 * @param {Stage[]} stages
 * @param {number} start
 * @param {number} line
 */
export function counterparts(stages, start, line) {
  const lines = stages.map(() => line);
  for (let index = start + 1; index < stages.length; index++) {
    let found = -1;
    for (let back = 0; found < 0 && back < REACH; back++) {
      found = stages[index].origins.indexOf(lines[index - 1] - back);
    }
    lines[index] = Math.max(found, 0);
  }
  for (let index = start; index > 0; index--) {
    let known = lines[index];
    while (known > 0 && stages[index].origins[known] === null) known--;
    lines[index - 1] = stages[index].origins[known] ?? stages[index - 1].header;
  }
  return lines;
}
