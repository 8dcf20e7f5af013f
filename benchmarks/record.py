"""The guard's record when it is empty and when it is large: python -m benchmarks.record [ENTRIES]"""

import itertools
import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import BARE_PYTHON, OUTRIDER, medians, ms, run, scratch, table
from outrider.client import daemon_control
from outrider.guard.cursor.payloads import GATES, from_hook
from outrider.guard.launcher import write_launcher
from outrider.guard.policy import Verdict
from outrider.guard.record import chain, new_entry
from outrider.guard.record.signed_head import read_head
from outrider.guard.record.signing import sign
from outrider.guard.record.store import Record
from outrider.host import files
from outrider.host.cursor.hook_command import USER, hook_command
from outrider.host.paths import Home

COMMON = {"model": "composer", "cursor_version": "3.18.25", "workspace_roots": ["/srv/example/project"]}
SHELL = {"hook_event_name": "beforeShellExecution", "command": "git status --short"}
MEGABYTE = (Path(subprocess.__file__).read_text() * 20)[:1_000_000]
LARGE = {
    "read": {"hook_event_name": "beforeReadFile", "file_path": "a.py", "content": MEGABYTE},
    "prompt": {"hook_event_name": "beforeSubmitPrompt", "prompt": MEGABYTE},
}
NUMBERS = itertools.count()


def fill(home: Home, entries: int) -> None:
    """Through the real writer: conversations of 100 entries, in turns of a prompt, four calls and a reply."""
    call = (
        SHELL,
        {"hook_event_name": "afterShellExecution", "command": "git status", "output": " M a.py\n" * 40},
    )
    prompt = {"hook_event_name": "beforeSubmitPrompt", "prompt": "Why does the webhook retry? " * 4}
    turn, now_ms = [], int(time.time() * 1000)
    for fields in (prompt, *call * 4, {"hook_event_name": "afterAgentResponse", "text": "A timeout. " * 40}):
        entry = from_hook(COMMON | fields)
        turn.append(new_entry.of_call(COMMON | fields, entry, Verdict() if entry.event in GATES else None))
    with Record(home) as record:
        for start in range(0, entries, 10_000):
            with record.transaction():
                for number in range(start, min(start + 10_000, entries)):
                    draft = turn[number % 10]
                    draft.head["id"] = chain.digest(b"%d" % number)[:16]
                    draft.head["conversation"] = chain.digest(b"chat %d" % (number // 100))[:36]
                    draft.head["ts_ms"] = now_ms - entries + number
                    record.write(draft)
        sign(record)


def hook(home: Home, fields: dict[str, str]) -> Callable[[], None]:
    words = shlex.split(hook_command(home, fields["hook_event_name"], USER))
    rest = json.dumps({"conversation_id": "bench", **COMMON, **fields})[1:].encode()

    def call() -> None:
        data = b'{"tool_use_id":"%d",%b' % (next(NUMBERS), rest)
        answer = subprocess.run(words, input=data, stdout=subprocess.PIPE, check=True).stdout
        assert b"deny" not in answer, answer

    return call


def command(home: Home, *words: str) -> Callable[[], bytes]:
    return lambda: run(OUTRIDER, *words, env={"OUTRIDER_HOME": home.state})


def once(home: Home, word: str) -> str:
    began = time.perf_counter()
    command(home, "search", word)()
    return ms(time.perf_counter() - began)


def signing_lag(home: Home) -> float:
    with Record(home) as record:
        record.act("benchmark")
        began, last = time.perf_counter(), record.last_seq()
        while (head := read_head(record.files.head)) is None or head.seq < last:
            time.sleep(0.005)
    return time.perf_counter() - began


def verify(home: Home) -> str:
    """The peak is read by the command itself, since a child's `ru_maxrss` starts at its parent's."""
    script = "import sys; from outrider.frontends.cli.main import main; main(); print(open('/proc/self/status').read())"
    began = time.perf_counter()
    said = run(sys.executable, "-c", script, "guard", "verify", "--json", env={"OUTRIDER_HOME": home.state})
    report, taken = json.loads(said.splitlines()[0]), time.perf_counter() - began
    assert report["ok"], report
    peak = int(said.partition(b"VmHWM:")[2].split()[0]) / 1024
    return f"{report['entries'] / taken:,.0f} a second, {peak:.0f} MB"


def main() -> None:
    sizes = 1_000, int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with scratch() as folder:
        homes = [Home.find(folder / f"home{at}") for at in range(2)]
        for home, size in zip(homes, sizes, strict=True):
            fill(home, size)
            write_launcher(home)
        rows = [["`guard verify`", *map(verify, homes), ""]]

        def compare(name: str, job: Callable[[Home], Callable[[], object]], *floor: str) -> None:
            jobs = {home.state: job(home) for home in homes} | {"floor": lambda: run(*floor)}
            rows.append([name, *map(ms, medians(jobs, 25).values())])

        bare = sys.executable, "-I", "-S", "-c", "pass"
        try:
            for home in homes:
                daemon_control.start(home).close()
            compare("hook, a shell command", lambda home: hook(home, SHELL), *bare)
            for name, fields in LARGE.items():
                compare(f"hook, a 1 MB {name}", lambda home, fields=fields: hook(home, fields), *bare)
            lags = ([signing_lag(home) for _ in range(15)] for home in homes)
            rows.append(
                [
                    "signed after (median, worst)",
                    *(f"{ms(statistics.median(t))}, {ms(max(t))}" for t in lags),
                    "",
                ]
            )
            for words in ("list",), ("guard", "log"), ("guard", "show", chain.digest(b"1")[:16]):
                compare(
                    f"`{' '.join(words[:2])}`", lambda home, words=words: command(home, *words), *BARE_PYTHON
                )
            for name, word in ("many match", "webhook"), ("none matches", "absent"):
                rows.append([f"the first `search`, {name}", *(once(home, word) for home in homes), ""])
                compare(
                    f"`search`, {name}", lambda home, word=word: command(home, "search", word), *BARE_PYTHON
                )
        finally:
            for home in homes:
                daemon_control.stop(home)
        for home in homes:  # While this lock is held, no hook starts a daemon.
            files.lock(os.path.join(home.private, "waking"))
        compare("hook, daemon down", lambda home: hook(home, SHELL), *bare)
        rows.append(
            ["database", *(f"{os.path.getsize(Record(h).files.database) / 1e6:,.0f} MB" for h in homes), ""]
        )
        table(["", *(f"{size:,} entries" for size in sizes), "bare Python"], rows)


if __name__ == "__main__":
    main()
