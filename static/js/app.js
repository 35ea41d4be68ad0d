// What every signed-in page does: the sidebar, forms, notifications, the theme and copying.
import { on, toast, words } from "./dom.js";
import "./forms.js";
import "./navigation.js";
import "./notifications.js";
import "./sidebar.js";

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

on("click", "#toast", (message) => message.replaceChildren());

// Unlike navigator.clipboard, this also works over plain HTTP on a local network.
on("click", "[data-copy]", (button) => {
  getSelection().selectAllChildren(button.parentElement.querySelector("code"));
  if (!document.execCommand("copy")) return;
  getSelection().removeAllRanges();
  toast(words.copied, 1.5);
});
