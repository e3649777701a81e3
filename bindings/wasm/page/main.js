// Connects the controls to a worker that holds the model.

import { Pad } from "./pad.js";
import { $, showError, showMethods, showOutputs, showSignature } from "./view.js";

const DIGITS = new URL("digits.pte", import.meta.url).href;

/** The open model: its worker, the method shown, and whether a run is under way or wanted after that. */
let session;
const pad = new Pad($("pad"), run);

/** Once another model has been opened, this never settles. */
function ask(request) {
  const [asker, channel] = [session, new MessageChannel()];
  asker.worker.postMessage(request, [channel.port2]);
  return new Promise((resolve, reject) => {
    channel.port1.onmessage = ({ data }) => {
      channel.port1.close();
      if (asker === session) "error" in data ? reject(new Error(data.error)) : resolve(data.value);
    };
  });
}

async function open(name, model, data) {
  session?.worker.terminate();
  session = { worker: new Worker("worker.js", { type: "module" }), isDigits: model === DIGITS };
  session.worker.onerror = ({ message }) =>
    showError(`The worker failed: ${message ?? "it could not be loaded"}`);
  $("model").hidden = $("work").hidden = true;
  showError("");
  $("status").textContent = `Loading ${name}…`;
  try {
    showMethods(name, await ask({ action: "open", model, data }));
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

async function chooseMethod() {
  $("work").hidden = true;
  $("signature").replaceChildren();
  showError("");
  const signature = await ask({ action: "signature", name: $("method").value });
  const size = pictureSize(signature);
  session.method = { name: signature.name, size };
  showSignature(signature);
  clear();
  $("hint").textContent = session.isDigits ? "Draw a digit." : "Draw: ink is 1, and paper is 0.";
  $("drawing").hidden = $("clear").hidden = !size;
  $("filling").hidden = !!size;
  $("work").hidden = false;
}

function clear() {
  pad.clear();
  showOutputs([]);
  $("status").textContent = "";
  // A run that is under way is of something that is gone.
  Object.assign(session, { method: { ...session.method }, isWanted: false });
}

/** Strokes that come during a run make one more run after it. */
async function run() {
  session.isWanted = true;
  if (session.isRunning) return;
  session.isRunning = true;
  while (session.isWanted) {
    const { method } = session;
    session.isWanted = false;
    if (!method.size) $("status").textContent = "Running…";
    try {
      const pixels = method.size && pad.pixels(...method.size);
      const { outputs, milliseconds } = await ask({
        action: "run",
        name: method.name,
        fill: $("fill").value,
        pixels,
      });
      if (method !== session.method) continue;
      showError("");
      showOutputs(outputs);
      $("status").textContent = `Ran in ${milliseconds.toFixed(1)} ms, on one thread.`;
    } catch (error) {
      showOutputs([]);
      showError(error.message);
    }
  }
  session.isRunning = false;
}

function openFiles(files) {
  const isData = ({ name }) => /\.ptd$/i.test(name);
  const models = files.filter((file) => !isData(file));
  if (models.length === 1) open(models[0].name, models[0], files.filter(isData));
  else if (files.length > 0) showError("Give one .pte file, together with all of its .ptd files.");
}

$("choose").onclick = () => $("files").click();
$("files").onchange = ({ target }) => {
  openFiles([...target.files]);
  target.value = "";
};
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  openFiles([...event.dataTransfer.files]);
};
$("digits").onclick = () => open("digits.pte", DIGITS, []);
$("method").onchange = () => chooseMethod().catch((error) => showError(error.message));
$("run").onclick = run;
$("clear").onclick = clear;
$("digits").click();
