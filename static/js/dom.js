// Asking the server for HTML, and putting it into the page without disturbing the reader.

export const byId = (id) => document.getElementById(id);
export const words = byId("app").dataset;

export function on(type, selector, handle, options) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  }, options);
}

export const announce = (name, detail) => document.dispatchEvent(new CustomEvent(name, { detail }));
export const listen = (name, handle) => document.addEventListener(name, (event) => handle(event.detail));

export async function request(url, options = {}) {
  // Signing in from another tab replaces the token.
  const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1] ?? words.csrf;
  const headers = { "X-CSRFToken": token, "X-Requested-With": "fetch", ...options.headers };
  const response = await fetch(url, { ...options, headers });
  if (response.status === 401) location.reload(); // which leads to the sign-in page
  return response;
}

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

export async function fragment(url, options) {
  const response = await request(url, options);
  if (!response.ok) throw Object.assign(new Error(`${response.status} from ${url}`), { status: response.status });
  return parse(await response.text());
}

let toastTimer;
export function toast(text, seconds = 8) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), seconds * 1000);
}

const READERS_OWN = new Set(["open", "aria-busy", "aria-activedescendant"]);

// Makes `old` like `fresh`, keeping focus, selection, scroll positions, typed text and open folds.
export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  const source = old.dataset.src;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !READERS_OWN.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (!old.hasAttribute("data-keep")) morphChildren(old, fresh);
  if (old.open && old.dataset.src !== source) old.dispatchEvent(new Event("toggle"));
}

export function morphChildren(parent, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const named = new Map();
  for (const child of [...parent.children].filter((each) => each.id)) {
    if (wanted.has(child.id)) named.set(child.id, child);
    else child.remove();
  }
  let next = parent.firstChild;
  const dropUntil = (node) => {
    while (next && next !== node && !next.id) {
      const stale = next;
      next = next.nextSibling;
      stale.remove();
    }
  };
  for (const node of [...fresh.childNodes]) {
    const alike = next && !next.id && next.nodeName === node.nodeName;
    const match = node.id ? named.get(node.id) : alike && next;
    if (match) dropUntil(match);
    if (match && match === next) next = next.nextSibling;
    else parent.insertBefore(match || node, next);
    if (match) morph(match, node);
  }
  dropUntil(null);
}

// Each element of `fresh` updates the one that has its id.
export function update(fresh) {
  for (const element of [...fresh.children]) {
    const old = byId(element.id);
    if (old) morph(old, element);
  }
}

// Runs `task` soon after each call, one at a time, and rests for longer when the server is slow.
// Nothing runs in a hidden tab unless a call asks for that, and a failure is tried again.
export function paced(task, shortestRest) {
  let due = Infinity, restUntil = 0, timer, running = false, runsHidden = false;

  function plan() {
    clearTimeout(timer);
    if (running || due === Infinity || (document.hidden && !runsHidden)) return;
    timer = setTimeout(run, Math.max(due, restUntil) - performance.now());
  }

  async function run() {
    [running, due, runsHidden] = [true, Infinity, false];
    const began = performance.now();
    let rest = 2000;
    try {
      await task();
      rest = Math.min(rest, Math.max(shortestRest, 3 * (performance.now() - began)));
    } catch {
      due = 0;
    }
    [running, restUntil] = [false, performance.now() + rest];
    plan();
  }

  document.addEventListener("visibilitychange", plan);
  return (within = 0, { evenHidden = false } = {}) => {
    if (performance.now() + within >= due && !evenHidden) return;
    due = Math.min(due, performance.now() + within);
    runsHidden ||= evenHidden;
    plan();
  };
}
