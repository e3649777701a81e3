/**
 * Runs ExecuTorch's `.pte` programs on WebAssembly.
 *
 * ```js
 * const program = await load("digits.pte");
 * const [probabilities] = program.method("forward").run(new Float32Array(28 * 28));
 * ```
 */

export { type ErrorKind, PteronError } from "./error.js";
export { Method, MethodGroup, type MethodOptions, Snapshot } from "./method.js";
export { load, type LoadOptions, Program } from "./program.js";
export type { Source } from "./source.js";
export { type DType, type Tensor, type TensorData, toNumbers } from "./tensor.js";
export type { Input, Output, Signature, ValueInfo } from "./values.js";
