// Serves the page: `npm run page [PORT]`.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE } from "./paths.js";
import { serve } from "./server.js";

try {
  const site = join(PACKAGE, "site");
  if (!existsSync(site)) throw new Error("it has not been built; run `npm run build` first");
  console.log(`The page is at ${(await serve({ "/": site }, Number(process.argv[2] ?? 0))).url}`);
} catch (error) {
  console.error(`cannot serve the page: ${error.message}`);
  process.exitCode = 1;
}
