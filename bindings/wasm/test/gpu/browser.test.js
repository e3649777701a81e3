// The module for WebGPU in headless Chromium, on its software adapter. `npm run test:gpu` runs these.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { launch } from "../../scripts/chromium.js";
import { PACKAGE } from "../../scripts/paths.js";
import { serve } from "../../scripts/server.js";
import { CORPUS, caseFiles, compare, readCase } from "../cases.js";
import { FIXTURES } from "../common.js";

const folders = { "/fixtures/": FIXTURES, "/corpus/": CORPUS ?? FIXTURES, "/": join(PACKAGE, "site") };
const [server, browser, without] = [
  await serve(folders),
  await launch(["--enable-unsafe-webgpu"]),
  await launch(),
];
after(() => Promise.all([browser.close(), without.close(), server.close()]));

const ALL = { device: "gpu:webgpu", placement: "all" };

/** Gives what calls a function in a page, where `pteron` is the module. */
async function caller(browser) {
  const [page, problems] = [await browser.newPage(), []];
  page.on("pageerror", (error) => problems.push(error.message));
  await page.goto(server.url);
  await page.evaluate(async () => void (globalThis.pteron = await import("/pteron/gpu/index.js")));
  return async (body, argument) => {
    const result = await page.evaluate(body, argument);
    assert.deepEqual(problems, []);
    return result;
  };
}

const [inPage, withoutWebGpu] = [await caller(browser), await caller(without)];

test("each delegate's file gives PyTorch's answers", async () => {
  const names = ["encoder.xnnpack", "encoder.vulkan", "residual.portable", "residual.mlx", "nibbles.vulkan"];
  const errors = await inPage(
    async ([names, options]) => {
      const errors = [];
      for (const name of names) {
        const program = await pteron.load(`/fixtures/${name}.pte`);
        const first = async (name, options, ...inputs) =>
          (await (await program.method(name, options)).run(...inputs))[0];
        const [found, expected] = [
          await first("forward", options, await first("example")),
          await first("expected"),
        ];
        errors.push(Math.max(...expected.data.map((value, index) => Math.abs(found.data[index] - value))));
        await program.free();
      }
      return errors;
    },
    [names, ALL],
  );
  errors.forEach((error, index) => assert.ok(error < 1e-4, `${names[index]} is off by ${error}`));
});

test("runs take turns, and state is saved, restored and reset", async () => {
  const totals = await inPage(async (options) => {
    const method = await (await pteron.load("/fixtures/total.pte")).method("add", options);
    const [input, first] = [new Float32Array([1, 2]), async (run) => (await run)[0].data[0]];
    const runs = [method.run(input), method.run(input.fill(5))];
    const snapshot = await method.snapshot();
    const totals = [...(await Promise.all(runs.map(first))), await first(method.run(input))];
    await method.restore(snapshot);
    totals.push(await first(method.run([1, 1])));
    await method.reset();
    return [...totals, await first(method.run([1, 1]))];
  }, ALL);
  assert.deepEqual(totals, [11, 16, 21, 17, 11]);
});

test("what cannot be done is an error that names the cure", async () => {
  const refusals = async ([device, input]) => {
    const program = await pteron.load("/fixtures/map.pte");
    const run = async () => (await program.method("forward", { device, placement: "all" })).run(input);
    return run().then(String, ({ kind, message }) => `${kind}: ${message}`);
  };
  assert.match(await inPage(refusals, ["gpu", [0, 1, 0]]), /^Unsupported: .*only software adapters/);
  assert.match(await inPage(refusals, ["tpu", [0, 1, 0]]), /^InvalidInput: .*gpu:NAME/);
  assert.match(await inPage(refusals, [ALL.device, [0, 99, 0]]), /^Execution: .*index 99 is out of range/);
  assert.match(await withoutWebGpu(refusals, [ALL.device, [0, 1, 0]]), /^Unsupported: .*no WebGPU adapter/);
});

test("a task gives the same text on either device", async () => {
  const [onCpu, onGpu] = await inPage(async (options) => {
    const { Model } = await import("/pteron/tasks/index.js");
    const write = async (options) => {
      const model = await Model.open("/fixtures/tasks/chat", options);
      return model
        .generate("Hello", { temperature: 0, maxTokens: 6 })
        .text()
        .finally(() => model.free());
    };
    return [await write({}), await write(options)];
  }, ALL);
  assert.ok(onCpu.length > 0);
  assert.equal(onGpu, onCpu);
});

test("the page runs the digits on the device that is chosen", async () => {
  const page = await browser.newPage();
  await page.goto(server.url);
  await page.getByText("Draw a digit").waitFor();
  await page.selectOption("#device", "gpu");
  await page.getByRole("alert").getByText("only software adapters").waitFor();
  await page.selectOption("#device", ALL.device);
  await page.locator("#pad").scrollIntoViewIfNeeded();
  const { x, y, width } = await page.locator("#pad").boundingBox();
  await page.mouse.move(x + 0.2 * width, y + 0.2 * width);
  await page.mouse.down();
  await page.mouse.move(x + 0.8 * width, y + 0.2 * width, { steps: 2 });
  await page.mouse.move(x + 0.4 * width, y + 0.9 * width, { steps: 2 });
  await page.mouse.up();
  await page.getByText("That is a seven").waitFor();
  assert.match(await page.textContent("#status"), /on WebGPU/);
  await page.close();
});

test(
  "a sample of the corpus gives PyTorch's answers",
  { skip: !CORPUS && "there is no corpus" },
  async (t) => {
    const files = caseFiles().filter(
      (file, index) => /\/llm\//.test(file) || (/\/xnnpack\//.test(file) && index % 10 === 0),
    );
    for (const file of files) {
      const { model, method, calls, ...tolerance } = readCase(file);
      const outputs = await inPage(
        async ([url, name, calls, options]) => {
          const program = await pteron.load(url);
          const [method, all] = [await program.method(name, options), []];
          for (const inputs of calls) all.push(await method.run(...inputs));
          await program.free();
          return all;
        },
        [`/corpus/${model.slice(CORPUS.length + 1)}`, method, calls.map((call) => call.in), ALL],
      );
      try {
        calls.forEach((call, index) =>
          call.out.forEach((expected, position) => compare(outputs[index][position], expected, tolerance)),
        );
      } catch (error) {
        assert.fail(`${model}: ${error.message}`);
      }
    }
    t.diagnostic(`${files.length} cases`);
    assert.ok(files.length > 0);
  },
);
