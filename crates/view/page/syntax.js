// Splits lines into tokens. A word's place decides what it is, since a register may be called `v0`
// and a block `add`.

/** @import { Stage } from "./model.js" */

/**
 * @typedef {object} Token
 * @property {string} space what stands before it
 * @property {string} text
 * @property {string} name the text as the printer would spell it
 * @property {string} kind `value`, `block` and `location` can be selected; the rest only colour
 * @property {boolean} [isDefined] whether this is where a value is defined
 * @property {boolean} [isRoot] whether it is a value in a safepoint's map
 * @property {string} [brief] what replaces it and its space in the brief form
 */

const LIR_TOKEN = /(\s*)(->|<-|[(){},:;=@"<>]|(?:(?!->)[^\s(){},:;=@"<>])+)/gu;
const HIR_TOKEN = /(\s*)(;.*|(?:[%@]\s*)?(?:"[^"]*"|[\p{Alphabetic}\p{N}_.$]+)|->|\S)/gu;
const ASSEMBLY_TOKEN = /(\s*)([\w.]+|\S)/gu;
const WORD = /(\s*)(\S+)/gu;
const LIR_LABEL = /^\s*b\d+\s*(:|\(|cold\b|frequency\b)/;
/** What the viewer adds to a move, after any comment of the author's. */
const MOVE_NOTE = /(?<=^\s*move\s.*) {2}; (spill|reload|copy|constant) [^;]*$/;

/** A longer list of clobbers is shown by its length. */
const BRIEF_CLOBBERS = 3;

/**
 * @param {Stage} stage
 * @param {number} line
 * @returns {Token[]}
 */
export function tokenize(stage, line) {
  const text = stage.lines[line];
  if (stage.syntax === "plain") return whole(text, "");
  if (stage.syntax === "assembly") return assemblyTokens(text);
  const isHeader = line >= stage.header && line < stage.blocks[0]?.line;
  if (line < stage.header) return whole(text, /^\s*;/.test(text) ? "note" : "faint");
  if (stage.syntax === "hir") return hirTokens(text, isHeader && line > stage.header);
  return line === stage.header ? whole(text, "op") : lirTokens(text);
}

/**
 * @param {string} text
 * @param {string} kind
 * @returns {Token[]}
 */
function whole(text, kind) {
  return split(text, /(\s*)(.+)/gsu).map((token) => ({ ...token, kind }));
}

/**
 * A HIR name is bare if it is one word, and else in quotes with as few escapes as can be.
 * @param {string} text
 */
export function hirName(text) {
  const [, sigil, quoted] = /^([%@]?)\s*"(.*)"$/su.exec(text) ?? [];
  if (quoted === undefined) return text.replace(/\s/gu, "");
  const name = quoted.replace(/\\u\{\+?0*(10[\da-f]{4}|[\da-f]{1,5})\}/giu, (_, digits) =>
    String.fromCodePoint(parseInt(digits, 16)),
  );
  if (/^[\p{Alphabetic}\p{N}_.$]+$/u.test(name)) return sigil + name;
  const escaped = name.replace(/[\p{Cc}"\\]/gu, (it) => `\\u{${it.charCodeAt(0).toString(16)}}`);
  return `${sigil}"${escaped}"`;
}

/**
 * @param {string} text
 * @param {RegExp} pattern
 * @returns {Token[]}
 */
function split(text, pattern) {
  return Array.from(text.matchAll(pattern), ([, space, text]) => ({
    space,
    text,
    name: text,
    kind: "",
  }));
}

/** @param {string} text */
function lirTokens(text) {
  const note = text.includes(";") ? MOVE_NOTE.exec(text) : null;
  const written = text.slice(0, note?.index);
  const [code] = /^(?:\s*[^\s;])*/.exec(written) ?? [""];
  const noted = split(note?.[0] ?? "", /(\s*)([^\s,]+|,)/g).map((token) => ({
    ...token,
    kind: /^v\d+$/.test(token.text) ? "value" : `note ${note?.[1]}`,
  }));
  return [...codeTokens(code), ...whole(written.slice(code.length), "note"), ...noted];
}

/** @param {string} text of LIR, without a comment */
function codeTokens(text) {
  const tokens = split(text, LIR_TOKEN);
  const isLabel = LIR_LABEL.test(text);
  /** @type {number[]} the word before each open parenthesis */
  const owners = [];
  let inTargets = false;
  tokens.forEach((token, index) => {
    const [before, owner] = [tokens[index - 1]?.text, tokens[owners.at(-1) ?? -1]?.text];
    const isValue = /^v\d+$/.test(token.text);
    // The entries of a named map belong to its safepoint.
    const isNamedMap = /^m\d+$/.test(before) && tokens[index - 2]?.text === "safepoint";
    if (token.text === "(") owners.push(index - (isNamedMap ? 2 : 1));
    if (token.text === ")") owners.pop();
    if (token.text === "->") inTargets = true;

    token.isDefined = isValue && tokens[index + 1]?.text === ":";
    if (/^(<-|->|[(){},:=])$/.test(token.text)) token.kind = "faint";
    else if (index === 0) token.kind = isLabel ? "block" : token.text === "move" ? "faint" : "op";
    else if (inTargets) token.kind = owner ? "value" : "block";
    else if (before === ":") token.kind = /^(ref|derived)$/.test(token.text) ? "root" : "type";
    else if (owner === "safepoint") {
      token.isRoot = before === "(" || before === ",";
      token.kind = token.isRoot ? "value" : token.text === "base" ? "faint" : "location";
    } else if (/^(fixed|clobbers|reserved)$/.test(owner)) token.kind = "location";
    else if (!owner && (before === "=" || tokens[0].text === "move")) {
      token.kind = /^(const|-?\d+)$/.test(token.text) ? "number" : "location";
    } else if (isValue && owner !== "in") token.kind = "value";
    else if (!owner && /^(calls|returns)$/.test(token.text)) token.kind = "op";
    else if (before === "safepoint" && /^m\d+$/.test(token.text)) token.kind = "root";
    else token.kind = token.text === "safepoint" ? "root" : "faint";
    if (token.kind === "value" || token.kind === "block")
      token.name = token.text.replace(/(?<=^.)0+(?=\d)/, "");
  });
  abbreviate(tokens);
  return tokens;
}

/**
 * Leaves out what is usual, and any constraint that a location answers.
 * @param {Token[]} tokens
 */
function abbreviate(tokens) {
  const hide = (/** @type {number} */ start, /** @type {number} */ end) =>
    tokens.slice(start, end).forEach((token) => (token.brief = ""));
  let constraint = -1;
  tokens.forEach((token, index) => {
    const [before, after] = [tokens[index - 1], tokens[index + 1]];
    if (token.kind === "type") hide(index - 1, index + 1);
    if (token.kind !== "faint") return;
    if (token.text === "use" || token.text === "reg") hide(index, index + 1);
    if (/^(reg|any|stack|fixed|reuse|in|reserved)$/.test(token.text)) constraint = index;
    if (token.text === "=" && (after?.kind === "location" || after?.text === "const")) {
      const isReserved = tokens[constraint]?.text === "reserved";
      if (constraint >= 0) hide(constraint, index);
      [constraint, token.brief, after.brief] = [-1, isReserved ? " " : "=", after.text];
    }
    if (token.text === "(" && before?.text === "clobbers") {
      const count = tokens.slice(index + 1).findIndex((it) => it.text === ")");
      if (count <= BRIEF_CLOBBERS) return;
      hide(index + 1, index + 1 + count);
      token.brief = `(${count} regs`;
    }
  });
}

/**
 * Whether an origin or a source position starts here, rather than a block of that name.
 * @param {Token} token
 * @param {Token | undefined} next
 */
function endsTargets(token, next) {
  return /^(at|from)$/.test(token.text) && /^[@\d]/.test(next?.text ?? "");
}

/**
 * @param {string} text
 * @param {boolean} continuesHeader
 */
function hirTokens(text, continuesHeader) {
  const tokens = split(text, HIR_TOKEN);
  const isWord = (/** @type {Token} */ token) => /^["\p{Alphabetic}\p{N}_.$]/u.test(token.text);
  let operation = continuesHeader ? "func" : "";
  let [inResults, inTargets] = [false, false];
  tokens.forEach((token, index) => {
    const isKey = tokens[index + 1]?.text === ":";
    const isValue = token.text.startsWith("%");
    if (!operation) inResults = isValue || (inResults && token.text !== "=");
    inTargets ||=
      operation === "jump" || (/^(branch|switch)$/.test(operation) && token.text === ",");

    token.isDefined = isValue && (inResults || operation === "func");
    if (token.text.startsWith(";")) token.kind = "note";
    else if (isValue) token.kind = "value";
    else if (token.text.startsWith("@")) token.kind = "op";
    else if (!isWord(token)) token.kind = "faint";
    else if (inResults) token.kind = "type";
    else if (inTargets && endsTargets(token, tokens[index + 1])) inTargets = false;
    else if (inTargets || (isKey && (!operation || operation === "phi"))) token.kind = "block";
    else if (!operation) [operation, token.kind] = [token.text, "op"];
    else token.kind = /^(\d|true$|false$|null$)/.test(token.text) ? "number" : "type";
    if (token.kind === "value" || token.kind === "block") token.name = hirName(token.text);
  });
  return tokens;
}

/** @param {string} text */
function assemblyTokens(text) {
  const comment = text.search(/ +; /);
  const tokens = split(comment < 0 ? text : text.slice(0, comment), ASSEMBLY_TOKEN);
  const isLabel = tokens.length === 2 && tokens[1].text === ":";
  tokens.forEach((token, index) => {
    if (!/^\w/.test(token.text) || (index === 0 && !isLabel)) token.kind = "faint";
    else if (isLabel) token.kind = "block";
    else if (index === 2) token.kind = "op";
    else token.kind = /^\d/.test(token.text) ? "number" : "operand";
  });
  const words = comment < 0 ? [] : split(text.slice(comment), WORD);
  return [...tokens, ...words.map((token) => ({ ...token, kind: "note" }))];
}
