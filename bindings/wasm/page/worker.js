// Holds a program, and runs its methods.

import { answer } from "./answer.js";
import { load as loadForGpu } from "./pteron/gpu/index.js";
import { load, toNumbers } from "./pteron/index.js";

const FILLS = { ones: () => 1, zeros: () => 0, random: Math.random };
/** How many of a tensor's first elements are shown, and how many of the largest if it is a row of scores. */
const [FIRST, LARGEST] = [12, 10];

let program;
let method;

function input(info, { fill, pixels }) {
  if (info.kind !== "tensor") return info.value;
  if (pixels) return pixels;
  const length = info.shape.reduce(
    (product, size) => product * size,
    info.dtype.startsWith("complex") ? 2 : 1,
  );
  if (info.dtype === "float32") return new Float32Array(length).map(FILLS[fill]);
  // Random integers would be out of range as indices.
  return Array.from(
    { length },
    fill === "random" && !/float|complex/.test(info.dtype) ? FILLS.ones : FILLS[fill],
  );
}

function summary(output) {
  if (!output?.data) return { value: output };
  const { dtype, shape } = output;
  const numbers = dtype.startsWith("float8") ? output.data : toNumbers(output);
  const isScores = dtype.includes("float") && numbers.length > 1 && numbers.length === shape.at(-1);
  const order = isScores ? [...numbers.keys()].sort((a, b) => numbers[b] - numbers[a]) : [];
  const largest = order.slice(0, LARGEST).map((index) => [index, numbers[index]]);
  return { dtype, shape, first: [...numbers.slice(0, FIRST)], more: numbers.length > FIRST, largest };
}

answer({
  async open({ model, data, options }) {
    program = await (options.device === "cpu" ? load : loadForGpu)(model, { data });
    return program.methodNames;
  },
  signature: ({ name }) => program.signature(name),
  async load({ name, options }) {
    method?.free();
    method = undefined;
    method = await program.method(name, options.device === "cpu" ? {} : options);
  },
  async run(request) {
    const inputs = method.signature.inputs.map((info) => input(info, request));
    const start = performance.now();
    const outputs = await method.run(...inputs);
    return { milliseconds: performance.now() - start, outputs: outputs.map(summary) };
  },
  changedState: () => method.changedState,
  reset: () => method.reset(),
});
