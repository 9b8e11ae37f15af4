// Shows one function, keeps its panels in step, and says in an address where the reader is.

import { ChartPanel } from "./chart.js";
import { button, clamp, element } from "./dom.js";
import { Graph } from "./graph.js";
import { Listing } from "./listing.js";
import { describeChoice, faultBanner } from "./panels.js";
import { chooseLine, chooseName, counterparts, search } from "./selection.js";

/** @import { Drawing } from "./model.js" */
/** @import { Actions, Choice } from "./selection.js" */

const HINT =
  "Click a value, block, register or line to light it in every stage.  n, p: next, previous  /: find  Esc: clear";

/** What can be chosen by name. Each is a key of the address. */
const KINDS = ["value", "block", "location", "text"];

export const settings = { isBrief: true, scrollsTogether: true };

/** @implements {Actions} */
export class Workbench {
  /** @type {Choice | null} */
  #choice = null;
  /** The current line, in the choice's stage. */
  #line = 0;
  #status = element("footer", "", HINT);

  /**
   * @param {Drawing} drawing
   * @param {HTMLElement} parent
   * @param {URLSearchParams} address as `address` gave it, perhaps for an older page
   * @param {() => void} moved is told when the reader scrolls a stage
   */
  constructor(drawing, parent, address, moved) {
    const { stages, chart, fault, notice } = drawing;
    this.drawing = drawing;
    this.moved = moved;
    this.listings = stages.map((_, index) => new Listing(drawing, index, this));
    this.graph = new Graph(drawing, this);
    this.chart = chart && new ChartPanel(drawing, chart, this);
    parent.replaceChildren(
      fault ? faultBanner(drawing, fault, this) : "",
      element("div", "panes", this.graph.element, ...this.listings.map((it) => it.element)),
      this.chart?.element ?? (notice ? element("p", "notice", notice) : ""),
      this.#status,
    );
    this.#foldToFit(fault?.stage);
    this.foldedAtFirst = this.#folded();
    if (address.has("folded")) {
      const folded = address.get("folded")?.split(",");
      this.#panels().forEach((it, title) => it.classList.toggle("folded", folded?.includes(title)));
    }
    this.restyle();
    this.#align(0, stages[0].header, false);
    // The comments and declarations above a function may be long.
    if (stages[0].header > this.listings[0].range()[1] / 3) this.listings[0].top = stages[0].header;
    if (address.has("top") || address.has("line") || KINDS.some((it) => address.has(it)))
      this.#restore(address);
    else if (fault?.value) this.choose(fault.stage, "value", fault.value, fault.marks[0][0]);
    else if (fault?.marks.length) this.chooseLine(fault.stage, fault.marks[0][0]);
  }

