// Keeps lists and unfinished work current by fetching the server's own rendering of them.
(() => {
  const PAUSE_MS = 2000;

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

  async function loadRows(rows, filters) {
    const query = new URLSearchParams(filters);
    query.delete("p");
    const page = await load(`${location.pathname}?${query}&pk__in=${rows.map(keyOf)}`);
    return rowsOf(page).map((row) => [keyOf(row), row]);
  }

  // A row goes when it is deleted or no longer matches the filters, but a ticked one stays while it exists.
  // New rows are not added, as they would move the rest under the pointer.
  async function refreshRows(rows) {
    const matching = new Map(await loadRows(rows, location.search));
    const ticked = rows.filter((row) => !matching.has(keyOf(row)) && row.querySelector(":checked"));
    const freshRows = new Map([...matching, ...(ticked.length ? await loadRows(ticked, "") : [])]);
    if (!freshRows.size) location.reload();
    for (const row of rows) {
      const fresh = freshRows.get(keyOf(row));
      if (!fresh) row.parentElement.remove();
      else for (const cell of row.querySelectorAll("[class*='field-']")) update(cell, fresh.cells[cell.cellIndex]);
    }
  }

  async function tick() {
    const rows = rowsOf(document).filter((row) => row.querySelector("[class*='field-'] a"));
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
