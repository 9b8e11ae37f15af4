// Paints the chart: code runs from left to right, with a lane for each register and slot.

import { themed } from "./dom.js";
import { TICKS, blockAt, blockEnd, partitionPoint } from "./model.js";

/** @import { Chart, Fault, Pressure, Stage } from "./model.js" */

/**
 * @typedef {object} Scene
 * @property {Chart} chart
 * @property {Stage} stage
 * @property {Fault | null} fault
 * @property {{ lane: number, start: number, end: number }[]} trail of a read that fails, in lines
 * @property {Set<number>} chosen values
 * @property {number} chosenLane or -1
 * @property {number[]} inSight the lines that the stage's listing shows
 * @property {number} current line, or -1
 * @property {number} first line at the left edge, which may be a fraction
 * @property {number} scale pixels to a line
 * @property {number} width
 * @property {number} height
 * @property {Map<number, number>} tops of the lanes that have a row
 * @property {number} laneHeight
 */

export const LABEL_WIDTH = 64;
export const OVERVIEW_HEIGHT = 12;
const [BLOCKS_HEIGHT, PRESSURE_HEIGHT, EVENTS_HEIGHT] = [18, 26, 12];
/** The scale from which single operands and moves are drawn. */
const DETAIL = 3;
const COLOURS = /** @type {const} */ ([
  "paper",
  "panel",
  "ink",
  "faint",
  "rule",
  "accent",
  "glow",
  "fault",
  "loop",
  "cold",
  "root",
  "spill",
  "reload",
  "held",
  "bar-light",
]);

/**
 * The height of the strips above the lanes.
 * @param {Chart} chart
 */
export function stripsHeight(chart) {
  return OVERVIEW_HEIGHT + BLOCKS_HEIGHT + chart.pressure.length * PRESSURE_HEIGHT + EVENTS_HEIGHT;
}

