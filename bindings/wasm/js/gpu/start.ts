// Starts the module that has the GPU target. A browser cannot block, so where that waits, the whole module is suspended.

import { Engine } from "../engine.js";
import { checkKeys, invalid, PteronError } from "../error.js";
import { checkOptions, type MethodOptions } from "../method.js";
import type { Source } from "../source.js";

export interface DeviceOptions {
  /** `gpu` is the browser's adapter, unless that is a software one. `gpu:webgpu` takes it whatever it is. */
  device?: "cpu" | "gpu" | `gpu:${string}`;
  /** `auto`, the default, gives a GPU what pays for its transfers, and `all` all that it supports. */
  placement?: "auto" | "all";
}

/** JavaScript promise integration, which TypeScript's library does not describe yet. */
interface Integration {
  Suspending?: new (wait: () => Promise<void>) => WebAssembly.ImportValue;
  promising(call: () => number): () => Promise<number>;
}

/** The longest pause in milliseconds, so that a run can notice its timeout. */
const PAUSE = 50;

/** @internal */
export function checkDeviceOptions<T extends MethodOptions & DeviceOptions>(options: T): T {
  checkKeys(options, ["device", "placement", "optimize", "seed", "maxMemory", "timeout"]);
  const { device = "cpu", placement = "auto", ...rest } = options;
  if (typeof device !== "string") invalid('`device` must be "cpu", "gpu" or "gpu:NAME"');
  if (typeof placement !== "string") invalid('`placement` must be "auto" or "all"');
  checkOptions(rest);
  return options;
}

/** @internal */
export async function startWithGpu(wasm?: Source | WebAssembly.Module): Promise<Engine> {
  const [{ gpu }, integration] = [await import("./glue.js"), WebAssembly as unknown as Integration];
  if (!gpu) throw new PteronError("Unsupported", "this package has no GPU module; build it without --no-gpu");
  if (!integration.Suspending) {
    const needs = "the GPU needs WebAssembly's promise integration, which this engine lacks";
    throw new PteronError("Unsupported", `${needs}; use the CPU here`);
  }
  const { imports, connect } = gpu.bridge();
  let wake: (() => void) | undefined;
  const pause = () =>
    new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, PAUSE);
      wake = () => resolve(clearTimeout(timer));
    });
  const host = {
    gpu_pause: new integration.Suspending(pause),
    gpu_wake: () => wake?.(),
    gpu_exists: () => Number("gpu" in (globalThis.navigator ?? {})),
  };
  return Engine.start(wasm ?? gpu.url, { imports, host, connect, promising: integration.promising });
}
