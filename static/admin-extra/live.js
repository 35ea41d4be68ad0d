// Keeps unfinished work current by fetching the server's own rendering of it. Finished work is left alone.
(() => {
  const PAUSE_MS = 2000;
  const UNFINISHED = ["RUNNING", "RECOVERING", "RESUMING", "WAITING_APPROVAL", "WAITING_SUBAGENTS", "OPEN", "LIVE"]
    .map((state) => `[data-state="${state}"]`)
    .join();

  const rowsOf = (page) => [...page.querySelectorAll("#result_list > tbody > tr")];
  // In its paths, Django's admin writes _XX where a query would have %XX.
  const keyOf = (row) => row.querySelector("[class*='field-'] a").pathname.split("/").at(-3).replaceAll("_", "%");

  async function load(url) {
    const response = await fetch(url);
    if (response.redirected) location.reload(); // it is gone, or the sign-in has ended
    if (!response.ok) throw new Error(response.statusText);
    return new DOMParser().parseFromString(await response.text(), "text/html");
  }

  function update(old, fresh) {
    if (old.innerHTML === fresh.innerHTML) return;
    const focused = [...old.querySelectorAll("a")].indexOf(document.activeElement);
    old.innerHTML = fresh.innerHTML;
    old.querySelectorAll("a")[focused]?.focus({ preventScroll: true });
  }

  async function refreshParts() {
    const page = await load(location.href);
    for (const part of document.querySelectorAll("[data-part]")) {
      const fresh = page.getElementById(part.id);
      if (fresh) update(part, fresh);
      part.toggleAttribute("data-live", Boolean(fresh?.hasAttribute("data-live")));
    }
  }

  // By key, so that a row stays in its place, ticked or not, after it has ceased to match the filter.
  async function refreshRows(rows) {
    const page = await load(`${location.pathname}?pk__in=${rows.map(keyOf)}`);
    const freshRows = new Map(rowsOf(page).map((row) => [keyOf(row), row]));
    for (const row of rows) {
      const fresh = freshRows.get(keyOf(row));
      if (!fresh) row.parentElement.remove();
      else for (const cell of row.querySelectorAll("[class*='field-']")) update(cell, fresh.cells[cell.cellIndex]);
    }
  }

  async function tick() {
    const rows = rowsOf(document).filter((row) => row.querySelector(UNFINISHED));
    if (!rows.length && !document.querySelector("[data-live]")) return;
    if (!document.hidden && getSelection().isCollapsed) {
      const refreshing = rows.length ? refreshRows(rows) : refreshParts();
      const failed = await refreshing.then(() => false, () => true);
      document.body.classList.toggle("op-stale", failed);
    }
    setTimeout(tick, PAUSE_MS);
  }

  addEventListener("DOMContentLoaded", () => setTimeout(tick, PAUSE_MS));
})();
