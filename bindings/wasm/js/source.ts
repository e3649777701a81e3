// Gets a file's bytes, from wherever the platform keeps them.

import { className, invalid, PteronError, reason } from "./error.js";

/** A file: its bytes, a `Blob` or `File`, a `Response`, or a URL. Under Node, a path too. */
export type Source = ArrayBuffer | ArrayBufferView | Blob | Response | URL | string;

export interface NamedBytes {
  name: string;
  bytes: Uint8Array;
}

interface Files {
  readdir(path: string | URL): Promise<string[]>;
  readFile(path: string | URL): Promise<Uint8Array>;
}

/** Node's file system, found without an import that bundlers would try to follow. */
export function files(): Files | undefined {
  const { process } = globalThis as { process?: { getBuiltinModule?(name: string): Files } };
  return process?.getBuiltinModule?.("node:fs/promises");
}

/** What Node's file system takes for this address, unless it has to be fetched. */
export function localPath(source: string | URL): string | URL | undefined {
  const text = String(source);
  if (!files() || /^(https?|data|blob):/i.test(text)) return undefined;
  return /^file:/i.test(text) ? new URL(text) : text;
}

export function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

/** `fallback` is what errors call a source that has no name. */
export async function read(source: Source, fallback: string): Promise<NamedBytes> {
  const name = nameOf(source) || fallback;
  try {
    return { name, bytes: await readBytes(source, name) };
  } catch (cause) {
    if (cause instanceof PteronError) throw cause;
    throw new PteronError("Io", `cannot read ${name}: ${reason(cause)}`, { cause });
  }
}

function nameOf(source: Source): string {
  const named = source as Partial<File & Response> | null;
  const name =
    typeof source === "string" || source instanceof URL ? String(source) : (named?.name ?? named?.url);
  // A query may hold a token, and a data URL the whole file.
  return typeof name !== "string" || name.startsWith("data:")
    ? ""
    : name.replace(/^(https?:.*?)[?#].*/s, "$1");
}

async function readBytes(source: Source, name: string): Promise<Uint8Array> {
  if (ArrayBuffer.isView(source)) return bytesOf(source);
  if (className(source).endsWith("ArrayBuffer")) return new Uint8Array(source as ArrayBuffer);
  if (typeof source === "string" || source instanceof URL) {
    const path = localPath(source);
    if (path) return files()!.readFile(path);
    source = await fetch(source);
  }
  const body = source as Partial<Response> | null;
  if (body?.ok === false) {
    throw new PteronError("Io", `cannot fetch ${name}: the server answered ${body.status}; check the URL`);
  }
  if (typeof body?.arrayBuffer !== "function") {
    invalid(`${name} must be bytes, a Blob, a Response or a URL, not ${className(source)}`);
  }
  return new Uint8Array(await body.arrayBuffer());
}
