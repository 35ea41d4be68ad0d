// A browser notification when a session ends or needs its user, unless they are looking at it.
import { byId, listen, on, request, toast, words } from "./dom.js";

const toggle = byId("notify");
const isOn = () => Notification.permission === "granted" && !localStorage.getItem("quiet");
const showToggle = () => (toggle.ariaChecked = String(isOn()));
const inView = () => byId("heading")?.dataset.main;

// Each open page gets every frame, so they share which main session is being looked at.
function noteWatching() {
  if (inView() && !document.hidden && document.hasFocus()) localStorage.setItem("watching", inView());
  else stopWatching();
}
const stopWatching = () => localStorage.getItem("watching") === inView() && localStorage.removeItem("watching");

const asking = new Set();
async function takeFrame({ type, sessionId, data }) {
  const hasEnded = type === "session_status" && data.parentId === null && ["COMPLETED", "FAILED"].includes(data.phase);
  const needsUser = type === "approval_requested" || data.waitingFor === "runner";
  const main = data.parentId ?? sessionId, question = `${main} ${hasEnded}`;
  if (!(hasEnded || needsUser) || !isOn() || localStorage.getItem("watching") === String(main)) return;
  if (asking.has(question)) return; // a hundred subagents can ask at once
  asking.add(question);
  const response = await request(`/sessions/${sessionId}/news/`).catch(() => null);
  asking.delete(question);
  if (response?.ok) notify(await response.json());
}

// The tag makes one notification of those from several pages.
function notify({ id, title, headline }) {
  if (!headline) return;
  const notification = new Notification(headline, { body: title, tag: `session-${id}`, renotify: true });
  notification.onclick = () => {
    focus();
    notification.close();
    if (byId("heading")?.dataset.session !== String(id)) location.assign(`/sessions/${id}/`);
  };
}

// Browsers offer notifications only to https and localhost.
if (window.Notification && isSecureContext) {
  toggle.hidden = false;
  showToggle();
  on("click", "#notify", async () => {
    localStorage.setItem("quiet", isOn() ? "yes" : "");
    if (!localStorage.getItem("quiet") && (await Notification.requestPermission()) !== "granted") toast(words.noNotifications);
    showToggle();
  });
  for (const type of ["focus", "blur", "visibilitychange", "pageshow"]) addEventListener(type, noteWatching);
  addEventListener("pagehide", stopWatching);
  listen("frame", takeFrame);
}
