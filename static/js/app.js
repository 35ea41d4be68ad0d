// What every signed-in page does: the sidebar, the theme, dialogs and copying.
import { byId, fragment, listen, on, paced, toast, update, words } from "./dom.js";
import "./forms.js";
import "./socket.js";

let limit = "";
const refreshSidebar = paced(async () => {
  const query = new URLSearchParams({ q: byId("search").value, current: byId("sessions").dataset.current, limit });
  update(await fragment(`/sidebar/?${query}`));
}, 150);

listen("connected", () => refreshSidebar());
listen("disconnected", () => refreshSidebar()); // finds out whether the cause is being signed out
listen("frame", ({ type, sessionId, data }) => {
  if (type === "session_status" && data.parentId === null) refreshSidebar(byId(`listed-${sessionId}`)?.ariaCurrent ? 150 : 700);
  else if (["approval_requested", "approval_resolved", "session_deleted"].includes(type)) refreshSidebar(700);
});
on("input", "#search", () => refreshSidebar(80));
on("click", "[data-limit]", (button) => {
  limit = button.dataset.limit;
  refreshSidebar();
});

const current = byId("sessions").querySelector("[aria-current]");
if (current) byId("sessions").scrollTop = current.offsetTop - byId("sessions").clientHeight;

const drawer = document.querySelector(".drawer");
function setDrawer(open) {
  drawer.ariaExpanded = String(open);
  (open ? byId("sidebar").querySelector("a") : drawer).focus();
}
on("click", "[data-drawer]", () => setDrawer(drawer.ariaExpanded !== "true"));
on("keydown", "#sidebar", (_, { key }) => key === "Escape" && drawer.ariaExpanded === "true" && setDrawer(false));

function showTheme() {
  for (const button of document.querySelectorAll("[data-set-theme]")) {
    button.ariaPressed = String(button.dataset.setTheme === document.documentElement.dataset.theme);
  }
}
on("click", "[data-set-theme]", ({ dataset: { setTheme } }) => {
  document.documentElement.dataset.theme = setTheme;
  document.cookie = `retinue_theme=${setTheme}; path=/; max-age=31536000; samesite=lax`;
  showTheme();
});
showTheme();

on("click", "[data-open]", (button) => byId(button.dataset.open).showModal());
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("submit", "#sign-out", () => sessionStorage.clear());
on("click", "#toast", (message) => message.replaceChildren());

// Unlike navigator.clipboard, this also works over plain HTTP on a local network.
on("click", "[data-copy]", (button) => {
  getSelection().selectAllChildren(button.parentElement.querySelector("code"));
  if (!document.execCommand("copy")) return;
  getSelection().removeAllRanges();
  toast(words.copied, 1.5);
});
