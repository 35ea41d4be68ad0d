// Moving about in a session's pane: following the end, opening folds and loading more.
import { announce, byId, fragment, on, toast, words } from "./dom.js";

const NEAR_THE_END = 40;
export let following = true;
let lastTop = 0;

const isAtTheEnd = (pane) => pane.scrollHeight - pane.scrollTop - pane.clientHeight < NEAR_THE_END;

function setFollowing(value) {
  if (!byId("log") || byId("workflow")) return; // a workflow's tab is read from its top
  const pane = byId("pane");
  byId("latest").hidden = following = value;
  if (following) pane.scrollTop = pane.scrollHeight;
  lastTop = pane.scrollTop;
}

const sizes = new ResizeObserver(() => {
  markCutCards();
  setFollowing(following || isAtTheEnd(byId("pane")));
});
export function enterPane() {
  sizes.disconnect();
  for (const element of [byId("pane"), byId("pane").firstElementChild]) sizes.observe(element);
  setFollowing(true);
}

on("scroll", "#pane", (pane) => {
  const wentUp = pane.scrollTop < lastTop;
  if (isAtTheEnd(pane) ? !following && !wentUp : wentUp) setFollowing(!wentUp);
  lastTop = pane.scrollTop;
}, true);
on("click", "#latest", () => setFollowing(true));
on("submit", ".composer", () => setFollowing(true));
on("click", "#pane :is(summary, [data-more])", () => (following = false)); // what is opened stays in view

const loaded = new WeakMap();
on("toggle", "details[data-src]", async (fold, { target }) => {
  const { src } = fold.dataset;
  if (target !== fold || !fold.open || loaded.get(fold) === src) return;
  loaded.set(fold, src);
  try {
    const body = await fragment(src);
    if (loaded.get(fold) === src) fold.querySelector("[data-keep]").replaceChildren(body);
  } catch {
    loaded.delete(fold);
    toast(words.unreachable);
  }
}, true);

on("click", "[data-more]", async (button) => {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    const more = await fragment(button.dataset.more);
    const pane = byId("pane"), fromTheEnd = pane.scrollHeight - pane.scrollTop;
    const first = more.firstElementChild;
    button.replaceWith(more);
    if (button.matches(".gap")) pane.scrollTop = pane.scrollHeight - fromTheEnd;
    if (first && !first.matches("button")) first.tabIndex = -1;
    first?.focus({ preventScroll: true });
    announce("acted"); // its steps may have moved on while it was fetched
  } catch {
    button.ariaBusy = null;
    toast(words.unreachable);
  }
});

// The composer has the focus most of the time, and a key that pages has no use in it.
on("keydown", ".composer textarea", (box, event) => {
  const direction = { PageUp: -1, PageDown: 1 }[event.key];
  if (!direction || box.scrollHeight > box.clientHeight + 1) return;
  event.preventDefault();
  byId("pane").scrollBy(0, direction * 0.85 * byId("pane").clientHeight);
});

function markCutCards() {
  const cards = [...document.querySelectorAll(".card > .prose")].map((text) => [text, text.scrollHeight > text.clientHeight + 1]);
  for (const [text, isCut] of cards) text.parentElement.classList.toggle("is-cut", isCut);
}
