// Finishes the module for WebGPU, which wgpu reaches through wasm-bindgen.

import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { REPOSITORY } from "./paths.js";

/** What stands for the bridge in a package without that module. */
export const NO_GLUE = "export const gpu = undefined;\n";

/** It must have the crate's own version. If the one on the path has not, one is built among cargo's other products. */
function bindgen() {
  const lock = readFileSync(join(REPOSITORY, "Cargo.lock"), "utf8");
  const [, version] = /name = "wasm-bindgen"\r?\nversion = "(.*)"/.exec(lock);
  const root = join(process.env.CARGO_TARGET_DIR ?? join(REPOSITORY, "target"), "wasm-bindgen");
  const fits = (command) =>
    spawnSync(command, ["--version"], { encoding: "utf8" }).stdout?.trim().endsWith(` ${version}`);
  const own = join(root, "bin", "wasm-bindgen");
  const found = ["wasm-bindgen", own].find(fits);
  if (found) return found;
  const install = `install --debug wasm-bindgen-cli --version ${version} --bin wasm-bindgen --root`;
  execFileSync("cargo", [...install.split(" "), root], { stdio: "inherit" });
  return own;
}

/** The module as a browser can run it, and the text of `dist/gpu/glue.js`. */
export function bridge(module) {
  const folder = mkdtempSync(join(tmpdir(), "pteron-"));
  try {
    writeFileSync(join(folder, "gpu.wasm"), module);
    const names = process.argv.includes("--names") ? [] : ["--remove-name-section"];
    const options = ["--target", "bundler", "--no-typescript", "--remove-producers-section", ...names];
    execFileSync(bindgen(), [...options, "--out-dir", folder, join(folder, "gpu.wasm")], {
      stdio: "inherit",
    });
    return {
      module: readFileSync(join(folder, "gpu_bg.wasm")),
      glue: wrap(readFileSync(join(folder, "gpu_bg.js"), "utf8")),
    };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** wasm-bindgen writes a module that serves one instance, and each program has its own. So that becomes a function. */
function wrap(text) {
  const exported = /^export (?=(?:function|const|class) (\w+))/gm;
  const names = [...text.matchAll(exported)].map(([, name]) => name);
  const body = text.replace(exported, "");
  if (/^(import|export)\b/m.test(body))
    throw new Error("wasm-bindgen's output has a form that scripts/gpu.js does not know");
  return `function bridge() {
${body}
const connect = (exports) => {
  __wbg_set_wasm(exports);
  exports.__wbindgen_start?.();
};
return { imports: { "./gpu_bg.js": { ${names.join(", ")} } }, connect };
}

export const gpu = { url: new URL("../pteron-gpu.wasm", import.meta.url), bridge };
`;
}
