// A form or a button with `data-post` does what its address says. Unsent text is kept until it has arrived.

import { one, toast } from "./dom.js";
import { draftOf, forgetDraft } from "./drafts.js";
import { post } from "./net.js";

const busy = new WeakSet();

function fieldsOf(form, submitter) {
  const fields = {};
  for (const [name, value] of new FormData(form, submitter)) {
    if (name.endsWith("[]")) (fields[name.slice(0, -2)] ??= []).push(value);
    else fields[name] = form.elements[name].type === "checkbox" || value;
  }
  return fields;
}

/** Put the server's doubt to the person. Resolves to the fields that their answer adds, or to nothing. */
function confirmed({ confirm, adding, instead }) {
  const dialog = one("#confirm");
  one("#doubt").textContent = confirm;
  Object.assign(one("#instead"), { hidden: !instead, textContent: instead?.label ?? "" });
  dialog.returnValue = "";
  dialog.showModal();
  const answers = { yes: adding, instead: instead?.adding };
  return new Promise((resolve) => (dialog.onclose = () => resolve(answers[dialog.returnValue])));
}

/** Resolves to whether it was done. `source` cannot be used again meanwhile. */
export async function act(source, path, fields) {
  if (busy.has(source)) return false;
  busy.add(source);
  source.ariaBusy = "true";
  one("#toasts").replaceChildren();
  try {
    let reply = await post(path, fields);
    while (reply.confirm) {
      const adding = await confirmed(reply);
      if (!adding) return false;
      fields = { ...fields, ...adding };
      reply = await post(path, fields);
    }
    if (reply.say) toast(reply.say, reply.stays ? "stays" : "");
    if (reply.go) location.hash = reply.go;
    return true;
  } catch (error) {
    toast(error.message, "trouble");
    return false;
  } finally {
    busy.delete(source);
    source.ariaBusy = null;
  }
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (!form.dataset.post) return;
  const sent = draftOf(form);
  const done = await act(form, form.dataset.post, fieldsOf(form, event.submitter));
  if (done && form.dataset.draft) forgetDraft(form, sent);
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.post) act(button, button.dataset.post, JSON.parse(button.dataset.fields ?? "{}"));
  button?.closest("dialog")?.close(button.value);
});
