// Rewinds to a message, and puts it back in the composer to be edited and sent again.
import { attach, detach } from "./attachments.js";
import { byId, listen, on, request, toast, words } from "./dom.js";
import { submit } from "./forms.js";
import { keepDraft } from "./unsent.js";

let returned = null; // what the latest rewind put in the composer

async function download(url) {
  const response = await request(url);
  if (!response.ok) throw new Error(`${response.status} from ${url}`);
  return response.blob();
}

// It is read first, as a rewound message can no longer be asked for.
async function read(button, url) {
  const links = [...button.closest(".said").querySelectorAll(".attachments a")];
  const [text, ...contents] = await Promise.all([url, ...links.map((link) => link.href)].map(download));
  const files = contents.map((content, index) => new File([content], links[index].dataset.name, { type: content.type }));
  return { text: await text.text(), files };
}

on("click", "[data-rewind]", async (button) => {
  const { session } = byId("heading").dataset, id = button.dataset.rewind, form = byId("rewind");
  const message = await read(button, `/sessions/${session}/messages/${id}/`).catch(() => toast(words.unreachable));
  if (!message) return;
  form.action = `/api/v1/sessions/${session}/rewind`;
  form.dataset.details = `/sessions/${session}/undo-preview/?rewind_to=${id}`;
  form.elements.message_id.value = id;
  const box = (await submit(form)) && byId(`message-for-${session}`);
  if (!box) return;
  withdrawReturned();
  box.value = [message.text, box.value].filter(Boolean).join("\n\n");
  attach(box, message.files);
  keepDraft(box);
  box.focus();
  returned = { boxId: box.id, ...message };
});

// Unless it has been edited, the message leaves the composer when a redo or an earlier rewind replaces it.
function withdrawReturned() {
  const box = returned && byId(returned.boxId);
  if (box?.value !== returned?.text || !box) return;
  box.value = "";
  detach(box, returned.files);
  keepDraft(box);
}
listen("frame", ({ type }) => type === "history_restored" && withdrawReturned());
