// What a user has typed and not yet sent. It outlives a reload, but no other user of the tab sees it.
import { on, words } from "./dom.js";

if (sessionStorage.getItem("user") !== words.user) {
  sessionStorage.clear();
  sessionStorage.setItem("user", words.user);
}
on("submit", "#sign-out", () => sessionStorage.clear());

export function keepDraft(box) {
  if (!box.matches("[data-draft]")) return;
  if (box.value) sessionStorage.setItem(box.id, box.value);
  else sessionStorage.removeItem(box.id);
}
on("input", "[data-draft]", keepDraft);

export function restoreDrafts() {
  for (const box of document.querySelectorAll("[data-draft]")) box.value ||= sessionStorage.getItem(box.id) ?? "";
}
restoreDrafts();

// A request whose answer was lost is sent again under the same id, even after a reload, so it counts once.
export function eventIdFor(form, request) {
  let checksum = 0;
  for (const character of JSON.stringify(request)) checksum = (Math.imul(checksum, 31) + character.codePointAt(0)) | 0;
  const earlier = sessionStorage.getItem(`event-${form.id}`);
  const id = earlier?.endsWith(`:${checksum}`) ? earlier : `${crypto.getRandomValues(new Uint32Array(4)).join("-")}:${checksum}`;
  sessionStorage.setItem(`event-${form.id}`, id);
  return id;
}

export const forgetEventId = (form) => sessionStorage.removeItem(`event-${form.id}`);
