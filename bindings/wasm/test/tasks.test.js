// Whole tasks under Node, on the tiny models of the fixtures.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { Model } from "pteron/tasks";
import { serve } from "../scripts/server.js";
import { failure, FIXTURES } from "./common.js";

const path = (name) => join(FIXTURES, "tasks", name);
const expected = JSON.parse(readFileSync(path("expected.json")));
const GREEDY = { temperature: 0, maxTokens: 12 };
const tone = new Float32Array(16000).map((_, at) =>
  Math.abs(at - 8000) < 4000 ? 0.3 * Math.sin(0.4 * at) : 0,
);

async function all(stream) {
  const pieces = [];
  for await (const piece of stream) pieces.push(piece);
  return pieces;
}

test("generating gives strings as they come", async () => {
  const [model, { hello, tools }] = [await Model.open(path("chat")), expected.chat];
  assert.deepEqual(await all(model.generate("Hello", GREEDY)), [...hello.text]);
  assert.equal(await model.generate(tools.messages, { ...GREEDY, ...tools.settings }).text(), tools.text);
  const { text, stop, newTokens } = await model.generate("Hello", { topK: 1, stop: "ex" }).reply();
  assert.deepEqual([text, stop, newTokens], ["FJAJ", "stop_string", 6]);
  assert.match(await model.generate("a", { jsonSchema: { type: "boolean" } }).text(), /^(true|false)$/);
  const onLogits = (tokens, logits) => (logits[tokens.at(-1) + 1] = 1000);
  assert.equal(await model.generate("a", { maxTokens: 3, onLogits }).text(), "bcd");
  const seen = (await Model.open(path("vision"))).generate("What?", {
    ...GREEDY,
    images: [path("picture.png")],
  });
  assert.equal(await seen.text(), expected.vision.what.text);
});

test("requests at the same time do not disturb each other", async () => {
  const model = await Model.open(path("chat"));
  const texts = ["Far too long. ".repeat(20), "Hello"].map((prompt) => model.generate(prompt, GREEDY).text());
  assert.deepEqual(await Promise.all(texts), [expected.chat.long.text, expected.chat.hello.text]);
});

test("a request can be cancelled within its prompt", async () => {
  const [model, controller, shares] = [await Model.open(path("chat")), new AbortController(), []];
  const onProgress = (share) => shares.push(share) && controller.abort();
  const long = model.generate("a".repeat(255), { signal: controller.signal, onProgress });
  await assert.rejects(long.text(), failure("Cancelled", /cancelled/));
  assert.deepEqual(shares, [0.5]);
  const stream = model.generate("Hello", GREEDY);
  model.cancel();
  await assert.rejects(all(stream), failure("Cancelled", /cancelled/));
  assert.equal(await model.generate("Hello", GREEDY).text(), expected.chat.hello.text);
});

test("a template has the date, and cannot overflow the stack", async () => {
  const files = Object.fromEntries(
    ["model.pte", "tokenizer.json"].map((name) => [name, path(`chat/${name}`)]),
  );
  const render = async (template) => {
    const model = await Model.open({ ...files, "chat_template.jinja": new Blob([template]) });
    return model.generate("a", { chat: true }).text();
  };
  const year = RegExp(`: ${new Date().getFullYear()}$`);
  await assert.rejects(render("{{ raise_exception(strftime_now('%Y')) }}"), failure("InvalidInput", year));
  await assert.rejects(
    render("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"),
    failure("InvalidInput", /recursion/),
  );
});

test("transcribing takes files, samples, and samples as they arrive", async () => {
  const model = await Model.open(pathToFileURL(path("speech")));
  assert.equal(
    await model.transcribe(readFileSync(path("tones.webm")), { language: "de" }).text(),
    " tief hoch mittel",
  );
  const timed = model.transcribe(path("tones.flac"), { timestamps: true });
  assert.deepEqual((await all(timed))[1], { start: 1.02, end: 1.4, text: " high" });
  assert.deepEqual([(await timed.transcript()).language, (await timed.vtt()).slice(0, 6)], ["en", "WEBVTT"]);
  assert.equal(await model.transcribe({ samples: tone, rate: 16000 }).text(), " mid");
  async function* microphone() {
    yield* [tone, tone];
  }
  assert.equal(await model.transcribe({ samples: microphone(), rate: 16000 }).text(), " mid mid");
});

test("embedding and classifying, from a server's folders", async (t) => {
  const server = await serve({ "/": path("") });
  t.after(server.close);
  const vectors = await (
    await Model.open(`${server.url}sentences?v=1`)
  ).embed(expected.sentences.map(({ text }) => text));
  assert.equal(vectors.length, 3);
  expected.sentences.forEach(({ vector }, row) =>
    assert.ok(vector.every((x, at) => Math.abs(x - vectors[row][at]) < 1e-4)),
  );
  const model = await Model.open(`${server.url}pictures/model.pte`);
  const [best, ...rest] = await model.classify(`${server.url}picture.png`);
  assert.deepEqual([model.task, best.index, best.label, rest.length], ["classify", 1, "bee", 4]);
  assert.ok(Math.abs(best.probability - expected.pictures[0].odds[1]) < 0.003);
  assert.equal(
    (await model.classify({ data: new Uint8ClampedArray(16), width: 2, height: 2 }, { top: 2 })).length,
    2,
  );
  await assert.rejects(Model.open(`${server.url}nowhere`), failure("Io", /model\.pte.*404/));
});

test("mistakes are named", async () => {
  const [chat, speech] = [await Model.open(path("chat")), await Model.open(path("speech"))];
  await assert.rejects(Model.open(path("nowhere")), failure("Io", /nowhere/));
  await assert.rejects(
    Model.open({ "model.pte": path("chat/model.pte") }),
    failure("NotFound", /tokenizer\.json/),
  );
  await assert.rejects(speech.embed(["a"]), failure("InvalidInput", /use `transcribe`/));
  await assert.rejects(speech.transcribe(tone).text(), failure("InvalidInput", /rate/));
  await assert.rejects(speech.transcribe(new Uint8Array(99)).text(), failure("InvalidInput", /convert it/));
  await assert.rejects(chat.generate("a", { maxNewTokens: 1 }).text(), failure("InvalidInput", /max_tokens/));
  await assert.rejects(chat.generate("a", { regex: "(" }).text(), failure("InvalidInput", /cannot be met/));
  assert.throws(() => chat.generate("a", { regex: /a/ }), failure("InvalidInput", /give a string/));
});
