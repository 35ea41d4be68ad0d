// Forms that are sent without leaving the page: to REST as JSON, or to a view as they are.
import { announce, byId, on, parse, request, toast, update, words } from "./dom.js";

const eventIds = new WeakMap();

on("submit", "form[data-send]", async (form, event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  const fields = new FormData(form, event.submitter);
  if (form.dataset.confirm && !(await confirmed(form))) return;
  form.ariaBusy = "true";
  report(form, "");
  try {
    await conclude(form, fields, await request(...callFor(form, fields)));
  } catch {
    report(form, words.unreachable, "failed");
  }
  form.ariaBusy = null;
});

function callFor(form, fields) {
  const { send, upload } = form.dataset;
  if (send === "delete") return [form.action, { method: "DELETE" }];
  if (send === "form") return [form.action, { method: "POST", body: fields }];
  for (const [name, value] of [...fields]) if (value === "") fields.delete(name);
  if (fields.has("archive")) return [upload, { method: "POST", body: fields }];
  const body = Object.fromEntries(fields);
  if (body.approve) body.approve = body.approve === "true";
  if ("once" in form.dataset) body.event_id = eventIdFor(form, body.content);
  return [form.action, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } }];
}

// A message whose answer was lost is sent again under the same id, so it arrives once.
function eventIdFor(form, content) {
  if (eventIds.get(form)?.content !== content) {
    eventIds.set(form, { content, id: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  }
  return eventIds.get(form).id;
}

async function conclude(form, fields, response) {
  const type = response.headers.get("Content-Type") ?? "";
  const answer = type.includes("json") ? await response.json() : {};
  announce("acted", form);
  if (!response.ok) return report(form, answer.detail ?? words.unreachable, "failed");
  eventIds.delete(form);
  for (const box of form.querySelectorAll("textarea")) {
    const sent = fields.get(box.name);
    if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length); // more may have been typed since
    keepDraft(box);
  }
  const then = form.dataset.then === "open" ? `/sessions/${answer.id}/` : form.dataset.then ?? answer.location;
  if (then) return location.assign(then);
  if (type.includes("html")) {
    update(parse(await response.text()));
    form.reset();
  } else if (form.querySelector("[data-outcome]")) {
    report(form, answer.detail, "done");
    if (answer.choices) offer(form.querySelector("input[list]"), answer.choices);
  }
}

function offer(input, choices) {
  input.list.replaceChildren(...choices.map((choice) => new Option(choice, choice)));
  input.focus();
}

// A success is about the fields as they were sent.
on("input", "form[data-send]", (form) => form.querySelector("[data-outcome].done") && report(form, ""));

function report(form, text, tone) {
  const outcome = form.querySelector("[data-outcome]");
  if (outcome) Object.assign(outcome, { textContent: text, className: `notice ${tone}` });
  else if (text) toast(text);
}

function confirmed(form) {
  const dialog = byId("confirm");
  byId("question").textContent = form.dataset.confirm;
  dialog.querySelector(".danger").textContent = form.querySelector("button").textContent;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

// A refusal is shown here, where following the link would leave the reader on a page of JSON.
on("click", "a[data-download]", async (link, event) => {
  event.preventDefault();
  if (link.ariaBusy) return;
  link.ariaBusy = "true";
  try {
    const response = await request(link.href);
    if (response.ok) {
      const download = response.headers.get("Content-Disposition")?.match(/filename="(.*?)"/)?.[1] ?? "";
      const href = URL.createObjectURL(await response.blob());
      Object.assign(document.createElement("a"), { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } else {
      toast((await response.json()).detail);
    }
  } catch {
    toast(words.unreachable);
  }
  link.ariaBusy = null;
});

on("keydown", "form[data-send] textarea", (box, event) => {
  // Safari ends a composition before the Enter that ended it, which it marks with key code 229.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  if (matchMedia("(pointer: coarse)").matches) return; // a phone has no Shift+Enter
  event.preventDefault();
  if (box.value.trim()) box.form.requestSubmit();
});

// What is typed outlives a reload and a look at another tab.
function keepDraft(box) {
  if (box.value) sessionStorage.setItem(box.id, box.value);
  else sessionStorage.removeItem(box.id);
}
on("input", "[data-draft]", keepDraft);

export function restoreDrafts() {
  for (const box of document.querySelectorAll("[data-draft]")) box.value ||= sessionStorage.getItem(box.id) ?? "";
}

// `data-when="a=1 b=2"` shows a field only while those others have those values.
function showWhatApplies() {
  for (const part of document.querySelectorAll("[data-when]")) {
    const { elements } = part.closest("form");
    const conditions = part.dataset.when.split(" ").map((condition) => condition.split("="));
    part.hidden = !conditions.every(([name, value]) => elements[name].value === value);
    (part.control ?? part).disabled = part.hidden;
    if (part.hidden && part.selected) part.previousElementSibling.selected = true;
  }
}
on("change", "form", showWhatApplies);
addEventListener("pageshow", showWhatApplies);
restoreDrafts();
