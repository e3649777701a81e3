import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PteronError } from "pteron";
import { REPOSITORY } from "../scripts/paths.js";

export const FIXTURES = join(REPOSITORY, "tests/fixtures");
export const DIGITS = join(REPOSITORY, "models/digits/digits.pte");

export function fixture(name) {
  return join(FIXTURES, name.endsWith(".ptd") ? name : `${name}.pte`);
}

/** For `assert.throws` and `assert.rejects`. */
export function failure(kind, pattern) {
  return (error) => {
    assert.ok(error instanceof PteronError, error);
    assert.match(error.message, pattern);
    assert.equal(error.kind, kind, error.message);
    return true;
  };
}

/** Checks a fixture against the answer that it carries, which is eager PyTorch's. */
export function checkAgainstPyTorch(program, options) {
  const [[example], [expected]] = ["example", "expected"].map((name) => program.method(name).run());
  const [output] = program.method("forward", options).run(example);
  assert.deepEqual([output.dtype, output.shape], [expected.dtype, expected.shape]);
  expected.data.forEach((value, index) =>
    assert.ok(Math.abs(output.data[index] - value) < 1e-4, `element ${index}`),
  );
}

/** A fixture with every `from` replaced by `to`, which has the same length. */
export function patched(name, from, to) {
  const [bytes, old] = [readFileSync(fixture(name)), Buffer.from(from)];
  assert.ok(bytes.includes(old) && Buffer.from(to).length === old.length);
  for (let at = bytes.indexOf(old); at >= 0; at = bytes.indexOf(old, at + 1)) bytes.set(Buffer.from(to), at);
  return bytes;
}
