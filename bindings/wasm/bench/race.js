// Times both runtimes on one model, in turns. It runs in Node and in a page.

/** Seeded inputs: floats in 0..1, and ones for integers, which suits token ids and masks. */
function inputsFor({ inputs }) {
  let state = 1;
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
  return inputs.map(({ dtype, shape }) => {
    const length = shape.reduce((product, size) => product * size, 1);
    if (dtype === "float32") return { dtype, shape, data: Float32Array.from({ length }, random) };
    if (dtype === "int64") return { dtype, shape, data: new BigInt64Array(length).fill(1n) };
    throw new Error(`the benchmark makes no ${dtype} inputs`);
  });
}

function decibels(got, expected) {
  let [signal, noise] = [0, 0];
  expected.forEach((value, index) => {
    signal += value ** 2;
    noise += (got[index] - value) ** 2;
  });
  return 10 * Math.log10(signal / noise);
}

async function timed(work) {
  const start = performance.now();
  const result = await work();
  return [performance.now() - start, result];
}

export async function race({ pteron, ort, pte, onnx, rounds }) {
  ort.env.wasm.numThreads = 1;
  const method = (await pteron.load(pte)).method();
  const session = await ort.InferenceSession.create(onnx, { executionProviders: ["wasm"] });
  const inputs = inputsFor(method.signature);
  const tensors = inputs.map(({ dtype, data, shape }) => new ort.Tensor(dtype, data, shape));
  const feeds = Object.fromEntries(session.inputNames.map((name, index) => [name, tensors[index]]));
  const runs = [
    () => method.run(...inputs)[0],
    async () => (await session.run(feeds))[session.outputNames[0]],
  ];

  const [times, outputs] = [[[], []], []];
  // The first runs are of baseline code, while the optimising compiler works.
  const warmUp = Math.max(3, rounds >> 2);
  for (let round = -warmUp; round < rounds; round++) {
    for (const side of round % 2 ? [0, 1] : [1, 0]) {
      const [time, output] = await timed(runs[side]);
      outputs[side] = output.data;
      if (round >= 0) times[side].push(time);
    }
  }
  await session.release();
  const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
  return {
    "pteron, best ms": Math.min(...times[0]),
    "peer, best ms": Math.min(...times[1]),
    "ratio of bests": Math.min(...times[1]) / Math.min(...times[0]),
    "median ratio": median(times[0].map((time, round) => times[1][round] / time)),
    "agreement, dB": decibels(...outputs),
  };
}
