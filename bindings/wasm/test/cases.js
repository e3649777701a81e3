// The conformance corpus, if `PTERON_CORPUS` names the folder that it is unpacked in. A `.case` is a safetensors file
// of calls, with PyTorch's answers.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { arrayOver, toNumbers } from "../dist/tensor.js";

const NAMES = { BOOL: "bool", BF: "bfloat", F: "float", I: "int", U: "uint", C: "complex" };

export const CORPUS = process.env.PTERON_CORPUS;

export function caseFiles() {
  const files = CORPUS
    ? readdirSync(CORPUS, { recursive: true }).filter((file) => file.endsWith(".case"))
    : [];
  return files.sort().map((file) => join(CORPUS, file));
}

export function readCase(path) {
  const file = readFileSync(path);
  const start = 8 + Number(file.readBigUInt64LE());
  const { __metadata__: metadata, ...entries } = JSON.parse(file.subarray(8, start));
  const calls = [{ in: [], out: [] }];
  for (const [key, { dtype: code, shape, data_offsets: offsets }] of Object.entries(entries)) {
    const [[side, call, position], dtype] = [
      key.split("."),
      code.replace(/^\D+/, (letters) => NAMES[letters]),
    ];
    const { buffer } = new Uint8Array(file.subarray(start + offsets[0], start + offsets[1]));
    (calls[call] ??= { in: [], out: [] })[side][position] = { dtype, shape, data: arrayOver(dtype, buffer) };
  }
  const data = metadata.data ? [join(dirname(path), metadata.data)] : [];
  return { ...metadata, model: path.replace(/case$/, "pte"), data, calls };
}

/** A case holds a number as a tensor without axes, and leaves out None and strings. */
export function inputsOf(call, signature) {
  return signature.inputs.map((info, position) => {
    const given = call.in[position];
    if (info.kind === "tensor" || !given) return given ?? info.value;
    return given.dtype === "bool" ? given.data[0] !== 0 : given.data[0];
  });
}

const SCALARS = { bigint: "int64", number: "float64", boolean: "bool" };

/** Each element as `[real, imaginary]`. */
function pairs(tensor) {
  const [numbers, width] = [toNumbers(tensor), tensor.dtype.startsWith("complex") ? 2 : 1];
  const pair = (_, index) => [numbers[width * index], width === 2 ? numbers[2 * index + 1] : 0];
  return Array.from({ length: numbers.length / width }, pair);
}

/** Holds an output to a case's answer. */
export function compare(output, expected, { rtol = 0, atol = 0, min_snr_db: floor }) {
  const scalar = typeof output === "boolean" ? Number(output) : output;
  const got = output?.data ? output : { dtype: SCALARS[typeof output], shape: [], data: [scalar] };
  assert.deepEqual([got.dtype, got.shape], [expected.dtype, expected.shape]);
  if (floor === undefined && !/float|complex/.test(got.dtype))
    return assert.deepEqual([...got.data], [...expected.data]);
  const ours = pairs(got);
  let [signal, noise] = [0, 0];
  pairs(expected).forEach((want, index) => {
    const [have, size] = [ours[index], Math.hypot(...want)];
    const distance = Math.hypot(have[0] - want[0], have[1] - want[1]);
    let isClose = floor !== undefined || distance <= Number(atol) + Number(rtol) * size;
    if (Number.isFinite(size)) [signal, noise] = [signal + size ** 2, noise + distance ** 2];
    else
      isClose = want.some(Number.isNaN)
        ? have.some(Number.isNaN)
        : have[0] === want[0] && have[1] === want[1];
    if (!isClose) assert.fail(`element ${index} is ${have}, not ${want}`);
  });
  const decibels = noise === 0 ? Infinity : 10 * Math.log10(signal / noise);
  if (floor !== undefined) assert.ok(decibels >= Number(floor), `${decibels} dB, not ${floor}`);
}
