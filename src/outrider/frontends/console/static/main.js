// Shows the view that the address names after its #. The server draws that view at the same path under /api.

import "./actions.js";
import { announceChange, element, one, parse, patch } from "./dom.js";
import { restoreDrafts } from "./form_drafts.js";
import { newTask } from "./new_task.js";
import { getText, listen } from "./requests.js";
import { review } from "./review.js";
import { search } from "./search.js";
import { firstListShown } from "./sidebar.js";
import { timeline } from "./timeline.js";

// A view's `data-widget` names its script, which gets the view and a signal that aborts when the view is left.
const WIDGETS = { newTask, review, search, timeline };
const main = one("main");
const appearance = document.documentElement.dataset;
let visit;

async function showView() {
  visit?.abort();
  visit = new AbortController();
  const { signal } = visit;
  const path = location.hash.slice(1);
  main.ariaBusy = "true";
  if (!/^\/[a-z]/.test(path)) {
    await firstListShown;
    if (!signal.aborted) location.replace(one("#sessions .row")?.hash ?? "#/new");
    return;
  }
  try {
    const address = new URL(`/api${path}`, location);
    if (!address.pathname.startsWith("/api/")) throw new Error("There is no such view.");
    main.replaceChildren(parse(await getText(address, signal)));
    const view = main.firstElementChild;
    const { live, widget } = view.dataset;
    restoreDrafts(view);
    const toFocus = one("[data-focus]", view) ?? one(".scroller[tabindex]", view) ?? main;
    toFocus.focus({ preventScroll: true });
    await WIDGETS[widget]?.(view, signal);
    if (live) listen(() => live, ({ html }) => patch(html), signal);
  } catch (error) {
    if (signal.aborted) return;
    main.replaceChildren(element("div", "empty", element("h1", "", "This cannot be shown"), element("p", "", error.message)));
  }
  main.ariaBusy = null;
  announceChange();
}

function restyle(choice) {
  Object.assign(appearance, choice);
  localStorage.setItem("looks", JSON.stringify({ ...appearance }));
}

// What each button with `data-do` does. None of them asks the server to change anything.
const PAGE_CONTROLS = {
  help: () => one("#help").showModal(),
  reload: showView,
  skip: () => main.focus(),
  side: () => restyle({ side: appearance.side ? "" : "toggled" }),
  facts: () => restyle({ facts: appearance.facts ? "" : "toggled" }),
  theme() {
    const dark = appearance.theme ? appearance.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    restyle({ theme: dark ? "light" : "dark" });
  },
};

document.addEventListener("click", ({ target }) => {
  const name = target.closest("[data-do]")?.dataset.do;
  PAGE_CONTROLS[name]?.();
});
addEventListener("hashchange", showView);
showView();
