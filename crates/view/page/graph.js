// The control-flow graph of one stage. Of a large one it draws the part around the current block.

import { button, clamp, element, onDrag, pane, svg, textWidth } from "./dom.js";
import { layOut } from "./layout.js";
import { blockAt, blockEnd, describeBlock, isHeader } from "./model.js";

/** @import { Route } from "./layout.js" */
/** @import { Drawing } from "./model.js" */
/** @import { Actions, Choice } from "./selection.js" */

/** A graph of more blocks than this is drawn in parts of `PART_BLOCKS`. */
const WHOLE_BLOCKS = 250;
const PART_BLOCKS = 70;
/** How many of a block's neighbours on each side a part takes in. */
const FAN = 6;
const [NODE_HEIGHT, ROW_PITCH, MARGIN, WIDEST_LABEL] = [24, 54, 26, 150];

export class Graph {
  /** @type {Map<number, SVGGElement>} */
  #nodes = new Map();
  /** The blocks drawn that have neighbours which are not. */
  #border = new Set();
  /** @type {Choice | null} */
  #choice = null;
  /** The current line of each stage. */
  #lines = [0];
  #zoom = 1;
  #image = svg("svg", {});
  #scroller = element("div", "graph", this.#image);
  #caption = element("span", "count");
  #picker = element("select");

