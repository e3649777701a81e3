// Inputs, outputs and signatures, and their form in `src/values.rs`.

import type { Engine } from "./engine.js";
import { className, invalid } from "./error.js";
import { bytesOf } from "./source.js";
import { arrayOver, type DType, elements, type Tensor, type TensorData } from "./tensor.js";

type Elements = TensorData[DType] | Uint8ClampedArray | readonly (number | bigint | boolean)[];

/**
 * A tensor's dtype and shape default to the signature's, so its elements alone will do. A typed array must be
 * the dtype's own; a plain array is converted.
 */
export type Input =
  | { data: Elements; shape?: readonly number[]; dtype?: DType }
  | Elements
  | number
  | bigint
  | boolean
  | string
  | null;

/** An integer is a `bigint`, and None is `null`. */
export type Output = Tensor | number | bigint | boolean | string | null;

/** What an input takes, or an output gives. The exporter fixes the value of an input that is not a tensor. */
export type ValueInfo =
  /** If it is `dynamic`, the shape is each axis's upper bound. */
  | { kind: "tensor"; dtype: DType; shape: readonly number[]; dynamic: boolean }
  | { kind: "int"; value: bigint }
  | { kind: "double"; value: number }
  | { kind: "bool"; value: boolean }
  | { kind: "string"; value: string }
  /** An integer input that was exported as dynamic looks the same, and takes any integer. */
  | { kind: "none"; value: null };

export interface Signature {
  name: string;
  /** Nested Python arguments are flattened, depth first. */
  inputs: readonly ValueInfo[];
  /** Inputs that the model mutates come first. */
  outputs: readonly ValueInfo[];
  /** The operators outside delegates, such as `aten::add.out`. */
  operators: readonly string[];
  /** The backends that parts of it are delegated to. */
  backends: readonly string[];
  /** The tensors that must come from a `.ptd` file. Delegates may ask for more. */
  externalKeys: readonly string[];
  /** The bytes that its tensors need. Packed weights come on top. */
  bytesNeeded: number;
}

/** @internal */
export type Encoded =
  | { kind: "tensor"; dtype: DType; shape: number[]; address: number; length: number }
  | { kind: "int" | "double" | "bool" | "string" | "none"; value: string };

function parse(kind: string, text: string): Output {
  if (kind === "int") return BigInt(text);
  if (kind === "double") return Number(text);
  return kind === "bool" ? text === "true" : kind === "string" ? text : null;
}

/** @internal */
export function parseSignature(encoded: Record<"inputs" | "outputs", Encoded[]>): Signature {
  const info = (item: Encoded) =>
    item.kind === "tensor" ? item : { ...item, value: parse(item.kind, item.value) };
  return {
    ...encoded,
    inputs: encoded.inputs.map(info),
    outputs: encoded.outputs.map(info),
  } as unknown as Signature;
}

/** @internal */
export function decodeOutput(output: Encoded, engine: Engine): Output {
  if (output.kind !== "tensor") return parse(output.kind, output.value);
  const { dtype, shape, address, length } = output;
  const bytes = length > 0 ? engine.view(address, length).slice() : new Uint8Array();
  return { dtype, shape, data: arrayOver(dtype, bytes.buffer) } as Tensor;
}

/** @internal */
export function encodeInputs({ name, inputs: infos }: Signature, given: Input[]) {
  if (given.length !== infos.length) {
    const wanted = `${infos.length} input${infos.length === 1 ? "" : "s"}`;
    invalid(`\`${name}\` takes ${wanted}, each an argument of its own, but was given ${given.length}`);
  }
  const parts: Uint8Array[] = [];
  const inputs = infos.map((info, index) => {
    const [input, what] = [given[index], `input ${index} of \`${name}\``];
    if (info.kind !== "tensor") return encodeScalar(input, info, what);
    const { shape, bytes } = encodeTensor(input, info, what);
    parts.push(bytes);
    return { kind: "tensor", dtype: info.dtype, shape };
  });
  return { inputs, parts };
}

function encodeScalar(input: Input, info: ValueInfo, what: string) {
  if (input === null) return { kind: "none" };
  if (typeof input === "string") return { kind: "string", value: input };
  if (typeof input === "boolean") return { kind: "bool", value: String(input) };
  if (typeof input !== "number" && typeof input !== "bigint") {
    invalid(
      `${what} must be ${info.kind === "none" ? "null or an integer" : info.kind}, not ${className(input)}`,
    );
  }
  const isInt = info.kind !== "double" && (typeof input === "bigint" || Number.isSafeInteger(input));
  return { kind: isInt ? "int" : "double", value: String(input) };
}

function encodeTensor(input: Input, info: ValueInfo & { kind: "tensor" }, what: string) {
  const isBare = ArrayBuffer.isView(input) || Array.isArray(input);
  const tensor = (isBare ? { data: input } : input) as {
    data?: unknown;
    shape?: number[];
    dtype?: string;
  } | null;
  if (tensor?.data === undefined) {
    invalid(
      `${what} must be a ${info.dtype} tensor, as { data, shape } or as an array, not ${className(input)}`,
    );
  }
  const { dtype = info.dtype, shape = info.shape } = tensor;
  if (dtype !== info.dtype) invalid(`${what} is ${String(dtype)}, but must be ${info.dtype}`);
  if (!Array.isArray(shape) || !Array.from(shape).every((size) => Number.isSafeInteger(size) && size >= 0)) {
    invalid(`the shape of ${what} must be an array of whole numbers, such as [${info.shape.join(", ")}]`);
  }
  const data = elements(info.dtype, tensor.data, what);
  const count = shape.reduce((product, size) => product * size, dtype.startsWith("complex") ? 2 : 1);
  if (data.length !== count) {
    const cure = info.dynamic && !tensor.shape ? "; for a smaller tensor, give { data, shape }" : "";
    invalid(`${what} has ${data.length} elements, but the shape [${shape.join(", ")}] takes ${count}${cure}`);
  }
  return { shape, bytes: bytesOf(data) };
}
