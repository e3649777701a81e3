// A worker that holds the open model, so that long work does not freeze the page and can be abandoned.

import { $, showError } from "./view.js";

let current;

/** Ends the last session, and hides what it showed. `again` starts it afresh, for when another device is chosen. */
export function startSession(script, name, again) {
  $("device").onchange = again;
  // Whoever chooses the GPU wants to see it at work, even on a model as small as the digits'.
  const options = { device: $("device").value, placement: "all" };
  current?.worker.terminate();
  const worker = new Worker(script, { type: "module" });
  worker.onerror = ({ message }) => showError(`The worker failed: ${message ?? "it could not be loaded"}`);
  $("model").hidden = $("work").hidden = $("task").hidden = true;
  showError("");
  $("status").textContent = `Loading ${name}…`;

  /** `onNews` gets what comes before the answer. Once another session has started, this never settles. */
  function ask(request, onNews) {
    const channel = new MessageChannel();
    worker.postMessage({ ...request, options }, [channel.port2]);
    return new Promise((resolve, reject) => {
      channel.port1.onmessage = ({ data }) => {
        if (current.worker === worker && "news" in data) return onNews(data.news);
        channel.port1.close();
        if (current.worker === worker) "error" in data ? reject(new Error(data.error)) : resolve(data.value);
      };
    });
  }
  return (current = { worker, ask, isOnGpu: options.device !== "cpu" });
}
