// Posts each form or button that has `data-post` to that address, and carries out the server's answer.

import { one, toast } from "./dom.js";
import { draftOf, forgetDraft } from "./form_drafts.js";
import { post } from "./requests.js";

const busy = new WeakSet();

function fieldsOf(form, submitter) {
  const fields = {};
  for (const [name, value] of new FormData(form, submitter)) {
    if (name.endsWith("[]")) {
      const listName = name.slice(0, -2);
      fields[listName] ??= [];
      fields[listName].push(value);
    } else if (form.elements[name].type === "checkbox") {
      fields[name] = true; // FormData has only those that are ticked.
    } else {
      fields[name] = value;
    }
  }
  return fields;
}

/** Put the server's question to the person. Resolves to the fields that their answer adds, or to nothing. */
function askToConfirm({ confirm, adding, instead }) {
  const dialog = one("#confirm");
  one("#confirm-question").textContent = confirm;
  Object.assign(one("#instead"), { hidden: !instead, textContent: instead?.label ?? "" });
  dialog.returnValue = "";
  dialog.showModal();
  const answers = { yes: adding, instead: instead?.adding };
  return new Promise((resolve) => (dialog.onclose = () => resolve(answers[dialog.returnValue])));
}

/** Post an action, and resolve to whether it was done. The control `source` cannot be used again meanwhile. */
export async function act(source, path, fields) {
  if (busy.has(source)) return false;
  busy.add(source);
  source.ariaBusy = "true";
  one("#toasts").replaceChildren();
  try {
    let reply = await post(path, fields);
    while (reply.confirm) {
      const adding = await askToConfirm(reply);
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
