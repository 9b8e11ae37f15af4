// The panel that shows where each value lives: what is in sight, and what the pointer does.

import { button, clamp, element, freshContext, onDrag, plural, splitter } from "./dom.js";
import { TICKS, blockEnd, hasBar, partitionPoint } from "./model.js";
import { LABEL_WIDTH, OVERVIEW_HEIGHT, Painter, stripsHeight } from "./paint.js";

/** @import { Chart, Drawing, Fault, Stage } from "./model.js" */
/** @import { Scene } from "./paint.js" */
/** @import { Actions, Choice } from "./selection.js" */

/** A lane is lower than is legible only where the registers would otherwise hide every slot. */
const [LOWEST_LANE, LEGIBLE_LANE, TALLEST_LANE] = [4, 10, 20];
const SLOTS_IN_SIGHT = 3;
/** In pixels to a line. A function that fits only below the usual scale opens on a part. */
const [USUAL_SCALE, LARGEST_SCALE] = [12, 120];
const LEGEND = [
  ["held", "■", "in registers"],
  ["spilled", "■", "only in slots"],
  ["spill", "▼", "spill"],
  ["reload", "▲", "reload"],
  ["root", "◆", "safepoint, root"],
  ["faint", "×", "clobber"],
];

export class ChartPanel {
  #canvas = element("canvas");
  #sheet = element("div", "", this.#canvas);
  #scroller = element("div", "chart", this.#sheet);
  #readout = element("span", "readout");
  #hidden = element("span", "key");
  /** @type {Scene} */
  #scene;

