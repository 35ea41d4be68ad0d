// The sidebar's list of sessions. Its search, its length and its scroll position last from page to page.
import { byId, fragment, listen, on, paced, update } from "./dom.js";
import "./unsent.js"; // which first clears what another user left in this tab

const list = byId("sessions"), search = byId("search");
const place = { q: "", limit: "", top: null, ...JSON.parse(sessionStorage.getItem("sidebar")) };
const keepPlace = (changes) => sessionStorage.setItem("sidebar", JSON.stringify(Object.assign(place, changes)));
let isPlaced = !place.q && !place.limit; // the page comes with the plain list

const refresh = paced(async () => {
  const query = new URLSearchParams({ q: search.value, current: list.dataset.current, limit: place.limit });
  const fresh = await fragment(`/sidebar/?${query}`), focused = list.querySelector(":focus");
  update(fresh);
  focused?.focus({ preventScroll: true }); // a row loses the focus when it is moved
  if (!isPlaced) returnToPlace();
  isPlaced = true;
}, 150);

function returnToPlace() {
  list.scrollTop = place.top ?? 0;
  const current = list.querySelector("[aria-current]");
  if (!current) return;
  const lowest = current.offsetTop + current.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), current.offsetTop);
}

search.value = place.q;
if (isPlaced) returnToPlace();
else refresh();

listen("connected", () => refresh());
listen("disconnected", () => refresh()); // finds out whether the cause is being signed out
listen("acted", (form) => form?.id === "settings" && refresh());
listen("frame", ({ type, sessionId, data }) => {
  if (type === "session_status" && data.parentId === null) refresh(byId(`listed-${sessionId}`)?.ariaCurrent ? 150 : 700);
  else if (["approval_requested", "approval_resolved", "session_deleted", "session_updated"].includes(type)) refresh(700);
});
on("input", "#search", () => {
  keepPlace({ q: search.value, limit: "", top: 0 });
  refresh(80);
});
on("click", "[data-limit]", (button) => {
  keepPlace({ limit: button.dataset.limit });
  refresh();
});
addEventListener("pagehide", () => isPlaced && sessionStorage.length && keepPlace({ top: list.scrollTop }));

const drawer = document.querySelector(".drawer");
function setDrawer(open) {
  drawer.ariaExpanded = String(open);
  (open ? byId("sidebar").querySelector("a") : drawer).focus();
}
on("click", "[data-drawer]", () => setDrawer(drawer.ariaExpanded !== "true"));
on("keydown", "#sidebar", (_, { key }) => key === "Escape" && drawer.ariaExpanded === "true" && setDrawer(false));
