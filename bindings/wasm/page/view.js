// Shows signatures and outputs. Whatever comes from a file becomes a text node, never HTML.

/** A damaged file may claim millions of inputs or outputs. */
const MOST_SHOWN = 200;

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const number = (value) => String(Number.isInteger(value) ? value : Number(value.toPrecision(4)));
const literal = (value) =>
  value === null ? "None" : typeof value === "string" ? `"${value}"` : String(value);
const count = (items, noun) => `${items.length} ${noun}${items.length === 1 ? "" : "s"}`;

function describe({ dtype, shape, dynamic, value }) {
  return dtype ? `${dtype} ${dynamic ? "up to " : ""}[${shape.join(", ")}]` : literal(value);
}

export function showMethods(fileName, names) {
  $("name").textContent = fileName;
  $("method").replaceChildren(...names.slice(0, MOST_SHOWN).map((name) => new Option(name, name)));
  if (names.includes("forward")) $("method").value = "forward";
}

export function showSignature({ inputs, outputs, operators, backends, bytesNeeded }) {
  const row = (noun) => (info, index) =>
    element("tr", "", element("th", "", `${noun} ${index}`), element("td", "", describe(info)));
  const rows = [
    inputs.slice(0, MOST_SHOWN).map(row("Input")),
    outputs.slice(0, MOST_SHOWN).map(row("Output")),
  ];
  $("signature").replaceChildren(...rows.flat());
  const memory = `${Math.ceil(bytesNeeded / 1024).toLocaleString("en")} KiB of tensors`;
  $("needs").textContent = `${count(operators, "operator")}, ${count(backends, "backend")}, ${memory}`;
  $("operators").textContent = [...backends, ...operators].join(", ");
}

function ranking(largest) {
  const [low, high] = [Math.min(0, largest.at(-1)[1]), largest[0][1]];
  const items = largest.map(([index, value]) => {
    const bar = element("div", "bar");
    bar.style.width = `${(100 * (value - low)) / (high - low) || 0}%`;
    const shown = low === 0 && high <= 1 && high > 0.01 ? value.toFixed(3) : number(value);
    return element("li", "", element("span", "", String(index)), bar, element("span", "", shown));
  });
  return element("ol", "ranking", ...items);
}

export function showOutputs(outputs) {
  const blocks = outputs.slice(0, MOST_SHOWN).map((output) => {
    if (!output.dtype) return element("p", "numbers", describe(output));
    const { largest, first, more } = output;
    if (largest.length > 0) {
      return element("div", "", element("h3", "", `${describe(output)}, largest by index`), ranking(largest));
    }
    const numbers = element("p", "numbers", first.map(number).join(", ") + (more ? ", …" : ""));
    return element("div", "", element("h3", "", describe(output)), numbers);
  });
  $("outputs").replaceChildren(...(blocks.length > 0 ? blocks : [element("p", "quiet", "Nothing yet.")]));
}

export function showError(message) {
  Object.assign($("error"), { textContent: message, hidden: !message });
  if (!message) return;
  $("status").textContent = "";
  $("error").scrollIntoView({ block: "nearest" });
}
