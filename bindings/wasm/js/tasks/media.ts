// Pictures and recordings, in the forms that JavaScript has them.

import { className, invalid } from "../error.js";
import { bytesOf, read, type Source } from "../source.js";

/** A PNG, JPEG, WebP, BMP or GIF file, or pixels of 1, 3 or 4 bytes, as an `ImageData` has. */
export type Picture = Source | { data: Uint8Array | Uint8ClampedArray; width: number; height: number };

/** Chunks of samples, as they arrive. */
export type Chunks = Iterable<Float32Array> | AsyncIterable<Float32Array>;

/** A WAV, FLAC, MP3, Ogg, M4A or WebM file, or interleaved samples from -1 to 1. */
export type Audio = Source | { samples: Float32Array | Chunks; rate: number; channels?: number };

/** @internal */
export interface Described {
  info: object;
  bytes: Uint8Array;
  chunks?: Chunks;
}

/** @internal */
export function floatBytes(samples: unknown): Uint8Array {
  if (className(samples) !== "Float32Array") invalid(`expected a Float32Array, not ${className(samples)}`);
  return bytesOf(samples as Float32Array);
}

async function file(source: Source, fallback: string): Promise<Described> {
  const { name, bytes } = await read(source, fallback);
  return { info: { name }, bytes };
}

/** @internal */
export async function describePicture(picture: Picture): Promise<Described> {
  if (typeof picture !== "object" || !picture || !("width" in picture)) return file(picture, "the picture");
  const { data, width, height } = picture;
  if (!/^Uint8/.test(className(data)))
    invalid("a picture's `data` must be bytes, as from a canvas's getImageData");
  return { info: { width, height }, bytes: bytesOf(data) };
}

/** @internal */
export async function describeAudio(audio: Audio): Promise<Described> {
  if (className(audio) === "Float32Array") invalid("samples need their rate: give { samples, rate }");
  if (typeof audio !== "object" || !audio || !("samples" in audio)) return file(audio, "the audio");
  const { samples, rate = 0, channels = 1 } = audio;
  if (ArrayBuffer.isView(samples)) return { info: { rate, channels }, bytes: floatBytes(samples) };
  return { info: { rate, channels, live: true }, bytes: new Uint8Array(), chunks: samples };
}
