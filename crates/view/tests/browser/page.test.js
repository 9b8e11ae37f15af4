// Opens what `phinch view` writes in Chromium. Build the command first. PHINCH and CHROMIUM say
// where the two programs are, and SCREENSHOTS names a folder for a picture of each test's end.

import assert from "node:assert/strict";
import { execSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** @import { Page } from "playwright-core" */

const root = resolve(import.meta.dirname, "../../../..");
const phinch =
  process.env.PHINCH ?? resolve(root, process.env.CARGO_TARGET_DIR ?? "target", "debug/phinch");
const folder = mkdtempSync(join(tmpdir(), "phinch-view-"));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim(),
});
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/** @param {string} path from this folder */
const read = (path) => readFileSync(resolve(import.meta.dirname, path), "utf8");

/**
 * A test of the page for `input`, which must raise no error and ask for nothing but itself.
 * @param {string} name
 * @param {string} input
 * @param {number} status with which the command must exit
 * @param {(page: Page) => Promise<void>} check
 */
function pageTest(name, input, status, check) {
  test(name, async () => {
    const file = join(folder, "page.html");
    const run = spawnSync(phinch, ["view", "-", "-o", file], { input, encoding: "utf8" });
    assert.equal(run.status, status, run.stderr ?? run.error);
    const page = await browser.newPage({ viewport: { width: 1600, height: 900 }, offline: true });
    // This only ends a test that hangs; a busy machine must not fail one.
    page.setDefaultTimeout(300_000);
    const [url, surprises] = [pathToFileURL(file).href, []];
    page.on("pageerror", (error) => surprises.push(error.stack));
    page.on("console", (it) => it.type() === "error" && surprises.push(it.text()));
    page.on("request", (request) => request.url() === url || surprises.push(request.url()));
    try {
      await page.goto(url);
      await check(page);
    } finally {
      const pictures = process.env.SCREENSHOTS;
      if (pictures) await page.screenshot({ path: join(pictures, `${name}.png`) });
      await page.close();
      assert.deepEqual(surprises, []);
    }
  });
}

/** @type {(page: Page, title: string, selector: string) => import("playwright-core").Locator} */
const within = (page, title, selector) => page.locator(`.pane[data-title="${title}"] ${selector}`);

/** @type {(page: Page, title: string, selector: string) => Promise<string[]>} */
const texts = (page, title, selector) => within(page, title, selector).allTextContents();

/** @type {(page: Page, selector: string) => Promise<string[]>} */
const nodes = (page, selector) =>
  page.locator(`.node${selector}`).evaluateAll((all) => all.map((it) => it.dataset.name).sort());

/**
 * The places on the chart that have the colour of the chosen value.
 * @param {Page} page
 */
const glowing = (page) =>
  page.locator(".chart canvas").evaluate((canvas) => {
    const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const places = [];
    for (let pixel = 0; pixel < data.length / 4; pixel += 7) {
      const isGlow = [0xff, 0xdf, 0x7e].every((part, index) => data[4 * pixel + index] === part);
      if (isGlow) places.push({ x: pixel % width, y: Math.floor(pixel / width) });
    }
    return places;
  });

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

pageTest("a value is followed from variable to assembly", read("loop.hir"), 0, async (page) => {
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
  assert.deepEqual(await texts(page, "Allocated", ".row.marked"), [
    "b0:s0 holds nothing yet",
    "  ret use v0 fixed(r0) = r0needs v0 in r0",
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
