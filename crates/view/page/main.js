// The bar at the top, the keys, and the address, which says what is open and where.

import { element, plural } from "./dom.js";
import { describeFunction, functionList } from "./panels.js";
import { Workbench, settings } from "./workbench.js";

/** @import { Summary } from "./model.js" */

/** In milliseconds. Browsers limit how often the address may change. */
const SAVE_INTERVAL = 150;

/**
 * @param {string} label
 * @param {string} hint
 * @param {keyof typeof settings} setting
 * @param {() => void} changed
 */
function checkbox(label, hint, setting, changed) {
  const box = Object.assign(element("input"), { type: "checkbox", name: setting });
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

/**
 * What an address says to name a function. A file may have several of one name.
 * @param {Summary[]} functions
 * @param {number} index
 */
function addressOf(functions, index) {
  const { name } = functions[index];
  const nth = functions.slice(0, index + 1).filter((it) => it.name === name).length;
  return new URLSearchParams({ function: name, ...(nth > 1 && { nth: `${nth}` }) });
}

/**
 * The function that an address names, by name or as a bare position, if it is there.
 * @param {Summary[]} functions
 * @param {URLSearchParams} address
 * @returns {{ index: number | undefined, asked: string }}
 */
function addressed(functions, address) {
  const [name, [first]] = [address.get("function"), address.keys()];
  const all = [...functions.keys()];
  if (name === null && /^\d+$/.test(first)) return { index: all[Number(first) - 1], asked: first };
  if (name === null) return { index: mostWanted(functions), asked: "" };
  const named = all.filter((it) => [name, `@${name}`].includes(functions[it].name));
  return { index: named[Number(address.get("nth") ?? 1) - 1], asked: name };
}

/** @param {URLSearchParams[]} parts to which the settings that are off are added */
function hashOf(...parts) {
  const off = Object.entries(settings).flatMap(([key, isOn]) => (isOn ? [] : `${key}=no`));
  return `#${[...parts, ...off].join("&").replaceAll("%40", "@").replaceAll("%2C", ",")}`;
}

function start() {
  /** @type {[string, Summary[]]} */
  const [title, functions] = JSON.parse(document.getElementById("index")?.textContent ?? "");
  const drawings = document.querySelectorAll("script.drawing");
  if (functions.length === 0)
    return document.body.append(element("p", "notice", `${title} has no function.`));

  // The page of a file that does not parse leaves the address alone, for when the file is mended.
  const isUnreadable = functions.length === 1 && functions[0].name === "";
  /** @type {Workbench | undefined} */
  let workbench;
  /** The function that is open, and the address that it was opened or last saved under. */
  let [current, hash] = [0, ""];
  let timer = 0;
  const save = () => {
    clearTimeout(timer);
    timer = 0;
    if (!workbench || isUnreadable || location.hash !== hash) return;
    const address = workbench.address();
    history.replaceState(null, "", hashOf(addressOf(functions, current), address));
    hash = location.hash;
  };
  const saveSoon = () => void (timer ||= setTimeout(save, SAVE_INTERVAL));
  const list = functionList(functions, (index) => {
    if (workbench && index === current) return;
    save();
    location.assign(hashOf(addressOf(functions, index)));
  });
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
      workbench?.restyle(),
    ),
    checkbox("Scroll together", "Keep the stages at the same code", "scrollsTogether", () => {}),
    finder,
  );
  document.body.append(bar, list, main);

  const open = () => {
    hash = location.hash;
    const address = new URLSearchParams(isUnreadable ? "" : hash.slice(1));
    for (const box of bar.querySelectorAll("input")) {
      const key = /** @type {keyof typeof settings} */ (box.name);
      if (key) box.checked = settings[key] = !address.has(key);
    }
    const { index, asked } = addressed(functions, address);
    const name = index === undefined ? "Open a function" : functions[index].name;
    document.title = index === undefined || isUnreadable ? title : `${name} · ${title}`;
    Object.assign(picker, { textContent: name, hidden: isUnreadable });
    facts.textContent =
      index === undefined || isUnreadable ? "" : describeFunction(functions[index]);
    if (index === undefined) {
      workbench = undefined;
      return main.replaceChildren(element("p", "notice", `${title} has no function ${asked}.`));
    }
    current = index;
    workbench = new Workbench(JSON.parse(drawings[index].textContent), main, address, saveSoon);
  };
  addEventListener("hashchange", open);
  for (const type of ["click", "change", "keyup"]) addEventListener(type, save);
  for (const type of ["keydown", "wheel", "pointerup"]) addEventListener(type, saveSoon);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => workbench?.restyle());
  finder.onkeydown = ({ key }) => {
    if (key === "Enter") workbench?.find(finder.value.trim());
    if (key === "Escape") finder.blur();
  };
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement && event.target.type !== "checkbox";
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "n" || event.key === "p") workbench?.step(event.key === "n" ? 1 : -1);
    if (event.key === "Escape") workbench?.show(null);
    if (event.key === "/") {
      event.preventDefault();
      finder.select();
    }
  });
  open();
}

start();
