"""The console in Chromium, with 10,000 sessions, one session of 1,000,000 events and a diff of 20,000 lines.

python -m benchmarks.console
"""

import asyncio
import os
import random
import statistics
import time
from pathlib import Path
from typing import Any

import msgspec

import outrider
from benchmarks.common import ms, scratch, table
from benchmarks.history import fill, turn
from outrider import testing
from outrider.client import daemon_control
from outrider.core import events
from outrider.host.paths import Home
from outrider.sessions.store.database import Store
from tests.console.browsing import Console, chromium, visit
from tests.support import make_repo

_ROUNDS = 5
# Each script gives milliseconds by the page's own clock, up to the frame that shows the result.
_WATCH = """
window.drawn = () => new Promise(done => {
    const ready = () => document.querySelector("main:not([aria-busy]) > *") && document.querySelector(".row");
    const look = () => ready() ? done(performance.now()) : requestAnimationFrame(look);
    requestAnimationFrame(look);
});
window.loaded = drawn();
"""
_SWITCH = """async path => {
    const began = performance.now();
    await new Promise(done => (addEventListener("hashchange", done, {once: true}), location.hash = path));
    return await drawn() - began;
}"""
_DELAYS = """() => {
    const seen = window.delays = new Map(), list = document.querySelector(".timeline");
    new MutationObserver(() => {
        const said = list.lastElementChild.textContent.match(/\\d{19}/g) ?? [];
        // Events are added within a frame, so this runs once that has been drawn.
        setTimeout(() => said.forEach(ns => seen.has(ns) || seen.set(ns, Date.now() - ns / 1e6)));
    }).observe(list, {subtree: true, childList: true, characterData: true});
}"""
_SCROLL = """async step => {
    const scroller = document.querySelector(".scroller"), frames = [];
    let last = await new Promise(requestAnimationFrame), blank = 0;
    while (frames.length < 300) {
        scroller.scrollTop += step;
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - last);
        last = now;
        blank += document.elementFromPoint(1000, 800).matches(".rows");
    }
    return [frames, blank];
}"""


async def lengthen(home: Home, title: str, total: int) -> None:
    store, chance = Store(home.store), random.Random(5)
    session = store.session_by_title(title)
    assert session
    run = store.shown_run(session.number)
    assert run
    words = Path(outrider.__file__).read_text().split()
    batch = [
        (events.kind_of(e), msgspec.json.encode(e)) for _ in range(99) for e in turn(chance, words, "long")
    ]
    with store.transaction():
        while (left := total - store.events.count(session.number)) > 0:
            store.events.append(session.number, run.number, time.time(), batch[-left:])
    store.close()


def spread(milliseconds: list[float]) -> str:
    high = statistics.quantiles(milliseconds, n=20)[-1]
    return f"median {ms(statistics.median(milliseconds) / 1000)}, 95th percentile {ms(high / 1000)}"


def pages(page: Any, console: Console, paths: dict[str, str]) -> None:
    loads: dict[str, list[float]] = {name: [] for name in paths}
    switches: dict[str, list[float]] = {name: [] for name in paths}
    for _ in range(_ROUNDS):
        for name, path in paths.items():
            switches[name].append(page.evaluate(_SWITCH, path))
            page.reload(wait_until="commit")
            loads[name].append(page.evaluate("loaded"))
    floor = []
    for _ in range(_ROUNDS):
        page.goto(f"{console.origin}{console.static}/icon.svg")
        floor.append(page.evaluate("performance.getEntriesByType('navigation')[0].duration"))
    rows = [
        [name, *(ms(statistics.median(each[name]) / 1000) for each in (switches, loads))] for name in paths
    ]
    rows.append(["Floor: one small picture", "", ms(statistics.median(floor) / 1000)])
    table(("View", "Going to it", "Loading the page on it"), rows)
    page.goto(console.origin)


def delays(
    page: Any, console: Console, client: outrider.Client, agent: testing.CursorAgent, go: Path
) -> list[list[str]]:
    agent.play([testing.wait_for(go), testing.timestamps(200, 20)])
    run = client.session("Diff").send("Tell the time")
    visit(page, console, f"/s/{run.id}")
    page.evaluate(_DELAYS)
    page.wait_for_timeout(2000)
    go.touch()
    floor = [
        (time.time_ns() - int(said)) / 1e6
        for event in run.events(kind="content")
        for said in event.text.split()
    ]
    page.wait_for_timeout(500)
    return [
        [
            "From the agent's word to the page's frame, 20 a second",
            spread(page.evaluate("[...delays.values()]")),
        ],
        ["Floor: the same words to the Python API", spread(floor)],
    ]


def main() -> None:
    with scratch() as root:
        home, repo, agent = Home.find(), make_repo(root / "repo"), testing.CursorAgent(root / "bin")
        fill(home, 10_000, 1)
        asyncio.run(lengthen(home, "Task 9999", 1_000_000))
        os.environ.update(agent.env)
        try:
            with outrider.Client() as client, Console("--no-open") as console, chromium() as browser:
                text = "".join(
                    f"def step_{n}(value):\n    return work(value, 'n{n}') + {n}\n" for n in range(10_000)
                )
                agent.play([testing.edit("big.py", text)])
                diff, long = client.run("Diff", repo=repo).id, client.session("Task 9999").id
                client.search("mark_7_")  # Builds the index; benchmarks.history times that.
                page = browser.new_page(viewport={"width": 1360, "height": 860})
                page.add_init_script(_WATCH)
                visit(page, console, "/pipelines")
                paths = {
                    "A session of 1,000,000 events": f"/s/{long}",
                    "The same, at event 500,000": f"/s/{long}?at=500000",
                    "A diff of 20,000 lines": f"/s/{diff}/review",
                    "Search": "/search?text=mark_7_",
                    "Usage, 30 days": "/usage",
                    "Usage, a year of 10,000 runs": "/usage?days=365",
                    "New task": "/new",
                    "Guard": "/guard",
                }
                pages(page, console, paths)
                visit(page, console, f"/s/{diff}/review")
                frames, blank = page.evaluate(_SCROLL, 100)
                rows = [
                    [
                        "A frame, scrolling the diff 5 lines a frame",
                        f"{spread(frames)}; {blank} of 300 not yet drawn",
                    ]
                ]
                rows.append(["Floor: a frame, not scrolling", spread(page.evaluate(_SCROLL, 0)[0])])
                table(("Measure", "Time"), rows + delays(page, console, client, agent, root / "go"))
        finally:
            daemon_control.stop(home)


if __name__ == "__main__":
    main()
