// Keeps the list of sessions up to date, and binds the keys that go through it.

import { all, one, patch } from "./dom.js";
import { bind } from "./keys.js";
import { listen } from "./requests.js";

const AIMING_MS = 700;
const filter = one("#filter");
let feed, resolveFirstList, redrawTimer;
let pointerMovedAt = -Infinity;

/** Resolves once the first list is on the page. */
export const firstListShown = new Promise((resolve) => (resolveFirstList = resolve));

/** Rows keep their places while the pointer moves over them, so that the one it is heading for is still there. */
function draw(html) {
  clearTimeout(redrawTimer);
  const wait = pointerMovedAt + AIMING_MS - performance.now();
  if (wait > 0) {
    redrawTimer = setTimeout(draw, wait, html);
    return;
  }
  patch(html);
  resolveFirstList();
}

function follow(limit = "") {
  feed?.abort();
  feed = new AbortController();
  const query = new URLSearchParams([...new FormData(filter), ["limit", limit]]);
  listen(() => `/api/sidebar?${query}`, ({ html }) => draw(html), feed.signal);
}

/** Open the next row that matches `selector`, downwards or upwards by the sign of `step`, wrapping at the ends. */
function goToNext(selector, step) {
  const rows = all("#sessions .row");
  const index = rows.findIndex((row) => row.ariaCurrent);
  const ahead = [...rows.slice(index + 1), ...rows.slice(0, Math.max(index, 0))];
  const row = (step > 0 ? ahead : ahead.reverse()).find((row) => row.matches(selector));
  if (!row) return;
  markCurrent(row);
  row.scrollIntoView({ block: "nearest" });
  row.click();
}

function markCurrent(current) {
  for (const row of all("#sessions [aria-current]")) row.ariaCurrent = null;
  if (current) current.ariaCurrent = "page";
}

document.addEventListener("changed", () => {
  markCurrent(document.getElementById(`row-${one("#head")?.dataset.session}`));
  for (const link of all("#side nav a")) link.ariaCurrent = location.hash.startsWith(link.hash) ? "page" : null;
  const needs = all("#sessions .needs").length;
  const count = needs ? `(${needs}) ` : "";
  const heading = one("main h1")?.textContent ?? "Console";
  document.title = `${count}${heading} · Outrider`;
});

filter.addEventListener("input", () => follow());
filter.addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter" && target.name === "text") one("#sessions .row")?.click();
});
one("#sessions").addEventListener("click", ({ target }) => {
  if (target.dataset.limit) follow(target.dataset.limit);
});
one("#sessions").addEventListener("pointermove", () => (pointerMovedAt = performance.now()));
bind("j", "next", () => goToNext(".row", 1));
bind("k", "previous", () => goToNext(".row", -1));
bind("n", "needs you", () => goToNext(".needs", 1));
follow();
