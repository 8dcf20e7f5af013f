// The timeline view: a window on a session's events. It grows where the reader scrolls, and drops its other end.

import { all, announceChange, element, morph, one, parse, toast } from "./dom.js";
import { getJson, getText, listen } from "./requests.js";
import { duration } from "./times.js";

const MAX_ITEMS = 600;
const TRIM_ITEMS = 100; // Trimming leaves space for this many, so that it is not needed after every page.
const MAX_FILL_PAGES = 50;
const NEAR_PX = 900;
const AT_BOTTOM_PX = 8;
const seqOf = (item) => Number(item.dataset.seq);

/** A decision names its call and its reason. Under that very call, the reason is enough. */
function shorten(why, call) {
  const { reason } = why.dataset;
  if (reason && why.textContent.includes(call)) why.textContent = reason;
}

class Timeline {
  first = 0; // The seq that the window begins at,
  resume = 0; // and the one to read on from.
  hasEarlier = false;
  feed = null; // Only while the window reaches the last event.
  pinned = true; // Whether the reader is at the bottom, and stays there.
  filling = false;

  constructor(view, signal) {
    this.api = view.dataset.api;
    this.signal = signal;
    this.scroller = one(".scroller", view);
    this.list = one(".timeline", view);
    this.latest = one(".latest", view);
    this.latest.onclick = () => this.open().catch((error) => this.showError(error));
    this.scroller.addEventListener("scroll", () => this.scrolled(), { passive: true });
    this.list.addEventListener("toggle", ({ target }) => this.unfold(target.parentElement), true);
    this.list.addEventListener("click", ({ target }) => {
      if (target.closest("summary")) this.pin(false);
    });
    const resized = new ResizeObserver(() => this.holdPosition());
    for (const part of [this.scroller, this.list]) resized.observe(part);
    document.addEventListener("changed", () => this.markOpenCalls(), { signal });
    signal.addEventListener("abort", () => {
      resized.disconnect();
      this.feed?.abort();
    });
  }

  /** Show the end, or else the event with seq `at`. */
  async open(at = "") {
    const [page, after] = await Promise.all([this.read(`before=${at}`), at && this.read(`from=${at}`)]);
    this.stopFollowing();
    this.list.replaceChildren();
    this.append(page);
    this.first = page.from;
    this.hasEarlier = page.more;
    this.pin(at === "");
    if (this.pinned) this.follow();
    else {
      this.extend(after);
      const found = [...this.list.children].find((item) => seqOf(item) >= at && item.offsetHeight);
      found?.classList.add("found");
      found?.scrollIntoView({ block: "center" });
    }
    this.holdPosition();
    this.fillWindow();
  }

  read(query) {
    return getJson(`${this.api}/events?${query}`, this.signal);
  }

  async readLater() {
    const from = this.resume;
    const page = await this.read(`from=${from}`);
    if (!this.feed && from === this.resume) this.extend(page);
  }

  extend(page) {
    this.append(page);
    if (page.more) this.resume = page.next;
    else this.follow();
  }

  async readEarlier() {
    const before = this.first;
    const page = await this.read(`before=${before}`);
    if (before !== this.first) return;
    this.keepingPlace(() => {
      this.list.prepend(parse(page.html));
      this.foldIntoCalls();
    });
    this.first = page.from;
    this.hasEarlier = page.more;
    this.trim();
  }

  follow() {
    if (this.signal.aborted) return;
    this.feed = new AbortController();
    const { signal } = this.feed;
    // Pages are drawn once a frame, less any that a later one replaces, so a slow machine does not fall behind.
    let pending = [];
    const draw = () => {
      for (const page of pending.splice(0)) {
        if (!signal.aborted) this.append(page);
      }
    };
    const onPage = (page) => {
      if (!pending.length) requestAnimationFrame(draw);
      pending = [...pending.filter(({ from }) => from < page.from), page];
      if (document.hidden) draw(); // A hidden tab has no frames.
    };
    listen(() => `${this.api}/follow?from=${this.resume}`, onPage, signal);
  }

  stopFollowing() {
    this.feed?.abort();
    this.feed = null;
  }

  /** A page replaces all from its first seq on, so one that arrives twice does no harm. */
  append({ html, from, resume }) {
    const fresh = parse(html);
    for (const item of [...this.list.children].filter((item) => seqOf(item) >= from)) {
      if (item.id !== fresh.firstElementChild?.id) item.remove();
      else morph(item, fresh.removeChild(fresh.firstElementChild));
    }
    this.list.append(...fresh.children);
    this.resume = resume;
    this.foldIntoCalls();
    this.holdPosition();
    this.trim();
  }