  /** By title. */
  #panels() {
    const panels = new Map(this.listings.map((it) => [it.stage.title, it.element]));
    panels.set("Graph", this.graph.element);
    return this.chart ? panels.set("Chart", this.chart.element) : panels;
  }

  #folded() {
    return [...this.#panels()]
      .flatMap(([title, it]) => (it.matches(".folded") ? title : []))
      .join();
  }

  /**
   * A few whole columns are easier to read than many that are cut short. A stage gives way if a
   * later one says nearly all that it does: LIR first, and then HIR, the earliest first.
   * @param {number} [kept] a stage that stays open
   */
  #foldToFit(kept) {
    const panes = [this.graph, ...this.listings].map((it) => it.element);
    const wanted = () =>
      panes.reduce((sum, it) => sum + parseFloat(getComputedStyle(it).flexBasis), 0);
    const passing = (/** @type {string} */ syntax) =>
      this.listings
        .filter((it) => it.stage.syntax === syntax)
        .slice(0, -1)
        .filter((it) => it.index > 0 && it.index !== kept);
    for (const listing of [...passing("lir"), ...passing("hir")]) {
      if (wanted() > innerWidth) listing.element.classList.add("folded");
    }
  }

  /** The choice, and the place in each panel. Lines have the numbers that are shown beside them. */
  address() {
    const address = new URLSearchParams();
    const numbers = (/** @type {number[]} */ all) => all.map((it) => +it.toFixed(3)).join();
    if (this.#choice) {
      const { kind, name, stage } = this.#choice;
      if (kind !== "line") address.set(kind, name);
      address.set("stage", this.drawing.stages[stage].title);
      address.set("line", `${this.#line + this.drawing.stages[stage].firstNumber}`);
    }
    address.set("top", numbers(this.listings.map((it) => it.top + it.stage.firstNumber)));
    address.set("graph", numbers(this.graph.place));
    if (this.chart) address.set("chart", numbers(this.chart.place));
    if (this.#folded() !== this.foldedAtFirst) address.set("folded", this.#folded());
    return address;
  }

  /** @param {URLSearchParams} address */
  #restore(address) {
    const { stages } = this.drawing;
    /** @type {(key: string, count: number) => number[] | undefined} */
    const numbers = (key, count) => {
      const all = address.get(key)?.split(",").map(Number);
      return all?.length === count && all.every(Number.isFinite) ? all : undefined;
    };
    const index = Math.max(
      stages.findIndex((it) => it.title === address.get("stage")),
      0,
    );
    const { firstNumber, lines } = stages[index];
    const [line] =
      numbers("line", 1)?.map((it) => clamp(Math.floor(it) - firstNumber, 0, lines.length - 1)) ??
      [];
    const kind = KINDS.find((it) => address.has(it));
    if (kind) this.show(chooseName(stages, index, kind, address.get(kind) ?? ""), line);
    else if (line !== undefined) this.chooseLine(index, line);

    numbers("top", stages.length)?.forEach((top, stage) => {
      this.listings[stage].top = top - stages[stage].firstNumber;
    });
    const charted = this.listings[this.drawing.chart?.stage ?? 0];
    const middle = this.#choice ? -1 : Math.floor(this.listings[0].top);
    if (middle >= 0) this.graph.light(null, counterparts(stages, 0, middle));
    this.graph.place = numbers("graph", 4) ?? this.graph.place;
    if (!this.chart) return;
    const place = numbers("chart", 3) ?? this.chart.place;
    this.chart.follow(charted.top, charted.range());
    this.chart.place = place;
  }

  /** @type {Actions["choose"]} */
  choose(stage, kind, name, line) {
    // A click on a block's name, wherever it stands, goes to the block.
    this.show(
      chooseName(this.drawing.stages, stage, kind, name),
      kind === "block" ? undefined : line,
    );
  }

  /** @type {Actions["chooseLine"]} */
  chooseLine(stage, line) {
    this.show(chooseLine(this.drawing.stages, stage, line), line);
  }

  /** @type {Actions["scrolled"]} */
  scrolled(stage, line) {
    this.moved();
    if (settings.scrollsTogether) this.#align(stage, line, true);
    else if (stage === this.drawing.chart?.stage)
      this.chart?.follow(line, this.listings[stage].range());
  }

  /**
   * @param {Choice | null} choice
   * @param {number} [line] in the choice's stage; its first if there is none
   */
  show(choice, line) {
    const label =
      choice?.kind === "block"
        ? this.drawing.stages[choice.stage].blocks.find((it) => it.name === choice.name)
        : null;
    this.#choice = choice;
    this.#line = line ?? label?.line ?? choice?.lines[choice.stage][0] ?? this.#line;
    const isFound = choice?.lines.some((it) => it.length > 0);
    const lines = choice && isFound ? this.#align(choice.stage, this.#line, false) : [];
    this.listings.forEach((it, index) =>
      it.light(choice, index === choice?.stage ? this.#line : -1),
    );
    this.chart?.light(choice, lines[this.drawing.chart?.stage ?? 0] ?? -1);
    if (!choice || !isFound) this.graph.light(null);
    if (!choice) return this.#status.replaceChildren(HINT);
    this.#status.replaceChildren(
      button("‹", "Previous (p)", () => this.step(-1)),
      button("›", "Next (n)", () => this.step(1)),
      element("strong", "chosen", choice.name),
      describeChoice(this.drawing, choice, this.#line).filter(Boolean).join(" · "),
    );
  }

  /**
   * Brings a line, and what stands for it elsewhere, into sight.
   * @param {number} stage
   * @param {number} line
   * @param {boolean} isScrolling
   */
  #align(stage, line, isScrolling) {
    const lines = counterparts(this.drawing.stages, stage, line);
    this.listings.forEach((listing, index) => {
      if (!isScrolling || index !== stage) listing.center(lines[index], isScrolling);
    });
    const charted = this.drawing.chart?.stage ?? 0;
    this.chart?.follow(lines[charted], this.listings[charted].range());
    this.graph.light(this.#choice, lines);
    return lines;
  }

  /** @param {1 | -1} direction in which to go to the next lit line */
  step(direction) {
    const lines = this.#choice?.lines[this.#choice.stage] ?? [];
    const next =
      direction > 0 ? lines.find((it) => it > this.#line) : lines.findLast((it) => it < this.#line);
    if (lines.length > 0) this.show(this.#choice, next ?? lines.at(direction > 0 ? 0 : -1));
  }

  /** @param {string} word */
  find(word) {
    if (word && [word, `%${word}`].includes(this.#choice?.name ?? "")) this.step(1);
    else this.show(word ? search(this.drawing.stages, word) : null);
  }

  /** Draws all again, in the same place, with the current settings and theme. */
  restyle() {
    this.listings.forEach((listing) => listing.setBrief(settings.isBrief));
    this.chart?.draw();
  }
}
