// A form with `data-draft` is kept in this tab, with every one of its fields, until it has been sent.

import { all, toast } from "./dom.js";

const keyOf = (form) => `draft ${form.dataset.draft}`;
const fieldsOf = (form) => all(":is(input, select, textarea)[name]", form);
const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);

/** The form as it stands, as text. */
export function draftOf(form) {
  return JSON.stringify(Object.fromEntries(fieldsOf(form).map((field) => [field.name, valueOf(field)])));
}

/** Make `value` the choice, even if the list lacks it: another choice must never take its place unseen. */
export function choose(select, value) {
  const offered = [...select.options].some((option) => option.value === value);
  if (!offered) select.add(new Option(value, value));
  select.value = value;
  return offered;
}

export function restoreDrafts(view) {
  for (const form of all("form[data-draft]", view)) {
    const draft = JSON.parse(sessionStorage.getItem(keyOf(form)) ?? "{}");
    for (const field of fieldsOf(form).filter(({ name }) => name in draft)) {
      const value = draft[field.name];
      if (field.type === "checkbox") field.checked = value;
      else if (field.matches("select")) choose(field, value);
      else field.value = value;
    }
  }
}

/** Empty the form's message and drop its draft, unless it has been edited since it was `sent`. */
export function forgetDraft(form, sent) {
  if (draftOf(form) !== sent) return;
  sessionStorage.removeItem(keyOf(form));
  for (const box of all("textarea", form)) box.value = "";
}

document.addEventListener("input", ({ target }) => {
  const form = target.closest("form[data-draft]");
  if (!form) return;
  try {
    sessionStorage.setItem(keyOf(form), draftOf(form));
  } catch {
    sessionStorage.removeItem(keyOf(form)); // An older draft must not come back as if it were this one.
    toast("This is too long to keep as a draft. It will be lost if you leave this view before you send it.", "trouble");
  }
});
