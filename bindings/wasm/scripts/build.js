// Builds the package in dist/, and the page, which any static server can serve, in site/.

import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { bridge, NO_GLUE } from "./gpu.js";
import { PACKAGE, REPOSITORY } from "./paths.js";

const [dist, site] = [join(PACKAGE, "dist"), join(PACKAGE, "site")];
const run = (command, args, cwd, env) =>
  execFileSync(command, args, {
    cwd,
    env,
    encoding: "utf8",
    maxBuffer: 1 << 26,
    stdio: ["ignore", "pipe", "inherit"],
  });

/** With `--quick`, the libraries, the tasks and the GPU are not optimised. It builds sooner, for tests. */
const QUICK = ['"*"', "pteron-models", "pteron-gpu"].map(
  (name) => `--config=profile.release.package.${name}.opt-level=0`,
);

/** With `--names`, functions keep their names, for profilers. */
function buildModule(features, stack) {
  const cargo = `rustc --locked --release -p pteron-wasm --features ${features} --target wasm32-unknown-unknown --crate-type cdylib`;
  // wasm-bindgen finds its own functions by their names, and then drops those.
  const strip = process.argv.includes("--names") || features.includes("gpu") ? "debuginfo" : "symbols";
  const rustc = `-C strip=${strip} -C link-arg=-zstack-size=${stack}`;
  // The kernels and getrandom need these, and the flags above reach only the last crate.
  const RUSTFLAGS = `${process.env.RUSTFLAGS ?? ""} -C target-feature=+simd128 --cfg getrandom_backend="custom"`;
  const quick = process.argv.includes("--quick") ? QUICK : [];
  const log = run(
    "cargo",
    [...cargo.split(" "), ...quick, ...`--message-format json-render-diagnostics -- ${rustc}`.split(" ")],
    REPOSITORY,
    { ...process.env, RUSTFLAGS },
  );
  const files = log
    .trim()
    .split("\n")
    .flatMap((line) => JSON.parse(line).filenames ?? []);
  return readFileSync(files.findLast((file) => file.endsWith(".wasm")));
}

// As much stack as a native thread has, and for the tasks as much as the deepest chat template takes.
const modules = {
  "pteron.wasm": buildModule("default", 2 << 20),
  "pteron-tasks.wasm": buildModule("tasks", 8 << 20),
};
const gpu = process.argv.includes("--no-gpu") ? undefined : bridge(buildModule("tasks,gpu", 8 << 20));
if (gpu) modules["pteron-gpu.wasm"] = gpu.module;
for (const folder of [dist, site]) rmSync(folder, { recursive: true, force: true });
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc"], { cwd: PACKAGE, stdio: "inherit" });
for (const [name, bytes] of Object.entries(modules)) writeFileSync(join(dist, name), bytes);
writeFileSync(join(dist, "gpu/glue.js"), gpu?.glue ?? NO_GLUE);
for (const licence of ["LICENSE-MIT", "LICENSE-APACHE"])
  cpSync(join(REPOSITORY, licence), join(dist, licence));

cpSync(join(PACKAGE, "page"), site, { recursive: true });
cpSync(dist, join(site, "pteron"), { recursive: true });
cpSync(join(REPOSITORY, "models/digits/digits.pte"), join(site, "digits.pte"));