  /** Drop items from the end that is farther from the reader. */
  trim() {
    const items = this.list.children;
    if (items.length <= MAX_ITEMS) return;
    const keepCount = MAX_ITEMS - TRIM_ITEMS;
    if (this.scroller.scrollTop > this.below) {
      this.first = seqOf(items[items.length - keepCount]);
      this.hasEarlier = true;
      this.keepingPlace(() => this.removeItems((seq) => seq < this.first));
    } else {
      this.stopFollowing();
      this.resume = seqOf(items[keepCount]);
      this.removeItems((seq) => seq >= this.resume);
    }
  }

  removeItems(isUnwanted) {
    for (const item of [...this.list.children]) {
      if (isUnwanted(seqOf(item))) item.remove();
    }
  }

  /** Fold each result and edit into the line of its call, where that is in the window. */
  foldIntoCalls() {
    const calls = new Map();
    const edits = new Map();
    let last;
    for (const item of this.list.children) {
      const { call, path } = item.dataset;
      if (item.classList.contains("decision") && last) shorten(one(".why", item), one("code", last).textContent);
      else if (item.classList.contains("call")) {
        last = item;
        calls.set(call, item);
        edits.set(path, item);
      } else if (call && calls.has(call)) {
        this.foldInto(calls.get(call), item, "result");
        if (item.dataset.title) edits.set(item.dataset.title, calls.get(call));
      } else if (path && edits.has(path)) {
        this.foldInto(edits.get(path), item, "edit");
        edits.delete(path);
      }
    }
    this.markOpenCalls();
  }

  foldInto(call, item, role) {
    item.hidden = true;
    if (call.dataset[role]) return;
    call.dataset[role] = item.dataset.seq;
    const outcome = one(".outcome", call);
    const took = item.dataset.ts - call.dataset.ts;
    outcome.prepend(...one(".outcome", item).cloneNode(true).childNodes);
    if (took >= 1) outcome.append(element("span", "", duration(took)));
    if (item.dataset.title) one("code", call).textContent = item.dataset.title;
    this.unfold(call);
  }

  /** Only a live run's call is shown as going on. */
  markOpenCalls() {
    const live = one("#head")?.dataset.liveRun;
    for (const call of all(".call:not([data-result]), .going", this.list)) {
      call.classList.toggle("going", Boolean(live) && call.dataset.run === live && !call.dataset.result);
    }
  }

  async unfold(item) {
    const detail = one(":scope > details[open] > .detail", item);
    if (!detail) return;
    const { seq, result = "", edit = "" } = item.dataset;
    const query = String(new URLSearchParams({ seq, result, edit }));
    detail.dataset.query = query; // So that only the latest request is shown.
    try {
      const html = await getText(`${this.api}/detail?${query}`, this.signal);
      if (detail.dataset.query === query) detail.replaceChildren(parse(html));
    } catch (error) {
      this.showError(error);
    }
  }

  /** How many pixels there are to scroll down. */
  get below() {
    const { scrollHeight, scrollTop, clientHeight } = this.scroller;
    return scrollHeight - scrollTop - clientHeight;
  }

  keepingPlace(change) {
    const below = this.below;
    change();
    this.scroller.scrollTop += this.below - below;
    this.top = this.scroller.scrollTop;
  }

  holdPosition() {
    if (!this.pinned) return this.pin(false);
    this.scroller.scrollTop = this.scroller.scrollHeight;
    this.top = this.scroller.scrollTop;
  }

  pin(pinned) {
    this.pinned = pinned;
    const hidden = pinned || (this.feed !== null && this.below < AT_BOTTOM_PX);
    if (this.latest.hidden === hidden) return;
    this.latest.hidden = hidden;
    announceChange();
  }

  scrolled() {
    const rose = this.scroller.scrollTop < this.top;
    this.top = this.scroller.scrollTop;
    this.pin(this.feed !== null && (this.below < AT_BOTTOM_PX || (this.pinned && !rose)));
    this.fillWindow();
  }

  /** Read pages until there is enough above and below what the reader sees. */
  async fillWindow() {
    if (this.filling) return;
    this.filling = true;
    try {
      // Bounded, for a long series of events that show as nothing.
      for (let pages = 0; pages < MAX_FILL_PAGES; pages++) {
        if (this.hasEarlier && this.scroller.scrollTop < NEAR_PX) await this.readEarlier();
        else if (!this.feed && this.below < NEAR_PX) await this.readLater();
        else break;
      }
    } catch (error) {
      this.showError(error);
    }
    this.filling = false;
  }

  showError(error) {
    if (!this.signal.aborted) toast(error.message, "trouble");
  }
}

export async function timeline(view, signal) {
  await new Timeline(view, signal).open(view.dataset.at);
  view.classList.add("read");
}
