// Text that is typed outside any box does nothing: its letters are not keys, and its spaces press no button.

import { toast } from "./dom.js";
import { ACTION_CONTROLS } from "./click_safety.js";

const PAUSE_MS = 2000;
const MODIFIERS = ["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock"];

let looseTextAt = -Infinity; // When the last key typed outside a box came.
let lastKey;
let tabbedTo; // The control that Tab led to, until another key is pressed on it.

export const isTextBox = (target) => target.matches("textarea, input:not([type=checkbox])");
export const isPlain = (event) => !event.ctrlKey && !event.metaKey && !event.altKey;
export const isSending = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.altKey;

/** Take this key, and those that follow it without a pause, for text that missed its box. */
export function ignoreAsLooseText(event) {
  event.preventDefault();
  event.stopPropagation();
  if (event.timeStamp - looseTextAt > PAUSE_MS) toast("You are typing outside any box, so nothing was done.");
  looseTextAt = event.timeStamp;
}

/** Whether the browser would answer this key by pressing, ticking or changing `target`. */
function wouldActivate({ target, key }) {
  if (target.matches("form[data-post] select")) return key.length === 1 || key === "Enter";
  return target.matches(ACTION_CONTROLS) && (key === " " || key === "Enter");
}

function onKey(event) {
  const { target, key } = event;
  if (MODIFIERS.includes(key)) return;
  const chosen = target === tabbedTo;
  if (!target.matches("select")) tabbedTo = null;
  if (key === "Escape" || isTextBox(target)) looseTextAt = -Infinity;
  const isTextKey = key.length === 1 || key === "Enter" || key === "Tab";
  const couldBeText = isPlain(event) ? isTextKey : isSending(event);
  if (couldBeText && event.timeStamp - looseTextAt <= PAUSE_MS) ignoreAsLooseText(event);
  // A click leaves the focus on its control, where the next space would press it again.
  else if (isPlain(event) && wouldActivate(event) && !chosen) ignoreAsLooseText(event);
  lastKey = event.defaultPrevented ? null : key;
}

addEventListener("keydown", onKey, true);
addEventListener("focusin", ({ target }) => {
  tabbedTo = lastKey === "Tab" ? target : null;
  lastKey = null;
});
addEventListener("pointerdown", () => {
  looseTextAt = -Infinity;
  lastKey = tabbedTo = null;
});
