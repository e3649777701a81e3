// A static server on the loopback address, for the page, its tests and the benchmark.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";

const TYPES = {
  ".css": "text/css",
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};

/** Serves each folder under its prefix, such as `{ "/": site }`. The first prefix that matches counts. */
export async function serve(folders, port = 0) {
  const server = createServer(async (request, response) => {
    try {
      const path = decodeURIComponent(request.url.split("?")[0]).replace(/\/$/, "/index.html");
      if (path.split(/[/\\]/).includes("..")) throw new Error("outside the folder");
      const prefix = Object.keys(folders).find((prefix) => path.startsWith(prefix));
      const body = await readFile(join(folders[prefix], path.slice(prefix.length)));
      response
        .writeHead(200, { "content-type": TYPES[extname(path)] ?? "application/octet-stream" })
        .end(body);
    } catch {
      response.writeHead(404).end("not found");
    }
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    close: () => server.close().closeAllConnections(),
  };
}
