// The controls for running a program's methods on tensors.

import { Pad } from "./pad.js";
import { startSession } from "./session.js";
import { $, showError, showMethods, showOutputs, showSignature } from "./view.js";

const DIGITS = new URL("digits.pte", import.meta.url).href;
const WORDS = [
  "a zero",
  "a one",
  "a two",
  "a three",
  "a four",
  "a five",
  "a six",
  "a seven",
  "an eight",
  "a nine",
];
/** The odds below which the answer is only a guess. */
const SURE = 0.6;

/** The open program: its worker, the method shown, and whether a run is under way or wanted after that. */
let session;
const pad = new Pad($("pad"), run);

export const openDigits = () => openProgram("digits.pte", DIGITS, []);

export async function openProgram(name, model, data) {
  session = {
    ...startSession("worker.js", name, () => openProgram(name, model, data)),
    isDigits: model === DIGITS,
  };
  try {
    showMethods(name, await session.ask({ action: "open", model, data }));
    $("model").hidden = false;
    await chooseMethod();
  } catch (error) {
    showError(error.message);
  }
}

/** The height and width of a method's only input, if that is one grey picture. */
function pictureSize({ inputs }) {
  const { dtype, shape } = inputs.length === 1 ? inputs[0] : {};
  const isGrey = dtype === "float32" && shape.length === 4 && shape[0] === 1 && shape[1] === 1;
  return isGrey && shape.slice(2).every((size) => size >= 8 && size <= 512) ? shape.slice(2) : undefined;
}

/** The method is loaded at once, so that what it lacks is said before anything is asked of the user. */
async function chooseMethod() {
  $("work").hidden = $("reset").hidden = true;
  $("signature").replaceChildren();
  showError("");
  const signature = await session.ask({ action: "signature", name: $("method").value });
  const size = pictureSize(signature);
  session.method = { size };
  showSignature(signature);
  await session.ask({ action: "load", name: signature.name });
  clear();
  $("hint").textContent = session.isDigits
    ? "Draw a digit"
    : size
      ? "Draw: ink is 1, and paper is 0"
      : "Input";
  $("pad").hidden = $("clear").hidden = !size;
  $("verdict").hidden = !session.isDigits;
  $("filling").hidden = !!size;
  $("work").hidden = false;
}

function clear() {
  pad.clear();
  showOutputs([]);
  $("status").textContent = $("verdict").textContent = "";
  // A run that is under way is of something that is gone.
  Object.assign(session, { method: { ...session.method }, isWanted: false });
}

function verdict([{ largest }]) {
  const [[digit, odds]] = largest;
  return odds < SURE ? `Perhaps ${WORDS[digit]}?` : `That is ${WORDS[digit]}.`;
}

/** Strokes that come during a run make one more run after it. */
async function run() {
  if (session.method.size && pad.isEmpty) return ($("status").textContent = "The pad is empty: draw first.");
  session.isWanted = true;
  if (session.isRunning) return;
  session.isRunning = true;
  while (session.isWanted) {
    const { method } = session;
    session.isWanted = false;
    if (!method.size) $("status").textContent = "Running…";
    try {
      const pixels = method.size && pad.pixels(...method.size);
      const { outputs, milliseconds } = await session.ask({ action: "run", fill: $("fill").value, pixels });
      if (method !== session.method) continue;
      showError("");
      showOutputs(outputs);
      if (session.isDigits) $("verdict").textContent = verdict(outputs);
      $("status").textContent =
        `Ran in ${milliseconds.toFixed(1)} ms, on ${session.isOnGpu ? "WebGPU" : "one thread"}.`;
    } catch (error) {
      showOutputs([]);
      showError(error.message);
    }
    // A run that failed may have changed it too. After a crash there is nothing to reset.
    if (await session.ask({ action: "changedState" }).catch(() => false)) $("reset").hidden = false;
  }
  session.isRunning = false;
}

async function reset() {
  await session.ask({ action: "reset" });
  clear();
  showError("");
  $("status").textContent = "The state is as it was after loading.";
}

const showing = (work) => () => work().catch((error) => showError(error.message));
$("method").onchange = showing(chooseMethod);
$("reset").onclick = showing(reset);
$("run").onclick = run;
$("clear").onclick = clear;
