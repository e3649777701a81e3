// A worker's side of `session.js`.

/** The package's cures, as they can be followed on this page. */
const CURES = [
  [/pass its \.ptd file as `data`/, "choose or drop its .ptd file together with it"],
  [/raise `maxMemory`/, "use a smaller model"],
  [/run it on tensors, with a `Program`/, "drop its .pte file alone to run it on tensors"],
];

/** Each action gets a request, and a function with which to send news before its answer. */
export function answer(actions) {
  onmessage = async ({ data: request, ports: [port] }) => {
    try {
      port.postMessage({
        value: await actions[request.action](request, (news) => port.postMessage({ news })),
      });
    } catch (error) {
      port.postMessage({ error: CURES.reduce((text, cure) => text.replace(...cure), error.message) });
    }
  };
}
