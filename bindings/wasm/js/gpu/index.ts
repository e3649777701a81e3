/**
 * Runs `.pte` programs on WebGPU, with a WebAssembly module of its own. It is the main API, with promises.
 *
 * ```js
 * const program = await load("model.pte");
 * const forward = await program.method("forward", { device: "gpu" });
 * const [scores] = await forward.run(pixels);
 * ```
 */

export { type ErrorKind, PteronError } from "../error.js";
export { Snapshot } from "../method.js";
export type { LoadOptions } from "../program.js";
export type { Source } from "../source.js";
export { type DType, type Tensor, type TensorData, toNumbers } from "../tensor.js";
export type { Input, Output, Signature, ValueInfo } from "../values.js";
export { type GpuMethodOptions, load, Method, MethodGroup, Program } from "./program.js";
export type { DeviceOptions } from "./start.js";
