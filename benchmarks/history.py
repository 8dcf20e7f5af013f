"""search, rename, rm, export, usage and gc, on a small store and on one of 10,000 sessions and 1,000,000 events.

python -m benchmarks.history
"""

import asyncio
import itertools
import random
import shutil
import subprocess
import threading
import time
import uuid
from collections.abc import Callable, Iterator

import msgspec

import outrider
from benchmarks.common import BARE_PYTHON, OUTRIDER, medians, ms, run, scratch, table
from outrider.client import daemon_control
from outrider.core import events
from outrider.core.options import Options
from outrider.core.runtime import RunLocation
from outrider.host.paths import Home, private_folder
from outrider.sessions.lifecycle import Phase
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow, SessionRow

_DAY_S = 86400


def turn(chance: random.Random, words: list[str], mark: str) -> Iterator[events.Event]:
    """100 events: mostly deltas that split words, as Cursor sends them, and four calls."""
    yield events.Prompt(f"Please fix {mark} in the {' '.join(chance.choices(words, k=20))}")
    for call in map(str, range(4)):
        path = f"src/{chance.choice(words)}/{chance.choice(words)}.py"
        title = f"pytest -q {path}" if int(call) % 2 else path
        yield events.ToolUse(call, "shell" if int(call) % 2 else "read", title, {})
        yield events.ToolResult(call, "ok", f"{mark} {' '.join(chance.choices(words, k=40))}")
        text = " ".join(chance.choices(words, k=60))
        for kind, deltas in ((events.Reasoning, 6), (events.Content, 16)):
            yield from (kind(text[at * 9 : at * 9 + 9]) for at in range(deltas))
    yield events.FileDiff(path, "M", 1, 1, f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-old\n+{mark}\n")
    yield events.Content(f"Fixed {mark}.")
    yield events.Lifecycle("ended", status="completed")


def fill(home: Home, sessions: int, turns: int) -> None:
    """Ended sessions "Task N", spread over a year, whose runs take turns. Their text holds `mark_N_`."""

    async def write() -> None:
        private_folder(home.state)
        store, chance = Store(home.store), random.Random(3)
        words = ["".join(chance.choices("eeettaaooiinnsshrdlcumwfgypb", k=3 + n % 7)) for n in range(5000)]
        made = []
        with store.transaction():
            for number in range(sessions):
                repo, when = f"/src/repo{number % 20}", time.time() - 365 * _DAY_S * (1 - number / sessions)
                location = RunLocation(repo, repo, in_git=True)
                made.append(
                    SessionRow(str(uuid.uuid4()), f"Task {number}", location, Options(runtime="cli"), when)
                )
                store.add_session(made[-1])
            for _, (number, session) in itertools.product(range(turns), enumerate(made)):
                options, when = Options(runtime="cli", model=f"model-{number % 3}"), session.created
                each = RunRow(
                    id=chance.randbytes(8).hex(),
                    session=session.number,
                    options=options,
                    phase=Phase.QUEUED,
                    created=when,
                    variable_names=[],
                    key_fingerprint=None,
                    prompt_preview="Fix",
                    usage=events.Usage(17000, 200),
                )
                each.take_turn(store.events.count(session.number))
                each.start(when)
                each.end("completed", when)
                store.add_run(each)
                batch = turn(chance, words, f"mark_{number}_")
                encoded = [(events.kind_of(event), msgspec.json.encode(event)) for event in batch]
                store.events.append(session.number, each.number, when, encoded)
        store.close()

    asyncio.run(write())


def once(job: Callable[[], object]) -> str:
    """Its time, and the longest that another client waited for the daemon meanwhile."""
    done, waits = threading.Event(), [0.0]

    def ask() -> None:
        while not done.wait(0.005):
            start = time.perf_counter()
            other.pool.call("daemon.status", {})
            waits.append(time.perf_counter() - start)

    with outrider.Client() as other:
        other.list(limit=1)
        (asker := threading.Thread(target=ask)).start()
        start = time.perf_counter()
        job()
        taken = time.perf_counter() - start
        done.set()
        asker.join()
    return f"{ms(taken)} (others waited {ms(max(waits))})"


def command(*words: str) -> None:
    subprocess.run([OUTRIDER, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)


def everyday(client: outrider.Client) -> dict[str, str]:
    session, titles = client.session("Task 7"), (f"Title {number}" for number in itertools.count())
    doomed = (f"Task {number}" for number in itertools.count(10))
    figures = {
        "first search, all match": once(lambda: client.search("pytest")),
        "first search that reaches the oldest run": once(lambda: client.search("mark_7_")),
    }
    pairs = {
        "search, one session matches": (
            lambda: command("search", "mark_7_"),
            lambda: client.search("mark_7_"),
        ),
        "search, all match": (lambda: command("search", "pytest"), lambda: client.search("pytest")),
        "search, two characters, none match": (
            lambda: command("search", "重试"),
            lambda: client.search("重试"),
        ),
        "rename": (lambda: command("rename", session.id, next(titles)), lambda: session.rename(next(titles))),
        "export, 100 events": (lambda: command("export", session.id), lambda: list(session.export())),
        "usage": (lambda: command("usage"), client.usage),
        "gc, showing": (lambda: command("gc"), client.gc),
        "rm": (
            lambda: command("rm", next(doomed)),
            lambda: client.rm(next(doomed)),
        ),
    }
    for name, (cli, python) in pairs.items():
        figures[name] = " / ".join(map(ms, medians({"cli": cli, "python": python}, 3).values()))
    client.rm(next(doomed))
    figures["gc after an rm, which rewrites a large store"] = once(lambda: client.gc(dry_run=False))
    figures["gc of every session"] = once(lambda: command("gc", "--older-than", "0s", "--yes"))
    figures["python -c pass"] = ms(medians({"floor": lambda: run(*BARE_PYTHON)}, 5)["floor"])
    return figures


def one_long_session(client: outrider.Client) -> dict[str, str]:
    return {
        "export as JSON Lines": once(lambda: command("export", "Task 0")),
        "export as Markdown": once(lambda: command("export", "Task 0", "--format", "markdown")),
        "rm": once(lambda: command("rm", "Task 0")),
    }


def measured(job: Callable[[outrider.Client], dict[str, str]], sessions: int, turns: int) -> dict[str, str]:
    fill(home := Home.find(), sessions, turns)
    try:
        with outrider.Client() as client:
            return job(client)
    finally:
        daemon_control.stop(home)
        shutil.rmtree(home.state)


def main() -> None:
    with scratch():
        small, large = measured(everyday, 30, 1), measured(everyday, 10_000, 1)
        header = "Command / Python", "30 sessions, 3,000 events", "10,000 sessions, 1,000,000 events"
        table(header, ((name, small[name], large[name]) for name in small))
        table(("Command", "One session of 1,000,000 events"), measured(one_long_session, 1, 10_000).items())


if __name__ == "__main__":
    main()
