// Shows one function at a time, and keeps its panels in step.

import { ChartPanel } from "./chart.js";
import { button, element, plural } from "./dom.js";
import { Graph } from "./graph.js";
import { Listing } from "./listing.js";
import { describeChoice, describeFunction, faultBanner, functionList } from "./panels.js";
import { chooseLine, chooseName, counterparts, search } from "./selection.js";

/** @import { Drawing, Summary } from "./model.js" */
/** @import { Actions, Choice } from "./selection.js" */

const HINT =
  "Click a value, block, register or line to light it in every stage.  n, p: next, previous  /: find  Esc: clear";

/** The stages whose successors say nearly all that they do, in the order that they give way. */
const DISPENSABLE = ["LIR", "SSA"];

const settings = { isBrief: true, scrollsTogether: true };

/** @implements {Actions} */
class Workbench {
  /** @type {Choice | null} */
  #choice = null;
  /** The current line, in the choice's stage. */
  #line = 0;
  #status = element("footer", "", HINT);

  /**
   * @param {Drawing} drawing
   * @param {HTMLElement} parent
   */
  constructor(drawing, parent) {
    const { stages, chart, fault, notice } = drawing;
    this.drawing = drawing;
    this.listings = stages.map((_, index) => new Listing(drawing, index, this));
    this.graph = new Graph(drawing, this);
    this.chart = chart && new ChartPanel(drawing, chart, this);
    parent.replaceChildren(
      fault ? faultBanner(drawing, fault, this) : "",
      element("div", "panes", this.graph.element, ...this.listings.map((it) => it.element)),
      this.chart?.element ?? (notice ? element("p", "notice", notice) : ""),
      this.#status,
    );
    this.restyle();
    this.#foldToFit(fault?.stage);
    if (fault?.value) this.choose(fault.stage, "value", fault.value, fault.marks[0][0]);
    else if (fault?.marks.length) this.chooseLine(fault.stage, fault.marks[0][0]);
    else this.#align(0, 0, false);
  }

  /**
   * A few whole columns are easier to read than many that are cut short.
   * @param {number} [kept] a stage that stays open
   */
  #foldToFit(kept) {
    const panes = [this.graph, ...this.listings].map((it) => it.element);
    const wanted = () =>
      panes.reduce((sum, it) => sum + parseFloat(getComputedStyle(it).flexBasis), 0);
    for (const title of DISPENSABLE) {
      const listing = this.listings.find((it) => it.stage.title === title && it.index !== kept);
      if (wanted() > innerWidth) listing?.element.classList.add("folded");
    }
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

  restyle() {
    this.listings.forEach((listing) => listing.setBrief(settings.isBrief));
  }
}

/**
 * @param {string} label
 * @param {string} hint
 * @param {keyof typeof settings} setting
 * @param {() => void} changed
 */
function checkbox(label, hint, setting, changed) {
  const box = Object.assign(element("input"), { type: "checkbox", checked: settings[setting] });
  box.onchange = () => {
    settings[setting] = box.checked;
    changed();
  };
  return Object.assign(element("label", "", box, label), { title: hint });
}

/** @param {Summary[]} functions */
function mostWanted(functions) {
  const rank = (/** @type {Summary} */ it) =>
    it.fault ? Infinity : it.name === "@main" ? Number.MAX_VALUE : it.instructions;
  return functions.reduce(
    (best, it, index) => (rank(it) > rank(functions[best]) ? index : best),
    0,
  );
}

function start() {
  /** @type {[string, Summary[]]} */
  const [title, functions] = JSON.parse(document.getElementById("index")?.textContent ?? "");
  const drawings = document.querySelectorAll("script.drawing");
  if (functions.length === 0)
    return document.body.append(element("p", "notice", `${title} has no function.`));

  /** @type {Workbench} */
  let workbench;
  const list = functionList(functions, (index) => location.assign(`#${index + 1}`));
  const picker = Object.assign(element("button", "picker"), {
    popoverTargetElement: list,
    title: "Open another function",
  });
  const [facts, main] = [element("span", "facts"), element("main")];
  const finder = Object.assign(element("input"), {
    type: "search",
    placeholder: "Find a value, block or text",
  });
  const failed = functions.filter((it) => it.fault).length;
  const among =
    functions.length > 1
      ? `${plural(functions.length, "function")}${failed ? `, ${failed} at fault` : ""} in `
      : "";
  const bar = element(
    "nav",
    "",
    picker,
    facts,
    element("span", "source", among + title),
    checkbox("Brief", "Leave out what is usual in machine instructions", "isBrief", () =>
      workbench.restyle(),
    ),
    checkbox("Scroll together", "Keep the stages at the same code", "scrollsTogether", () => {}),
    finder,
  );
  document.body.append(bar, list, main);

  const open = () => {
    const asked = Number(location.hash.slice(1)) - 1;
    const index = asked in functions ? asked : mostWanted(functions);
    document.title = `${functions[index].name} · ${title}`;
    picker.textContent = functions[index].name;
    facts.textContent = describeFunction(functions[index]);
    workbench = new Workbench(JSON.parse(drawings[index].textContent), main);
  };
  addEventListener("hashchange", open);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", open);
  finder.onkeydown = ({ key }) => {
    if (key === "Enter") workbench.find(finder.value.trim());
    if (key === "Escape") finder.blur();
  };
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement && event.target.type !== "checkbox";
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "n" || event.key === "p") workbench.step(event.key === "n" ? 1 : -1);
    if (event.key === "Escape") workbench.show(null);
    if (event.key === "/") {
      event.preventDefault();
      finder.select();
    }
  });
  open();
}

start();
