// The parts around the stages: the list of functions, a fault's banner, and the status line.

import { button, clamp, element, plural } from "./dom.js";
import { blockAt, describeBlock, hasBar } from "./model.js";

/** @import { Drawing, Fault, Summary } from "./model.js" */
/** @import { Actions, Choice } from "./selection.js" */

const COLUMNS = /** @type {const} */ (["instructions", "blocks", "spills", "reloads", "moves"]);
/** How many functions are listed, and how many items of any other list, before the rest are counted. */
const [LISTED_FUNCTIONS, LISTED_ITEMS] = [500, 12];

/** @param {Summary} summary */
export function describeFunction(summary) {
  // A function at fault may have no allocation to count.
  const columns = summary.fault ? COLUMNS.filter((column) => summary[column] > 0) : COLUMNS;
  return columns.map((column) => plural(summary[column], column.slice(0, -1))).join(" · ");
}

/**
 * 2 if what was typed is the whole name, 1 if it is but for its case, or else 0.
 * @param {string} name
 * @param {string} typed
 */
function exactness(name, typed) {
  const spellings = [typed, `@${typed}`, `@"${typed}"`];
  return (
    Number(spellings.includes(name)) +
    Number(spellings.some((it) => it.toLowerCase() === name.toLowerCase()))
  );
}

/**
 * A table to filter and sort, from which a function is opened.
 * @param {Summary[]} functions
 * @param {(index: number) => void} open
 */
export function functionList(functions, open) {
  const filter = Object.assign(element("input"), { placeholder: "Filter by name" });
  const [body, rest] = [element("tbody"), element("p", "faint")];
  let order = [...functions.keys()];
  /** The row that Enter opens. */
  let active = 0;
  /** @param {number} row */
  const activate = (row) => {
    body.rows[active]?.classList.remove("active");
    active = clamp(row, 0, body.rows.length - 1);
    body.rows[active]?.classList.add("active");
  };
  /** @param {(summary: Summary) => number} key largest first */
  const sortBy = (key) => {
    order = [...functions.keys()].sort(
      (left, right) => key(functions[right]) - key(functions[left]),
    );
    fill();
  };
  const fill = () => {
    const wanted = filter.value.trim();
    const found = order.filter((index) =>
      functions[index].name.toLowerCase().includes(wanted.toLowerCase()),
    );
    const rank = (/** @type {number} */ index) => exactness(functions[index].name, wanted);
    found.sort((left, right) => rank(right) - rank(left));
    const rows = found.slice(0, LISTED_FUNCTIONS).map((index) => {
      const it = functions[index];
      const counts = COLUMNS.map((column) => element("td", "", it[column].toLocaleString("en")));
      const name = element("td", "", element("button", "", it.fault ? `✗ ${it.name}` : it.name));
      const row = element("tr", it.fault ? "failed" : "", name, ...counts);
      return Object.assign(row, {
        title: it.fault ?? "",
        onclick: () => (list.hidePopover(), open(index)),
      });
    });
    body.replaceChildren(...rows);
    activate(0);
    rest.textContent =
      found.length > rows.length
        ? `${found.length - rows.length} more: filter or sort to see them`
        : "";
  };
  const faultsFirst = () => sortBy((it) => Number(it.fault !== null));
  const headings = [
    button("function", "Faults first, then as in the file", faultsFirst),
    ...COLUMNS.map((column) => button(column, "Largest first", () => sortBy((it) => it[column]))),
  ];
  const head = element(
    "thead",
    "",
    element("tr", "", ...headings.map((it) => element("th", "", it))),
  );
  const list = element("div", "functions", filter, element("table", "", head, body), rest);
  list.popover = "auto";
  list.ontoggle = ({ newState }) => newState === "open" && filter.select();
  filter.oninput = fill;
  filter.autofocus = true;
  list.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      activate(active + step);
      filter.focus({ preventScroll: true });
      body.rows[active]?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter" && event.target === filter) body.rows[active]?.click();
    else return;
    // Closing the list gives the focus to the button that opens it, which must not get this key.
    event.preventDefault();
  };
  faultsFirst();
  return list;
}

/**
 * @param {Drawing} drawing
 * @param {Fault} fault
 * @param {Actions} actions
 */
export function faultBanner(drawing, fault, actions) {
  const { blocks, firstNumber, title } = drawing.stages[fault.stage];
  const links = element("div", "links");
  for (const [line, words] of [...fault.marks, ...fault.remarks].slice(0, LISTED_ITEMS)) {
    links.append(
      button(
        `${fault.stage > 0 ? `${title}, ` : ""}line ${line + firstNumber}: ${words}`,
        "Go there",
        () => actions.chooseLine(fault.stage, line),
      ),
    );
  }
  fault.path.forEach((block, step) => {
    const { name } = blocks[block];
    const link = button(name, "Go there", () => actions.choose(fault.stage, "block", name));
    links.append(
      element("span", "faint", step === 0 ? "path" : "→"),
      Object.assign(link, { className: "step" }),
    );
  });
  return element(
    "div",
    "banner",
    element("p", "", element("strong", "", `${fault.title}. `), fault.message),
    links,
  );
}

/** @param {string[]} items */
function abridged(items) {
  const more = items.length > LISTED_ITEMS ? ` and ${items.length - LISTED_ITEMS} more` : "";
  return items.slice(0, LISTED_ITEMS).join(", ") + more;
}

/**
 * What there is to say of the choice.
 * @param {Drawing} drawing
 * @param {Choice} choice
 * @param {number} line the current one, in the choice's stage
 */
export function describeChoice({ stages, chart }, choice, line) {
  const stage = stages[choice.stage];
  if (choice.lines.every((lines) => lines.length === 0)) return ["not found"];
  if (choice.kind !== "value") {
    const block =
      choice.kind === "block"
        ? stage.blocks.find((it) => it.name === choice.name)
        : stage.blocks[blockAt(stage, line)];
    const place = block && choice.kind !== "block" ? `in ${block.name}` : "";
    return [
      place,
      block ? describeBlock(block) : "",
      choice.kind === "line" ? stage.lines[line].trim() : "",
    ];
  }
  // A literal's name ends in a number that only tells it from equal ones.
  const aliases = new Set(
    choice.names.flatMap((names) => [...names].map((it) => it.replace(/ #\d+$/, ""))),
  );
  aliases.delete(choice.name);
  const facts = [aliases.size ? `also ${abridged([...aliases])}` : ""];
  if (!chart) return facts;
  const isChosen = (/** @type {number} */ value) =>
    choice.names[chart.stage].has(chart.values[value]);
  const lanes = chart.lanes.filter((lane) => hasBar(lane, ([, , value]) => isChosen(value)));
  facts.push(
    lanes.length
      ? `lives in ${abridged(lanes.map((lane) => lane.name))}`
      : "in no register or slot",
  );
  const moves = Map.groupBy(
    chart.transfers.filter((it) => it.values.some(isChosen)),
    (it) => it.kind,
  );
  const nouns = { spill: "spill", reload: "reload", copy: "move", constant: "constant load" };
  return [...facts, ...Array.from(moves, ([kind, all]) => plural(all.length, nouns[kind]))];
}
