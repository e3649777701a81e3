// The page in headless Chromium. With `PTERON_SCREENSHOTS=FOLDER`, each test leaves a picture there.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { launch } from "../scripts/chromium.js";
import { PACKAGE } from "../scripts/paths.js";
import { serve } from "../scripts/server.js";
import { fixture, patched } from "./common.js";

const [server, browser] = [await serve({ "/": join(PACKAGE, "site") }), await launch()];
after(() => Promise.all([browser.close(), server.close()]));

function pageTest(name, body, options = { viewport: { width: 900, height: 900 } }) {
  test(name, async () => {
    const [page, problems] = [await browser.newPage(options), []];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
    await page.goto(server.url);
    await page.getByText("Draw a digit").waitFor();
    await body(page);
    const folder = process.env.PTERON_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true });
    assert.deepEqual(problems, []);
    await page.close();
  });
}

/** Each stroke is `x y` pairs, in tenths of the pad. */
async function draw(page, ...strokes) {
  await page.locator("#pad").scrollIntoViewIfNeeded();
  const { x, y, width } = await page.locator("#pad").boundingBox();
  for (const stroke of strokes) {
    for (const [index, [across, down]] of stroke.split(" ").entries()) {
      await page.mouse.move(x + (across * width) / 10, y + (down * width) / 10, { steps: 2 });
      if (index === 0) await page.mouse.down();
    }
    await page.mouse.up();
  }
}

/** Waits until the model is at least 80% sure of the digit. */
function recognised(page, digit) {
  return page.locator(".ranking li:first-child", { hasText: RegExp(`^${digit}(0\\.[89]|1\\.0)`) }).waitFor();
}

async function drop(page, name, bytes) {
  const dataTransfer = await page.evaluateHandle(
    ([name, bytes]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], name));
      return transfer;
    },
    [name, [...bytes]],
  );
  await page.dispatchEvent("#drop", "drop", { dataTransfer });
}

const signature = (page) => page.locator("#signature td").allTextContents();

pageTest("drawn digits are recognised", async (page) => {
  assert.deepEqual(await signature(page), ["float32 [1, 1, 28, 28]", "float32 [1, 10]"]);
  await draw(page, "62 26 86", "62 69");
  await recognised(page, 4);
  await page.click("#clear");
  assert.equal(await page.textContent("#outputs"), "Nothing yet.");
  await draw(page, "22 82 49");
  await recognised(page, 7);
});

pageTest(
  "it fits a phone",
  async (page) => {
    await draw(page, "51 32 25 38 59 78 85 72 51");
    await recognised(page, 0);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320);
  },
  { viewport: { width: 320, height: 640 }, colorScheme: "dark" },
);

pageTest("a dropped model shows its methods and runs", async (page) => {
  await drop(page, "total.pte", readFileSync(fixture("total")));
  await page.getByRole("heading", { name: "total.pte" }).waitFor();
  await page.selectOption("#method", "answer");
  await page.click("#run");
  await page.locator("#outputs", { hasText: "42" }).waitFor();
  await page.selectOption("#method", "subtract");
  for (const total of ["19", "18"]) {
    await page.click("#run");
    await page.locator(".ranking li:first-child", { hasText: `1${total}` }).waitFor();
  }
  assert.deepEqual(await signature(page), ["float32 [2]", "float32 [2]"]);
  assert.ok(await page.isHidden("#pad"));
});

pageTest("data files go with their model", async (page) => {
  await page.setInputFiles("#files", fixture("external"));
  await page.click("#run");
  await page.getByRole("alert").getByText(".ptd").waitFor();
  await page.setInputFiles("#files", [fixture("external.ptd"), fixture("external")]);
  await page.click("#run");
  await page.locator("#outputs", { hasText: "float32 [6, 3]" }).waitFor();
  assert.ok(await page.isHidden("#error"));
});

pageTest("names from a file are shown as text", async (page) => {
  const markup = "<i id=made>x</i>";
  await drop(page, `${markup}.pte`, Buffer.from("not a program"));
  await page.getByRole("alert").getByText(markup).waitFor();
  await drop(page, `${markup}.pte`, patched("total", "subtract", "<i>a</i>"));
  await page.getByRole("heading", { name: markup }).waitFor();
  assert.ok((await page.locator("#method option").allTextContents()).includes("<i>a</i>"));
  assert.equal(await page.locator("i").count(), 0);
  await drop(page, "backend.pte", patched("rows.xnnpack", "XnnpackBackend", "<i>Backend</i>"));
  await page.click("#run");
  await page.getByRole("alert").getByText("<i>Backend</i>").waitFor();
  assert.match(await page.textContent("#operators"), /<i>Backend<\/i>/);
  assert.equal(await page.locator("i").count(), 0);
});
