// An instance of the WebAssembly module, and the protocol of `src/lib.rs`.

import { type ErrorKind, invalid, PteronError, reason } from "./error.js";
import { read, type Source } from "./source.js";

interface Exports {
  memory: WebAssembly.Memory;
  reserve(length: number): number;
  answer(): number;
  reply(): number;
}

/**
 * What the module for WebGPU needs besides.
 * @internal
 */
export interface Extension {
  imports: WebAssembly.Imports;
  host: WebAssembly.ModuleImports;
  connect(exports: WebAssembly.Exports): void;
  /** Wraps an export so that the module may be suspended in it. */
  promising(call: () => number): () => Promise<number>;
}

/** Rust's largest allocation on a 32-bit target. */
const LARGEST_PART = 2 ** 31 - 1;
const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];
/** By URL. Compiled code is shared by all instances, and gets faster as any of them runs. */
const modules = new Map<string, Promise<WebAssembly.Module>>();

function moduleOf(source: Source | WebAssembly.Module): Promise<WebAssembly.Module> {
  if (source instanceof WebAssembly.Module) return Promise.resolve(source);
  if (typeof source !== "string" && !(source instanceof URL)) return compile(source as Source);
  const key = String(source);
  let module = modules.get(key);
  if (!module) {
    modules.set(key, (module = compile(source)));
    module.catch(() => modules.delete(key));
  }
  return module;
}

async function compile(source: Source): Promise<WebAssembly.Module> {
  const { name, bytes } = await read(source, "pteron.wasm");
  if (decoder.decode(bytes.slice(0, 4)) !== "\0asm") {
    throw new PteronError(
      "Io",
      `${name} is not WebAssembly; serve pteron.wasm there, or pass the \`wasm\` option`,
    );
  }
  try {
    return await WebAssembly.compile(bytes as BufferSource);
  } catch (cause) {
    const needs = "it needs WebAssembly SIMD, and 'wasm-unsafe-eval' under a content security policy";
    throw new PteronError("Unsupported", `cannot compile ${name} (${needs}): ${reason(cause)}`, { cause });
  }
}

/** Milliseconds since 1970 on the local clock, from which a chat template gets the date. It never goes back. */
const origin = performance.timeOrigin - 60_000 * new Date().getTimezoneOffset();

/** The cures that the runtime names, as they are from JavaScript. */
const CURES: [RegExp, string][] = [
  [/with --data \(in code, `with_data`\)/, "as `data`"],
  [
    /add a kernel for each with `Registry::add_kernel`, or from a plugin/,
    "export the model without custom operators",
  ],
  [/add each backend with `Registry::add_backend`, or from a plugin/, "export the model for XNNPACK"],
  [/--max-memory \(in code, `max_memory`\)|--max-memory|`max_memory`/g, "`maxMemory`"],
  [/`pteron \w+` \(in code, (.*?)\)/, "$1"],
];

/** Each program has its own: memory never shrinks, so dropping the instance is the only way to give it back. */
export class Engine {
  #exports: Exports | undefined;
  #whyGone = () => new PteronError("InvalidInput", "this program has been freed; load it again");

  /** Answers a request, if the module may be suspended meanwhile. */
  #answerLater: (() => Promise<number>) | undefined;
  /** Settles when the requests so far have ended. */
  #turn: Promise<unknown> = Promise.resolve();

  private constructor(exports: Exports, extension?: Extension) {
    this.#exports = exports;
    this.#answerLater = extension?.promising(exports.answer);
  }

