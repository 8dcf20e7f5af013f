// The list of sessions, and moving through it.

import { all, one, patch } from "./dom.js";
import { bind } from "./keys.js";
import { listen } from "./net.js";

const AIMING_MS = 700;
const filter = one("#filter");
let feed, arrive, redraw;
let pointerMovedAt = -Infinity;

/** Resolves once the first list is on the page. */
export const listed = new Promise((resolve) => (arrive = resolve));

/** Rows keep their places while the pointer moves over them, so that the one it is heading for is still there. */
function draw(html) {
  clearTimeout(redraw);
  const wait = pointerMovedAt + AIMING_MS - performance.now();
  if (wait > 0) redraw = setTimeout(draw, wait, html);
  else arrive(patch(html));
}

function follow(limit = "") {
  feed?.abort();
  feed = new AbortController();
  const query = new URLSearchParams([...new FormData(filter), ["limit", limit]]);
  listen(() => `/api/sidebar?${query}`, ({ html }) => draw(html), feed.signal);
}

function move(selector, step) {
  const rows = all("#sessions .row");
  const place = rows.findIndex((row) => row.ariaCurrent);
  const ahead = [...rows.slice(place + 1), ...rows.slice(0, Math.max(place, 0))];
  const row = (step > 0 ? ahead : ahead.reverse()).find((row) => row.matches(selector));
  if (!row) return;
  mark(row);
  row.scrollIntoView({ block: "nearest" });
  row.click();
}

function mark(current) {
  for (const row of all("#sessions [aria-current]")) row.ariaCurrent = null;
  if (current) current.ariaCurrent = "page";
}

document.addEventListener("changed", () => {
  mark(document.getElementById(`row-${one("#head")?.dataset.session}`));
  for (const link of all("#side nav a")) link.ariaCurrent = location.hash.startsWith(link.hash) ? "page" : null;
  const needs = all("#sessions .needs").length;
  document.title = `${needs ? `(${needs}) ` : ""}${one("main h1")?.textContent ?? "Console"} · Outrider`;
});

filter.addEventListener("input", () => follow());
filter.addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter" && target.name === "text") one("#sessions .row")?.click();
});
one("#sessions").addEventListener("click", ({ target }) => target.dataset.limit && follow(target.dataset.limit));
one("#sessions").addEventListener("pointermove", () => (pointerMovedAt = performance.now()));
bind("j", "next", () => move(".row", 1));
bind("k", "previous", () => move(".row", -1));
bind("n", "needs you", () => move(".needs", 1));
follow();