  /**
   * @param {Drawing} drawing
   * @param {Chart} chart
   * @param {Actions} actions
   */
  constructor(drawing, chart, actions) {
    const stage = drawing.stages[chart.stage];
    const fault = drawing.fault?.stage === chart.stage ? drawing.fault : null;
    const sizes = { first: 0, scale: 0, width: 0, height: 0, laneHeight: 0 };
    this.#scene = {
      chart,
      stage,
      fault,
      trail: fault ? wrongTrail(stage, chart, fault) : [],
      chosen: new Set(),
      chosenLane: -1,
      inSight: [0, 0],
      current: -1,
      tops: new Map(),
      ...sizes,
    };
    const header = element(
      "header",
      "",
      button("Where values live", "Fold or unfold", () => this.element.classList.toggle("folded")),
      ...LEGEND.map(([kind, sign, words]) =>
        element(
          "span",
          "key",
          Object.assign(element("span", kind, sign), { ariaHidden: "true" }),
          ` ${words}`,
        ),
      ),
      this.#readout,
      this.#hidden,
      button("−", "Zoom out (Ctrl+wheel)", () => this.#zoom(0.5)),
      button("+", "Zoom in (Ctrl+wheel)", () => this.#zoom(2)),
      button("Fit", "Show the whole function", () => this.#zoom(0)),
    );
    this.element = element("section", "lives", header, this.#scroller);
    this.element.append(splitter(this.element, "up"));
    this.element.style.setProperty(
      "--wanted",
      `${stripsHeight(chart) + chart.lanes.length * TALLEST_LANE + 32}px`,
    );
    this.#listen(actions);
    new ResizeObserver(() => this.draw()).observe(this.#scroller);
  }

  /** @param {Actions} actions */
  #listen(actions) {
    const scene = this.#scene;
    this.#scroller.onscroll = () => this.draw();
    onDrag(this.#canvas, (right, down) => {
      scene.first -= right / scene.scale;
      this.#scroller.scrollTop -= down;
      this.draw();
    });
    this.#canvas.addEventListener("wheel", (event) => {
      const across = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
      if (event.ctrlKey || event.metaKey) this.#zoom(event.deltaY < 0 ? 1.25 : 0.8, event.offsetX);
      else if (event.shiftKey || Math.abs(across) > Math.abs(event.deltaY))
        scene.first += across / scene.scale;
      else return;
      event.preventDefault();
      this.draw();
    });
    this.#canvas.addEventListener("click", (event) => {
      const { line, lane, values } = this.#at(event);
      const { stage } = scene.chart;
      if (lane && event.offsetX < LABEL_WIDTH) actions.choose(stage, "location", lane.name);
      else if (values.length > 0) actions.choose(stage, "value", values[values.length - 1], line);
      else actions.chooseLine(stage, line);
    });
    this.#canvas.onpointermove = (event) => {
      const { line, lane, values } = this.#at(event);
      const live = scene.chart.pressure.map((it) => `${it.live[line]} ${it.class}`).join(", ");
      const what = lane && values.length ? `${values.join(", ")} in ${lane.name}` : `${live} live`;
      this.#readout.textContent = `${what} · ${line + scene.stage.firstNumber}: ${scene.stage.lines[line].trim()}`;
      this.#canvas.style.cursor = values.length ? "pointer" : "";
    };
    this.#canvas.onpointerleave = () => this.#readout.replaceChildren();
  }

  /** @param {MouseEvent} event */
  #at({ offsetX, offsetY }) {
    const { chart, stage, first, scale, width, tops, laneHeight } = this.#scene;
    const [x, lines] = [offsetX - LABEL_WIDTH, stage.lines.length];
    const place =
      offsetY < OVERVIEW_HEIGHT ? (x / (width - LABEL_WIDTH)) * lines : first + x / scale;
    const row = [...tops].find(([, top]) => top <= offsetY && offsetY < top + laneHeight);
    const lane = row && offsetY >= stripsHeight(chart) ? chart.lanes[row[0]] : null;
    const spans = [...(lane?.outlines ?? []), ...(lane?.spans ?? [])].filter(
      ([start, end]) => start <= place * TICKS && place * TICKS <= end,
    );
    const values = spans.map(([, , value]) => chart.values[value]);
    return { line: clamp(Math.floor(place), 0, lines - 1), lane, values };
  }

  /**
   * @param {number} factor
   * @param {number} x which stays over the same line
   */
  #zoom(factor, x = this.#scene.width / 2) {
    const scene = this.#scene;
    const fixed = scene.first + (x - LABEL_WIDTH) / scene.scale;
    scene.scale = this.#bounded(scene.scale * factor);
    scene.first = fixed - (x - LABEL_WIDTH) / scene.scale;
    this.draw();
  }

  /** @param {number} scale */
  #bounded(scale) {
    const fitting = (this.#scroller.clientWidth - LABEL_WIDTH) / this.#scene.stage.lines.length;
    return clamp(scale, Math.min(fitting, LARGEST_SCALE), LARGEST_SCALE);
  }

  /**
   * @param {Choice | null} choice
   * @param {number} current line, or -1
   */
  light(choice, current) {
    const scene = this.#scene;
    const { values, stage, lanes } = scene.chart;
    const names = choice?.kind === "value" ? choice.names[stage] : new Set();
    scene.chosen = new Set([...values.keys()].filter((value) => names.has(values[value])));
    const location = choice?.kind === "location" ? choice.name : null;
    scene.chosenLane = lanes.findIndex((it) => it.name === location);
    scene.current = current;
    this.draw();
    // A value that is here only in a slot may be far down.
    const isHere = (/** @type {number[]} */ [start, end, value]) =>
      scene.chosen.has(value) && start < (current + 1) * TICKS && end > current * TICKS;
    const rows = [...scene.tops]
      .filter(([lane]) => lane === scene.chosenLane || hasBar(lanes[lane], isHere))
      .map(([, top]) => top);
    const [ceiling, floor] = [stripsHeight(scene.chart), scene.height - scene.laneHeight];
    if (rows.length > 0 && rows.every((top) => top < ceiling || top > floor)) {
      this.#scroller.scrollTop += rows[0] - (ceiling + floor) / 2;
    }
  }

  /**
   * @param {number} line to bring into sight
   * @param {number[]} inSight the lines that the listing shows
   */
  follow(line, inSight) {
    const scene = this.#scene;
    scene.inSight = inSight;
    scene.scale = this.#bounded(scene.scale || USUAL_SCALE);
    const span = (this.#scroller.clientWidth - LABEL_WIDTH) / scene.scale;
    if (line < scene.first + span / 10 || line > scene.first + span * 0.9)
      scene.first = line - span / 2;
    this.draw();
  }

  /** The line at the left, the pixels to a line, and how far the lanes are scrolled. */
  get place() {
    return [this.#scene.first, this.#scene.scale, this.#scroller.scrollTop];
  }

  set place([first, scale, top]) {
    Object.assign(this.#scene, { first, scale });
    this.draw();
    this.#scroller.scrollTop = top;
    this.draw();
  }

  draw() {
    const scene = this.#scene;
    const { clientWidth: width, clientHeight: height, scrollTop } = this.#scroller;
    if (width <= LABEL_WIDTH) return;
    const { lanes, transfers } = scene.chart;
    scene.scale = this.#bounded(scene.scale || USUAL_SCALE);
    const span = (width - LABEL_WIDTH) / scene.scale;
    scene.first = clamp(scene.first, 0, scene.stage.lines.length - span);
    const [first, end, top] = [scene.first, scene.first + span, stripsHeight(scene.chart)];

    // A lane has a row while it is in use. Given room, the first class's registers keep theirs.
    const moves = transfers.filter(({ line }) => line >= first - 1 && line < end);
    const touched = new Set([scene.chosenLane, ...moves.flatMap(({ from, to }) => [from, to])]);
    const isInSight = (/** @type {number[]} */ it) => it[1] > first * TICKS && it[0] < end * TICKS;
    const used = lanes.map((lane, index) => touched.has(index) || hasBar(lane, isInSight));
    const room = height - top;
    let rows = [...lanes.keys()].filter((index) => used[index] || lanes[index].pinned);
    if (rows.length * LEGIBLE_LANE > room) rows = rows.filter((index) => used[index]);
    const registers = rows.filter((index) => !lanes[index].slot).length;
    const needed = Math.min(rows.length, registers + SLOTS_IN_SIGHT);
    const lowest = clamp(Math.floor(room / needed), LOWEST_LANE, LEGIBLE_LANE);
    const laneHeight = clamp(Math.floor(room / rows.length), lowest, TALLEST_LANE);
    const below = rows.length - Math.floor((room + scrollTop + 1) / laneHeight);
    this.#hidden.textContent = below > 0 ? `${plural(below, "lane")} below ` : "";
    const shown = rows.slice(Math.ceil(scrollTop / laneHeight), rows.length - Math.max(below, 0));
    this.#canvas.ariaLabel = `Lanes in sight: ${shown.map((it) => lanes[it].name).join(" ")}`;
    const tops = new Map(rows.map((lane, row) => [lane, top + row * laneHeight - scrollTop]));
    Object.assign(scene, { width, height, laneHeight, tops });
    this.#sheet.style.height = `${Math.max(top + rows.length * laneHeight, height)}px`;
    new Painter(freshContext(this.#canvas, width, height), scene).paint();
  }
}

/**
 * Follows a read that fails back along its path, through moves, to where things went wrong.
 * @param {Stage} stage
 * @param {Chart} chart
 * @param {Fault} fault
 */
function wrongTrail(stage, { lanes, transfers }, { location, marks, path, origin }) {
  const trail = [];
  let lane = lanes.findIndex((it) => it.name === location);
  for (let step = path.length - 1; step >= 0 && lane >= 0; step--) {
    const [first, last] = [stage.blocks[path[step]].line, blockEnd(stage, path[step])];
    let end = step === path.length - 1 ? marks[0][0] + 2 / TICKS : last;
    const cause = origin ?? -1;
    const start = step === 0 && cause > first && cause < end ? cause + 5 / TICKS : first;
    const [from, to] = [start, Math.floor(end)].map((line) =>
      partitionPoint(transfers, (it) => it.line < line),
    );
    for (const move of transfers.slice(from, to).reverse()) {
      // The copies of a parallel move do not read each other.
      if (move.to !== lane || move.line + 5 / TICKS > end) continue;
      trail.push({ lane, start: move.line + 5 / TICKS, end });
      [lane, end] = [move.from ?? -1, move.line + 2 / TICKS];
    }
    trail.push({ lane, start, end });
  }
  return trail;
}
