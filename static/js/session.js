// Keeps a session's page current. Frames only say that something changed: the server renders what.
import { showAttachments } from "./attachments.js";
import { byId, fragment, listen, on, paced, update } from "./dom.js";
import { dropEndedDrafts, endDraft, takeDelta } from "./draft.js";
import { forgetOutputs, showOutputs, takeOutput } from "./live_output.js";
import "./mentions.js";
import { forgetWaiting, isPlainClick, whenServerIsBack } from "./navigation.js";
import { enterPane, following } from "./reading.js";
import "./rewind.js";
import { send } from "./socket.js";
import { countHiddenTabs, revealTab } from "./tabs.js";
import { restoreDrafts } from "./unsent.js";

const OTHERS_MS = 700; // how late news of other agents may be shown
const UNANNOUNCED_MS = 3000; // a subagent's changes to files are announced only in its own session
const LONGEST_LOG = 400;
const MOST_STEPS = 5000;
const CHANGE_THE_TITLE = ["session_status", "session_updated", "approval_requested", "approval_resolved"];

let address = location.href, visits = 0, subscribed = [], clockOffset = 0;

function shown() {
  const { session, seq, main, mainSeq } = byId("heading").dataset;
  return { session: Number(session), seq: Number(seq), main: Number(main), mainSeq: Number(mainSeq) };
}

const refresh = paced(async () => {
  const log = byId("log"), pane = byId("pane");
  const afresh = log?.childElementCount > LONGEST_LOG && following;
  const steps = [...document.querySelectorAll("[data-stage]")].slice(-MOST_STEPS)
    .map(({ id, dataset }) => [...id.split("-").slice(1).map(Number), dataset.stage]);
  const body = JSON.stringify(afresh ? {} : { after: shown().seq, first_queued: Number(byId("queued")?.dataset.first) || null, steps });
  const fresh = await fragment(address, { method: "POST", body }).catch(leaveIfDeleted);
  if (pane !== byId("pane")) return; // the reader has gone to another tab
  if (log) extendLog(log, fresh.getElementById("log"));
  const wasInTheDock = byId("dock").contains(document.activeElement);
  const newestTab = byId("children").lastElementChild;
  update(fresh);
  if (byId("children").lastElementChild !== newestTab && !byId("tabs").matches(":hover, :focus-within")) revealTab();
  if (wasInTheDock && document.activeElement === document.body) byId("dock").focus();
  settle();
}, 200);

// Each new entry goes before the first of those after it that the log has already, or else at the end.
function extendLog(log, fresh) {
  fresh.remove();
  if ("whole" in fresh.dataset) return log.replaceChildren(...fresh.children);
  let next = null;
  for (const entry of [...fresh.children].reverse()) {
    const known = entry.id && log.querySelector(`:scope > #${entry.id}`);
    next = known || log.insertBefore(entry, next);
  }
}

function leaveIfDeleted(error) {
  const { session, main } = shown();
  if (error.status === 404) location.replace(session === main ? "/" : `/sessions/${main}/`);
  throw error;
}

function settle() {
  const { now, title, changesUnannounced } = byId("heading").dataset;
  clockOffset = Number(now) - Date.now() / 1000;
  document.title = `${title} · Retinue`;
  dropEndedDrafts(shown().seq);
  countHiddenTabs();
  showOutputs();
  if (changesUnannounced !== undefined) refresh(UNANNOUNCED_MS);
}

function subscribe() {
  const { session, seq, main, mainSeq } = shown();
  for (const id of subscribed) if (id !== session && id !== main) send("unsubscribe", id);
  subscribed = [session, main];
  endDraft(0); // the server sends the reply so far again
  forgetOutputs();
  send("subscribe", session, { afterSeq: seq });
  if (main !== session) send("subscribe", main, { afterSeq: mainSeq });
}

listen("connected", () => {
  subscribe();
  refresh();
});
listen("acted", () => refresh());
listen("drafting", () => byId("queued").childElementCount && refresh()); // no frame says that a message was read
listen("frame", ({ type, sessionId, seq, data }) => {
  const { session, main } = shown();
  if (type === "command_output") return sessionId === session && takeOutput(data);
  const mayChangeTitle = CHANGE_THE_TITLE.includes(type) && (sessionId === session || (data.parentId === main && type !== "session_status") || type === "approval_resolved");
  if (mayChangeTitle) refresh(OTHERS_MS, { evenHidden: true });
  if (sessionId === session) {
    if (type.endsWith("_delta")) return takeDelta(type, data);
    const paused = type === "session_status" && (data.phase !== "RUNNING" || data.waitingFor);
    if (paused || (type === "message_saved" && data.role === "ASSISTANT")) endDraft(seq);
    if (type !== "subscribed") refresh(type === "subagent_progress" || type === "assistant_message_saved" ? OTHERS_MS : 30);
  } else if (sessionId === main || data.parentId === main || type === "session_deleted") {
    if (!type.endsWith("_delta")) refresh(OTHERS_MS);
  }
});

// Going to another tab or view of the family keeps the socket, the sidebar and the keyboard's place.
async function visit(url, arrive) {
  const ownVisit = ++visits;
  forgetWaiting();
  const page = await fragment(url).catch((error) => error);
  if (ownVisit !== visits) return;
  if (page instanceof Error) return page.status <= 500 ? location.assign(url) : whenServerIsBack(() => visit(url, arrive));
  if (page.getElementById("heading")?.dataset.main !== byId("heading").dataset.main) return location.assign(url);
  arrive?.();
  address = url;
  byId("pane").replaceWith(page.getElementById("pane"));
  const parts = new DocumentFragment();
  parts.append(page.getElementById("heading"), page.getElementById("dock"));
  update(parts);
  if (document.activeElement === document.body) byId("pane").focus();
  subscribe();
  enter();
  refresh(OTHERS_MS); // for what the family did while the page was on its way
}

function enter() {
  enterPane();
  restoreDrafts();
  showAttachments();
  revealTab();
  settle();
}

on("click", 'main a:is([href^="/sessions/"], [href^="?"]):not([target])', (link, event) => {
  if (!isPlainClick(event)) return;
  event.preventDefault();
  const { href } = link;
  visit(href, () => href !== location.href && history.pushState(null, "", href));
});
addEventListener("popstate", () => location.href.split("#")[0] !== address.split("#")[0] && visit(location.href));

// The next request takes the place of an answered one, and must not get the second half of a double click.
on("click", ".approval button", (_, event) => event.detail > 1 && event.preventDefault());

// Only running work has a clock that ticks, and only while the server can say when it ends.
setInterval(() => {
  if (!byId("offline").hidden) return;
  const now = Date.now() / 1000 + clockOffset, two = (number) => String(Math.floor(number)).padStart(2, "0");
  for (const clock of document.querySelectorAll("[data-since], [data-until]")) {
    const { since, until } = clock.dataset;
    const seconds = Math.max(0, since ? now - since : until - now), minutes = Math.floor(seconds / 60);
    const text = `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`}:${two(seconds % 60)}`;
    if (clock.textContent !== text) clock.textContent = text;
  }
}, 500);

enter();
if (matchMedia("(pointer: fine)").matches) document.querySelector(".composer textarea")?.focus();
