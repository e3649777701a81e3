/** What sort of thing went wrong. Later versions may add kinds. */
export type ErrorKind =
  /** A file could not be fetched or read. */
  | "Io"
  /** The program or a data file is foreign, truncated or inconsistent. */
  | "InvalidFile"
  /** There is no such method, or a weight is in a data file that was not given. */
  | "NotFound"
  /** The file needs an operator or a backend that is not here, or the engine lacks WebAssembly SIMD. */
  | "Unsupported"
  /** The inputs or options do not fit, or the object has been freed. */
  | "InvalidInput"
  /** An operator cannot compute a result from its arguments. */
  | "Execution"
  /** Memory ran out, or a limit was reached. */
  | "Limit"
  /** A request of a `Model` was cancelled. */
  | "Cancelled"
  /** WebAssembly trapped. That program must be loaded again; others are not affected. */
  | "Crashed";

/** Everything that this package throws. The message names the cause. */
export class PteronError extends Error {
  override readonly name = "PteronError";
  readonly kind: ErrorKind;

  constructor(kind: ErrorKind, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.kind = kind;
  }
}

export function invalid(message: string): never {
  throw new PteronError("InvalidInput", message);
}

export function reason(cause: unknown): string {
  return cause instanceof Error ? cause.message : String(cause);
}

/** A class's name that holds across realms, such as `Float32Array`. */
export function className(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

/** Refuses unknown keys, so that a misspelt limit does not go unenforced. */
export function checkKeys(options: unknown, known: string[]): void {
  if (className(options) !== "Object") invalid(`options must be an object, not ${className(options)}`);
  const unknown = Object.keys(options as object).find((key) => !known.includes(key));
  if (unknown !== undefined)
    invalid(`there is no option \`${unknown}\`; the options are ${known.join(", ")}`);
}
