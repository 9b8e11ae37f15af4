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

export const root = resolve(import.meta.dirname, "../../../..");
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
export const read = (path) => readFileSync(resolve(import.meta.dirname, path), "utf8");

/**
 * A test of the page for `input`, which must raise no error and ask for nothing but itself.
 * @param {string} name
 * @param {string | string[]} input a text, perhaps with flags for the command after it
 * @param {number} status with which the command must exit
 * @param {(page: Page) => Promise<void>} check
 * @param {{ width: number, height: number }} viewport
 */
export function pageTest(name, input, status, check, viewport = { width: 1600, height: 900 }) {
  test(name, async () => {
    const file = join(folder, "page.html");
    const [text, ...flags] = [input].flat();
    const words = ["view", "-", "-o", file, ...flags];
    const run = spawnSync(phinch, words, { input: text, encoding: "utf8" });
    assert.equal(run.status, status, run.stderr ?? run.error);
    const page = await browser.newPage({ viewport, offline: true });
    // This only ends a test that hangs; a busy machine must not fail one.
    page.setDefaultTimeout(Number(process.env.PATIENCE ?? 300_000));
    const [url, surprises] = [pathToFileURL(file).href, []];
    page.on("pageerror", (error) => surprises.push(error.stack));
    page.on("console", (it) => it.type() === "error" && surprises.push(it.text()));
    page.on(
      "request",
      (request) => request.url().split("#")[0] === url || surprises.push(request.url()),
    );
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
export const within = (page, title, selector) =>
  page.locator(`.pane[data-title="${title}"] ${selector}`);

/** @type {(page: Page, title: string, selector: string) => Promise<string[]>} */
export const texts = (page, title, selector) => within(page, title, selector).allTextContents();

/** @type {(page: Page, selector: string) => Promise<string[]>} */
export const nodes = (page, selector) =>
  page.locator(`.node${selector}`).evaluateAll((all) => all.map((it) => it.dataset.name).sort());

/**
 * The places on the chart that have the colour of the chosen value.
 * @param {Page} page
 */
export const glowing = (page) =>
  page.locator(".chart canvas").evaluate((canvas) => {
    const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const places = [];
    for (let pixel = 0; pixel < data.length / 4; pixel += 7) {
      const isGlow = [0xff, 0xdf, 0x7e].every((part, index) => data[4 * pixel + index] === part);
      if (isGlow) places.push({ x: pixel % width, y: Math.floor(pixel / width) });
    }
    return places;
  });
