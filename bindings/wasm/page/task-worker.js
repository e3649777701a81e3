// Holds a model that does a whole task.

import { answer } from "./answer.js";
import { Model } from "./pteron/tasks/index.js";

let model;

/** Passes on a stream's pieces, and gives its result unless it was stopped. */
async function relay(stream, tell, result) {
  try {
    for await (const piece of stream) tell({ piece });
    return await result(stream);
  } catch (error) {
    if (error.kind !== "Cancelled") throw error;
  }
}

/** A model without a chat template continues or translates each text on its own. */
async function canChat() {
  const probe = model.generate([{ role: "user", content: "Hello" }], { maxTokens: 0 });
  return probe.text().then(
    () => true,
    () => false,
  );
}

answer({
  async open({ files, options }) {
    model = await Model.open(files, options);
    return { task: model.task, canChat: model.task === "generate" && (await canChat()) };
  },
  generate: ({ prompt }, tell) =>
    relay(model.generate(prompt, { seed: Math.floor(Math.random() * 2 ** 32) }), tell, (it) => it.reply()),
  transcribe: ({ file }, tell) =>
    relay(model.transcribe(file, { onProgress: (share) => tell({ share }) }), tell, (it) => it.transcript()),
  embed: ({ text }) => model.embed([text]),
  classify: ({ file }) => model.classify(file),
  stop: () => model.cancel(),
});
