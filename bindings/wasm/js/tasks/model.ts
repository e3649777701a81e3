import { Engine } from "../engine.js";
import { checkKeys, className, invalid } from "../error.js";
import { checkDeviceOptions, type DeviceOptions, startWithGpu } from "../gpu/start.js";
import type { MethodOptions } from "../method.js";
import { read, type Source } from "../source.js";
import { type Folder, readFolder } from "./folder.js";
import { type Control, type Request, Runner, Stream } from "./job.js";
import { type Audio, describeAudio, describePicture, type Picture } from "./media.js";
import type {
  Class,
  GenerateSettings,
  Message,
  Reply,
  Segment,
  Task,
  TranscribeSettings,
  Transcript,
} from "./types.js";

export interface ModelOptions extends MethodOptions, DeviceOptions {
  /** The `.ptd` files of a model on a server, whose folder cannot be listed. */
  data?: Source | readonly Source[];
  /** Where `pteron-tasks.wasm` is, or for a GPU `pteron-gpu.wasm`, if not beside this package's JavaScript. */
  wasm?: Source | WebAssembly.Module;
}

function renamed(fields: object, from: RegExp, to: (found: string) => string): object {
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [name.replace(from, to), value]));
}

/** The settings as the module reads and checks them. */
function settingsJson(settings: object): string {
  const wrong = Object.entries(settings).find(
    ([, value]) => /Function|RegExp/.test(className(value)) || Number.isNaN(value),
  );
  if (wrong)
    invalid(
      `the setting \`${wrong[0]}\` cannot be ${String(wrong[1]).slice(0, 40)}; give a string or a number`,
    );
  return JSON.stringify(renamed(settings, /[A-Z]/g, (letter) => `_${letter.toLowerCase()}`));
}

const parseResult = <T>(json: string) =>
  renamed(JSON.parse(json), /_./g, (pair) => pair[1].toUpperCase()) as T;

/** The pieces of a text. */
export class Generation extends Stream<string> {
  /** Generates the rest, and gives all of it. */
  async reply(): Promise<Reply> {
    return parseResult((await this.finish()).json);
  }
}

/** The segments of a recording. Each method first transcribes the rest. */
export class Transcription extends Stream<Segment> {
  async transcript(): Promise<Transcript> {
    return parseResult((await this.finish()).json);
  }

  async srt(): Promise<string> {
    return (await this.finish()).srt;
  }

  async vtt(): Promise<string> {
    return (await this.finish()).vtt;
  }
}

/** A program with Hugging Face's files for it. It has a WebAssembly memory of its own. */
export class Model {
  /** Which of the four it does, as its signatures tell. */
  readonly task: Task;
  readonly #runner: Runner;

  private constructor(runner: Runner, task: Task) {
    this.#runner = runner;
    this.task = task;
  }

  static async open(folder: Folder, options: ModelOptions = {}): Promise<Model> {
    const { data = [], wasm, ...loading } = options;
    const { device = "cpu" } = checkDeviceOptions(loading);
    const runner = new Runner(
      await (device === "cpu"
        ? Engine.start(wasm ?? new URL("../pteron-tasks.wasm", import.meta.url))
        : startWithGpu(wasm)),
    );
    const files = await readFolder(folder, await runner.ask("files"));
    for (const [index, source] of ([data].flat() as Source[]).entries()) {
      files.push([`data ${index}.ptd`, (await read(source, `data file ${index}`)).bytes]);
    }
    const request = { files: files.map(([name]) => name), options: loading };
    return new Model(
      runner,
      await runner.ask(
        "open",
        request,
        files.map(([, bytes]) => bytes),
      ),
    );
  }

  /** Continues a text, or writes the assistant's next turn after some messages. */
  generate(prompt: string | readonly Message[], settings: GenerateSettings = {}): Generation {
    const { signal, onProgress, onLogits, images = [], audio = [], ...rest } = settings;
    const body =
      typeof prompt === "string"
        ? { text: wellFormed(prompt) }
        : { messages: JSON.stringify(prompt ?? null, tidy) };
    const fields = { task: "generate", ...body, settings: settingsJson(rest) };
    const prepare = async (): Promise<Request> => {
      const seen = await Promise.all([images].flat().map(describePicture));
      const heard = await Promise.all([audio].flat().map(describeAudio));
      const media = { images: seen.map(({ info }) => info), audio: heard.map(({ info }) => info) };
      return {
        fields: { ...fields, ...media },
        parts: [...seen, ...heard].map(({ bytes }) => bytes),
        onLogits,
      };
    };
    return new Generation(this.#runner, prepare, { signal, onProgress });
  }

  /** Writes down what is said. */
  transcribe(audio: Audio, settings: TranscribeSettings = {}): Transcription {
    const { signal, onProgress, ...rest } = settings;
    const json = settingsJson(rest);
    const prepare = async (): Promise<Request> => {
      const { info, bytes, chunks } = await describeAudio(audio);
      return { fields: { task: "transcribe", audio: info, settings: json }, parts: [bytes], chunks };
    };
    return new Transcription(this.#runner, prepare, { signal, onProgress });
  }

  /** A vector for each text. A text that is too long is cut. */
  async embed(texts: readonly string[], control: Control = {}): Promise<Float32Array[]> {
    if (!Array.isArray(texts) || texts.some((text) => typeof text !== "string"))
      invalid("give an array of strings");
    checkKeys(control, ["signal", "onProgress"]);
    return this.#all(async () => ({ fields: { task: "embed", texts: texts.map(wellFormed) } }), control);
  }

  /** The `top` likeliest classes, five by default, best first. */
  async classify(picture: Picture, settings: Control & { top?: number } = {}): Promise<Class[]> {
    checkKeys(settings, ["top", "signal", "onProgress"]);
    const prepare = async () => {
      const { info, bytes } = await describePicture(picture);
      return { fields: { task: "classify", picture: info, top: settings.top }, parts: [bytes] };
    };
    const classes = await this.#all<Omit<Class, "index"> & { class: number }>(prepare, settings);
    return classes.map(({ class: index, ...rest }) => ({ index, ...rest }));
  }

  async #all<T>(prepare: () => Promise<Request>, control: Control): Promise<T[]> {
    const pieces = [];
    for await (const piece of this.#runner.run<T>(prepare, control)) pieces.push(piece);
    return pieces;
  }

  /** Makes each request so far fail soon, as `Cancelled`. Later ones are not affected. */
  cancel(): void {
    this.#runner.cancel();
  }

  /** Gives up its memory. */
  free(): void {
    void this.#runner.engine.stopInTurn();
  }
}

/** A string that was cut inside a character has half a pair, which JSON's readers refuse. */
function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, "\uFFFD");
}

function tidy(_: string, value: unknown): unknown {
  return typeof value === "string" ? wellFormed(value) : value;
}
