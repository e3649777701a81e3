// Compiled, not run: the published types accept what they should, and refuse the rest.

import { load, type Method, PteronError, type Snapshot, type Tensor, toNumbers } from "pteron";
import { Model } from "pteron/tasks";

const program = await load(new URL("model.pte", import.meta.url), {
  data: ["weights.ptd", new Uint8Array()],
});
const method: Method = program.method("forward", { optimize: false, timeout: 100 });
const [output] = method.run(new Float32Array(4), { data: [1, 2n], shape: [2] }, 3, true, null);

if (typeof output === "object" && output?.dtype === "int64") {
  output.data[0] satisfies bigint;
  method.run(output);
}
const scores = output as Tensor<"float32">;
toNumbers(scores) satisfies Float64Array;
const [info] = method.signature.inputs;
if (info.kind === "tensor") info.shape satisfies readonly number[];
const snapshot: Snapshot = method.snapshot();
program.methodGroup(["prefill", "decode"]).restore(snapshot);
new PteronError("Io", "").kind satisfies string;

// @ts-expect-error A float32 tensor's data is a Float32Array.
scores.data satisfies Int32Array;
// @ts-expect-error An output need not be a tensor.
output.data;
// @ts-expect-error There is no such dtype.
method.run({ dtype: "float", data: [1] });
// @ts-expect-error There is no such option.
program.method("forward", { threads: 2 });
// @ts-expect-error Handles are not public.
snapshot.handle;

const model = await Model.open({ "model.pte": new Uint8Array() }, { maxMemory: 1 << 30 });
for await (const piece of model.generate([{ role: "user", content: "Hi" }], { stop: ["."] }))
  piece satisfies string;
for await (const { start } of model.transcribe({ samples: [new Float32Array()], rate: 8000 }))
  start satisfies number;
(await model.embed(["a"])) satisfies Float32Array[];
(await model.classify(new ImageData(1, 1)))[0].label satisfies string;
// @ts-expect-error Settings are in camel case.
model.generate("a", { max_tokens: 1 });

const onGpu = await (await import("pteron/gpu")).load("model.pte");
export const later: Promise<unknown[]> = (await onGpu.method("forward", { device: "gpu" })).run([1, 2]);
// @ts-expect-error
await onGpu.method("forward", { device: "tpu" });
