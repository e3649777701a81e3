// The counterparts of `Program`, `Method` and `MethodGroup` whose calls give promises.

import type { Engine } from "../engine.js";
import { checkKeys, invalid, PteronError } from "../error.js";
import { Handle, type MethodOptions, Snapshot } from "../method.js";
import { chooseMethod, type LoadOptions, readFiles } from "../program.js";
import type { Source } from "../source.js";
import {
  decodeOutput,
  type Encoded,
  encodeInputs,
  type Input,
  type Output,
  parseSignature,
  type Signature,
} from "../values.js";
import { checkDeviceOptions, type DeviceOptions, startWithGpu } from "./start.js";

export interface GpuMethodOptions extends MethodOptions, DeviceOptions {}

/** Reads and verifies a `.pte` program. The `wasm` option names `pteron-gpu.wasm`. */
export async function load(source: Source, options: LoadOptions = {}): Promise<Program> {
  checkKeys(options, ["data", "wasm"]);
  const [engine, { request, contents }] = await Promise.all([
    startWithGpu(options.wasm),
    readFiles(source, options),
  ]);
  return new Program(engine, await engine.askInTurn(request, contents));
}

/** A verified program. Its calls, and those of its methods, are done one after another. */
export class Program {
  /** In the file's order. */
  readonly methodNames: readonly string[];
  readonly #engine: Engine;

  /** @internal */
  constructor(engine: Engine, methodNames: string[]) {
    this.#engine = engine;
    this.methodNames = Object.freeze(methodNames);
  }

  /** What a method takes, gives and needs. */
  async signature(name?: string): Promise<Signature> {
    return parseSignature(
      await this.#engine.askInTurn({ do: "signature", name: chooseMethod(this.methodNames, name) }),
    );
  }

  /** Loads a method: by default `forward`, or the only one. As everywhere, the default device is the CPU. */
  async method(name?: string, options: GpuMethodOptions = {}): Promise<Method> {
    const signature = await this.signature(name);
    const request = { do: "method", name: signature.name, options: checkDeviceOptions(options) };
    return new Method(new Handle(this.#engine, await this.#engine.askInTurn(request)), signature);
  }

  /** Loads methods that were exported with `share_mutable_buffers`, over one copy of those buffers. */
  async methodGroup(names: readonly string[], options: GpuMethodOptions = {}): Promise<MethodGroup> {
    if (!Array.isArray(names)) invalid("a group takes an array of method names");
    const signatures = await Promise.all(names.map((name) => this.signature(name)));
    const request = {
      do: "group",
      names: signatures.map(({ name }) => name),
      options: checkDeviceOptions(options),
    };
    return new MethodGroup(new Handle(this.#engine, await this.#engine.askInTurn(request)), signatures);
  }

  /** Gives up its memory, on the GPU too, once the calls so far have ended. */
  free(): Promise<void> {
    return this.#engine.stopInTurn();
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
  async reset(): Promise<void> {
    await this.#ask({ do: "reset" });
  }

  /** Whether the last run changed the state, and so may affect the next. */
  get changedState(): Promise<boolean> {
    return this.#ask({ do: "changed" });
  }

  /** Copies the state. */
  async snapshot(): Promise<Snapshot> {
    const { handle, bytes } = await this.#ask<{ handle: number; bytes: number }>({ do: "snapshot" });
    return new Snapshot(new Handle(this.handle.engine, handle), bytes);
  }

  /** Goes back to a snapshot of this, or of another instance of it from the same {@link Program}. */
  async restore(snapshot: Snapshot): Promise<void> {
    if (snapshot?.handle?.engine !== this.handle.engine) invalid("that is not a snapshot from this program");
    await this.#ask({ do: "restore", snapshot: snapshot.handle.id });
  }

  /** Makes its room available once the calls so far have ended, rather than when it is collected. */
  free(): void {
    this.handle.free();
  }

  /** @internal */
  protected async runAs(signature: Signature, given: Input[]): Promise<Output[]> {
    const [{ inputs, parts }, { engine, id }] = [encodeInputs(signature, given), this.handle];
    const decode = (outputs: Encoded[]) => outputs.map((output) => decodeOutput(output, engine));
    // The inputs are copied, since the caller may change them before this run's turn comes.
    const copies = parts.map((part) => part.slice());
    return engine.askInTurn({ do: "run", name: signature.name, inputs, handle: id }, copies, decode);
  }

  #ask<T>(request: object): Promise<T> {
    return this.handle.engine.askInTurn({ ...request, handle: this.handle.id });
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

  /** The thread is free while the GPU works. The outputs are copies, in row-major order. */
  run(...inputs: Input[]): Promise<Output[]> {
    return this.runAs(this.signature, inputs);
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
  async run(method: string, ...inputs: Input[]): Promise<Output[]> {
    const signature = this.signatures.find(({ name }) => name === method);
    if (signature) return this.runAs(signature, inputs);
    const names = this.signatures.map(({ name }) => name).join(", ");
    throw new PteronError("NotFound", `the group has no method \`${String(method)}\`; it has ${names}`);
  }
}
