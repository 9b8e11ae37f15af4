// The address, and the list of functions.

import assert from "node:assert/strict";
import { join } from "node:path";
import { pageTest, read, root, texts, within } from "./harness.js";

/** @import { Page } from "playwright-core" */

/**
 * What the reader sees, once the page has settled.
 * @param {Page} page
 */
const sight = (page) =>
  page.evaluate(async () => {
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
    const all = (selector, read) => [...document.querySelectorAll(selector)].map(read);
    return {
      words: all(
        ".picker, footer, .folded header button, .row.current, .row .chosen",
        (it) => it.textContent,
      ),
      places: all(".scroller, .graph, .chart", (it) => Math.round(it.scrollTop)),
      lanes: document.querySelector(".chart canvas").ariaLabel,
      settings: all("nav input", (it) => it.checked),
    };
  });

/** @type {(page: Page, name: string) => Promise<void>} */
const opened = (page, name) => page.locator(".picker").getByText(name, { exact: true }).waitFor();

/** @type {(page: Page, typed: string, ...keys: string[]) => Promise<void>} */
async function pick(page, typed, ...keys) {
  await page.click(".picker");
  await page.getByPlaceholder("Filter by name").fill(typed);
  for (const key of [...keys, "Enter"]) await page.keyboard.press(key);
}

const SQLITE = read(join(root, "examples/sqlite.lir"));

pageTest("a link, a reload, Back and a new theme keep the place", SQLITE, 0, async (page) => {
  const name = await page.textContent(".picker");
  await page.getByLabel("Brief").uncheck();
  await within(page, "Input", ".value").nth(3).click();
  await page.keyboard.press("n");
  await within(page, "Allocated", ".scroller").evaluate((it) => it.scrollBy(0, 1234));
  // The key's own save may come first, with the second listing still at its top.
  await page.waitForURL(/top=[\d.]+,\d\d/);
  const [seen, link] = [await sight(page), page.url()];
  assert.ok(seen.places[2] >= 1234);
  assert.match(link, /#function=@.*&value=v\d+&stage=Input&line=\d+/);

  await page.reload();
  assert.deepEqual(await sight(page), seen);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.deepEqual(await sight(page), seen);

  await page.click(".picker");
  await page.locator("tbody button").filter({ hasNotText: name }).first().click();
  await page.locator(".picker", { hasNotText: name }).waitFor();
  await page.goBack();
  await opened(page, name);
  assert.deepEqual(await sight(page), seen);

  await page.goto("about:blank");
  await page.goto(link);
  assert.deepEqual(await sight(page), seen);
});

pageTest("an address names a function and a value", read("loop.hir"), 0, async (page) => {
  const file = page.url();
  await page.goto(`${file}#function=square&value=%25product&stage=Nowhere&line=99&top=x`);
  await opened(page, "@square");
  assert.deepEqual(await texts(page, "Input", ".chosen"), ["%product", "%product"]);
  for (const [address, name] of [
    ["function=@gone", "@gone"],
    ["7", "7"],
  ]) {
    await page.goto(`${file}#${address}`);
    await page.getByText(`has no function ${name}.`).waitFor();
    assert.equal(await page.locator(".pane").count(), 0);
  }
  await pick(page, "main");
  await opened(page, "@main");
});

const SIMILAR = ["add_all", "Add", "add", "other"]
  .map((it) => `func @${it}() {\nentry:\n  return\n}`)
  .join("\n");

pageTest("the list of functions follows the keys", SIMILAR, 0, async (page) => {
  await pick(page, "add");
  await opened(page, "@add");
  assert.equal(await page.isVisible(".functions"), false);
  await pick(page, "", "ArrowDown", "ArrowDown", "ArrowUp");
  await opened(page, "@Add");
});
