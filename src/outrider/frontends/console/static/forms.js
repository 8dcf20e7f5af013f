// The two forms that ask the server as they are filled in.

import { all, one, patch, toast } from "./dom.js";
import { choose } from "./drafts.js";
import { getText } from "./net.js";

/** A function that fetches `path` and gives it to `show`, and drops the answer to any earlier call. */
function latest(signal, show = patch) {
  let asking;
  signal.addEventListener("abort", () => asking?.abort());
  return (path) => {
    asking?.abort();
    asking = new AbortController();
    return getText(path, asking.signal).then(show, (error) => error.name === "AbortError" || toast(error.message, "trouble"));
  };
}

/** Give `list` its new choices. What was chosen stays chosen, with a note if it is not among them. */
function refill(list, html) {
  const chosen = list.value;
  patch(html);
  const offered = choose(list, chosen);
  const note = one(`#${list.name}-missing`);
  note.textContent = offered ? "" : `The ${list.name} ${chosen} is not on offer here. Choose another, or the task may be refused.`;
  list.onchange = () => (note.textContent = "");
}

export function start(view, signal) {
  const { repo, runtime, agent, model } = one("form", view).elements;
  for (const [field, list] of [[repo, agent], [runtime, model]]) {
    const ask = latest(signal, (html) => refill(list, html));
    field.onchange = () => ask(`/api/${list.id}?${new URLSearchParams({ [field.name]: field.value })}`);
    field.onchange();
  }
}

export function search(view, signal) {
  const field = one("input", view);
  const ask = latest(signal);
  let asked;
  field.oninput = () => {
    const path = `/search?${new URLSearchParams({ text: field.value })}`;
    history.replaceState(null, "", `#${path}`);
    asked = ask(`/api${path}`);
  };
  field.form.onsubmit = async () => {
    await asked;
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
