// The address after # names a view, which the server draws under /api.

import "./actions.js";
import { changed, element, one, parse, patch } from "./dom.js";
import { restoreDrafts } from "./drafts.js";
import { search, start } from "./forms.js";
import { getText, listen } from "./net.js";
import { review } from "./review.js";
import { listed } from "./sidebar.js";
import { timeline } from "./timeline.js";

const WIDGETS = { review, search, start, timeline };
const main = one("main");
const looks = document.documentElement.dataset;
let visit;

async function show() {
  visit?.abort();
  const { signal } = (visit = new AbortController());
  const path = location.hash.slice(1);
  main.ariaBusy = "true";
  if (!/^\/[a-z]/.test(path)) {
    await listed;
    return signal.aborted || location.replace(one("#sessions .row")?.hash ?? "#/new");
  }
  try {
    const address = new URL(`/api${path}`, location);
    if (!address.pathname.startsWith("/api/")) throw new Error("There is no such view.");
    main.replaceChildren(parse(await getText(address, signal)));
    const view = main.firstElementChild;
    const { live, widget } = view.dataset;
    restoreDrafts(view);
    (one("[data-focus]", view) ?? one(".scroller[tabindex]", view) ?? main).focus({ preventScroll: true });
    await WIDGETS[widget]?.(view, signal);
    if (live) listen(() => live, ({ html }) => patch(html), signal);
  } catch (error) {
    if (signal.aborted) return;
    main.replaceChildren(element("div", "empty", element("h1", "", "This cannot be shown"), element("p", "", error.message)));
  }
  main.ariaBusy = null;
  changed();
}

function restyle(choice) {
  localStorage.setItem("looks", JSON.stringify({ ...Object.assign(looks, choice) }));
}

const DEEDS = {
  help: () => one("#help").showModal(),
  reload: show,
  skip: () => main.focus(),
  side: () => restyle({ side: looks.side ? "" : "toggled" }),
  facts: () => restyle({ facts: looks.facts ? "" : "toggled" }),
  theme() {
    const dark = looks.theme ? looks.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    restyle({ theme: dark ? "light" : "dark" });
  },
};

document.addEventListener("click", ({ target }) => DEEDS[target.closest("[data-do]")?.dataset.do]?.());
addEventListener("hashchange", show);
show();