export class Painter {
  /**
   * The names of bars, which go over all else.
   * @type {[string, number, number, number][]}
   */
  #labels = [];

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Scene} scene
   */
  constructor(context, scene) {
    this.context = context;
    this.scene = scene;
    this.end = Math.min(
      scene.first + (scene.width - LABEL_WIDTH) / scene.scale,
      scene.stage.lines.length,
    );
    this.colours = /** @type {Record<(typeof COLOURS)[number], string>} */ (
      Object.fromEntries(COLOURS.map((name) => [name, themed(name)]))
    );
    Object.assign(context, { font: `11px ${themed("mono")}`, textBaseline: "middle" });
  }

  paint() {
    const { chart, width, height, tops, laneHeight, current, inSight } = this.scene;
    const lanesTop = stripsHeight(chart);
    const visible = [...tops].filter(([, top]) => top + laneHeight > lanesTop && top < height);
    const laneFont = `${Math.min(laneHeight, 11)}px ${themed("mono")}`;
    const stripFont = this.context.font;
    this.#columns(lanesTop);
    for (const [lane, top] of visible) this.#lane(lane, top);
    if (this.scene.scale >= DETAIL) this.#transfers();
    if (this.scene.scale >= DETAIL) this.#groups();
    this.#trail();
    this.context.font = laneFont;
    for (const label of this.#labels) this.#name(...label);
    this.context.font = stripFont;

    this.#box(this.colours.paper, 0, 0, width, lanesTop);
    this.#blocks(OVERVIEW_HEIGHT);
    const pressureTop = (/** @type {number} */ index) =>
      OVERVIEW_HEIGHT + BLOCKS_HEIGHT + index * PRESSURE_HEIGHT;
    const peaks = chart.pressure.map((it, index) => this.#pressure(it, pressureTop(index)));
    this.#events(lanesTop - EVENTS_HEIGHT);
    if (inSight[1] - inSight[0] < this.scene.stage.lines.length) {
      this.#band(this.colours.ink, 0.6, inSight[0], inSight[1], lanesTop - 2, 2);
    }
    if (current >= 0)
      this.#band(this.colours.accent, 0.16, current, current + 1, OVERVIEW_HEIGHT, height);
    this.#fault();

    this.#box(this.colours.panel, 0, 0, LABEL_WIDTH, height);
    this.context.font = laneFont;
    for (const [lane, top] of visible) {
      const [{ name, slot }, isChosen] = [chart.lanes[lane], lane === this.scene.chosenLane];
      if (isChosen) this.#box(this.colours.glow, 0, top, LABEL_WIDTH, laneHeight);
      this.#label(
        name,
        top + laneHeight / 2,
        slot && !isChosen ? this.colours.faint : this.colours.ink,
      );
    }
    this.context.font = stripFont;
    this.#box(this.colours.panel, 0, 0, LABEL_WIDTH, lanesTop);
    chart.pressure.forEach((it, index) => {
      this.#label(it.class, pressureTop(index) + PRESSURE_HEIGHT / 2 - 6, this.colours.ink);
      this.#label(
        `${peaks[index]} of ${it.registers}`,
        pressureTop(index) + PRESSURE_HEIGHT / 2 + 6,
        this.colours.faint,
      );
    });
    this.#box(this.colours.rule, 0, lanesTop - 0.5, width, 1);
    this.#overview();
  }

  /** @param {number} line */
  #x(line) {
    return LABEL_WIDTH + (line - this.scene.first) * this.scene.scale;
  }

  /**
   * @param {string} colour
   * @param {[x: number, y: number, width: number, height: number]} box
   */
  #box(colour, ...box) {
    this.context.fillStyle = colour;
    this.context.fillRect(...box);
  }

  /**
   * A translucent box over some lines, at least a pixel wide.
   * @param {string} colour
   * @param {[alpha: number, start: number, end: number, top: number, height: number]} rest
   */
  #band(colour, ...[alpha, start, end, top, height]) {
    const left = Math.max(this.#x(start), 0);
    this.context.globalAlpha = alpha;
    this.#box(
      colour,
      left,
      top,
      Math.max(Math.min(this.#x(end), this.scene.width) - left, 1),
      height,
    );
    this.context.globalAlpha = 1;
  }

  /**
   * @param {string} text
   * @param {number} y
   * @param {string} colour
   */
  #label(text, y, colour) {
    Object.assign(this.context, { fillStyle: colour, textAlign: "right" });
    this.context.fillText(text, LABEL_WIDTH - 6, y, LABEL_WIDTH - 10);
    this.context.textAlign = "left";
  }

  /**
   * Writes a name at the left of a bar, if it fits.
   * @param {string} text
   * @param {[left: number, right: number, y: number]} place
   */
  #name(text, ...[left, right, y]) {
    const start = Math.max(left, LABEL_WIDTH) + 5;
    if (right - start < text.length * 6.7 + 3) return;
    this.context.fillStyle = this.colours.ink;
    this.context.fillText(text, start, y + 0.5);
  }

  /**
   * @template T
   * @param {T[]} items sorted
   * @param {(item: T) => number} lineOf
   */
  #within(items, lineOf) {
    const start = partitionPoint(items, (it) => lineOf(it) < this.scene.first - 1);
    return items.slice(
      start,
      partitionPoint(items, (it) => lineOf(it) < this.end),
    );
  }

  #visibleBlocks() {
    const { stage, first } = this.scene;
    const [start, last] = [Math.max(blockAt(stage, first), 0), blockAt(stage, this.end)];
    return Array.from({ length: last + 1 - start }, (_, offset) => start + offset);
  }

  /** @param {number} top */
  #columns(top) {
    const { chart, stage, scale, height } = this.scene;
    if (scale < DETAIL) return;
    for (const block of this.#visibleBlocks()) {
      this.#box(this.colours.rule, Math.round(this.#x(stage.blocks[block].line)), top, 1, height);
    }
    for (const line of this.#within(chart.safepoints, (it) => it)) {
      this.#band(this.colours.root, 0.16, line + 0.3, line + 0.7, top, height);
    }
  }

  /**
   * @param {number} index
   * @param {number} top
   */
  #lane(index, top) {
    const { context, colours } = this;
    const { chart, chosen, laneHeight, scale, first, width, tops } = this.scene;
    const [lane, middle] = [chart.lanes[index], top + laneHeight / 2];
    if (lane.slot && !chart.lanes[index - 1]?.slot)
      this.#box(colours.faint, 0, top - 0.5, width, 0.5);
    else if (tops.size > 1) this.#box(colours.rule, 0, top - 0.5, width, 0.5);
    if (index === this.scene.chosenLane) this.#box(colours.glow, 0, top, width, laneHeight);
    const isInSight = (/** @type {number[]} */ [start, end]) =>
      end > first * TICKS && start < this.end * TICKS;
    // A register cannot be used while one that overlaps it holds a value.
    for (const other of lane.overlaps) {
      for (const [start, end] of chart.lanes[other].spans.filter(isInSight)) {
        this.#band(colours.faint, 0.35, start / TICKS, end / TICKS, middle - 1, 2);
      }
    }
    for (const [start, end, value] of lane.outlines.filter(isInSight)) {
      const [left, right] = [
        Math.max(this.#x(start / TICKS), 0),
        Math.min(this.#x(end / TICKS), width),
      ];
      const isChosen = chosen.has(value);
      if (isChosen) this.#box(colours.glow, left, top + 1.5, right - left, laneHeight - 3);
      Object.assign(context, {
        strokeStyle: isChosen ? colours.accent : colours.held,
        lineWidth: 1,
      });
      context.strokeRect(left, top + 1.5, right - left, laneHeight - 3);
      this.#labels.push([chart.values[value], left, right, middle]);
    }
    const spans = lane.spans.filter(isInSight);
    for (const isChosen of [false, true]) {
      let [painted, named] = [-Infinity, -Infinity];
      for (const [start, end, value] of spans) {
        const [left, right] = [
          Math.max(this.#x(start / TICKS), 0),
          Math.min(this.#x(end / TICKS), width),
        ];
        if (chosen.has(value) !== isChosen || right < painted + 0.5) continue;
        const tint = `oklch(${colours["bar-light"]} ${chosen.size ? 0.025 : 0.07} ${(value * 137.5) % 360})`;
        painted = Math.max(right, left + 1);
        if (isChosen)
          this.#box(colours.accent, left - 1, top + 0.5, painted - left + 2, laneHeight - 1);
        this.#box(isChosen ? colours.glow : tint, left, top + 1.5, painted - left, laneHeight - 3);
        // Where one content has two names, the first is written.
        if (isChosen || left >= named)
          this.#labels.push([chart.values[value], left, right, middle]);
        named = Math.min(right, Math.max(left, LABEL_WIDTH) + 8 * chart.values[value].length);
      }
    }
    if (scale < DETAIL) return;
    for (const tick of this.#within(lane.operands, (it) => it / TICKS)) {
      this.#box(
        colours.ink,
        this.#x(tick / TICKS) - 1,
        top + laneHeight * 0.7,
        2,
        laneHeight * 0.3 - 0.5,
      );
    }
    for (const tick of this.#within(lane.roots, (it) => it / TICKS)) {
      this.#diamond(this.#x(tick / TICKS), middle, Math.min(laneHeight / 4, 4.5));
    }
    context.beginPath();
    for (const { lines } of chart.clobbers.filter((it) => it.lanes.includes(index))) {
      for (const line of this.#within(lines, (it) => it)) {
        const [x, size] = [this.#x(line + 3.5 / TICKS), 2];
        for (const slope of [size, -size]) {
          context.moveTo(x - size, middle - slope);
          context.lineTo(x + size, middle + slope);
        }
      }
    }
    Object.assign(context, { strokeStyle: colours.faint, lineWidth: 1 }).stroke();
  }

  /** @param {[x: number, y: number, size: number]} place */
  #diamond(...[x, y, size]) {
    this.context.fillStyle = this.colours.root;
    this.context.fill(
      new Path2D(`M${x} ${y - size}L${x + size} ${y}L${x} ${y + size}L${x - size} ${y}z`),
    );
  }

  /** @param {string} kind */
  #transferColour(kind) {
    return kind === "spill" || kind === "reload" ? this.colours[kind] : this.colours.faint;
  }

  #transfers() {
    const { context } = this;
    const { chart, tops, laneHeight, chosen } = this.scene;
    for (const { line, kind, from, to, values } of this.#within(chart.transfers, (it) => it.line)) {
      const [source, target] = [tops.get(from ?? to), tops.get(to)];
      if (source === undefined || target === undefined) continue;
      const [start, end] = [this.#x(line + 2 / TICKS), this.#x(line + 5 / TICKS)];
      const [y, colour] = [target + laneHeight / 2, this.#transferColour(kind)];
      const isMuted = chosen.size > 0 && !values.some((it) => chosen.has(it));
      Object.assign(context, {
        strokeStyle: colour,
        fillStyle: colour,
        lineWidth: isMuted || chosen.size === 0 ? 1 : 2,
      });
      context.globalAlpha = isMuted ? 0.45 : 1;
      context.stroke(new Path2D(`M${start} ${source + laneHeight / 2}V${y}H${end - 2}`));
      context.fill(new Path2D(`M${end + 1} ${y}l-5 -3.5v7z`));
    }
    context.globalAlpha = 1;
  }

  /** Brackets the lanes of each group of operands. */
  #groups() {
    const { context } = this;
    const { chart, tops, laneHeight } = this.scene;
    Object.assign(context, { strokeStyle: this.colours.ink, lineWidth: 1.5 });
    for (const [tick, lanes] of this.#within(chart.groups, ([tick]) => tick / TICKS)) {
      const rows = lanes.flatMap((lane) => tops.get(lane) ?? []);
      if (rows.length === 0) continue;
      const [top, bottom] = [Math.min(...rows) + 2, Math.max(...rows) + laneHeight - 2];
      context.stroke(new Path2D(`M${this.#x(tick / TICKS) + 4} ${top}h-4V${bottom}h4`));
    }
  }

  /** @param {number} top */
  #blocks(top) {
    const { stage, fault, scale } = this.scene;
    const path = new Set(fault?.path);
    for (const index of this.#visibleBlocks()) {
      const [{ name, line, depth, cold }, end] = [stage.blocks[index], blockEnd(stage, index)];
      const colour = path.has(index) ? "fault" : cold ? "cold" : depth ? "loop" : "faint";
      const alpha = colour === "loop" ? 0.1 + 0.14 * Math.min(depth, 4) : 0.22;
      const gap = scale < DETAIL ? 0 : 1 / scale;
      this.#band(this.colours[colour], alpha, line + gap, end, top + 1, BLOCKS_HEIGHT - 2);
      this.#name(name, this.#x(line), this.#x(end), top + BLOCKS_HEIGHT / 2);
    }
  }

  /**
   * Returns the most values that are live at once on the lines in sight.
   * @param {Pressure} pressure
   * @param {number} top
   */
  #pressure({ live, held, registers }, top) {
    const { first, scale, width } = this.scene;
    const step = Math.ceil(1 / scale);
    const peak = (
      /** @type {number[]} */ counts,
      /** @type {number} */ start,
      end = start + step,
    ) => counts.slice(start, end).reduce((most, count) => Math.max(most, count), 0);
    const most = peak(live, Math.floor(first), Math.ceil(this.end));
    const [unit, bottom] = [
      (PRESSURE_HEIGHT - 5) / Math.max(most, registers, 1),
      top + PRESSURE_HEIGHT - 1,
    ];
    for (let line = Math.floor(first); line < this.end; line += step) {
      const [left, right] = [Math.round(this.#x(line)), Math.round(this.#x(line + step))];
      const [all, inRegisters] = [peak(live, line) * unit, peak(held, line) * unit];
      this.context.globalAlpha = 0.45;
      this.#box(this.colours.spill, left, bottom - all, right - left, all);
      this.context.globalAlpha = 1;
      this.#box(this.colours.held, left, bottom - inRegisters, right - left, inRegisters);
    }
    const limit = Math.round(bottom - registers * unit);
    for (let x = LABEL_WIDTH; x < width; x += 6) this.#box(this.colours.faint, x, limit - 1, 3, 1);
    return most;
  }

  /** @param {number} top */
  #events(top) {
    const { chart, scale } = this.scene;
    const middle = top + EVENTS_HEIGHT / 2;
    for (const { line, kind } of this.#within(chart.transfers, (it) => it.line)) {
      if (kind !== "spill" && kind !== "reload") continue;
      const [x, down] = [this.#x(line + 0.5), kind === "spill" ? 1 : -1];
      this.context.fillStyle = this.colours[kind];
      if (scale < DETAIL) this.context.fillRect(x, middle, 1, 5 * down);
      else this.context.fill(new Path2D(`M${x} ${middle + 4 * down}l-4 ${-8 * down}h8z`));
    }
    for (const line of this.#within(chart.safepoints, (it) => it)) {
      if (scale < DETAIL) this.#box(this.colours.root, this.#x(line + 0.5), middle - 2, 1, 4);
      else this.#diamond(this.#x(line + 0.5), middle, 4.5);
    }
  }

  /** Hatches the way by which the wrong content reaches the read that fails. */
  #trail() {
    const { context } = this;
    const { trail, tops, laneHeight, width } = this.scene;
    context.beginPath();
    for (const { lane, start, end } of trail) {
      const [top, left, right] = [
        tops.get(lane),
        Math.max(this.#x(start), 0),
        Math.min(this.#x(end), width),
      ];
      if (top === undefined || right < left) continue;
      this.#box(this.colours.paper, left - 1, top, right - left + 2, laneHeight);
      // The value that is expected here is not what is here.
      this.#labels = this.#labels.filter(
        ([, from, to, y]) => y !== top + laneHeight / 2 || to <= left + 1 || from >= right - 1,
      );
      context.rect(left, top + 1.5, right - left, laneHeight - 3);
      for (let x = left; x + 6 < right; x += 7) {
        context.moveTo(x, top + laneHeight - 1.5);
        context.lineTo(x + 6, top + 1.5);
      }
    }
    Object.assign(context, { strokeStyle: this.colours.fault, lineWidth: 1 }).stroke();
  }

  #fault() {
    const { fault, height } = this.scene;
    for (const [line] of fault?.marks ?? [])
      this.#band(this.colours.fault, 0.13, line, line + 1, OVERVIEW_HEIGHT, height);
  }

  /** The whole function in one strip: the part in sight, and where the chosen values live. */
  #overview() {
    const { chart, stage, chosen, first, width, fault } = this.scene;
    const scale = (width - LABEL_WIDTH) / stage.lines.length;
    /** @type {(colour: string, start: number, end: number, inset: number) => void} */
    const stretch = (colour, start, end, inset) =>
      this.#box(
        colour,
        LABEL_WIDTH + start * scale,
        inset,
        Math.max((end - start) * scale, 2),
        OVERVIEW_HEIGHT - 2 * inset,
      );
    this.#box(this.colours.panel, 0, 0, width, OVERVIEW_HEIGHT);
    if (first <= 0 && this.end >= stage.lines.length - 0.5) return;
    stretch(this.colours.rule, 0, stage.lines.length, 5);
    for (const lane of chosen.size ? chart.lanes : []) {
      for (const [start, end, value] of [...lane.spans, ...lane.outlines]) {
        if (chosen.has(value)) stretch(this.colours.accent, start / TICKS, end / TICKS, 4);
      }
    }
    for (const [line] of fault?.marks ?? []) stretch(this.colours.fault, line, line + 1, 1);
    this.context.globalAlpha = 0.45;
    stretch(this.colours.ink, first, this.end, 1);
    this.context.globalAlpha = 1;
  }
}
