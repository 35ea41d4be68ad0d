// The reply that is streaming. The server renders it, and is sent only the blocks that may still change.
import { announce, byId, morphChildren, paced, parse, request } from "./dom.js";

// Offsets count code points, where a JavaScript string counts UTF-16 units.
class Track {
  text = "";
  length = 0;

  take({ text, offset }) {
    if (offset < this.length) this.text = [...this.text].slice(0, offset).join("");
    this.text += text;
    this.length = offset + [...text].length;
  }
}

class Draft {
  content = new Track();
  thinking = new Track();
  settledText = "";
  element = byId("draft").content.firstElementChild.cloneNode(true);
  prose = this.element.querySelector(".prose");
  rest = this.prose.appendChild(document.createElement("div"));

  showThinking() {
    const fold = this.element.querySelector("details");
    fold.hidden = !this.thinking.text;
    fold.querySelector("[data-glimpse]").textContent = this.thinking.text.slice(0, 200);
    fold.querySelector(".thinking").textContent = this.thinking.text;
  }

  async showContent() {
    const text = this.content.text.slice(0, Number(byId("drafts").dataset.longest)).toWellFormed();
    if (!text.startsWith(this.settledText)) {
      this.settledText = "";
      this.prose.replaceChildren(this.rest);
    }
    const body = text.slice(this.settledText.length);
    if (body === (this.rendered ?? "")) return;
    const answer = await (await request("/draft/", { method: "POST", body })).json();
    this.settledText += answer.settled_text;
    this.rendered = body.slice(answer.settled_text.length);
    this.rest.before(parse(answer.settled));
    morphChildren(this.rest, parse(answer.rest));
  }
}

let current = null, latest = null; // the latest is still shown to its end once it is no longer current
const show = paced(async () => {
  if (!latest.element.isConnected) return;
  latest.showThinking();
  await latest.showContent();
}, 150);

export function takeDelta(type, data) {
  if (!byId("drafts")) return;
  if (!current) {
    byId("drafts").append((current = latest = new Draft()).element);
    announce("drafting");
  }
  current[type === "content_delta" ? "content" : "thinking"].take(data);
  show();
}

// The draft stays in view until the page holds frame `seq`, so that the text never blinks.
export function endDraft(seq) {
  if (current) current.element.dataset.endedAt = seq;
  current = null;
}

export function dropEndedDrafts(seq) {
  for (const element of document.querySelectorAll("[data-ended-at]")) {
    if (Number(element.dataset.endedAt) <= seq) element.remove();
  }
}
