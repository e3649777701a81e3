// What `scripts/gpu.js` writes: wasm-bindgen's bridge to WebGPU, with a copy for each instance of the module.

export interface Bridge {
  imports: WebAssembly.Imports;
  connect(exports: WebAssembly.Exports): void;
}

/** Undefined in a package that was built with `--no-gpu`. */
export const gpu: { url: URL; bridge(): Bridge } | undefined;
