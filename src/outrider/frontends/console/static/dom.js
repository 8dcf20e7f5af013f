// Puts the server's HTML on the page. No other module can: the content security policy trusts only this one.

import { showTimes } from "./times.js";

const TOAST_MS = 4000;
const rules = { createHTML: (html) => html };
const policy = globalThis.trustedTypes?.createPolicy("outrider", rules) ?? rules;

export const one = (selector, root = document) => root.querySelector(selector);
export const all = (selector, root = document) => [...root.querySelectorAll(selector)];

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = policy.createHTML(html);
  showTimes(template.content);
  return template.content;
}

/** Bring each element of the page up to date with the outermost one in `html` that has its id. */
export function patch(html) {
  for (const fresh of all("[id]:not([id] *)", parse(html))) {
    const shown = document.getElementById(fresh.id);
    if (shown) morph(shown, fresh);
  }
  announceChange();
}

/** Tell the modules that listen for "changed" that the page is different. */
export function announceChange() {
  document.dispatchEvent(new Event("changed"));
}

/** Change as little as will make `shown` like `fresh`, so that focus, selection and open folds survive. */
export function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (fresh.data.startsWith(shown.data)) shown.appendData(fresh.data.slice(shown.length));
    else shown.data = fresh.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  morphChildren(shown, fresh);
}

/** Children are matched by id, and those without one by their order. */
function morphChildren(shown, fresh) {
  const freshIds = new Set([...fresh.children].map((child) => child.id));
  const shownById = new Map();
  for (const child of [...shown.children].filter((child) => child.id)) {
    if (freshIds.has(child.id)) shownById.set(child.id, child);
    else child.remove();
  }
  let next = shown.firstChild;
  for (const child of [...fresh.childNodes]) {
    let match = null;
    if (child.id) match = shownById.get(child.id);
    else if (next?.nodeName === child.nodeName && !next.id) match = next;
    if (match) morph(match, child);
    if (match && match === next) next = next.nextSibling;
    else shown.insertBefore(match ?? child, next);
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

/** Show a note. One with a `kind`, "trouble" or "stays", does not fade. */
export function toast(text, kind = "") {
  const note = element("p", kind, text);
  note.onclick = () => {
    if (getSelection().isCollapsed) note.remove(); // Not while its text is being selected.
  };
  one("#toasts").replaceChildren(note);
  if (!kind) setTimeout(() => note.remove(), TOAST_MS);
}
