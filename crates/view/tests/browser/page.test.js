// What the page shows, and what a click on it lights.

import assert from "node:assert/strict";
import { join } from "node:path";
import { glowing, nodes, pageTest, read, root, texts, within } from "./harness.js";

pageTest("a click lights a value everywhere", read("loop.lir"), 0, async (page) => {
  assert.deepEqual(await nodes(page, ".loop"), ["b1"]);
  assert.deepEqual(await nodes(page, ".cold"), ["b3"]);
  assert.deepEqual(await nodes(page, '[data-depth="0"]'), ["b0", "b5"]);
  assert.deepEqual(await glowing(page), []);

  await within(page, "Input", '[data-name="v2"]').first().click();
  assert.deepEqual(await texts(page, "Input", ".chosen"), ["v2", "v2", "v2", "v2"]);
  assert.ok((await texts(page, "Allocated", ".row.lit")).some((it) => /safepoint\(v2=/.test(it)));
  assert.ok((await nodes(page, ".lit")).includes("b3"));
  assert.match(await page.textContent("footer"), /v2lives in r\d/);
  const places = await glowing(page);

  await page.keyboard.press("Escape");
  assert.equal(await page.locator(".chosen, .lit").count(), 0);
  await page.click(".chart canvas", { position: places[places.length >> 1] });
  assert.deepEqual(await texts(page, "Input", ".chosen"), ["v2", "v2", "v2", "v2"]);
});

const plainLoop = [read("loop.hir"), "--no-optimize"];

pageTest("a value is followed from variable to assembly", plainLoop, 0, async (page) => {
  const chosen = async (/** @type {string} */ title) => [
    ...new Set(await texts(page, title, ".chosen")),
  ];
  assert.equal(await page.textContent(".picker"), "@main");
  // Six stages do not fit the window.
  assert.deepEqual(await page.locator(".folded header button").allTextContents(), ["SSA", "LIR"]);
  for (const title of ["SSA", "LIR"]) await within(page, title, "header button").click();
  assert.deepEqual(await texts(page, "Input", ".note"), [
    "; <b>a block may be called anything</b>",
  ]);
  assert.deepEqual(await nodes(page, '[data-depth="1"]'), ["add", "head"]);

  await within(page, "Input", '[data-name="%sum"]').first().click();
  assert.deepEqual(await chosen("SSA"), ["%sum", "%sum.1", "%sum.2"]);

  await within(page, "SSA", ".value").getByText('%"the term"').first().click();
  assert.deepEqual(await chosen("Input"), ['%"the term"']);
  assert.deepEqual(await chosen("Simplified"), ["%square"]);
  const lowered = await chosen("LIR");
  assert.equal(lowered.length, 1);
  assert.deepEqual(await chosen("Allocated"), lowered);
  assert.match((await texts(page, "Assembly", ".row.lit"))[0], /call @square/);
  assert.notDeepEqual(await glowing(page), []);

  await within(page, "Assembly", ".op").getByText("call").first().click();
  assert.deepEqual(await texts(page, "Input", ".row.lit"), ["  %square = call @square(%n)"]);

  await page.click('.node[data-name="add"]');
  assert.deepEqual(await texts(page, "Input", ".chosen"), ["add", "add"]);
  assert.equal((await texts(page, "Assembly", ".label .chosen")).length, 1);
});

const UNASSIGNED =
  "func @f() -> i64 {\nentry:\n  %y = add %x, 1\n  %x = const i64 1\n  return %y\n}";

pageTest("the checker's fault is marked", UNASSIGNED, 1, async (page) => {
  assert.match(await page.textContent(".banner"), /The checker rejects/);
  assert.match((await texts(page, "Input", ".row.marked"))[0], /%y = add %x, 1/);
});

pageTest("a rejection shows its read and path", read("rejected.lir"), 1, async (page) => {
  assert.equal(await page.textContent(".picker"), "@forgetful");
  assert.match(await page.textContent(".banner"), /reads v0 from r0/);
  assert.deepEqual(await page.locator(".banner .step").allTextContents(), ["b0", "b2", "b3"]);
  assert.deepEqual(await nodes(page, ".on-path"), ["b0", "b2", "b3"]);
  assert.equal(await page.locator(".edge.on-path").count(), 2);
  assert.deepEqual(await texts(page, "Input", ".row.marked"), [
    "b0: s0 holds nothing yet",
    "  move r0 <- s0  ; reload garbage, not v0 brings garbage to r0",
    "  ret use v0 fixed(r0) = r0 needs v0 in r0",
  ]);
});

pageTest("functions can be listed and opened", read("rejected.lir"), 1, async (page) => {
  await page.click(".picker");
  assert.deepEqual(await page.locator("tbody button").allTextContents(), ["✗ @forgetful", "@fine"]);
  await page.getByPlaceholder("Filter by name").fill("FINE");
  await page.keyboard.press("Enter");
  await page.locator(".banner").waitFor({ state: "detached" });
  assert.equal(await page.textContent(".picker"), "@fine");
});

const MARKUP = "</script><!--<img src=x onerror=alert(1)>&amp;";
const ODD_NAMES = `machine {
  class int 8: v1 &lt b0
}
func @"${MARKUP}" {
b0:
  v1 def v1:int fixed(v1), def v2:int fixed(b0)
  &amp use v2 reg, use v1 fixed(&lt) clobbers(v1)
}`;

pageTest("names stay text", ODD_NAMES, 0, async (page) => {
  assert.equal(await page.textContent(".picker"), `@"${MARKUP}"`);
  assert.equal(await page.locator("img").count(), 0);
  assert.deepEqual(await texts(page, "Input", ".op"), [`func @"${MARKUP}" {`, "v1", "&amp"]);
  assert.deepEqual(await texts(page, "Input", ".value"), ["v1", "v2", "v2", "v1"]);
  assert.deepEqual(await texts(page, "Input", ".location"), ["v1", "b0", "&lt", "v1"]);
});

/** The real functions, and one of 40,000 instructions in 20,000 loops. */
function largeInput() {
  const blocks = Array.from({ length: 20_000 }, (_, index) => {
    const it = index + 1;
    return `b${it}:\n  op use v${index} reg, def v${it}:int reg\n  branch -> b${it}, b${it + 1}\n`;
  });
  const [entry, exit] = ["b0:\n  args def v0:int reg -> b1\n", "b20001:\n  ret use v0 reg\n"];
  return `${read(join(root, "examples/sqlite.lir"))}\nfunc @long {\n${entry}${blocks.join("")}${exit}}`;
}

pageTest("a large function stays light", largeInput(), 0, async (page) => {
  assert.equal(await page.textContent(".picker"), "@long");
  await within(page, "Allocated", "header button").click();
  await page.fill('input[type="search"]', "v19000");
  await page.keyboard.press("Enter");
  // A stage that was folded meanwhile opens at the same place as the others.
  await within(page, "Allocated", "header button").click();
  await within(page, "Allocated", ".chosen").first().waitFor();
  for (const title of ["Input", "Allocated"]) {
    assert.ok((await texts(page, title, ".chosen")).includes("v19000"));
  }
  assert.deepEqual(await nodes(page, ".current"), ["b19000"]);
  assert.notDeepEqual(await glowing(page), []);
  assert.ok((await page.locator("body *").count()) < 5000);

  await page.click(".picker");
  await page.getByRole("button", { name: "instructions" }).click();
  await page.locator("tbody tr").nth(1).click();
  await page.locator(".picker", { hasText: "@sqlite_" }).waitFor();
  await within(page, "Allocated", ".value").first().click();
  assert.notDeepEqual(await texts(page, "Input", ".chosen"), []);
});

const SPELLINGS = `func @"a;{b"(
  %"n": i64, ; }
  %m: i64
) -> i64 {
"entry":
  %"x;y" = add %n, %"m"
  %a = copy %"x\\u{3b}y"
  %b = copy %"a"
  jump "一个很长很长很长很长很长很长很长很长的名字"
一个很长很长很长很长很长很长很长很长的名字:
  return %b }`;

pageTest("names are followed however they are spelt", SPELLINGS, 0, async (page) => {
  const lines = await within(page, "Input", ".row").evaluateAll((all) => all.map((it) => it.title));
  assert.deepEqual(
    lines,
    SPELLINGS.split("\n").map((it) => it.trim()),
  );
  for (const [name, spellings] of [
    ["%n", ['%"n"', "%n"]],
    ["%a", ["%a", '%"a"']],
  ]) {
    await within(page, "Input", `[data-name="${name}"]`).first().click();
    assert.deepEqual(await texts(page, "Input", ".chosen"), spellings);
    assert.match(await page.textContent("footer"), /lives in r/);
  }
  await page.click('.node[data-name="entry"]');
  assert.deepEqual(await texts(page, "Input", ".chosen"), ['"entry"']);
  const spare = await page
    .locator(".node")
    .evaluateAll((all) =>
      all.map(
        (it) => it.querySelector("rect").getBBox().width - it.querySelector("text").getBBox().width,
      ),
    );
  assert.ok(
    spare.every((it) => it > 0),
    `${spare}`,
  );
});

const SMALL = { width: 1366, height: 680 };

/** Twenty references, each of which is a root at every later allocation. */
function manyRoots() {
  const all = [...Array(20).keys()];
  const made = all.map((it) => `  %o${it} = new Cell, 0, 8\n`).join("");
  const used = all.map((it) => `  store [%o${it}], %n\n`).join("");
  return `kind Cell\nfunc @leaf() {\nentry:\n  return\n}\nfunc @main(%n: i64) {\nentry:\n${made}  call @leaf()\n${used}  return\n}`;
}

pageTest(
  "roots and slots are in sight in a small window",
  [manyRoots(), "--no-optimize"],
  0,
  async (page) => {
    await page.fill('input[type="search"]', "o18");
    await page.keyboard.press("Enter");
    await page.locator('input[type="search"]').blur();
    const visited = [];
    for (let step = 0; step < 2; step++) {
      await page.keyboard.press("n");
      visited.push(...(await texts(page, "Input", ".current")));
    }
    assert.deepEqual(visited, ["  %o19 = new Cell, 0, 8", "  call @leaf()"]);
    for (const title of ["Allocated", "Assembly"]) {
      const rows = within(page, title, ".row").filter({ hasText: /safepoint\(|roots:/ });
      const fits = await rows.evaluateAll((all) =>
        all.map((row) => {
          const { right } = row.closest(".scroller").getBoundingClientRect();
          return [...row.children].every((it) => it.getBoundingClientRect().right <= right);
        }),
      );
      assert.ok(fits.length > 0 && fits.every(Boolean), title);
    }
    assert.match(await page.getAttribute(".chart canvas", "aria-label"), / s\d+/);
  },
  SMALL,
);

pageTest("a chosen register's lane is lit", read("loop.lir"), 0, async (page) => {
  await within(page, "Allocated", '[data-name="r3"]').first().click();
  const rows = (await glowing(page)).map((it) => it.y);
  assert.ok(rows.length > 500 && Math.max(...rows) - Math.min(...rows) <= 20);
});

/** The texts whose contrast with what is behind them is under 4.5:1, as WCAG 2 measures it. */
function illegible() {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  const luminance = (/** @type {string[]} */ layers) => {
    for (const fillStyle of layers) Object.assign(context, { fillStyle }).fillRect(0, 0, 1, 1);
    const linear = (it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
    const { data } = context.getImageData(0, 0, 1, 1);
    return [0.2126, 0.7152, 0.0722].reduce(
      (sum, it, at) => sum + it * linear(data[at] / 255),
      0.05,
    );
  };
  const all = [
    ...document.querySelectorAll("body :is(span, button, p, footer, strong):not([aria-hidden])"),
  ];
  return all.flatMap((node) => {
    const behind = [];
    for (let it = node; it; it = it.parentElement)
      behind.unshift(getComputedStyle(it).backgroundColor);
    const [paper, ink] = [behind, [...behind, getComputedStyle(node).color]].map(luminance);
    return Math.max(paper / ink, ink / paper) < 4.5 ? `${node.className}: ${node.textContent}` : [];
  });
}

for (const [name, status] of [
  ["loop.lir", 0],
  ["loop.hir", 0],
  ["../cases/slot-overwritten.lir", 1],
]) {
  pageTest(
    `text is legible in ${name.split("/").at(-1)}`,
    read(name),
    status,
    async (page) => {
      await page.locator(".pane:not(.folded) .value").first().click();
      for (const colorScheme of ["light", "dark"]) {
        await page.emulateMedia({ colorScheme });
        assert.deepEqual(await page.evaluate(illegible), [], colorScheme);
      }
    },
    SMALL,
  );
}
