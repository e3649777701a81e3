// What the tasks take and give.

import type { Control, LogitsHook } from "./job.js";
import type { Audio, Picture } from "./media.js";

export type Task = "generate" | "transcribe" | "embed" | "classify";

/** One turn of a conversation. The chat template sees all of its fields, such as `tool_calls`. */
export interface Message {
  role: string;
  content?: string | readonly { type: string; text?: string }[];
  [field: string]: unknown;
}

export interface GenerateSettings extends Control {
  /** The most tokens to generate. By default only the model, or the end of its context, stops the text. */
  maxTokens?: number;
  /** 0 always takes the likeliest token, and 1 keeps the model's own odds. 0.6 by default. */
  temperature?: number;
  /** Choose only among this many of the likeliest tokens. 0, the default, means all. */
  topK?: number;
  /** Choose only among the likeliest that together have this share of the odds. 0.9 by default. */
  topP?: number;
  /** Leave out the tokens with less than this share of the likeliest one's odds. 0 by default. */
  minP?: number;
  /** Above 1, the default, it makes the tokens that are already there less likely. */
  repetitionPenalty?: number;
  /** The same seed gives the same text. */
  seed?: number;
  /** The text ends before the first of these. */
  stop?: string | readonly string[];
  /** A JSON Schema that the text must meet. */
  jsonSchema?: object | string;
  /** A regular expression that the whole text must match. */
  regex?: string;
  /** A Lark grammar that the text must follow. */
  grammar?: string;
  /** Whether a text to continue gets the tokens that the tokenizer puts around one. True by default. */
  addSpecialTokens?: boolean;
  /** Whether a plain prompt is a user's turn, and not a text to continue. */
  chat?: boolean;
  /** Instructions that come before the conversation. */
  system?: string;
  /** Tools' descriptions, for the chat template. */
  tools?: readonly object[];
  /** More variables for the chat template. */
  variables?: Readonly<Record<string, unknown>>;
  /** For a multimodal model. */
  images?: readonly Picture[];
  audio?: readonly Audio[];
  onLogits?: LogitsHook;
}

export interface TranscribeSettings extends Control {
  /** The language that is spoken, such as `en`. By default it is detected. */
  language?: string;
  /** Whether to write English, whatever is spoken. */
  translate?: boolean;
  /** Whether to have the model time each phrase. */
  timestamps?: boolean;
}

export interface Reply {
  text: string;
  stop: "finished" | "max_tokens" | "context_full" | "stop_string";
  /** The tokens of the prompt that were computed, not found in the cache. */
  promptTokens: number;
  newTokens: number;
  /** How many strings or lists of a JSON Schema's text were ended because they only repeated themselves. */
  loopsCut: number;
  promptSeconds: number;
  decodeSeconds: number;
  modelSeconds: number;
}

/** A stretch of speech, in seconds from the start of the recording. */
export interface Segment {
  start: number;
  end: number;
  /** As Whisper writes it: in most languages it starts with a space. */
  text: string;
}

export interface Transcript {
  text: string;
  language: string | null;
  duration: number;
  segments: Segment[];
  seconds: number;
  modelSeconds: number;
}

export interface Class {
  index: number;
  label: string;
  probability: number;
}
