// Dialogs: those in the page, those that the server renders when they are opened, and the one that confirms.
import { byId, fragment, on, toast, words } from "./dom.js";

on("click", "[data-open]", (button) => byId(button.dataset.open).showModal());
on("click", "[data-close]", (button) => button.closest("dialog").close());

on("click", "[data-dialog]", async (button) => {
  button.closest("[popover]")?.hidePopover();
  try {
    byId("loaded-dialog").replaceChildren(await fragment(button.dataset.dialog));
    byId("loaded-dialog").showModal();
  } catch {
    toast(words.unreachable);
  }
});

// Asks the form's question, and shows under it what the server says would happen.
// Gives the choices that were made there, or null if the answer is no.
export async function confirmation(form) {
  const dialog = byId("confirm"), yes = dialog.querySelector(".danger"), consequences = byId("consequences");
  const choices = () => new FormData(dialog.querySelector("form"));
  let latest = null;

  async function showConsequences() {
    const url = (latest = new URL(form.dataset.details, location.href));
    for (const [name, value] of choices()) url.searchParams.set(name, value);
    [yes.disabled, consequences.ariaBusy] = [true, "true"];
    const shown = await fragment(url).catch(() => words.unreachable);
    if (url !== latest) return;
    const hadFocus = consequences.contains(document.activeElement);
    consequences.replaceChildren(shown);
    [yes.disabled, consequences.ariaBusy] = [Boolean(consequences.querySelector("[data-refused]")), null];
    if (hadFocus) consequences.querySelector("input")?.focus();
  }

  byId("question").textContent = form.dataset.confirm;
  yes.textContent = form.querySelector("button").textContent;
  [dialog.returnValue, yes.disabled, consequences.ariaBusy, consequences.onchange] = ["", false, null, showConsequences];
  consequences.replaceChildren();
  dialog.showModal();
  if (form.dataset.details) showConsequences();
  await new Promise((resolve) => (dialog.onclose = resolve));
  latest = null;
  return dialog.returnValue === "yes" ? choices() : null;
}
