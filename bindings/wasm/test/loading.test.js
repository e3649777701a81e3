import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { load } from "pteron";
import { serve } from "../scripts/server.js";
import { checkAgainstPyTorch, FIXTURES, failure, fixture, patched } from "./common.js";

const MODULE = new URL(import.meta.resolve("pteron/pteron.wasm"));

test("every kind of source loads", async (t) => {
  const server = await serve({ "/": FIXTURES });
  t.after(server.close);
  const [path, url] = [fixture("rows.xnnpack"), `${server.url}rows.xnnpack.pte`];
  const bytes = new Uint8Array(readFileSync(path));
  const misaligned = new Uint8Array([0, ...bytes]).subarray(1);
  const sources = [path, pathToFileURL(path), url, new URL(url), await fetch(url), new Blob([bytes])];
  for (const source of [...sources, bytes, bytes.buffer, misaligned, new DataView(misaligned.buffer, 1)]) {
    checkAgainstPyTorch(await load(source));
  }
  await assert.rejects(
    load(`${server.url}none.pte?token=secret`),
    failure("Io", /none\.pte: the server answered 404/),
  );
});

test("weights come from data files", async () => {
  const [model, data] = [fixture("external"), fixture("external.ptd")];
  checkAgainstPyTorch(await load(model, { data }));
  checkAgainstPyTorch(await load(model, { data: [readFileSync(data)] }));
  const alone = await load(model);
  assert.ok(alone.signature().externalKeys.length > 0);
  assert.throws(() => alone.method(), failure("NotFound", /\.ptd/));
  await assert.rejects(load(model, { data: model }), failure("InvalidFile", /external\.pte/));
});

test("what is not a program is refused by name", async () => {
  await assert.rejects(load(fixture("absent")), failure("Io", /cannot read .*absent\.pte/));
  await assert.rejects(load(new File(["<!doctype html>"], "page.pte")), failure("InvalidFile", /page\.pte/));
  await assert.rejects(load(new Uint8Array()), failure("InvalidFile", /empty/));
  await assert.rejects(
    load(readFileSync(fixture("cond")).subarray(0, 900)),
    failure("InvalidFile", /the program/),
  );
  for (const source of [undefined, null, 7, {}])
    await assert.rejects(load(source), failure("InvalidInput", /must be bytes/));
  await assert.rejects(load(fixture("cond"), { datas: [] }), failure("InvalidInput", /no option `datas`/));
});

test("a file beyond the address space is refused", async () => {
  await assert.rejects(
    load(new Uint8Array(2 ** 31 + 8)),
    failure("Limit", /no room for 2147483656 more bytes/),
  );
});

test("the module can come from elsewhere", async () => {
  const model = fixture("rows.portable");
  for (const wasm of [MODULE, await WebAssembly.compile(readFileSync(MODULE))]) {
    checkAgainstPyTorch(await load(model, { wasm }));
  }
  await assert.rejects(load(model, { wasm: model }), failure("Io", /is not WebAssembly/));
  const empty = new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0]);
  await assert.rejects(load(model, { wasm: empty }), failure("InvalidInput", /not this package's/));
  await assert.rejects(load(model, { wasm: empty.subarray(0, 5) }), failure("Unsupported", /cannot compile/));
});

test("a signature needs no kernels", async () => {
  const program = await load(patched("rows.xnnpack", "XnnpackBackend", "UnknownBackend"));
  const { name, inputs, outputs, backends, operators } = program.signature();
  assert.deepEqual([name, backends], ["forward", ["UnknownBackend"]]);
  assert.deepEqual(inputs, [{ kind: "tensor", dtype: "float32", shape: [6, 4], dynamic: true }]);
  assert.deepEqual(outputs[0].shape, [6, 3]);
  assert.ok(operators.includes("aten::native_layer_norm.out"), operators.join());
  assert.throws(() => program.method(), failure("Unsupported", /UnknownBackend/));
  assert.throws(() => program.signature("backward"), failure("NotFound", /forward/));
});

test("a trap ends only its own program", async (t) => {
  const [bystander, { instantiate }] = [await load(fixture("rows.portable")), WebAssembly];
  let isBroken = false;
  t.mock.method(WebAssembly, "instantiate", async (...args) => {
    const { exports } = await instantiate(...args);
    const answer = () =>
      isBroken ? assert.fail(new WebAssembly.RuntimeError("unreachable")) : exports.answer();
    return { exports: { ...exports, answer } };
  });
  const victim = await load(fixture("rows.portable"));
  for (isBroken of [true, false])
    assert.throws(() => victim.method(), failure("Crashed", /load the program again/));
  checkAgainstPyTorch(bystander);
});
