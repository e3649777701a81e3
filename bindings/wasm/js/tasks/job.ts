// Drives a request a step at a time, and lets the event loop run between steps.

import type { Engine } from "../engine.js";
import { PteronError } from "../error.js";
import { type Chunks, floatBytes } from "./media.js";

/** Sees the tokens so far and the next one's logits, which it may change. */
export type LogitsHook = (tokens: Uint32Array, logits: Float32Array) => void;

/** What every request takes. */
export interface Control {
  /** Aborting it makes the request fail as `Cancelled`. */
  signal?: AbortSignal;
  /** Gets the share of the work that is done, from 0 to 1, where the whole is known. */
  onProgress?: (share: number) => void;
}

/** @internal */
export interface Request {
  fields: object;
  parts?: Uint8Array[];
  chunks?: Chunks;
  onLogits?: LogitsHook;
}

type Span = [address: number, bytes: number];
/** @internal */
export type Formats = { json: string; srt: string; vtt: string };

/** The most milliseconds of steps between turns of the event loop. */
const SLICE = 12;

/** A timer would do, but browsers slow those down. */
function breathe(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(0);
  });
}

/** @internal */
export class Runner {
  #cancellations = 0;
  #lastBreath = 0;
  /** Settles when the steps towards an earlier piece have ended. Steps that alternated would undo each other. */
  #turn: Promise<unknown> = Promise.resolve();

  constructor(readonly engine: Engine) {}

  ask<T>(then: string, fields: object = {}, parts?: Uint8Array[], take?: (value: T) => T): Promise<T> {
    return this.engine.askInTurn({ ...fields, do: "task", then }, parts, take);
  }

  cancel(): void {
    this.#cancellations++;
  }

  /** Yields a request's pieces, and gives `onEnd` its result. */
  run<T>(
    prepare: () => Promise<Request>,
    control: Control,
    onEnd?: (formats: Formats) => void,
  ): AsyncGenerator<T> {
    const before = this.#cancellations;
    const check = () => {
      if (control.signal?.aborted || this.#cancellations !== before) {
        throw new PteronError("Cancelled", "the request was cancelled", { cause: control.signal?.reason });
      }
    };
    return this.#pieces(prepare, check, control, onEnd);
  }

  async *#pieces<T>(
    prepare: () => Promise<Request>,
    check: () => void,
    { onProgress }: Control,
    onEnd?: (formats: Formats) => void,
  ): AsyncGenerator<T> {
    const { fields, parts, chunks = [], onLogits } = await prepare();
    const handle = await this.ask<number>("start", { ...fields, hasHook: onLogits !== undefined }, parts);
    const samples = (async function* () {
      yield* chunks;
    })();
    const copy = (span: Span) => this.engine.view(...span).slice().buffer;
    // What a reply points to lasts only until the next request.
    const keep = (step: { kind: string; value: unknown; progress: number | null }) => {
      if (step.kind === "vector") step.value = new Float32Array(copy(step.value as Span));
      if (step.kind === "logits") step.value = (step.value as Span[]).map(copy);
      return step;
    };
    const advance = async () => {
      for (;;) {
        if (performance.now() - this.#lastBreath > SLICE) {
          await breathe();
          this.#lastBreath = performance.now();
        }
        check();
        const step = await this.ask("step", { handle }, [], keep);
        if (step.progress !== null) onProgress?.(step.progress);
        if (step.kind !== "pending") return step;
      }
    };
    try {
      for (;;) {
        const mine = this.#turn.then(advance);
        this.#turn = mine.catch(() => {});
        const { kind, value } = await mine;
        if (kind === "done") return onEnd?.(value as Formats);
        if (kind === "logits") {
          const [tokens, logits] = value as ArrayBuffer[];
          onLogits?.(new Uint32Array(tokens), new Float32Array(logits));
          await this.ask("logits", { handle }, [new Uint8Array(logits)]);
        } else if (kind === "needsSamples") {
          const next = await samples.next();
          await this.ask("feed", { handle }, next.done ? [] : [floatBytes(next.value)]);
        } else {
          yield value as T;
        }
      }
    } finally {
      if (this.engine.isRunning) await this.ask("free", { handle });
      await samples.return();
    }
  }
}

/** The pieces of a result, as they come. No work is done but while one is asked for, and leaving a loop ends it. */
export abstract class Stream<T> implements AsyncIterable<T> {
  readonly #pieces: AsyncGenerator<T>;
  #formats: Formats | undefined;

  /** @internal */
  constructor(runner: Runner, prepare: () => Promise<Request>, control: Control) {
    this.#pieces = runner.run(prepare, control, (formats) => (this.#formats = formats));
  }

  [Symbol.asyncIterator](): AsyncIterator<T> {
    return this.#pieces;
  }

  /** @internal */
  protected async finish(): Promise<Formats> {
    while (!(await this.#pieces.next()).done);
    if (this.#formats) return this.#formats;
    throw new PteronError("Cancelled", "this request ended early, and has no result; start another");
  }

  /** Does the rest of the work, and gives all the text. */
  async text(): Promise<string> {
    return JSON.parse((await this.finish()).json).text;
  }
}
