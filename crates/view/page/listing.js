// One stage's text. Only the lines in sight are in the document.

import { clamp, element, freshContext, pane, textWidth, themed } from "./dom.js";
import { blockAt, describeBlock, isHeader, partitionPoint } from "./model.js";
import { tokenize } from "./syntax.js";
import { INDENT, breaks, listsRoots } from "./wrap.js";

/** @import { Drawing } from "./model.js" */
/** @import { Token } from "./syntax.js" */
/** @import { Actions, Choice } from "./selection.js" */

const ROW_HEIGHT = 18;
const SPARE_ROWS = 10;
const DEEPEST_BAR = 4;
/** In pixels, what a row needs beside its number and its text. */
const ROW_MARGINS = 28;
/** A stage that is folded when it is sent to a line opens with this many above that. */
const LEAD = 5;

export class Listing {
  /** @type {Choice | null} */
  #choice = null;
  /** @type {Set<number>} */
  #lit = new Set();
  #current = -1;
  #isBrief = true;
  /** Where the page last scrolled it to, as opposed to the reader. */
  #placed = 0;
  /** The line at the top, with a fraction. This outlasts folding and resizing. */
  #top = 0;
  /** How many characters fit in a row. */
  #columns = Infinity;
  /** Where each line starts, in pixels, and where the last ends. */
  #offsets = [0];
  #count = element("span", "count");
  #rows = element("div", "rows");
  #sheet = element("div", "sheet", this.#rows);
  #scroller = element("div", "scroller", this.#sheet);
  #ticks = element("canvas", "ticks");

