// The conformance corpus, if `PTERON_CORPUS` names the folder that it is unpacked in. A `.case` is a safetensors file
// of calls, with PyTorch's answers.

import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { arrayOver } from "../dist/tensor.js";

const NAMES = { BOOL: "bool", BF: "bfloat", F: "float", I: "int", U: "uint", C: "complex" };

export const CORPUS = process.env.PTERON_CORPUS;

export function caseFiles() {
  const files = CORPUS
    ? readdirSync(CORPUS, { recursive: true }).filter((file) => file.endsWith(".case"))
    : [];
  return files.sort().map((file) => join(CORPUS, file));
}

export function readCase(path) {
  const file = readFileSync(path);
  const start = 8 + Number(file.readBigUInt64LE());
  const { __metadata__: metadata, ...entries } = JSON.parse(file.subarray(8, start));
  const calls = [{ in: [], out: [] }];
  for (const [key, { dtype: code, shape, data_offsets: offsets }] of Object.entries(entries)) {
    const [[side, call, position], dtype] = [
      key.split("."),
      code.replace(/^\D+/, (letters) => NAMES[letters]),
    ];
    const { buffer } = new Uint8Array(file.subarray(start + offsets[0], start + offsets[1]));
    (calls[call] ??= { in: [], out: [] })[side][position] = { dtype, shape, data: arrayOver(dtype, buffer) };
  }
  const data = metadata.data ? [join(dirname(path), metadata.data)] : [];
  return { ...metadata, model: path.replace(/case$/, "pte"), data, calls };
}

/** A case holds a number as a tensor without axes, and leaves out None and strings. */
export function inputsOf(call, signature) {
  return signature.inputs.map((info, position) => {
    const given = call.in[position];
    if (info.kind === "tensor" || !given) return given ?? info.value;
    return given.dtype === "bool" ? given.data[0] !== 0 : given.data[0];
  });
}
