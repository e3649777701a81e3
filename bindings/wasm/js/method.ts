import type { Engine } from "./engine.js";
import { checkKeys, invalid, PteronError } from "./error.js";
import {
  decodeOutput,
  type Encoded,
  encodeInputs,
  type Input,
  type Output,
  type Signature,
} from "./values.js";

export interface MethodOptions {
  /** Whether to fuse and reorder the method's work at load. True by default. */
  optimize?: boolean;
  /** Where random operators start. The same seed gives the same numbers. */
  seed?: number;
  /** The most bytes for the method's tensors, packed weights and scratch memory together. */
  maxMemory?: number;
  /** The most milliseconds that one run may take. It is checked between steps. */
  timeout?: number;
}

/** @internal */
export function checkOptions(options: MethodOptions): MethodOptions {
  checkKeys(options, ["optimize", "seed", "maxMemory", "timeout"]);
  const { optimize = true, timeout = 0 } = options;
  if (typeof optimize !== "boolean") invalid("`optimize` must be true or false");
  if (typeof timeout !== "number" || !(timeout >= 0)) invalid("`timeout` must be a number of milliseconds");
  for (const key of ["seed", "maxMemory"] as const) {
    const value = options[key] ?? 0;
    if (!Number.isSafeInteger(value) || value < 0) invalid(`\`${key}\` must be a whole number, 0 or more`);
  }
  return options;
}

function release([engine, handle]: [Engine, number]): void {
  engine.release(handle);
}

const forgotten = new FinalizationRegistry(release);

/**
 * Something that lives in an engine until it is freed or collected.
 * @internal
 */
export class Handle {
  constructor(
    readonly engine: Engine,
    readonly id: number,
  ) {
    forgotten.register(this, [engine, id], this);
  }

  ask<T>(request: object, parts?: Uint8Array[]): T {
    return this.engine.ask({ ...request, handle: this.id }, parts);
  }

  run(signature: Signature, given: Input[]): Output[] {
    const { inputs, parts } = encodeInputs(signature, given);
    const outputs = this.ask<Encoded[]>({ do: "run", name: signature.name, inputs }, parts);
    return outputs.map((output) => decodeOutput(output, this.engine));
  }

  free(): void {
    forgotten.unregister(this);
    release([this.engine, this.id]);
  }
}

/** A copy of a method's state. It stays in its program's memory. */
export class Snapshot {
  readonly byteLength: number;
  /** @internal */
  readonly handle: Handle;

  /** @internal */
  constructor(handle: Handle, byteLength: number) {
    this.handle = handle;
    this.byteLength = byteLength;
  }

  /** Makes its room available to the program now, rather than when it is collected. */
  free(): void {
    this.handle.free();
  }
}

/** What has state that carries over from one run to the next, such as a KV cache. */
export abstract class Stateful {
  /** @internal */
  protected readonly handle: Handle;

  /** @internal */
  constructor(handle: Handle) {
    this.handle = handle;
  }

  /** Puts the state back to what it was after loading. */
  reset(): void {
    this.handle.ask({ do: "reset" });
  }

  /** Whether the last run changed the state, and so may affect the next. */
  get changedState(): boolean {
    return this.handle.ask({ do: "changed" });
  }

  /** Copies the state. */
  snapshot(): Snapshot {
    const { handle, bytes } = this.handle.ask<{ handle: number; bytes: number }>({ do: "snapshot" });
    return new Snapshot(new Handle(this.handle.engine, handle), bytes);
  }

  /** Goes back to a snapshot of this, or of another instance of it from the same {@link Program}. */
  restore(snapshot: Snapshot): void {
    if (snapshot?.handle?.engine !== this.handle.engine) invalid("that is not a snapshot from this program");
    this.handle.ask({ do: "restore", snapshot: snapshot.handle.id });
  }

  /** Makes its room available to the program now, rather than when it is collected. */
  free(): void {
    this.handle.free();
  }
}

/** One method of a program, with its own state. */
export class Method extends Stateful {
  readonly signature: Signature;

  /** @internal */
  constructor(handle: Handle, signature: Signature) {
    super(handle);
    this.signature = signature;
  }

  /** Runs it on the calling thread. The outputs are copies, in row-major order. */
  run(...inputs: Input[]): Output[] {
    return this.handle.run(this.signature, inputs);
  }
}

/** Methods that share their mutable buffers. */
export class MethodGroup extends Stateful {
  readonly signatures: readonly Signature[];

  /** @internal */
  constructor(handle: Handle, signatures: Signature[]) {
    super(handle);
    this.signatures = signatures;
  }

  /** Runs one of them, as {@link Method.run} does. */
  run(method: string, ...inputs: Input[]): Output[] {
    const signature = this.signatures.find(({ name }) => name === method);
    if (signature) return this.handle.run(signature, inputs);
    const names = this.signatures.map(({ name }) => name).join(", ");
    throw new PteronError("NotFound", `the group has no method \`${String(method)}\`; it has ${names}`);
  }
}
