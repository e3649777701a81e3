// Takes the files that are chosen or dropped, and opens them as a task or as a bare program.

import { openDigits, openProgram } from "./methods.js";
import { giveFile, openTask, takesFile } from "./tasks.js";
import { $, showError } from "./view.js";

/** What a task may read. A folder from Hugging Face also holds weights in other formats, which are large. */
const MODEL_FILE = /\.(pt[de]|json|jinja)$|(^|\/)(labels\.txt|tokenizer\.(model|bin))$/i;
/** How deep in a dropped folder files are sought. */
const DEPTH = 2;

/** `entries` has each file with its path, which starts with its folder's name if it came in one. */
function open(entries) {
  const named = (pattern) => entries.filter(([path]) => pattern.test(path));
  const [programs, data] = [named(/(?<!(^|\/)preprocessor)\.pte$/i), named(/\.ptd$/i)];
  if (programs.length > 0 && named(MODEL_FILE).length > programs.length + data.length) {
    const folder = programs[0][0].replace(/[^/]*$/, "");
    const inside = named(MODEL_FILE).filter(([path]) => path.startsWith(folder));
    const files = Object.fromEntries(inside.map(([path, file]) => [path.slice(folder.length), file]));
    return openTask(folder.slice(0, -1) || programs[0][0], files);
  }
  if (entries.length === 1 && programs.length + data.length === 0 && takesFile())
    return giveFile(entries[0][1]);
  const others = programs.length > 0 ? programs : entries.filter((entry) => !data.includes(entry));
  if (others.length === 1)
    openProgram(
      others[0][1].name,
      others[0][1],
      data.map(([, file]) => file),
    );
  else if (entries.length > 0)
    showError("Give a model's folder, or one .pte file together with all of its .ptd files.");
}

async function walk(entry, depth = 0) {
  const call = (object, method) => new Promise((resolve, reject) => object[method](resolve, reject));
  if (entry.isFile) return [[entry.fullPath.slice(1), await call(entry, "file")]];
  const [reader, found] = [entry.createReader(), []];
  for (let batch; depth < DEPTH && (batch = await call(reader, "readEntries")).length > 0;) {
    for (const inner of batch) found.push(...(await walk(inner, depth + 1)));
  }
  return found;
}

for (const [button, input] of [
  ["choose", "files"],
  ["choose-folder", "folder"],
]) {
  $(button).onclick = () => $(input).click();
  $(input).onchange = ({ target }) => {
    open([...target.files].map((file) => [file.webkitRelativePath || file.name, file]));
    target.value = "";
  };
}
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
  const contents = items.map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? walk(entry) : [[file.name, file]];
  });
  Promise.all(contents).then(
    (all) => open(all.flat()),
    (error) => showError(`The folder cannot be read: ${error.message}`),
  );
};
$("digits").onclick = openDigits;
openDigits();
