import { Engine } from "./engine.js";
import { checkKeys, invalid } from "./error.js";
import { checkOptions, Handle, Method, MethodGroup, type MethodOptions } from "./method.js";
import { read, type Source } from "./source.js";
import { parseSignature, type Signature } from "./values.js";

export interface LoadOptions {
  /** The `.ptd` files that hold the program's weights, if it was exported with any. */
  data?: Source | readonly Source[];
  /** Where `pteron.wasm` is, if not beside this package's JavaScript. */
  wasm?: Source | WebAssembly.Module;
}

/** Reads and verifies a `.pte` program. Its bytes are copied, so they may be reused once this resolves. */
export async function load(source: Source, options: LoadOptions = {}): Promise<Program> {
  checkKeys(options, ["data", "wasm"]);
  const [engine, { request, contents }] = await Promise.all([
    Engine.start(options.wasm),
    readFiles(source, options),
  ]);
  return new Program(engine, engine.ask(request, contents));
}

/**
 * The request that opens a program, and its parts.
 * @internal
 */
export async function readFiles(
  source: Source,
  options: LoadOptions,
): Promise<{ request: object; contents: Uint8Array[] }> {
  const data = [options.data ?? []].flat() as Source[];
  const files = await Promise.all([
    read(source, "the program"),
    ...data.map((file, index) => read(file, `data file ${index}`)),
  ]);
  return {
    request: { do: "open", files: files.map(({ name }) => name) },
    contents: files.map(({ bytes }) => bytes),
  };
}

/** @internal */
export function chooseMethod(names: readonly string[], name: unknown): string {
  if (name === undefined) return names.length === 1 ? names[0] : "forward";
  return typeof name === "string" ? name : invalid(`a method's name is a string, such as "forward"`);
}

/** A verified program, from {@link load}. It has a WebAssembly memory of its own, which its methods share. */
export class Program {
  /** In the file's order. */
  readonly methodNames: readonly string[];
  readonly #engine: Engine;

  /** @internal */
  constructor(engine: Engine, methodNames: string[]) {
    this.#engine = engine;
    this.methodNames = Object.freeze(methodNames);
  }

  /** The size of its WebAssembly memory, which grows as needed and is given back only by {@link free}. */
  get memoryBytes(): number {
    return this.#engine.memoryBytes;
  }

  /** What a method takes, gives and needs. It works even if the method cannot be loaded. */
  signature(name?: string): Signature {
    return parseSignature(this.#engine.ask({ do: "signature", name: chooseMethod(this.methodNames, name) }));
  }

  /** Loads a method: by default `forward`, or the only one. Each call gives an instance with its own state. */
  method(name?: string, options: MethodOptions = {}): Method {
    const signature = this.signature(name);
    const request = { do: "method", name: signature.name, options: checkOptions(options) };
    return new Method(new Handle(this.#engine, this.#engine.ask(request)), signature);
  }

  /** Loads methods that were exported with `share_mutable_buffers`, over one copy of those buffers. */
  methodGroup(names: readonly string[], options: MethodOptions = {}): MethodGroup {
    if (!Array.isArray(names)) invalid("a group takes an array of method names");
    const signatures = names.map((name) => this.signature(name));
    const request = {
      do: "group",
      names: signatures.map(({ name }) => name),
      options: checkOptions(options),
    };
    return new MethodGroup(new Handle(this.#engine, this.#engine.ask(request)), signatures);
  }

  /** Gives up its memory, methods and snapshots, even if something still refers to them. Outputs stay valid. */
  free(): void {
    this.#engine.stop();
  }
}
