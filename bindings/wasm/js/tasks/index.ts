/**
 * Whole tasks, on a WebAssembly module of their own: generate, transcribe, embed and classify.
 *
 * ```js
 * const whisper = await Model.open("models/whisper");
 * console.log(await whisper.transcribe("talk.wav").text());
 * ```
 */

export { type ErrorKind, PteronError } from "../error.js";
export type { Folder } from "./folder.js";
export type { Control, LogitsHook } from "./job.js";
export type { Audio, Chunks, Picture } from "./media.js";
export { Generation, Model, type ModelOptions, Transcription } from "./model.js";
export type * from "./types.js";
