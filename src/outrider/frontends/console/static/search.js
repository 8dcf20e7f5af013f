// The search view: it searches as the person types, and the arrow keys go through the hits.

import { all, one, patch } from "./dom.js";
import { latestOnly } from "./requests.js";

export function search(view, signal) {
  const field = one("input", view);
  const fetchHits = latestOnly(signal, patch);
  let searching;
  field.oninput = () => {
    const path = `/search?${new URLSearchParams({ text: field.value })}`;
    history.replaceState(null, "", `#${path}`);
    searching = fetchHits(`/api${path}`);
  };
  field.form.onsubmit = async () => {
    await searching;
    one(".hit", view)?.click();
  };
  view.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const stops = [field, ...all(".hit", view)];
    stops[stops.indexOf(document.activeElement) + step]?.focus();
  };
}
