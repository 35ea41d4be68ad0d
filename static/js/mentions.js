// Completes `@` in a composer with the names of the workspace's files.
import { byId, on, paced, request } from "./dom.js";

const MENTION = /(?:^|[^\w@.-])@([^\s@"]*)$/;
let box = null, dismissed = null;

const typed = () => (box === document.activeElement ? box.value.slice(0, box.selectionStart).slice(-500).match(MENTION)?.[1] : undefined);
const chosen = () => byId("mentions")?.querySelector('[aria-selected="true"]');

const look = paced(async () => {
  const text = typed();
  if (text === undefined || text === dismissed) return offer([]);
  const response = await request(`${box.dataset.paths}?${new URLSearchParams({ q: text })}`);
  const { paths = [] } = response.ok ? await response.json() : {};
  if (text === typed() && text !== dismissed) offer(paths);
}, 60);

function offer(paths) {
  const list = byId("mentions");
  if (!list) return;
  list.replaceChildren(...paths.map((path, index) => Object.assign(document.createElement("li"), { id: `mention-${index}`, role: "option", textContent: path })));
  list.hidden = !paths.length;
  choose(list.firstElementChild);
}

function choose(option) {
  chosen()?.removeAttribute("aria-selected");
  if (!option) return box.removeAttribute("aria-activedescendant");
  option.ariaSelected = "true";
  option.scrollIntoView({ block: "nearest" });
  box.setAttribute("aria-activedescendant", option.id);
}

function accept({ textContent: path }) {
  const end = box.selectionStart;
  box.setRangeText(/\s/.test(path) ? `"${path}" ` : `${path} `, end - typed().length, end, "end");
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

on("input", "[data-paths]", (element) => {
  [box, dismissed] = [element, null];
  if (typed() === undefined) offer([]);
  else look(60);
});
on("focusout", "[data-paths]", () => box && offer([]));
on("mousedown", "#mentions li", (option, event) => {
  event.preventDefault(); // which keeps the focus in the text
  accept(option);
});

// This runs before the handler that sends on Enter.
on("keydown", "[data-paths]", (_, event) => {
  const option = chosen();
  if (!option || event.isComposing || event.shiftKey) return;
  if (typed() === undefined) return offer([]); // the caret has been moved away
  if (event.key === "ArrowDown") choose(option.nextElementSibling ?? option.parentElement.firstElementChild);
  else if (event.key === "ArrowUp") choose(option.previousElementSibling ?? option.parentElement.lastElementChild);
  else if (event.key === "Enter" || event.key === "Tab") accept(option);
  else if (event.key === "Escape") {
    dismissed = typed();
    offer([]);
  } else return;
  event.preventDefault();
}, true);
