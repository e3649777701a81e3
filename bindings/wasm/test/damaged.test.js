// Sizes that are harmless in 64 bits can overflow in 32, and this is the one such target that runs everything.
// `PTERON_MUTANTS=FIRST,COUNT` chooses other seeds.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { load, PteronError } from "pteron";
import { arrayOver } from "../dist/tensor.js";
import { caseFiles, inputsOf, readCase } from "./cases.js";
import { FIXTURES, failure, fixture } from "./common.js";

const [FIRST, COUNT] = (process.env.PTERON_MUTANTS ?? "0,4000").split(",").map(Number);
const EXTREMES = [0, 1, 2, 3, -1, -2, 255, 2 ** 15, 2 ** 16, 2 ** 16 + 1, 2 ** 24, 2 ** 28, 2 ** 29, 2 ** 30]
  .concat(
    2 ** 30 + 1,
    2 ** 31 - 1,
    2 ** 31,
    -(2 ** 31),
    2 ** 32 - 1,
    2 ** 32,
    2 ** 32 + 1,
    2 ** 62,
    -(2 ** 63),
  )
  .map(BigInt);
const LIMITS = { maxMemory: 1 << 24, timeout: 1000 };

function generator(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return (bound) => {
    state = Math.imul(state ^ (state >>> 15), 0x2c1b3c6d) + 0x6d2b79f5;
    return Math.floor(((state >>> 0) / 2 ** 32) * bound);
  };
}

function mutate(bytes, below) {
  if (below(40) === 0) return bytes.subarray(0, below(bytes.length));
  for (let changes = 1 + below(2); changes > 0; changes--) {
    const width = below(2) ? 4 : 8;
    // Small numbers are sizes and arguments, where most other words are offsets that the verifier would catch.
    const place = () => width * below(Math.min(bytes.length, 1 << 15) / width - 1);
    const isSmall = (at) =>
      bytes.readUInt32LE(at) - 1 < 64 &&
      bytes.readUInt32LE(at) > 0 &&
      bytes.readUInt32LE(at + width - 4) < 64;
    const places = Array.from({ length: below(4) ? 30 : 1 }, place);
    const [at, value] = [places.find(isSmall) ?? places[0], EXTREMES[below(EXTREMES.length)]];
    if (below(8) === 0) bytes[at + below(width)] ^= 1 << below(8);
    else bytes.set(new Uint8Array(BigInt64Array.of(value).buffer, 0, width), at);
  }
  return bytes;
}

function zeros({ kind, dtype, shape, value }) {
  if (kind !== "tensor") return value;
  const length = shape.reduce((product, size) => product * size, dtype.startsWith("complex") ? 2 : 1);
  const { BYTES_PER_ELEMENT: size } = arrayOver(dtype, new ArrayBuffer(0));
  return arrayOver(dtype, new ArrayBuffer(size * Math.min(length, LIMITS.maxMemory)));
}

test("damaged files give errors, never traps", async (t) => {
  const fixtures = readdirSync(FIXTURES)
    .filter((file) => file.endsWith(".pte"))
    .sort();
  const [cases, outcomes, faults] = [caseFiles(), {}, []];
  // Few operators' files have a delegate, whose sizes go furthest into the kernels.
  const pools = [cases, cases.filter((file) => !file.endsWith(".portable.case"))];
  for (let seed = FIRST; seed < FIRST + COUNT; seed++) {
    const below = generator(seed);
    const pick = (items) => items[below(items.length)];
    const {
      model,
      data,
      method: name,
      calls,
    } = cases.length > 0 && seed % 8
      ? readCase(pick(pick(pools)))
      : { model: join(FIXTURES, pick(fixtures)) };
    let [program, outcome] = [undefined, "ran"];
    try {
      program = await load(mutate(readFileSync(model), below), { data });
      const method = program.method(name ?? pick(program.methodNames), { ...LIMITS, optimize: seed % 3 > 0 });
      const { signature } = method;
      method.run(...(calls && below(4) ? inputsOf(calls[0], signature) : signature.inputs.map(zeros)));
      method.restore(method.snapshot());
    } catch (error) {
      outcome = error instanceof PteronError ? error.kind : "Crashed";
      if (outcome === "Crashed") faults.push(`seed ${seed}, ${model}: ${(error.cause ?? error).stack}`);
    }
    outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
    program?.free();
  }
  t.diagnostic(JSON.stringify(outcomes));
  assert.ok(faults.length === 0, `${faults.length} faults:\n${faults.slice(0, 20).join("\n")}`);
  assert.ok(outcomes.ran > COUNT / 50 && outcomes.InvalidFile > COUNT / 50, "the mutants are too alike");
});

test("arenas beyond the address space are refused", async () => {
  const program = await load(fixture("large/spacious"));
  for (const size of [2 ** 32, 2 ** 32 + 4096, 2 ** 40])
    assert.throws(() => program.method(`bytes_${size}`), failure("Limit", /\d bytes/));
  // No single allocation may take 2^31 bytes, but a large input has one of its own.
  const [{ data }] = program
    .method(`bytes_${2 ** 31}`)
    .run({ data: Float32Array.of(1, 2, 3, 4), shape: [1, 4] });
  assert.deepEqual([...data], [2, 4, 6, 8]);
});

test("methods work up to the top of memory, and then are refused", async () => {
  const program = await load(fixture("large/spacious"));
  const another = () => program.method("bytes_1200000000");
  const twice = (method, row) => [...method.run({ data: Float32Array.from(row), shape: [1, 3] })[0].data];
  const methods = [1, 2, 3].map(another);
  assert.ok(program.memoryBytes > 3.5e9);
  assert.throws(another, failure("Limit", /\d bytes/));
  // The last lies above 2^31, where an address that is taken as signed is negative.
  assert.deepEqual(twice(methods[2], [1, 2, 3]), [2, 4, 6]);
  // The allocator takes small requests from the smallest hole, so only a second one stays whole.
  methods[0].free();
  methods[1].free();
  assert.deepEqual(twice(another(), [-1, -2, -3]), [-2, -4, -6]);
});
