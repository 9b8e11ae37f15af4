// One stage's text. Only the lines in sight are in the document.

import { clamp, element, freshContext, pane, themed } from "./dom.js";
import { blockAt, describeBlock, isHeader } from "./model.js";
import { tokenize } from "./syntax.js";

/** @import { Drawing } from "./model.js" */
/** @import { Actions, Choice } from "./selection.js" */

const ROW_HEIGHT = 18;
const SPARE_ROWS = 10;
const DEEPEST_BAR = 4;

export class Listing {
  /** @type {Choice | null} */
  #choice = null;
  /** @type {Set<number>} */
  #lit = new Set();
  #current = -1;
  #isBrief = true;
  /** Where the page last scrolled it to, as opposed to the reader. */
  #placed = 0;
  /**
   * The line to show once it is unfolded; until then it cannot scroll.
   * @type {number | null}
   */
  #owed = null;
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
    this.path = new Set(fault?.path);
    const body = element("div", "listing", this.#scroller, this.#ticks);
    this.element = pane(this.stage.title, [this.#count], body);
    const digits = String(this.stage.firstNumber + this.stage.lines.length).length;
    this.element.style.setProperty("--digits", `${digits}ch`);
    this.element.style.setProperty("--wanted", `${this.#usualWidth() + digits + 5}ch`);
    this.#sheet.style.height = `${(this.stage.lines.length + 1) * ROW_HEIGHT}px`;

    this.#scroller.addEventListener("scroll", () => {
      this.#drawRows();
      if (this.#scroller.scrollTop === this.#placed) return;
      this.#placed = this.#scroller.scrollTop;
      const [first, end] = this.range();
      actions.scrolled(index, Math.floor((first + end) / 2));
    });
    this.#rows.addEventListener("click", ({ target }) => {
      if (!(target instanceof HTMLElement)) return;
      const row = target.closest(".row");
      if (!(row instanceof HTMLElement) || !getSelection()?.isCollapsed) return;
      const [line, { kind, name }] = [Number(row.dataset.line), target.dataset];
      if (kind && name) actions.choose(index, kind, name, line);
      else actions.chooseLine(index, line);
    });
    new ResizeObserver(() => {
      if (this.#owed !== null) this.center(this.#owed, true);
      this.#draw();
    }).observe(this.#scroller);
  }

  /** The width in characters that suits most lines, judged from a sample. */
  #usualWidth() {
    const step = Math.ceil(this.stage.lines.length / 200);
    const sample = [...this.stage.lines.keys()].filter((line) => line % step === 0);
    const widths = [...sample, ...this.marks.keys()].map(
      (line) => this.#row(line).textContent.length,
    );
    const marked = widths.splice(sample.length);
    widths.sort((left, right) => left - right);
    return clamp(Math.max(widths[Math.floor(widths.length * 0.9)], ...marked), 20, 90);
  }

  /** The first line in sight, and the one after the last. */
  range() {
    const { scrollTop, clientHeight } = this.#scroller;
    const end = Math.min((scrollTop + clientHeight) / ROW_HEIGHT, this.stage.lines.length);
    return [Math.floor(scrollTop / ROW_HEIGHT), Math.ceil(end)];
  }

  /**
   * @param {number} line
   * @param {boolean} always also if it is in sight already
   */
  center(line, always) {
    this.#owed = this.#scroller.clientHeight === 0 ? line : null;
    const [first, end] = this.range();
    if (!always && line > first && line < end - 1) return;
    this.#scroller.scrollTop = line * ROW_HEIGHT - this.#scroller.clientHeight / 2;
    this.#placed = this.#scroller.scrollTop;
    this.#drawRows();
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
    this.#isBrief = isBrief;
    this.#draw();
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
    this.#rows.style.top = `${from * ROW_HEIGHT}px`;
  }

  /** @param {number} line */
  #row(line) {
    const index = blockAt(this.stage, line);
    const block = this.stage.blocks[index];
    const gutter = element("span", "gutter");
    gutter.dataset.number = String(this.stage.firstNumber + line);
    const row = element("div", "row", gutter);
    row.dataset.line = String(line);
    row.title = this.stage.lines[line].trim();
    if (block) gutter.dataset.depth = String(Math.min(block.depth, DEEPEST_BAR));
    row.classList.toggle("label", block?.line === line);
    row.classList.toggle("cold", Boolean(block?.cold));
    row.classList.toggle("on-path", this.path.has(index));
    row.classList.toggle("lit", this.#lit.has(line));
    row.classList.toggle("current", this.#current === line);
    row.classList.toggle("marked", this.marks.has(line));

    const isFailing = this.marks.keys().next().value === line;
    for (const { space, text, kind, brief, isDefined } of tokenize(this.stage, line)) {
      const shown = this.#isBrief && !isFailing ? brief : undefined;
      if (shown === "") continue;
      const token = element("span", kind, shown ?? text);
      if (kind === "value" || kind === "block" || kind === "location") {
        Object.assign(token.dataset, { kind, name: text });
        const isChosen = this.#choice?.kind === kind && this.#choice.names[this.index].has(text);
        token.classList.toggle("chosen", isChosen);
        token.classList.toggle("defined", Boolean(isDefined));
      }
      row.append(shown === undefined ? space : "", token);
    }
    if (block?.line === line && (isHeader(block) || block.role === "unreachable")) {
      row.append(
        Object.assign(element("span", `badge ${block.role}`), { title: describeBlock(block) }),
      );
    }
    for (const [, words] of this.marks.get(line) ?? []) row.append(element("span", "mark", words));
    return row;
  }
}
