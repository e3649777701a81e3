import assert from "node:assert/strict";
import { test } from "node:test";
import { load, toNumbers } from "pteron";
import { toBits } from "../dist/half.js";
import { checkAgainstPyTorch, DIGITS, failure, fixture } from "./common.js";

const first = (outputs) => [...outputs[0].data];

test("networks give PyTorch's answers", async () => {
  for (const name of [
    "residual.portable",
    "residual.xnnpack",
    "rows.xnnpack",
    "channels_last",
    "unplanned",
  ]) {
    for (const optimize of [true, false]) checkAgainstPyTorch(await load(fixture(name)), { optimize });
  }
});

test("a dynamic input may be smaller, and outputs are copies", async () => {
  const method = (await load(fixture("rows.xnnpack"))).method();
  const data = Float32Array.from({ length: 24 }, (_, index) => index / 7);
  const [[whole], [part]] = [method.run(data), method.run({ data: data.subarray(16), shape: [2, 4] })];
  assert.deepEqual(part, { dtype: "float32", shape: [2, 3], data: whole.data.slice(12) });
  assert.deepEqual(method.run([...data]), [whole]);
});

test("inputs that do not fit are explained", async () => {
  const [rows, lookup] = [
    (await load(fixture("rows.portable"))).method(),
    (await load(fixture("map"))).method(),
  ];
  const data = new Float32Array(28);
  for (const [method, inputs, pattern] of [
    [rows, [], /takes 1 input.* given 0/],
    [rows, [3], /must be a float32 tensor/],
    [rows, [undefined], /not Undefined/],
    [rows, [new Float64Array(24)], /takes Float32Array, but was given Float64Array/],
    [rows, [{ data, dtype: "int32" }], /is int32, but must be float32/],
    [rows, [data], /has 28 elements, but the shape \[6, 4\] takes 24; for a smaller/],
    [rows, [{ data, shape: [7, 4] }], /axis 0 may be at most 6/],
    [rows, [{ data, shape: [-7, -4] }], /whole numbers/],
    [rows, [{ data: [], shape: [0, 2 ** 32 + 4] }], /shape/],
    [rows, [[[1, 2, 3, 4]]], /element 0 .* is Array.*flat/],
    [lookup, [[0, 1, 1.5]], /element 2 .* is 1.5, which int64 cannot hold/],
    [lookup, [[0, 2n ** 63n, 0]], /element 1 .* int64 cannot hold/],
  ]) {
    assert.throws(() => method.run(...inputs), failure("InvalidInput", pattern));
  }
  // An index that is in range only in its low 32 bits.
  assert.throws(() => lookup.run([0, 2n ** 32n + 1n, 0]), failure("Execution", /4294967297/));
  assert.deepEqual(first(lookup.run([3, 0n, true])), [6, 7, 0, 1, 2, 3]);
});

test("constant methods give numbers and strings", async () => {
  const program = await load(fixture("total"));
  assert.deepEqual(
    ["answer", "name", "sizes"].map((name) => program.method(name).run()),
    [[42n], ["total"], [2n, 3n]],
  );
  assert.deepEqual(program.signature("answer").outputs, [{ kind: "int", value: 42n }]);
});

test("state carries over, and can be reset and restored", async () => {
  const program = await load(fixture("total"));
  const [total, other] = [program.method("add"), program.method("add")];
  assert.deepEqual(first(total.run([1, 2])), [11, 22]);
  const snapshot = total.snapshot();
  assert.deepEqual(first(total.run([1, 2])), [12, 24]);
  other.restore(snapshot);
  assert.deepEqual(first(other.run([5, 5])), [16, 27]);
  total.reset();
  assert.deepEqual(first(total.run([0, 0])), [10, 20]);
  const foreign = (await load(fixture("total"))).method("add");
  assert.throws(() => foreign.restore(snapshot), failure("InvalidInput", /not a snapshot from this program/));
  snapshot.free();
  assert.throws(() => total.restore(snapshot), failure("InvalidInput", /snapshot has been freed/));
});

test("methods that share buffers are not loaded apart", async () => {
  const program = await load(fixture("shared_total"));
  const add = program.method("add");
  assert.throws(() => program.method("subtract"), failure("InvalidInput", /method group/));
  add.free();
  assert.deepEqual(first(program.method("subtract").run([1, 2])), [-1, -2]);
});

test("a group shares its buffers", async () => {
  const group = (await load(fixture("shared_total"))).methodGroup(["add", "subtract"]);
  group.run("add", [5, 6]);
  const snapshot = group.snapshot();
  assert.deepEqual(first(group.run("subtract", [2, 2])), [3, 4]);
  group.restore(snapshot);
  assert.deepEqual(first(group.run("subtract", [1, 1])), [4, 5]);
  assert.throws(() => group.run("divide"), failure("NotFound", /it has add, subtract/));
});

test("limits hold", async () => {
  const [program, picture] = [await load(DIGITS), new Float32Array(28 * 28)];
  assert.throws(() => program.method("forward", { maxMemory: 1000 }), failure("Limit", /1000/));
  assert.throws(
    () => program.method("forward", { timeout: 0 }).run(picture),
    failure("Limit", /time|longer/),
  );
  assert.equal(program.method("forward", { timeout: Infinity }).run(picture)[0].data.length, 10);
  for (const options of [
    { maxMemory: -1 },
    { timeout: "1s" },
    { seed: 0.5 },
    { optimize: 0 },
    { threads: 2 },
  ]) {
    assert.throws(
      () => program.method("forward", options),
      failure("InvalidInput", RegExp(Object.keys(options)[0])),
    );
  }
});

test("freeing makes room, and what is freed says so", async () => {
  const [program, picture] = [await load(DIGITS), new Float32Array(28 * 28)];
  const cycle = () => {
    const method = program.method();
    method.run(picture);
    method.free();
    return method;
  };
  const freed = Array.from({ length: 5 }, cycle)[0];
  const size = program.memoryBytes;
  Array.from({ length: 100 }, cycle);
  assert.equal(program.memoryBytes, size);
  assert.throws(() => freed.run(picture), failure("InvalidInput", /method has been freed/));
  const method = program.method();
  program.free();
  assert.throws(() => method.run(picture), failure("InvalidInput", /program has been freed/));
  for (const again of [freed, method, program]) again.free();
  assert.equal(program.memoryBytes, 0);
});

test("half floats convert both ways", () => {
  const data = Uint16Array.from({ length: 1 << 16 }, (_, bits) => bits);
  const [halves, brains] = ["float16", "bfloat16"].map((dtype) => toNumbers({ dtype, data }));
  assert.deepEqual(
    [1, 0x3c00, 0x7bff, 0xfc00, 0x7c01].map((bits) => halves[bits]),
    [2 ** -24, 1, 65504, -Infinity, NaN],
  );
  assert.deepEqual([...brains], [...new Float32Array(Uint32Array.from(data, (bits) => bits << 16).buffer)]);
  for (const [dtype, numbers] of [
    ["float16", halves],
    ["bfloat16", brains],
  ]) {
    for (let bits = 0; Number.isFinite(numbers[bits + 1]); bits++) {
      const tie = (numbers[bits] + numbers[bits + 1]) / 2;
      const rounded = [-numbers[bits], tie * (1 - 1e-9), tie, tie * (1 + 1e-9)].map((value) =>
        toBits(dtype, value),
      );
      assert.deepEqual(rounded, [bits | 0x8000, bits, bits + (bits & 1), bits + 1]);
    }
    assert.deepEqual(
      [1e39, NaN].map((value) => numbers[toBits(dtype, value)]),
      [Infinity, NaN],
    );
  }
});
