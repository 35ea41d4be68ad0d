// Keeps the reader on the page while the server is away, where the browser would show its own error.
import { listen, toast, words } from "./dom.js";
import { isConnected } from "./socket.js";

let waiting = null;

// Only the latest wish is kept.
export function whenServerIsBack(go) {
  waiting = go;
  toast(isConnected() ? words.unreachable : words.willOpen);
}

export const forgetWaiting = () => (waiting = null);

listen("connected", () => {
  const go = waiting;
  waiting = null;
  go?.();
});

// The socket may be down while pages are served, as behind a proxy that does not pass it on.
async function leave(go) {
  const isServed = await fetch("/healthz", { cache: "no-store" }).then((response) => response.headers.get("Content-Type")?.includes("json"), () => false);
  if (isServed) go();
  else whenServerIsBack(go);
}

export const isPlainClick = (event) => !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);

// These listen on the window, so that they come after the handlers that take a link or a form for themselves.
addEventListener("click", (event) => {
  const link = event.target.closest?.('a[href^="/"]:not([target="_blank"])');
  if (!link || event.defaultPrevented || isConnected() || !isPlainClick(event)) return;
  event.preventDefault();
  leave(() => location.assign(link.href));
});

let allowed = null;
addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (event.defaultPrevented || form.method === "dialog" || isConnected() || form === allowed) return;
  event.preventDefault();
  leave(() => (allowed = form).requestSubmit(submitter));
});