  /**
   * @param {Drawing} drawing
   * @param {Actions} actions
   */
  constructor(drawing, actions) {
    this.drawing = drawing;
    this.actions = actions;
    drawing.stages.forEach(({ title, blocks, syntax }, index) => {
      if (blocks.length && syntax !== "assembly") this.#picker.add(new Option(title, `${index}`));
    });
    const firstHir = drawing.stages.findLastIndex((it) => it.syntax === "hir" && it.blocks.length);
    this.#picker.value = `${drawing.fault?.stage ?? (firstHir >= 0 ? firstHir : drawing.stages.length - 1)}`;
    this.#picker.title = "The stage to draw";
    this.#picker.onchange = () => {
      this.#nodes.clear();
      this.light(this.#choice);
    };
    const zoom = [
      button("−", "Zoom out", () => this.#scale(0.8)),
      button("+", "Zoom in", () => this.#scale(1.25)),
    ];
    const body = element(
      "div",
      "listing",
      this.#scroller,
      element("div", "corner", this.#caption, ...zoom),
    );
    this.element = pane("Graph", [this.#picker], body);
    this.element.hidden = this.#picker.length === 0;
    onDrag(this.#scroller, (right, down) => this.#scroller.scrollBy(-right, -down));
    this.#scroller.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.#scale(event.deltaY < 0 ? 1.1 : 1 / 1.1);
    });
  }

  get #index() {
    return Number(this.#picker.value);
  }

  get #stage() {
    return this.drawing.stages[this.#index];
  }

  /** The stage drawn, the zoom, and how far it is scrolled across and down. */
  get place() {
    return [this.#index, this.#zoom, this.#scroller.scrollLeft, this.#scroller.scrollTop];
  }

  set place([stage, zoom, left, top]) {
    if (stage !== this.#index && [...this.#picker.options].some((it) => it.value === `${stage}`)) {
      this.#picker.value = `${stage}`;
      this.#nodes.clear();
      this.light(this.#choice);
    }
    this.#scale(zoom / this.#zoom);
    this.#scroller.scrollTo(left, top);
  }

  get #path() {
    return this.drawing.fault?.stage === this.#index ? this.drawing.fault.path : [];
  }

  /**
   * @param {Choice | null} choice
   * @param {number[]} lines the current line of each stage, if it changes
   */
  light(choice, lines = this.#lines) {
    [this.#choice, this.#lines] = [choice, lines];
    if (this.#picker.length === 0) return;
    const current = Math.max(blockAt(this.#stage, lines[this.#index] ?? 0), 0);
    if (!this.#nodes.has(current) || this.#border.has(current)) this.#draw(current);
    const lit = new Set(choice?.lines[this.#index].map((line) => blockAt(this.#stage, line)));
    for (const [block, node] of this.#nodes) {
      node.classList.toggle("lit", choice?.kind === "block" ? block === current : lit.has(block));
      node.classList.toggle("current", block === current && choice !== null);
    }
    const [box, frame] = [this.#nodes.get(current), this.#scroller].map((it) =>
      it?.getBoundingClientRect(),
    );
    if (!box || !frame) return;
    const isHidden = box.top < frame.top || box.bottom > frame.bottom;
    if (isHidden || box.left < frame.left || box.right > frame.right) {
      const right = (box.left + box.right - frame.left - frame.right) / 2;
      this.#scroller.scrollBy(right, (box.top + box.bottom - frame.top - frame.bottom) / 2);
    }
  }

  /** @param {number} factor */
  #scale(factor) {
    const [before, { width, height }] = [this.#zoom, this.#image.viewBox.baseVal];
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.#scroller;
    this.#zoom = clamp(before * factor, 0.1, 2);
    Object.assign(this.#image.style, {
      width: `${width * this.#zoom}px`,
      height: `${height * this.#zoom}px`,
    });
    const moved = (/** @type {number} */ start, /** @type {number} */ size) =>
      ((start + size / 2) * this.#zoom) / before - size / 2;
    this.#scroller.scrollTo(moved(scrollLeft, clientWidth), moved(scrollTop, clientHeight));
  }

  /**
   * The blocks to draw, each with how many of its neighbours are left out.
   * @param {number} focus
   */
  #part(focus) {
    const { blocks } = this.#stage;
    if (blocks.length <= WHOLE_BLOCKS) return new Map(blocks.map((_, index) => [index, 0]));
    const predecessors = blocks.map(() => /** @type {number[]} */ ([]));
    blocks.forEach((block, from) => block.successors.forEach((to) => predecessors[to].push(from)));
    const step = this.#path.lastIndexOf(focus);
    const near = this.#path.slice(Math.max(step - PART_BLOCKS / 2, 0), step + PART_BLOCKS / 4);
    const shown = new Set([focus, ...(step < 0 ? [] : near)]);
    /** @type {(next: (block: number) => number[], limit: number) => void} */
    const spread = (next, limit) => {
      const reached = new Set([focus]);
      for (const block of reached) {
        if (shown.add(block).size >= limit) return;
        [...new Set(next(block))].slice(0, FAN).forEach((it) => reached.add(it));
      }
    };
    // What leads here and what follows, but not what else leads to that.
    const earlier = (/** @type {number} */ to) =>
      predecessors[to].filter((it) => blocks[it].order < blocks[to].order);
    const later = (/** @type {number} */ from) =>
      blocks[from].successors.filter((it) => blocks[it].order > blocks[from].order);
    for (const side of [blocks[focus].successors, predecessors[focus]]) {
      [...new Set(side)].slice(0, FAN).forEach((it) => shown.add(it));
    }
    spread(earlier, shown.size + PART_BLOCKS / 3);
    spread(later, PART_BLOCKS);
    return new Map(
      Array.from(shown, (block) => {
        const neighbours = new Set([...blocks[block].successors, ...predecessors[block]]);
        return [block, [...neighbours].filter((it) => !shown.has(it)).length];
      }),
    );
  }

  /** @param {number} focus */
  #draw(focus) {
    const { blocks } = this.#stage;
    const part = this.#part(focus);
    const labels = new Map(
      Array.from(part.keys(), (block) => {
        const { name } = blocks[block];
        return [block, shortened(`${isHeader(blocks[block]) ? "↻ " : ""}${name}`)];
      }),
    );
    const widths = new Map(
      Array.from(labels, ([block, it]) => [block, Math.max(textWidth(it) + 18, 44)]),
    );
    const { spots, routes, width, rowCount } = layOut(blocks, widths);
    const path = this.#path;
    const steps = new Set(path.slice(1).map((to, index) => `${path[index]} ${to}`));

    const edges = routes.map((it) => {
      const isCold = blocks[it.from].cold || blocks[it.to].cold;
      const kind = steps.has(`${it.from} ${it.to}`)
        ? "on-path"
        : it.isBack
          ? "back"
          : isCold
            ? "cold"
            : "";
      return svg("path", { class: `edge ${kind}`, d: curve(it) });
    });
    this.#nodes.clear();
    for (const [index, hidden] of part) {
      const [block, spot] = [blocks[index], spots[index]];
      const size = `${blockEnd(this.#stage, index) - block.line - 1} lines`;
      const more = hidden ? `${hidden} more neighbours` : "";
      const node = svg(
        "g",
        {
          class: `node ${block.role} ${block.cold ? "cold" : ""} ${path.includes(index) ? "on-path" : ""}`,
          transform: `translate(${spot.x} ${spot.row * ROW_PITCH})`,
          "data-name": block.name,
          "data-depth": Math.min(block.depth, 4),
        },
        svg("title", {}, [block.name, size, describeBlock(block), more].filter(Boolean).join(", ")),
        svg("rect", { x: -spot.width / 2, width: spot.width, height: NODE_HEIGHT, rx: 5 }),
        svg("text", { y: 16 }, labels.get(index) ?? ""),
        hidden ? svg("text", { class: "more", x: spot.width / 2, y: -3 }, `+${hidden}`) : "",
      );
      node.onclick = () => this.actions.choose(this.#index, "block", block.name);
      this.#nodes.set(index, node);
    }
    this.#border = new Set([...part.keys()].filter((it) => it !== focus && part.get(it)));
    const onTop = (/** @type {Element} */ edge) => Number(edge.matches(".on-path"));
    edges.sort((left, right) => onTop(left) - onTop(right));
    this.#image.replaceChildren(...edges, ...this.#nodes.values());
    const height = (rowCount - 1) * ROW_PITCH + NODE_HEIGHT + 2 * MARGIN;
    this.#image.setAttribute("viewBox", `${-MARGIN} ${-MARGIN} ${width + 2 * MARGIN} ${height}`);
    if (!this.element.style.getPropertyValue("--wanted")) {
      this.element.style.setProperty("--wanted", `${clamp(width + 2 * MARGIN, 170, 440)}px`);
    }
    const total = blocks.length.toLocaleString("en");
    this.#caption.textContent = part.size < blocks.length ? `${part.size} of ${total} blocks` : "";
    this.#scale(1);
  }
}

/** @param {string} label */
function shortened(label) {
  if (textWidth(label) <= WIDEST_LABEL) return label;
  const kept = [...label].slice(0, 40);
  while (textWidth(`${kept.join("")}…`) > WIDEST_LABEL) kept.pop();
  return `${kept.join("")}…`;
}

/**
 * An edge's SVG path, with its arrowhead.
 * @param {Route} route
 */
function curve({ spots, isBack }) {
  const [source, target] = [spots[0], spots[spots.length - 1]];
  let [x, y] = [source.x, source.row * ROW_PITCH + NODE_HEIGHT];
  let path = `M${x} ${y}`;
  /** Leaves the pen's place and reaches the next vertically; a positive bend is downwards. */
  const bend = (/** @type {number[]} */ ...[toX, toY, leaving, reaching]) => {
    path += `C${x} ${y + leaving} ${toX} ${toY - reaching} ${toX} ${toY}`;
    [x, y] = [toX, toY];
  };
  const gap = (ROW_PITCH - NODE_HEIGHT) * 0.6;
  spots.slice(1, -1).forEach((spot, index) => {
    const top = spot.row * ROW_PITCH;
    if (isBack) bend(spot.x, top + NODE_HEIGHT, index === 0 ? gap : -gap, -gap);
    else bend(spot.x, top, gap, gap);
    y = isBack ? top : top + NODE_HEIGHT;
    path += `V${y}`;
  });
  const side = clamp((x - target.x) / 3, -target.width / 4, target.width / 4);
  const [endX, endY] = [target.x + (isBack ? side : 0), target.row * ROW_PITCH];
  bend(endX, endY - 5, isBack ? -gap * 1.2 : gap, gap * 0.7);
  return `${path}V${endY}m-3.5 -5l3.5 5l3.5 -5`;
}
