// The review view. Its diff is blocks of rows: only those near the window are loaded, and the others keep their height.

import { Comments } from "./comments.js";
import { all, one, parse, toast } from "./dom.js";
import { bind } from "./keys.js";
import { getText } from "./requests.js";

const ROW_PX = 20;

function loadBlocksNearWindow(view, scroller, comments, signal) {
  const loading = new Map();
  async function load(block) {
    if (loading.has(block)) return;
    const request = new AbortController();
    loading.set(block, request);
    try {
      const { blocks, layout } = view.dataset;
      block.replaceChildren(parse(await getText(`${blocks}/${block.dataset.block}?${layout}`, request.signal)));
      block.style.height = "";
      comments.show(block);
    } catch (error) {
      if (!request.signal.aborted) toast(error.message, "trouble");
    }
  }
  function unload(block, height) {
    if (!loading.has(block) || block.contains(document.activeElement)) return;
    loading.get(block).abort();
    loading.delete(block);
    if (!block.firstChild) return;
    block.style.height = `${height || block.dataset.rows * ROW_PX}px`;
    block.replaceChildren();
  }
  const nearness = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting, boundingClientRect } of entries) {
        if (isIntersecting) load(target);
        else unload(target, boundingClientRect.height);
      }
    },
    { root: scroller, rootMargin: "2000px 0px" },
  );
  const blocks = all(".rows", view);
  for (const block of blocks) {
    block.style.height = `${block.dataset.rows * ROW_PX}px`;
    nearness.observe(block);
  }
  signal.addEventListener("abort", () => {
    nearness.disconnect();
    loading.forEach((request) => request.abort());
  });
  return blocks[0] && load(blocks[0]);
}

function connectFileTree(view, scroller, signal) {
  const files = all(".file", view);
  const buttonOf = new Map(all(".tree [data-file]", view).map((button) => [files[button.dataset.file], button]));
  let current;
  function choose(file) {
    if (!file || file === current) return;
    if (current) buttonOf.get(current).ariaCurrent = null;
    current = file;
    buttonOf.get(file).ariaCurrent = "true";
    buttonOf.get(file).scrollIntoView({ block: "nearest" });
  }
  function go(file) {
    file?.scrollIntoView();
    requestAnimationFrame(() => choose(file));
  }
  function step(by) {
    const shown = files.filter((file) => !file.hidden);
    go(shown[shown.indexOf(current) + by]);
  }
  scroller.onscroll = () => {
    const { left, top, width } = scroller.getBoundingClientRect();
    choose(document.elementFromPoint(left + width / 2, top + 24)?.closest(".file"));
  };
  buttonOf.forEach((button, file) => (button.onclick = () => go(file)));
  one(".tree input", view).oninput = ({ target }) => {
    const text = target.value.toLowerCase();
    for (const file of files) {
      file.hidden = !file.dataset.path.toLowerCase().includes(text);
      buttonOf.get(file).hidden = file.hidden;
    }
  };
  bind("J", "next file", () => step(1), signal);
  bind("K", "", () => step(-1), signal);
  const wanted = new URLSearchParams(location.hash.split("?")[1]).get("file");
  choose(files[0]);
  go(files.find((file) => file.dataset.path === wanted));
}

function bindLineKeys(scroller, signal) {
  const numbers = () => all("button[data-old], button[data-new]", scroller);
  const seen = (number) => number.getBoundingClientRect().top > scroller.getBoundingClientRect().top + 36;
  bind("l", "pick a line", () => numbers().find(seen)?.focus(), signal);
  scroller.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    const index = numbers().indexOf(event.target);
    if (index < 0) return;
    event.preventDefault();
    numbers()[index + step]?.focus();
  };
}

export function review(view, signal) {
  const scroller = one(".scroller", view);
  const comments = new Comments(view);
  const stamp = one("#head").dataset.stamp;
  const offerReloadIfStale = () => (one(".stale", view).hidden = one("#head").dataset.stamp === stamp);
  document.addEventListener("changed", offerReloadIfStale, { signal });
  if (!one(".tree", view)) return;
  const shown = loadBlocksNearWindow(view, scroller, comments, signal);
  connectFileTree(view, scroller, signal);
  bindLineKeys(scroller, signal);
  return shown;
}
