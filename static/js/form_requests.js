// Turns a form into the request that its `data-send` names: `form`, `json`, `patch` or `delete`.
import { encoded } from "./attachments.js";
import { request } from "./dom.js";
import { eventIdFor } from "./unsent.js";

const sendJson = (url, method, body) => request(url, { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });
const wordsOf = (text) => text.split(/[\s,，]+/).filter(Boolean);

export async function sendForm(form, fields, files) {
  const { send, once } = form.dataset;
  if (send === "delete") return request(form.action, { method: "DELETE" });
  if (send === "form") return request(form.action, { method: "POST", body: fields });
  if (send === "patch") return sendJson(form.action, "PATCH", changedFields(form));
  const body = Object.fromEntries([...fields].filter(([, value]) => value !== ""));
  for (const { name } of form.querySelectorAll("[data-words]")) if (body[name]) body[name] = wordsOf(body[name]);
  if (body.approve) body.approve = body.approve === "true";
  if (once !== undefined) {
    body.event_id = eventIdFor(form, [body, ...[body.archive ?? [], files].flat().map(({ name, size }) => [name, size])]);
  }
  if (files.length) Object.assign(body, { attachments: await encoded(files), [form.querySelector("textarea").name]: body.content ?? body.prompt ?? "" });
  return body.archive ? sendArchive(form, body) : sendJson(form.action, "POST", body);
}

// An upload cannot carry attachments, so a task that has some is sent to the session once that is made.
async function sendArchive(form, { attachments, prompt, ...settings }) {
  const fields = new FormData();
  for (const [name, value] of Object.entries(attachments ? settings : { ...settings, prompt })) {
    for (const each of [value].flat()) fields.append(name, each);
  }
  const made = await request(form.dataset.upload, { method: "POST", body: fields });
  if (!made.ok || !attachments) return made;
  const message = { content: prompt, attachments, event_id: settings.event_id };
  return sendJson(`${form.action}/${(await made.json()).id}/messages`, "POST", message);
}

// Only what was edited, so that what has changed elsewhere since the form was opened stays so.
function changedFields(form) {
  const changes = {};
  for (const field of form.querySelectorAll("[name]")) {
    const { name, value, dataset } = field;
    if (field.type === "checkbox") {
      if (field.checked === field.defaultChecked) continue;
      changes[name] = new FormData(form).getAll(name).map((each) => JSON.parse(each));
    } else if (field.options ? !field.selectedOptions[0].defaultSelected : value !== field.defaultValue) {
      changes[name] = "words" in dataset ? wordsOf(value) : value || null;
    }
  }
  return changes;
}
