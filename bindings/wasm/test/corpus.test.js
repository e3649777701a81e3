import assert from "node:assert/strict";
import { test } from "node:test";
import { load } from "pteron";
import { CORPUS, caseFiles, compare, inputsOf, readCase } from "./cases.js";

test("the corpus gives PyTorch's answers", { skip: !CORPUS && "there is no corpus" }, async (t) => {
  const [files, failures] = [caseFiles(), []];
  for (const file of files) {
    const { model, data, method: name, calls, ...tolerance } = readCase(file);
    for (const optimize of [true, false]) {
      try {
        const program = await load(model, { data });
        const method = program.method(name, { optimize });
        for (const call of calls) {
          const outputs = method.run(...inputsOf(call, method.signature));
          call.out.forEach((expected, position) => compare(outputs[position], expected, tolerance));
        }
        program.free();
      } catch (error) {
        failures.push(`${model}${optimize ? "" : ", plain"}: ${error.message.slice(0, 300)}`);
      }
    }
  }
  t.diagnostic(`${files.length} cases, optimised and plain`);
  assert.ok(
    files.length > 0 && failures.length === 0,
    `${failures.length} failed:\n${failures.slice(0, 40).join("\n")}`,
  );
});
