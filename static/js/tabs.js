// The row of agents' tabs: arrow keys, scrolling, and a menu of them all while some are out of sight.
import { byId, on } from "./dom.js";

const FADE_PIXELS = 40;

// The one in view, or else the newest. scrollIntoView would move the keyboard's starting point.
export function revealTab() {
  countHiddenTabs(); // first, as its button takes room
  const row = byId("children"), tab = row.querySelector("[aria-current]") ?? row.lastElementChild;
  if (!tab) return;
  const earliest = tab.offsetLeft + tab.offsetWidth + FADE_PIXELS - row.clientWidth;
  row.scrollLeft = Math.min(Math.max(row.scrollLeft, earliest), tab.offsetLeft);
}

export function countHiddenTabs() {
  const row = byId("children"), button = byId("hidden-tabs");
  const [left, right] = [row.scrollLeft - 1, row.scrollLeft + row.clientWidth + 1];
  const hidden = [...row.children].filter((tab) => tab.offsetLeft < left || tab.offsetLeft + tab.offsetWidth > right);
  button.hidden = !hidden.length;
  button.dataset.count = `+${hidden.length}`;
}
new ResizeObserver(() => requestAnimationFrame(countHiddenTabs)).observe(byId("children"));
on("scroll", "#children", countHiddenTabs, true);

on("beforetoggle", "#all-tabs", (menu, { newState }) => {
  const links = newState === "open" ? [...byId("children").children].map((tab) => tab.cloneNode(true)) : [];
  for (const link of links) for (const name of ["id", "class"]) link.removeAttribute(name);
  menu.replaceChildren(...links);
}, true);
on("click", "#all-tabs a", () => byId("all-tabs").hidePopover());

on("keydown", ".tab", (tab, event) => {
  const tabs = [...byId("tabs").querySelectorAll(".tab")], at = tabs.indexOf(tab);
  const next = tabs[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: tabs.length - 1 }[event.key]];
  if (!next || event.altKey || event.metaKey) return;
  event.preventDefault();
  next.focus();
});
byId("children").addEventListener("wheel", ({ currentTarget, deltaY }) => (currentTarget.scrollLeft += deltaY), { passive: true });
