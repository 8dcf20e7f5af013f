// Keyboard shortcuts. A key activates the element whose `data-key` names it, and only ever moves about the page.
// What changes anything, or opens a box whose text can be sent, has a `data-chord`, which no text contains.
// The footer lists those that work now.

import { all, element, one } from "./dom.js";
import { ACTION_CONTROLS, mayUse } from "./click_safety.js";
import { isPlain, isSending, isTextBox, ignoreAsLooseText } from "./typing_safety.js";

// On a Mac, Option with a letter types a character.
const MAC = /Mac|iP/.test(navigator.platform);
const CHORD = MAC ? "Ctrl+Shift" : "Alt+Shift";
const bound = new Map();

/** Make `key` call `act` until `signal` aborts. The footer shows its `hint`, if it has one. */
export function bind(key, hint, act, signal) {
  const binding = { hint, act };
  bound.set(key, binding);
  signal?.addEventListener("abort", () => {
    if (bound.get(key) === binding) bound.delete(key);
  });
}

const withKeys = () => all("[data-key]:not([hidden])").filter((target) => !target.matches(ACTION_CONTROLS));
const withChords = () => all("[data-chord]:not([hidden])");

function showHints() {
  const hints = [
    ...[...bound].map(([key, { hint }]) => [key, hint]),
    ...withKeys().map(({ dataset }) => [dataset.key, dataset.hint]),
    ...withChords().map(({ dataset }) => [`${CHORD}+${dataset.chord}`, dataset.hint]),
  ];
  const shown = hints.filter(([, hint]) => hint);
  if (one("#hints").textContent === shown.flat().join("")) return;
  one("#hints").replaceChildren(...shown.map(([key, hint]) => element("span", "", element("kbd", "", key), hint)));
}

function activate(target) {
  if (isTextBox(target)) target.focus();
  else target.click();
}

function isChord({ shiftKey, altKey, ctrlKey, metaKey }) {
  return shiftKey && !metaKey && (MAC ? ctrlKey && !altKey : altKey && !ctrlKey);
}

/** Returns whether the chord belongs to a control. */
function onChord(event) {
  // With Shift, a digit's key gives a sign that depends on the keyboard.
  const name = event.code.match(/^Digit(\d)$/)?.[1] ?? event.key.toUpperCase();
  const target = withChords().find(({ dataset }) => dataset.chord.toUpperCase() === name);
  if (!target) return false;
  event.preventDefault();
  if (event.repeat) return true;
  if (!target.matches(ACTION_CONTROLS) || mayUse(target, event.timeStamp)) activate(target);
  return true;
}

function onKey(event) {
  const modified = (event.ctrlKey || event.metaKey) && !event.altKey;
  // Alt+D and Alt+1 are the browser's. Some keyboards need Alt for a bracket, so those still count.
  if (event.altKey && /^[a-z\d]$/i.test(event.key)) return;
  const key = modified ? `mod+${event.key}` : event.key;
  const target = withKeys().find(({ dataset }) => dataset.key === key);
  if (!target && !bound.has(key)) return ignoreIfText(event);
  event.preventDefault();
  if (!target) bound.get(key).act();
  else if (!event.repeat) activate(target);
}

/** A space is left to the browser, which scrolls with it. */
function ignoreIfText(event) {
  if (isPlain(event) && event.key.length === 1 && event.key !== " ") ignoreAsLooseText(event);
}

/** Ctrl+Enter sends a form that has a message, and a plain Enter in one of its other fields does not. */
function onEnter(event) {
  const { form } = event.target;
  if (!form || !one("textarea", form)) return;
  if (isSending(event) || event.target.matches("input")) event.preventDefault();
  if (isSending(event)) form.requestSubmit(one("button.primary", form));
}

document.addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.isComposing) return;
  if (one("dialog[open]")) return ignoreIfText(event);
  const inField = isTextBox(event.target) || event.target.matches("select");
  if (isChord(event) && onChord(event)) return;
  if (event.key === "Enter") return onEnter(event);
  if (event.key === "Escape") {
    one("#toasts").replaceChildren();
    if (inField) (one("main .scroller[tabindex]") ?? one("main")).focus({ preventScroll: true });
  } else if (!inField || event.ctrlKey || event.metaKey) onKey(event);
});
document.addEventListener("changed", showHints);
document.documentElement.style.setProperty("--chord", `"${CHORD}+"`);
