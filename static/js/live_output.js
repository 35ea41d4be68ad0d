// The output of running commands, shown in each element whose `data-output` is the call's id.

const KEPT_CHARACTERS = 20_000, KEPT_CALLS = 100, END_PIXELS = 24;
const outputs = new Map();

export function takeOutput({ toolCallId, text, offset }) {
  const before = offset ? outputs.get(toolCallId) ?? "" : "";
  outputs.delete(toolCallId);
  outputs.set(toolCallId, (before + text).slice(-KEPT_CHARACTERS));
  if (outputs.size > KEPT_CALLS) outputs.delete(outputs.keys().next().value);
  showOutputs();
}

// For a new subscription, on which the server sends the end of each output again.
export const forgetOutputs = () => outputs.clear();

export function showOutputs() {
  for (const element of document.querySelectorAll("[data-output]")) {
    // A progress bar draws over its own line, of which only the last state counts.
    const text = outputs.get(element.dataset.output)?.split("\n").map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
    if (text === undefined || element.textContent === text) continue;
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < END_PIXELS;
    element.textContent = text;
    if (atEnd) element.scrollTop = element.scrollHeight;
  }
}
