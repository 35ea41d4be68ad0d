// Forms that are sent without leaving the page: to REST as JSON, or to a view as they are.
import { detach, filesOf } from "./attachments.js";
import { confirmation } from "./dialogs.js";
import { announce, on, parse, request, toast, update, words } from "./dom.js";
import { sendForm } from "./form_requests.js";
import { forgetEventId, keepDraft } from "./unsent.js";

on("submit", "form[data-send]", (form, event) => {
  event.preventDefault();
  submit(form, event.submitter);
});

// Gives whether the server took it.
export async function submit(form, submitter) {
  const fields = new FormData(form, submitter), box = form.querySelector(".composer textarea"), files = filesOf(box);
  if (form.ariaBusy) return false;
  if (box && !box.value.trim() && !files.length) {
    box.focus();
    return false;
  }
  const choices = form.dataset.confirm ? await confirmation(form) : [];
  if (!choices) return false;
  for (const [name, value] of choices) fields.set(name, value);
  form.ariaBusy = "true";
  report(form, "");
  try {
    const response = await sendForm(form, fields, files);
    if (response.ok && box) detach(box, files);
    await conclude(form, fields, response);
    return response.ok;
  } catch (error) {
    report(form, error.detail ?? words.unreachable, "failed");
    return false;
  } finally {
    form.ariaBusy = null;
  }
}

async function conclude(form, fields, response) {
  const type = response.headers.get("Content-Type") ?? "";
  const answer = type.includes("json") ? await response.json() : {};
  announce("acted", form);
  if (!response.ok) return report(form, answer.detail ?? words.unreachable, "failed");
  forgetEventId(form);
  for (const box of form.querySelectorAll("textarea")) {
    const sent = fields.get(box.name);
    if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length); // more may have been typed since
    keepDraft(box);
  }
  const then = form.dataset.then === "open" ? `/sessions/${answer.id}/` : form.dataset.then ?? answer.location;
  if (then) return location.assign(then);
  if (form.closest("dialog")) return form.closest("dialog").close();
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

on("keydown", "form[data-send] textarea:not([data-multiline])", (box, event) => {
  // Safari ends a composition before the Enter that ended it, which it marks with key code 229.
  if (event.key !== "Enter" || event.defaultPrevented || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  if (matchMedia("(pointer: coarse)").matches) return; // a phone has no Shift+Enter
  event.preventDefault();
  if (box.value.trim() || filesOf(box).length) box.form.requestSubmit();
});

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
