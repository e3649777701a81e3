// The controls for a model that does a whole task.

import { startSession } from "./session.js";
import { $, element, showError } from "./view.js";

/** For the tasks that take a file: the button's text, and what the chooser shows. */
const PICKS = {
  transcribe: ["Choose a recording", "audio/*,.opus,.webm"],
  classify: ["Choose a picture", "image/*"],
};

/** The open model: its worker, its task, the conversation so far, and whether it is at work. */
let session;

/** `files` has each by its path in the model's folder. */
export async function openTask(name, files) {
  session = { ...startSession("task-worker.js", name, () => openTask(name, files)), messages: [] };
  try {
    Object.assign(session, await session.ask({ action: "open", files }));
  } catch (error) {
    return showError(error.message);
  }
  const [label, accept] = PICKS[session.task] ?? [];
  $("task-name").textContent = name;
  Object.assign($("pick"), { textContent: label, hidden: !label });
  Object.assign($("media"), { accept });
  $("ask").hidden = !!label;
  $("text").placeholder = session.canChat ? "Say something" : "Type a text";
  forget();
  setBusy(false);
  $("task").hidden = false;
  if (!label) $("text").focus();
}

/** Whether the open model takes a file such as a recording. */
export const takesFile = () => !$("task").hidden && session.task in PICKS;

function forget() {
  session.messages = [];
  $("log").replaceChildren();
  $("status").textContent = "";
  showError("");
}

function setBusy(isBusy) {
  session.isBusy = $("send").disabled = $("pick").disabled = $("forget").disabled = isBusy;
  $("progress").hidden = $("stop").hidden = !isBusy;
  $("progress").removeAttribute("value");
}

/** Adds to the log, which follows its end unless the reader has scrolled up. */
function write(place, ...content) {
  const { scrollHeight, scrollTop, clientHeight } = $("log");
  place.append(...content);
  if (scrollHeight - scrollTop - clientHeight < 40) $("log").scrollTop = $("log").scrollHeight;
}

/** Shows what was given, and has `work` fill in the answer and return a status. */
async function respond(given, work) {
  if (session.isBusy) return;
  const output = element("p", "answer");
  write($("log"), element("p", "user", given), output);
  showError("");
  $("status").textContent = "";
  setBusy(true);
  try {
    $("status").textContent = await work(output);
  } catch (error) {
    showError(error.message);
  }
  if (!output.textContent) output.remove();
  setBusy(false);
}

const WORK = {
  async generate(text, output) {
    const messages = [...session.messages, { role: "user", content: text }];
    const request = { action: "generate", prompt: session.canChat ? messages : text };
    const reply = await session.ask(request, ({ piece }) => write(output, piece));
    session.messages = [...messages, { role: "assistant", content: output.textContent }];
    if (!reply) return "Stopped.";
    if (reply.stop === "context_full") return "The model's context is full. Start again to go on.";
    return `${reply.newTokens} tokens in ${(reply.promptSeconds + reply.decodeSeconds).toFixed(1)} s.`;
  },
  async transcribe(file, output) {
    const onNews = ({ piece, share }) => {
      if (piece) write(output, output.textContent ? piece.text : piece.text.trimStart());
      else if (share > 0) $("progress").value = share;
    };
    const transcript = await session.ask({ action: "transcribe", file }, onNews);
    if (!transcript) return "Stopped.";
    const { text, duration, seconds, language } = transcript;
    return text
      ? `${duration.toFixed(1)} s of speech (${language}) in ${seconds.toFixed(1)} s.`
      : "No speech was heard.";
  },
  async embed(text, output) {
    const [vector] = await session.ask({ action: "embed", text });
    write(output, Array.from(vector, (value) => value.toFixed(4)).join(", "));
    return `${vector.length} numbers.`;
  },
  async classify(file, output) {
    const classes = await session.ask({ action: "classify", file });
    write(
      output,
      classes.map(({ label, probability }) => `${(100 * probability).toFixed(1)}% ${label}`).join("\n"),
    );
    return "";
  },
};

export function giveFile(file) {
  respond(file.name, (output) => WORK[session.task](file, output));
}

$("ask").onsubmit = (event) => {
  event.preventDefault();
  const text = $("text").value;
  $("text").value = "";
  respond(text, (output) => WORK[session.task](text, output));
};
$("pick").onclick = () => $("media").click();
$("media").onchange = ({ target }) => {
  if (target.files.length > 0) giveFile(target.files[0]);
  target.value = "";
};
$("stop").onclick = () => session.ask({ action: "stop" });
$("forget").onclick = forget;
