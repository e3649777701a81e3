import assert from "node:assert/strict";
import { test } from "node:test";
import { load, toNumbers } from "pteron";
import { CORPUS, caseFiles, inputsOf, readCase } from "./cases.js";

const SCALARS = { bigint: "int64", number: "float64", boolean: "bool" };

/** Each element as `[real, imaginary]`. */
function pairs(tensor) {
  const [numbers, width] = [toNumbers(tensor), tensor.dtype.startsWith("complex") ? 2 : 1];
  const pair = (_, index) => [numbers[width * index], width === 2 ? numbers[2 * index + 1] : 0];
  return Array.from({ length: numbers.length / width }, pair);
}

function compare(output, expected, { rtol = 0, atol = 0, min_snr_db: floor }) {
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

test("the corpus gives PyTorch's answers", { skip: !CORPUS && "there is no corpus" }, async (t) => {
  const [files, failures] = [caseFiles(), []];
  for (const file of files) {
    const { model, data, method: name, calls, ...tolerance } = readCase(file);
    for (const optimize of [true, false]) {
      try {
        const program = await load(model, { data });
        const method = program.method(name, { optimize });
        for (const call of calls) {
          const outputs = method.run(...inputsOf(call, method.signature));
          call.out.forEach((expected, position) => compare(outputs[position], expected, tolerance));
        }
        program.free();
      } catch (error) {
        failures.push(`${model}${optimize ? "" : ", plain"}: ${error.message.slice(0, 300)}`);
      }
    }
  }
  t.diagnostic(`${files.length} cases, optimised and plain`);
  assert.ok(
    files.length > 0 && failures.length === 0,
    `${failures.length} failed:\n${failures.slice(0, 40).join("\n")}`,
  );
});
