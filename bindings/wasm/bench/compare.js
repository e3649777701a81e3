// Times the package beside onnxruntime-web, on one thread, in headless Chromium or under Node.

import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { launch } from "../scripts/chromium.js";
import { PACKAGE } from "../scripts/paths.js";
import { serve } from "../scripts/server.js";
import { race } from "./race.js";

const USAGE =
  "usage: node bench/compare.js [--node] [--rounds N] MODEL.pte MODEL.onnx [MODEL.pte MODEL.onnx]...";

function fail(message) {
  console.error(message);
  process.exit(2);
}

async function inNode(pte, onnx, rounds) {
  const [pteron, ort] = [await import("../dist/index.js"), await import("onnxruntime-web")];
  return race({ pteron, ort, pte, onnx: readFileSync(onnx), rounds });
}

async function inChromium(pte, onnx, rounds) {
  const server = await serve({ "/pte/": dirname(pte), "/onnx/": dirname(onnx), "/": PACKAGE });
  const browser = await launch();
  try {
    const page = await browser.newPage();
    await page.goto(`${server.url}bench/race.js`);
    const urls = {
      pte: `/pte/${encodeURIComponent(basename(pte))}`,
      onnx: `/onnx/${encodeURIComponent(basename(onnx))}`,
    };
    return await page.evaluate(
      async (settings) => {
        const pteron = await import("/dist/index.js");
        const ort = await import("/node_modules/onnxruntime-web/dist/ort.wasm.min.mjs");
        return (await import("/bench/race.js")).race({ pteron, ort, ...settings });
      },
      { ...urls, rounds },
    );
  } finally {
    await browser.close();
    server.close();
  }
}

const options = { node: { type: "boolean" }, rounds: { type: "string", default: "40" } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const [rounds, files] = [
  Number(values.rounds),
  positionals.map((file) => resolve(process.env.INIT_CWD ?? "", file)),
];
if (files.length === 0 || files.length % 2 === 1 || !(Number.isInteger(rounds) && rounds > 0)) fail(USAGE);
for (const file of files) if (!existsSync(file)) fail(`${file} does not exist`);
if (!existsSync(join(PACKAGE, "node_modules/onnxruntime-web"))) {
  fail("the peer is not installed; run `npm install --no-save onnxruntime-web`");
}

const table = {};
for (let index = 0; index < files.length; index += 2) {
  const row = await (values.node ? inNode : inChromium)(files[index], files[index + 1], rounds);
  const rounded = Object.entries(row).map(([name, value]) => [name, Number(value.toPrecision(3))]);
  table[basename(files[index])] = Object.fromEntries(rounded);
}
console.table(table);
