// The parts around the stages: the list of functions, a fault's banner, and the status line.

import { button, element, plural } from "./dom.js";
import { blockAt, describeBlock } from "./model.js";

/** @import { Drawing, Fault, Summary } from "./model.js" */
/** @import { Actions, Choice } from "./selection.js" */

const COLUMNS = /** @type {const} */ (["instructions", "blocks", "spills", "reloads", "moves"]);
/** How many functions are listed, and how many items of any other list, before the rest are counted. */
const [LISTED_FUNCTIONS, LISTED_ITEMS] = [500, 12];

/** @param {Summary} summary */
export function describeFunction(summary) {
  return COLUMNS.map((column) => plural(summary[column], column.slice(0, -1))).join(" · ");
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
  /** @param {(summary: Summary) => number} key largest first */
  const sortBy = (key) => {
    order = [...functions.keys()].sort(
      (left, right) => key(functions[right]) - key(functions[left]),
    );
    fill();
  };
  const fill = () => {
    const wanted = filter.value.toLowerCase();
    const found = order.filter((index) => functions[index].name.toLowerCase().includes(wanted));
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
  filter.onkeydown = ({ key }) => void (key === "Enter" && body.rows[0]?.click());
  faultsFirst();
  return list;
}

/**
 * @param {Drawing} drawing
 * @param {Fault} fault
 * @param {Actions} actions
 */
export function faultBanner(drawing, fault, actions) {
  const { blocks, firstNumber } = drawing.stages[fault.stage];
  const links = element("div", "links");
  for (const [line, words] of fault.marks.slice(0, LISTED_ITEMS)) {
    links.append(
      button(`line ${line + firstNumber}: ${words}`, "Go there", () =>
        actions.chooseLine(fault.stage, line),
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
  const aliases = new Set(choice.names.flatMap((names) => [...names]));
  aliases.delete(choice.name);
  const facts = [aliases.size ? `also ${abridged([...aliases])}` : ""];
  if (!chart) return facts;
  const isChosen = (/** @type {number} */ value) =>
    choice.names[chart.stage].has(chart.values[value]);
  const lanes = chart.lanes.filter((lane) => lane.spans.some(([, , value]) => isChosen(value)));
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
