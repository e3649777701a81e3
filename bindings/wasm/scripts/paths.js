import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const PACKAGE = fileURLToPath(new URL("..", import.meta.url));
/** The variable lets a copy of this folder be built and tested away from the checkout. */
export const REPOSITORY = resolve(PACKAGE, process.env.PTERON_REPOSITORY ?? "../..");
