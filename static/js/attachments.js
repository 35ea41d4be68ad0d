// Pictures and files that wait in a composer: added by paste, drop or the button, and sent with its text.
import { byId, on, toast, words } from "./dom.js";

const MOST_FILES = 20, THUMBNAIL_PIXELS = 56;
const waiting = new Map(); // by the id of the composer's text box

const boxOf = (element) => element.closest("form").querySelector(".composer textarea");
export const filesOf = (box) => waiting.get(box?.id) ?? [];

export function attach(box, files) {
  for (const file of files) {
    const held = filesOf(box), bytes = held.reduce((sum, each) => sum + each.size, file.size);
    if (held.length === MOST_FILES) toast(words.tooMany);
    else if ((bytes * 4) / 3 > Number(words.largestRequest)) toast(`${words.tooLarge} ${file.name}`);
    else waiting.set(box.id, [...held, file]);
  }
  showAttachments();
}

export function detach(box, files) {
  waiting.set(box.id, filesOf(box).filter((file) => !files.includes(file)));
  showAttachments();
}

export function showAttachments() {
  const box = document.querySelector(".composer textarea");
  if (box) byId(`attached-to-${box.id}`).replaceChildren(...filesOf(box).map((file) => chipFor(box, file)));
}

function chipFor(box, file) {
  const chip = byId("attachment").content.firstElementChild.cloneNode(true), remove = chip.querySelector("button");
  chip.querySelector(".clip").textContent = file.name;
  remove.ariaLabel += `: ${file.name}`;
  remove.onclick = () => {
    detach(box, [file]);
    box.focus();
  };
  // The content security policy allows no blob: picture, so it is drawn. One that cannot be keeps its icon.
  if (file.type.startsWith("image/")) createImageBitmap(file).then((picture) => chip.firstElementChild.replaceWith(thumbnail(picture)), () => {});
  return chip;
}

function thumbnail(picture) {
  const canvas = Object.assign(document.createElement("canvas"), { width: THUMBNAIL_PIXELS, height: THUMBNAIL_PIXELS });
  const side = Math.min(picture.width, picture.height);
  canvas.getContext("2d").drawImage(picture, (picture.width - side) / 2, (picture.height - side) / 2, side, side, 0, 0, canvas.width, canvas.height);
  return canvas;
}

// As REST takes them.
export const encoded = (files) => Promise.all(files.map((file) => new Promise((resolve, reject) => {
  const reader = new FileReader();
  reader.onload = () => resolve({ name: file.name, media_type: file.type, data: reader.result.slice(reader.result.lastIndexOf(",") + 1) });
  reader.onerror = () => reject(Object.assign(reader.error, { detail: `${words.unreadable} ${file.name}` }));
  reader.readAsDataURL(file);
})));

on("click", "[data-attach]", (button) => {
  const chooser = Object.assign(document.createElement("input"), { type: "file", multiple: true }), box = boxOf(button);
  chooser.onchange = () => attach(box, chooser.files);
  chooser.click();
});

// Text that is copied from a spreadsheet or a document comes with a picture of itself, which is not wanted.
on("paste", ".composer textarea", (box, event) => {
  const { files, types } = event.clipboardData;
  if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
  event.preventDefault();
  attach(box, files);
});

// A file that is dropped anywhere is taken, as the browser would otherwise leave the page to show it.
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    const box = document.querySelector(".composer textarea");
    if (!box || !event.dataTransfer.types.includes("Files") || event.target.type === "file") return;
    event.preventDefault();
    box.closest(".composer").classList.toggle("taking", type === "dragover");
    if (type === "drop") attach(box, event.dataTransfer.files);
  });
}
