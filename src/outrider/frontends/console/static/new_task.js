// The form for a new task. Its agents depend on the repository, and its models on the runtime.

import { one, patch } from "./dom.js";
import { choose } from "./form_drafts.js";
import { latestOnly } from "./requests.js";

/** Give `list` its new choices. What was chosen stays chosen, with a note if it is not among them. */
function refill(list, html) {
  const chosen = list.value;
  patch(html);
  const offered = choose(list, chosen);
  const note = one(`#${list.name}-missing`);
  note.textContent = offered ? "" : `The ${list.name} ${chosen} is not on offer here. Choose another, or the task may be refused.`;
  list.onchange = () => (note.textContent = "");
}

/** Fetch the choices of `list` now, and again whenever `field` changes. */
function fillFrom(field, list, signal) {
  const fetchChoices = latestOnly(signal, (html) => refill(list, html));
  field.onchange = () => fetchChoices(`/api/${list.id}?${new URLSearchParams({ [field.name]: field.value })}`);
  field.onchange();
}

export function newTask(view, signal) {
  const { repo, runtime, agent, model } = one("form", view).elements;
  fillFrom(repo, agent, signal);
  fillFrom(runtime, model, signal);
}
