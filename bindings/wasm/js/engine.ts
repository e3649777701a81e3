// An instance of the WebAssembly module, and the protocol of `src/lib.rs`.

import { type ErrorKind, invalid, PteronError, reason } from "./error.js";
import { read, type Source } from "./source.js";

interface Exports {
  memory: WebAssembly.Memory;
  reserve(length: number): number;
  answer(): number;
  reply(): number;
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

  private constructor(exports: Exports) {
    this.#exports = exports;
  }

  static async start(wasm?: Source | WebAssembly.Module): Promise<Engine> {
    const module = await moduleOf(wasm ?? new URL("./pteron.wasm", import.meta.url));
    if (!WebAssembly.Module.exports(module).some(({ name }) => name === "answer")) {
      invalid("the `wasm` option is not this package's pteron.wasm");
    }
    try {
      const randomise = (address: number, length: number) =>
        crypto.getRandomValues(engine.view(address >>> 0, length));
      const { exports } = await WebAssembly.instantiate(module, {
        host: { milliseconds: () => origin + performance.now(), randomise },
      });
      const engine: Engine = new Engine(exports as unknown as Exports);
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
    const length = this.#guard(exports.answer);
    const reply: { value: T; kind?: ErrorKind; error: string } = JSON.parse(
      decoder.decode(this.view(this.#guard(exports.reply), length)),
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
    this.#exports = undefined;
  }

  /** Calls an export, whose result is unsigned. After a trap nothing in the instance can be trusted. */
  #guard(call: () => number): number {
    try {
      return call() >>> 0;
    } catch (cause) {
      const used = `with ${Math.round(this.memoryBytes / 2 ** 20)} MiB in use`;
      const message = `WebAssembly trapped (${reason(cause)}) ${used}; load the program again`;
      this.#whyGone = () => new PteronError("Crashed", message, { cause });
      this.stop();
      throw this.#whyGone();
    }
  }
}
