// Small helpers. The page is built from nodes, never from markup, so that names stay text.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className = "", ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

/**
 * @param {string} label
 * @param {string} hint
 * @param {() => void} action
 */
export function button(label, hint, action) {
  return Object.assign(element("button", "", label), { title: hint, onclick: action });
}

/**
 * Reports how far the pointer moves while it is held down. A drag is not also a click.
 * @param {HTMLElement} node
 * @param {(right: number, down: number) => void} moved
 */
export function onDrag(node, moved) {
  /** @type {PointerEvent | null} */
  let last = null;
  let dragged = false;
  node.addEventListener("pointerdown", (event) => {
    [last, dragged] = [event, false];
  });
  node.addEventListener("pointermove", (event) => {
    if (!last || event.buttons !== 1) return void (last = null);
    const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (!dragged && Math.hypot(right, down) < 3) return;
    node.setPointerCapture(event.pointerId);
    [last, dragged] = [event, true];
    moved(right, down);
  });
  node.addEventListener("click", (event) => dragged && event.stopImmediatePropagation(), true);
}

/**
 * A bar that resizes `panel`: across from its right edge, or up from its top.
 * @param {HTMLElement} panel
 * @param {"across" | "up"} direction
 */
export function splitter(panel, direction) {
  const bar = element("div", `splitter ${direction}`);
  bar.addEventListener("pointerdown", (event) => bar.setPointerCapture(event.pointerId));
  onDrag(bar, (right, down) => {
    const size = direction === "across" ? panel.offsetWidth + right : panel.offsetHeight - down;
    Object.assign(panel.style, { flex: `0 0 ${Math.max(size, 60)}px`, minWidth: "0" });
  });
  return bar;
}

/**
 * A titled column that folds away when its title is clicked.
 * @param {string} title
 * @param {Node[]} tools
 * @param {Node} body
 */
export function pane(title, tools, body) {
  const fold = button(title, "Fold or unfold", () => section.classList.toggle("folded"));
  const section = element("section", "pane", element("header", "", fold, ...tools), body);
  section.dataset.title = title;
  section.append(splitter(section, "across"));
  return section;
}

/**
 * Sizes a canvas in CSS pixels, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function freshContext(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** @param {string} name of a custom property in the style sheet */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

const ruler = /** @type {CanvasRenderingContext2D} */ (element("canvas").getContext("2d"));

/**
 * In pixels, in the panes' font at its widest.
 * @param {string} text
 */
export function textWidth(text) {
  ruler.font = `bold 12px ${themed("mono")}`;
  return ruler.measureText(text).width;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} number
 * @param {number} low
 * @param {number} high which gives way to `low`
 */
export function clamp(number, low, high) {
  return Math.max(low, Math.min(number, high));
}
