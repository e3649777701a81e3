// Gets a model's files.

import { className, invalid, PteronError, reason } from "../error.js";
import { files, localPath, read, type Source } from "../source.js";

/** A folder's URL or path, that of a `.pte` file in one, or the files by their paths in it. */
export type Folder = string | URL | Readonly<Record<string, Source>>;

type Named = [string, Uint8Array];

/** A server may answer for a missing file with 403, or with its home page. */
async function fetchIfThere(address: string): Promise<Uint8Array | undefined> {
  const response = await fetch(address).catch((cause) => {
    throw new PteronError("Io", `cannot fetch ${address.replace(/\?.*/s, "")}: ${reason(cause)}`, { cause });
  });
  const isPage = response.headers.get("content-type")?.startsWith("text/html");
  if ([403, 404].includes(response.status) || (response.ok && isPage)) return undefined;
  return (await read(response, address)).bytes;
}

async function readIfThere(path: string | URL): Promise<Uint8Array | undefined> {
  try {
    return (await read(path, "a file")).bytes;
  } catch (error) {
    if (((error as Error).cause as { code?: string } | undefined)?.code !== "ENOENT") throw error;
  }
}

/** A folder on a server cannot be listed, so each of `wanted` is tried. */
export async function readFolder(folder: Folder, wanted: string[]): Promise<Named[]> {
  if (typeof folder !== "string" && !(folder instanceof URL)) {
    if (className(folder) !== "Object")
      invalid(`a model is a folder or an object of files, not ${className(folder)}`);
    const named = async ([name, source]: [string, Source]): Promise<Named> => [
      name,
      (await read(source, name)).bytes,
    ];
    return Promise.all(Object.entries(folder).map(named));
  }
  const isLocal = localPath(folder) !== undefined;
  const [, path, query = ""] = (isLocal ? /^(.*)$/s : /^([^?#]*)(\?[^#]*)?/s).exec(String(folder))!;
  const [, before, given] = /^(.*?)([^/\\]+\.pte)?$/is.exec(path)!;
  const base = given ? before : before.replace(/[/\\]*$/, "/");
  let large = [given ?? "model.pte"];
  if (isLocal) {
    const listed = await files()!
      .readdir(localPath(base || ".")!)
      .catch((cause) => {
        throw new PteronError("Io", `cannot read the folder ${base}: ${reason(cause)}; check the path`, {
          cause,
        });
      });
    large = [
      ...(given ? large : []),
      ...listed.filter((name) => (given ? /\.ptd$/i : /\.pt[de]$/i).test(name)),
    ];
  }
  const get = async (name: string) => {
    const address = base + name + query;
    const isNeeded = large.includes(name);
    if (isNeeded) return [[name, (await read(address, name)).bytes] as Named];
    const bytes = await (isLocal ? readIfThere(localPath(address)!) : fetchIfThere(address));
    return bytes ? [[name, bytes] as Named] : [];
  };
  return (await Promise.all([...large, ...wanted].map(get))).flat();
}
