// A control that changes something takes no click until it has stood still, with one meaning, long enough to be seen.

import { all, one, toast } from "./dom.js";

/** Every control that changes something. No typed key works one of these: see keys.js. */
export const ACTION_CONTROLS = [
  "button[data-post]",
  "form[data-post] :is(button, input[type=checkbox], label:has([type=checkbox]))",
  "#confirm button:not([autofocus])", // Cancel has that, and changes nothing.
  ".send",
  ".comment .remove",
].join(", ");
const WATCHED = `${ACTION_CONTROLS}, #sessions .row`;
const STEADY_MS = 600;
const SLIGHT_PX = 3;

let sightings = new Map(); // For each watched control: its box, its meaning, and since when it has had them.
let pressedAt; // When the pointer last went down.
let timer;

/** What a click would do. A row's text changes all the time, and its link does not. */
function meaningOf(control) {
  const { post, fields, chord } = control.dataset;
  return JSON.stringify([control.hash ?? control.textContent, post, fields, chord, control.form?.dataset.post]);
}

function overlap(box, other) {
  return box.left < other.right && other.left < box.right && box.top < other.bottom && other.top < box.bottom;
}

function moved(box, before) {
  return ["left", "right", "top", "bottom"].some((edge) => Math.abs(box[edge] - before[edge]) > SLIGHT_PX);
}

/** Note where each control is. One that the person has scrolled to a new place has not moved. */
function measureControls({ scrolled = false } = {}) {
  const now = performance.now();
  const dialog = one("dialog[open]");
  const note = one("#toasts p")?.getBoundingClientRect();
  const earlier = sightings;
  sightings = new Map();
  for (const control of all(WATCHED)) {
    const box = control.getBoundingClientRect();
    const covered = dialog ? !dialog.contains(control) : Boolean(note && overlap(box, note));
    const sighting = { box, covered, meaning: meaningOf(control), since: now };
    const before = earlier.get(control);
    if (before?.meaning === sighting.meaning && (covered || !before.covered)) {
      if (!moved(box, before.box)) Object.assign(sighting, { box: before.box, since: before.since });
      else if (scrolled && before.box.width) sighting.since = before.since;
    }
    sightings.set(control, sighting);
  }
  showUnsteady();
}

function showUnsteady() {
  let wait = Infinity;
  for (const [control, { since }] of sightings) {
    const left = since + STEADY_MS - performance.now();
    const disabled = left > 0 ? "true" : null;
    if (control.ariaDisabled !== disabled) control.ariaDisabled = disabled;
    if (left > 0) wait = Math.min(wait, left);
  }
  changes.takeRecords(); // Our own.
  clearTimeout(timer);
  if (wait < Infinity) timer = setTimeout(measureControls, Math.ceil(wait));
}

/** Whether `control` could be used at the moment `at`, and still can. If not, the person is told. */
export function mayUse(control, at) {
  measureControls();
  if (at - sightings.get(control).since >= STEADY_MS) return true;
  toast("That had only just appeared or moved, so nothing was done. Look again, then try again.");
  return false;
}

function onClick(event) {
  const control = event.target.closest(WATCHED);
  // The page's own clicks come from keys.js and sidebar.js, which have chosen their control.
  if (!control || !event.isTrusted) return;
  const byKeyboard = event.detail === 0;
  if (byKeyboard && document.activeElement.matches("input:not([type=checkbox])")) return; // Enter, in the form's own box.
  const isDoubleClick = event.detail > 1;
  if (!isDoubleClick && mayUse(control, byKeyboard ? event.timeStamp : pressedAt)) return;
  event.preventDefault();
  event.stopPropagation();
}

const changes = new MutationObserver(() => measureControls());
changes.observe(document.documentElement, { subtree: true, childList: true, characterData: true, attributes: true });
addEventListener("input", () => measureControls());
addEventListener("resize", () => measureControls());
addEventListener("scroll", () => measureControls({ scrolled: true }), { capture: true, passive: true });
addEventListener("pointerdown", (event) => (pressedAt = event.timeStamp), true);
addEventListener("click", onClick, true);
