import { className, invalid } from "./error.js";
import { fromBits, isHalf, toBits } from "./half.js";

/** The array that holds each dtype. Small floats are their bits, and a complex number is two elements. */
export interface TensorData {
  float32: Float32Array;
  float64: Float64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
  complex32: Uint16Array;
  complex64: Float32Array;
  complex128: Float64Array;
  qint8: Int8Array;
  qint32: Int32Array;
  quint8: Uint8Array;
  quint4x2: Uint8Array;
  quint2x4: Uint8Array;
  bits16: Uint16Array;
  float8_e5m2: Uint8Array;
  float8_e4m3fn: Uint8Array;
  float8_e5m2fnuz: Uint8Array;
  float8_e4m3fnuz: Uint8Array;
}

/** PyTorch's name for the type of a tensor's elements. */
export type DType = keyof TensorData;

/** A dense tensor in row-major order. It is a plain object, so it can be posted to a worker. */
export type Tensor<D extends DType = DType> = {
  [T in D]: { dtype: T; shape: number[]; data: TensorData[T] };
}[D];

type AnyArray = TensorData[DType];
type Holder<A> = { new (source: number | ArrayBuffer): A; name: string };

const ARRAYS: { [D in DType]: Holder<TensorData[D]> } = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  complex32: Uint16Array,
  complex64: Float32Array,
  complex128: Float64Array,
  qint8: Int8Array,
  qint32: Int32Array,
  quint8: Uint8Array,
  quint4x2: Uint8Array,
  quint2x4: Uint8Array,
  bits16: Uint16Array,
  float8_e5m2: Uint8Array,
  float8_e4m3fn: Uint8Array,
  float8_e5m2fnuz: Uint8Array,
  float8_e4m3fnuz: Uint8Array,
};

/** The dtype of each entry of a tensor's array. */
function partOf(dtype: DType): DType {
  return dtype === "complex32" ? "float16" : dtype;
}

/** A tensor's elements as numbers, with float16 and bfloat16 decoded. Integers beyond 2^53 are rounded. */
export function toNumbers({ dtype, data }: Tensor): Float64Array {
  if (dtype.startsWith("float8")) invalid(`${dtype} cannot be decoded here; convert it in the model`);
  const part = partOf(dtype);
  const decode = isHalf(part) ? (bits: unknown) => fromBits(part, bits as number) : Number;
  return Float64Array.from(data as ArrayLike<unknown>, decode);
}

/** @internal */
export function arrayOver(dtype: DType, buffer: ArrayBuffer): AnyArray {
  return new ARRAYS[dtype](buffer);
}

/**
 * Checks that a typed array is the dtype's own, or converts a plain one. `what` names it in errors.
 * @internal
 */
export function elements(dtype: DType, data: unknown, what: string): AnyArray {
  const [holder, part] = [ARRAYS[dtype], partOf(dtype)];
  // Canvas pixels, and half floats where the engine has them, are the same bytes.
  const twin = part === "float16" ? "Float16Array" : dtype === "uint8" ? "Uint8ClampedArray" : holder.name;
  if ([holder.name, twin].includes(className(data))) return data as AnyArray;
  if (!Array.isArray(data) || dtype.startsWith("float8")) {
    invalid(`${what} is ${dtype}, which takes ${holder.name}, but was given ${className(data)}`);
  }
  const [array, isFloat] = [new holder(data.length), /float|complex/.test(dtype)];
  for (let index = 0; index < data.length; index++) {
    const value: unknown = data[index];
    let fits = typeof value === "number" || typeof value === "bigint" || typeof value === "boolean";
    if (fits && isFloat) {
      array[index] = isHalf(part) ? toBits(part, Number(value)) : Number(value);
    } else if ((fits &&= Number.isInteger(Number(value)))) {
      const integer = BigInt(value as number);
      array[index] = holder.name.startsWith("Big") ? integer : Number(integer);
      fits = BigInt(array[index]) === integer && (dtype !== "bool" || integer < 2n);
    }
    if (!fits) {
      const shown = typeof value === "number" || typeof value === "bigint" ? value : className(value);
      invalid(
        `element ${index} of ${what} is ${shown}, which ${dtype} cannot hold; give a flat array of ${dtype} values`,
      );
    }
  }
  return array;
}