  static async start(wasm?: Source | WebAssembly.Module, extension?: Extension): Promise<Engine> {
    const module = await moduleOf(wasm ?? new URL("./pteron.wasm", import.meta.url));
    if (!WebAssembly.Module.exports(module).some(({ name }) => name === "answer")) {
      invalid("the `wasm` option is not this package's pteron.wasm");
    }
    try {
      const randomise = (address: number, length: number) =>
        crypto.getRandomValues(engine.view(address >>> 0, length));
      const { exports } = await WebAssembly.instantiate(module, {
        ...extension?.imports,
        host: { milliseconds: () => origin + performance.now(), randomise, ...extension?.host },
      });
      extension?.connect(exports);
      const engine: Engine = new Engine(exports as unknown as Exports, extension);
      return engine;
    } catch (cause) {
      throw new PteronError("Limit", `cannot start another program (${reason(cause)}); free some`, { cause });
    }
  }

  get isRunning(): boolean {
    return this.#exports !== undefined;
  }

  get memoryBytes(): number {
    return this.#exports?.memory.buffer.byteLength ?? 0;
  }

  ask<T>(request: object, parts: Uint8Array[] = []): T {
    return this.#receive(this.#guard(this.#send(request, parts).answer));
  }

  /** The only way to ask a module that may be suspended. `take` sees the reply while what it points to lasts. */
  askInTurn<T, R = T>(
    request: object,
    parts: Uint8Array[] = [],
    take = (value: T) => value as unknown as R,
  ): Promise<R> {
    const mine = this.#turn.then(async () => {
      const { answer } = this.#send(request, parts);
      const length = await (this.#answerLater?.().catch((cause) => this.#crash(cause)) ??
        this.#guard(answer));
      return take(this.#receive(length));
    });
    this.#turn = mine.catch(() => {});
    return mine;
  }

  /** Frees what a handle names: at once, unless the module may be in the middle of a request. */
  release(handle: number): void {
    if (this.#answerLater) this.askInTurn({ do: "free", handle }).catch(() => {});
    else if (this.isRunning) this.ask({ do: "free", handle });
  }

  /** The collector would take its time over memory on the GPU, so the module is first told to drop everything. */
  async stopInTurn(): Promise<void> {
    if (this.#answerLater) await this.askInTurn({ do: "close" }, [], () => this.stop()).catch(() => {});
    else this.stop();
  }

  #send(request: object, parts: Uint8Array[]): Exports {
    const exports = this.#exports;
    if (!exports) throw this.#whyGone();
    for (const part of [...parts, encoder.encode(JSON.stringify(request))]) {
      const address = this.#guard(() => exports.reserve(Math.min(part.length, LARGEST_PART)));
      if (address === 0) {
        const limit = "WebAssembly has 4 GiB in all, and 2 GiB for one file or tensor";
        throw new PteronError("Limit", `there is no room for ${part.length} more bytes: ${limit}`);
      }
      if (part.length > 0) this.view(address, part.length).set(part);
    }
    return exports;
  }

  #receive<T>(length: number): T {
    const reply: { value: T; kind?: ErrorKind; error: string } = JSON.parse(
      decoder.decode(this.view(this.#guard(this.#exports!.reply), length)),
    );
    if (reply.kind) {
      throw new PteronError(
        reply.kind,
        CURES.reduce((text, cure) => text.replace(...cure), reply.error),
      );
    }
    return reply.value;
  }

  /** It is valid until the next request. */
  view(address: number, length: number): Uint8Array<ArrayBuffer> {
    return new Uint8Array(this.#exports!.memory.buffer, address, length);
  }

  stop(): void {
    this.#exports = this.#answerLater = undefined;
  }

  /** Calls an export, whose result is unsigned. After a trap nothing in the instance can be trusted. */
  #guard(call: () => number): number {
    try {
      return call() >>> 0;
    } catch (cause) {
      this.#crash(cause);
    }
  }

  #crash(cause: unknown): never {
    const used = `with ${Math.round(this.memoryBytes / 2 ** 20)} MiB in use`;
    const message = `WebAssembly trapped (${reason(cause)}) ${used}; load the program again`;
    this.#whyGone = () => new PteronError("Crashed", message, { cause });
    this.stop();
    throw this.#whyGone();
  }
}
