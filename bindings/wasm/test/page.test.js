// The page in headless Chromium. With `PTERON_SCREENSHOTS=FOLDER`, each test leaves a picture there.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { launch } from "../scripts/chromium.js";
import { PACKAGE } from "../scripts/paths.js";
import { serve } from "../scripts/server.js";
import { fixture, FIXTURES, patched } from "./common.js";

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
  assert.equal(await page.textContent("#verdict"), "That is a seven.");
  assert.ok(await page.isHidden("#reset"));
});

pageTest("an empty pad gets no answer", async (page) => {
  await page.click("#run");
  await page.getByText("The pad is empty").waitFor();
  assert.deepEqual(
    [await page.textContent("#outputs"), await page.textContent("#verdict")],
    ["Nothing yet.", ""],
  );
});

pageTest(
  "a second finger draws nothing",
  async (page) => {
    const [{ x, y }, screen] = [
      await page.locator("#pad").boundingBox(),
      await page.context().newCDPSession(page),
    ];
    const touch = (type, ...points) => {
      const touchPoints = points.map(([across, down], id) => ({ x: x + across, y: y + down, id }));
      return screen.send("Input.dispatchTouchEvent", { type, touchPoints });
    };
    await touch("touchStart", [40, 40]);
    await touch("touchStart", [40, 40], [240, 40]);
    await touch("touchMove", [40, 200], [240, 200]);
    await touch("touchEnd");
    await page.locator(".ranking").waitFor();
    const hasInk = (left, width) =>
      page.evaluate(
        (span) => pad.getContext("2d").getImageData(span[0], 0, span[1], 280).data.includes(0),
        [left, width],
      );
    assert.deepEqual([await hasInk(0, 80), await hasInk(80, 200)], [true, false]);
  },
  { viewport: { width: 400, height: 800 }, hasTouch: true },
);

pageTest(
  "it fits a phone",
  async (page) => {
    for (const viewport of [
      { width: 640, height: 320 },
      { width: 320, height: 568 },
    ]) {
      await page.setViewportSize(viewport);
      const { y, height } = await page.locator("#clear").boundingBox();
      assert.ok(y + height <= viewport.height, `the buttons end at ${y + height}`);
    }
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
  await page.click("#reset");
  await page.getByText("as it was after loading").waitFor();
  await page.click("#run");
  await page.locator(".ranking li:first-child", { hasText: "119" }).waitFor();
  assert.deepEqual(await signature(page), ["float32 [2]", "float32 [2]"]);
  assert.ok(await page.isHidden("#pad"));
});

pageTest("data files go with their model", async (page) => {
  await page.setInputFiles("#files", fixture("external"));
  await page.getByRole("alert").getByText("drop its .ptd file together with it").waitFor();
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
  await page.getByRole("alert").getByText("<i>Backend</i>").waitFor();
  assert.match(await page.textContent("#error"), /export the model for XNNPACK$/);
  assert.match(await page.textContent("#operators"), /<i>Backend<\/i>/);
  assert.equal(await page.locator("i").count(), 0);
});

const tasks = (name) => join(FIXTURES, "tasks", name);

async function say(page, text) {
  await page.fill("#text", text);
  await page.press("#text", "Enter");
}

pageTest("a folder with a language model chats", async (page) => {
  await page.setInputFiles("#folder", tasks("chat"));
  for (const turn of [1, 2]) {
    await say(page, "<i>Hello</i>");
    await page
      .locator("#status", { hasText: /tokens in|context is full/ })
      .or(page.getByRole("alert"))
      .waitFor();
    assert.equal(await page.locator("#log .user").count(), turn);
    if (turn === 1) assert.ok(await page.isHidden("#error"));
  }
  assert.equal(await page.locator("i").count(), 0);
  await page.click("#forget");
  assert.equal(await page.textContent("#log"), "");
});

/** A WAV file with a tone in each of so many seconds. */
function beeps(seconds) {
  const file = Buffer.alloc(44 + 8000 * seconds, 128);
  file.write("RIFF....WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data", "latin1");
  file.writeUInt32LE(file.length - 8, 4);
  file.writeUInt32LE(file.length - 44, 40);
  for (let at = 44; at < file.length; at++) if (at % 8000 > 4000) file[at] = 128 + 40 * Math.sin(0.8 * at);
  return { name: "beeps.wav", mimeType: "audio/wav", buffer: file };
}

pageTest("a folder with Whisper transcribes, and can be stopped", async (page) => {
  await page.setInputFiles("#folder", tasks("speech"));
  await page.getByText("Choose a recording").waitFor();
  await drop(page, "tones.mp3", readFileSync(tasks("tones.mp3")));
  await page.locator("#log .answer", { hasText: /^low high mid$/ }).waitFor();
  await page.getByText("s of speech (en)").waitFor();
  await page.setInputFiles("#media", beeps(5000));
  await page.locator("#log .answer", { hasText: "mid mid" }).waitFor();
  await page.click("#stop");
  await page.getByText("Stopped.").waitFor();
  await drop(page, "notes.txt", Buffer.from("no sound"));
  await page.getByRole("alert").getByText("convert it to WAV").waitFor();
});

pageTest("a folder that lacks a file says so at once", async (page) => {
  await page.setInputFiles(
    "#files",
    ["model.pte", "config.json"].map((name) => tasks(`chat/${name}`)),
  );
  await page.getByRole("alert").getByText("has no tokenizer.json").waitFor();
  await page.setInputFiles("#folder", tasks("pictures"));
  await page.getByText("Choose a picture").waitFor();
  await page.setInputFiles("#media", tasks("picture.png"));
  await page.locator("#log .answer", { hasText: /^27\.\d% bee/ }).waitFor();
});