  /**
   * @param {Drawing} drawing
   * @param {number} index
   * @param {Actions} actions
   */
  constructor(drawing, index, actions) {
    const fault = drawing.fault?.stage === index ? drawing.fault : null;
    this.index = index;
    this.stage = drawing.stages[index];
    this.marks = Map.groupBy(fault?.marks ?? [], ([line]) => line);
    this.remarks = Map.groupBy(fault?.remarks ?? [], ([line]) => line);
    this.path = new Set(fault?.path);
    const body = element("div", "listing", this.#scroller, this.#ticks);
    this.element = pane(this.stage.title, [this.#count], body);
    this.digits = String(this.stage.firstNumber + this.stage.lines.length).length;
    this.element.style.setProperty("--digits", `${this.digits}ch`);
    this.element.style.setProperty("--wanted", `${this.#usualWidth() + this.digits + 5}ch`);
    this.#layOut();

    this.#scroller.addEventListener("scroll", () => {
      const { scrollTop, clientHeight } = this.#scroller;
      this.#drawRows();
      if (scrollTop === this.#placed || clientHeight === 0) return;
      [this.#placed, this.#top] = [scrollTop, this.#lineAt(scrollTop)];
      actions.scrolled(index, Math.floor(this.#lineAt(scrollTop + clientHeight / 2)));
    });
    this.#rows.addEventListener("click", ({ target }) => {
      if (!(target instanceof HTMLElement)) return;
      const row = target.closest(".row");
      if (!(row instanceof HTMLElement) || !getSelection()?.isCollapsed) return;
      const [line, { kind, name }] = [Number(row.dataset.line), target.dataset];
      if (kind && name) actions.choose(index, kind, name, line);
      else actions.chooseLine(index, line);
    });
    new ResizeObserver(() => this.fit()).observe(this.#scroller);
  }

  /** Suits the rows to the pane's size. */
  fit() {
    const { clientWidth } = this.#scroller;
    if (clientWidth === 0) return;
    const columns = Math.floor((clientWidth - ROW_MARGINS) / textWidth("0")) - this.digits;
    if (columns !== this.#columns) {
      this.#columns = columns;
      this.#layOut();
    }
    this.top = this.#top;
    this.#draw();
  }

  #layOut() {
    this.#offsets = [0];
    this.stage.lines.forEach((text, line) => {
      const isShort = text.length <= this.#columns && !this.#isMarked(line);
      const rows = isShort ? 1 : 1 + this.#breaks(line).size;
      this.#offsets.push(this.#offsets[line] + rows * ROW_HEIGHT);
    });
    this.#sheet.style.height = `${this.#offsets[this.stage.lines.length] + ROW_HEIGHT}px`;
  }

  /** @param {number} line */
  #isMarked(line) {
    return this.marks.has(line) || this.remarks.has(line);
  }

  /** @param {number} line */
  #breaks(line) {
    const mustFit = this.#isMarked(line) || listsRoots(this.stage.lines[line]);
    return breaks(mustFit ? this.#pieces(line) : [], this.#columns);
  }

  /**
   * What a line shows: its tokens, brief or not, and then its marks.
   * @param {number} line
   * @returns {Token[]}
   */
  #pieces(line) {
    const isBrief = this.#isBrief && this.marks.keys().next().value !== line;
    const tokens = tokenize(this.stage, line).flatMap((token) => {
      if (!isBrief || token.brief === undefined) return token;
      return token.brief === "" ? [] : { ...token, space: "", text: token.brief };
    });
    /** @type {(kind: string, marks?: [number, string][]) => Token[]} */
    const tags = (kind, marks = []) =>
      marks.map(([, text]) => ({ space: " ", text, name: "", kind }));
    return [
      ...tokens,
      ...tags("mark", this.marks.get(line)),
      ...tags("mark remark", this.remarks.get(line)),
    ];
  }

  /** @param {number} offset in pixels */
  #lineAt(offset) {
    const after = partitionPoint(this.#offsets, (it) => it <= offset);
    const line = clamp(after - 1, 0, this.stage.lines.length - 1);
    const [start, end] = this.#offsets.slice(line, line + 2);
    return line + clamp((offset - start) / (end - start), 0, 1);
  }

  get top() {
    return this.#top;
  }

  set top(top) {
    this.#top = clamp(top, 0, this.stage.lines.length - 1);
    const line = Math.floor(this.#top);
    const [start, end] = this.#offsets.slice(line, line + 2);
    this.#scroller.scrollTop = Math.round(start + (this.#top - line) * (end - start));
    this.#placed = this.#scroller.scrollTop;
    this.#drawRows();
  }

  /** The width in characters that suits most lines, judged from a sample. */
  #usualWidth() {
    const step = Math.ceil(this.stage.lines.length / 200);
    const sample = [...this.stage.lines.keys()].filter(
      (line) =>
        line % step === 0 && line >= this.stage.header && !listsRoots(this.stage.lines[line]),
    );
    const widths = [...sample, ...this.marks.keys()].map((line) =>
      this.#pieces(line).reduce((sum, it) => sum + it.space.length + it.text.length, 0),
    );
    const marked = widths.splice(sample.length);
    widths.sort((left, right) => left - right);
    return clamp(
      Math.max(widths[Math.floor(widths.length * 0.9)] ?? 0, ...marked.slice(0, 100)),
      20,
      90,
    );
  }

  /** The first line in sight, and the one after the last. */
  range() {
    const { scrollTop, clientHeight } = this.#scroller;
    return [Math.floor(this.#lineAt(scrollTop)), Math.ceil(this.#lineAt(scrollTop + clientHeight))];
  }

  /**
   * @param {number} line
   * @param {boolean} always also if it is in sight already
   */
  center(line, always) {
    const { scrollTop, clientHeight, scrollHeight } = this.#scroller;
    if (clientHeight === 0) return void (this.top = line - LEAD);
    const [start, end] = this.#offsets.slice(line, line + 2);
    if (!always && start >= scrollTop && end <= scrollTop + clientHeight) return;
    this.top = this.#lineAt(Math.min(start - clientHeight / 2, scrollHeight - clientHeight));
  }

  /**
   * @param {Choice | null} choice
   * @param {number} current the line that the reader is at, or -1
   */
  light(choice, current) {
    [this.#choice, this.#current] = [choice, current];
    this.#lit = new Set(choice?.lines[this.index]);
    this.#count.textContent = choice ? `${this.#lit.size.toLocaleString("en")} lit` : "";
    this.#draw();
  }

  /** @param {boolean} isBrief */
  setBrief(isBrief) {
    [this.#isBrief, this.#columns] = [isBrief, Infinity];
    this.fit();
  }

  #draw() {
    this.#rows.replaceChildren();
    this.#drawRows();
    const height = this.#scroller.clientHeight;
    const context = freshContext(this.#ticks, 6, height);
    const scale = Math.min(height / this.stage.lines.length, ROW_HEIGHT);
    if (scale === ROW_HEIGHT) return;
    context.fillStyle = themed("accent");
    for (const line of this.#lit) context.fillRect(0, line * scale, 6, 2);
    context.fillStyle = themed("fault");
    for (const line of this.marks.keys()) context.fillRect(0, line * scale, 6, 3);
  }

  /** Keeps the rows that stay in sight, and with them any text that the reader has marked. */
  #drawRows() {
    const [first, end] = this.range();
    const from = Math.max(first - SPARE_ROWS, 0);
    const to = Math.min(end + SPARE_ROWS, this.stage.lines.length);
    const lineOf = (/** @type {Element} */ row) => Number(row.getAttribute("data-line"));
    for (const row of [...this.#rows.children]) {
      if (lineOf(row) < from || lineOf(row) >= to) row.remove();
    }
    const kept = this.#rows.firstElementChild ? lineOf(this.#rows.firstElementChild) : from;
    const keptEnd = kept + this.#rows.childElementCount;
    for (let line = kept - 1; line >= from; line--) this.#rows.prepend(this.#row(line));
    for (let line = keptEnd; line < to; line++) this.#rows.append(this.#row(line));
    this.#rows.style.top = `${this.#offsets[from]}px`;
  }

  /** @param {number} line */
  #row(line) {
    const index = blockAt(this.stage, line);
    const block = this.stage.blocks[index];
    const gutter = element("span", "gutter");
    gutter.dataset.number = String(this.stage.firstNumber + line);
    const row = element("div", "row", gutter);
    row.dataset.line = String(line);
    row.style.height = `${this.#offsets[line + 1] - this.#offsets[line]}px`;
    row.title = this.stage.lines[line].trim();
    if (block) gutter.dataset.depth = String(Math.min(block.depth, DEEPEST_BAR));
    row.classList.toggle("label", block?.line === line);
    row.classList.toggle("cold", Boolean(block?.cold));
    row.classList.toggle("on-path", this.path.has(index));
    row.classList.toggle("lit", this.#lit.has(line));
    row.classList.toggle("current", this.#current === line);
    row.classList.toggle("marked", this.marks.has(line));

    const folds = this.#breaks(line);
    this.#pieces(line).forEach(({ space, text, name, kind, isDefined }, position) => {
      const token = element("span", kind, text);
      if (kind === "value" || kind === "block" || kind === "location") {
        Object.assign(token.dataset, { kind, name });
        const isChosen = this.#choice?.kind === kind && this.#choice.names[this.index].has(name);
        token.classList.toggle("chosen", isChosen);
        token.classList.toggle("defined", Boolean(isDefined));
      }
      if (kind.startsWith("mark")) {
        token.title = text;
        token.style.maxWidth = `${(this.#columns - INDENT) * textWidth("0")}px`;
      }
      if (folds.has(position)) row.append(element("br"), " ".repeat(INDENT), token);
      else row.append(space, token);
    });
    if (block?.line === line && (isHeader(block) || block.role === "unreachable")) {
      row.append(
        Object.assign(element("span", `badge ${block.role}`), { title: describeBlock(block) }),
      );
    }
    return row;
  }
}
