"""The limits of the record, of history and of the console, from both sides."""

import asyncio
import json
import os
import re
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from benchmarks.history import fill
from outrider import testing as t
from outrider.core import limits
from outrider.core.diff.unified import unified
from outrider.core.events import Content
from outrider.frontends.console import markdown_to_html, patches
from outrider.frontends.console.rendering import render
from outrider.guard import exceptions, holds
from outrider.guard.cursor.payloads import from_hook
from outrider.guard.record import new_entry
from outrider.guard.record.store import Record
from outrider.host.paths import Home
from outrider.host.search_index import IndexedText, TextIndex, snippet
from outrider.pipeline.trace import state
from outrider.sessions.store.database import Store
from tests.console.browsing import Console
from tests.guard.hook_driver import HOLD
from tests.guard.record.deliveries import hook, payload, shell
from tests.stress.caps import capped
from tests.support import cli, cli_json


@pytest.fixture
def console(repo, agent):
    with Console("--no-open") as console:
        yield console


def kept(**fields):
    sent = payload("afterShellExecution", **fields)
    return json.loads(new_entry.of_call(sent, from_hook(sent)).body)["payload"]


@pytest.mark.parametrize(
    ("key", "most"),
    [
        *((key, limits.RECORD_OUTPUT_CHARS) for key in ("output", "content")),
        *((key, limits.RECORD_MESSAGE_CHARS) for key in ("prompt", "text", "command")),
    ],
)
def test_the_record_keeps_text_whole_up_to_its_cut(key, most):
    def check():
        assert kept(**{key: "é" * most})[key] == "é" * most
        assert "[1 characters left out]" in kept(**{key: "é" * (most + 1)})[key]
        assert len(kept(**{key: "x" * (limits.HOOK_BYTES - 1000)})[key]) < most + 100

    capped(check)


def test_the_record_keeps_values_up_to_its_nesting():
    def nested(depth):
        return json.loads("[" * (depth - 1) + "1" + "]" * (depth - 1))  # The payload is the first level.

    def check():
        assert kept(a=nested(limits.RECORD_NESTING))["a"] == nested(limits.RECORD_NESTING)
        for depth in (limits.RECORD_NESTING + 1, 900):
            assert "nested too deeply" in json.dumps(kept(a=nested(depth)))

    capped(check)


def test_the_longest_search_in_the_longest_message(tmp_path):
    def check():
        words = [f"w{n:03}" for n in range(limits.SEARCH_CHARS // 5)]
        text = "Straße " * (limits.MESSAGE_BYTES // 8 - 200) + " ".join(words)
        parts = {"run": lambda: [IndexedText("session", "run", 0, 0, "prompt", text)]}
        (hit,) = TextIndex(str(tmp_path)).find(0, parts, words)
        assert "w000" in snippet(hit.text, words)

    capped(check)


def test_pages_of_hits_and_of_exports_have_no_silent_end(client):
    fill(Home.find(), 1, 1100)
    hits = cli_json("search", "e", "--limit", 20_000)
    assert len(hits) > limits.PAGE_EVENTS
    assert client.search("e", offset=len(hits) - 1, limit=10**30) == hits[-1:]
    assert client.search("e", offset=2**40) == []
    cli("search", "e", "--offset", 2**40 + 1, code=2)
    seqs = re.findall(r'(?m)^\{"seq":(\d+)', cli("export", "Task 0").stdout)
    assert list(map(int, seqs)) == list(range(110_000))
    for after in (-(10**30), 10**30):
        cli("guard", "export", "--after", after)


@pytest.mark.parametrize("piece", ["[a](", "*a ", "> ", "`a ", "| a |\n|-|\n", "```js\n/\n```\n"])
def test_the_console_draws_the_longest_passage_whatever_it_holds(piece):
    def check():
        text = (piece * markdown_to_html.TEXT_CHARS)[: markdown_to_html.TEXT_CHARS]
        assert "left out" not in markdown_to_html.markdown(text)
        assert len(markdown_to_html.clipped(text * 100)) < markdown_to_html.TEXT_CHARS + 100

    capped(check)


def test_the_console_says_where_it_cuts_a_passage_or_a_line():
    def row(chars):
        (file,) = patches.parse(unified("a.js", None, "/" * chars)[1])
        return render("diff_rows.html", file=file, block=0, split=False)

    def check():
        assert "1 characters left out" in markdown_to_html.markdown("x" * (markdown_to_html.TEXT_CHARS + 1))
        assert "in all" not in row(markdown_to_html.LINE_CHARS)
        assert "2,001 characters in all" in row(markdown_to_html.LINE_CHARS + 1)
        assert len(row(limits.MESSAGE_BYTES)) < 3 * markdown_to_html.LINE_CHARS

    capped(check)


def test_the_console_lists_50_sessions_or_1000_and_50_hits(console):
    fill(Home.find(), 1001, 1)
    for query, rows, more in (
        ("", 50, "Show older"),
        ("limit=1000", 1000, "Filter"),
        ("limit=9999", 1000, "Filter"),
    ):
        page = console.get(f"/sidebar?{query}")
        assert page.count('id="row-') == rows
        assert more in page
    page = console.get("/search?text=pytest")
    assert page.count('class="hit"') == 50
    assert "the newest 50" in page
    assert "fewer words" in console.get(f"/search?text={'x' * 1001}", 400)


def test_the_console_reviews_2000_files(console, agent, client):
    makes = "for n in $(seq {} {}); do echo a > f$n; done"
    agent.play([t.shell(makes.format(1, 2000))], [t.shell(makes.format(2001, 2001))])
    name = client.run("Make them").id
    page = console.get(f"/s/{name}/review")
    assert page.count('class="file"') == 2000
    assert "outrider diff" not in page
    client.session(name).send("One more").wait()
    page = console.get(f"/s/{name}/review?all=1")
    assert page.count('class="file"') == 2000
    assert "outrider diff" in page


def test_the_console_warns_of_a_command_that_it_cannot_show_whole(console):
    for chars, warns in ((20_000, False), (20_001, True)):
        hook(shell("git reset --hard #".ljust(chars, "x")))
        name = cli_json("guard", "log")[-1]["id"]
        assert ("is not shown" in console.get(f"/guard/log/{name}")) == warns


def test_the_console_refuses_too_long_a_message_with_its_cure(console, repo):
    for size in (limits.MESSAGE_BYTES + 1, 2 * limits.MESSAGE_BYTES + 1):
        refusal = console.post("/start", 400, task="x" * size, repo=str(repo))
        assert "16 MiB" in refusal["cause"]
        assert refusal["cure"]


def test_the_console_lists_100_traces(console):
    stages = {name: state.Stage() for name in state.STAGES["review"]}
    for numbers, more in ((range(100), False), ([100], True)):
        for number in numbers:
            name = f"{number:012x}"
            request = state.Request(flow="review", subject="Mend it", since=datetime.now(UTC), key=name)
            os.makedirs(folder := state.folder_of(Home.find(), name))
            state.save(folder, state.State(trace=name, request=request, stages=stages))
            os.utime(os.path.join(folder, state.FILE), (number, number))
        page = console.get("/pipelines")
        assert page.count('id="trace-') == 100
        assert ("1 older trace" in page) == more
        assert ("trace-000000000000" in page) != more


def test_the_console_lists_60_holds_and_60_decisions(console):
    Path(Home.find().policy).write_text(HOLD.format("team"))
    for numbers, more in ((range(60), False), ([60], True)):
        for number in numbers:
            hook(shell(f"deploy {number}"))
        page = console.get("/guard")
        assert page.count('id="hold-') == 60
        assert ("1 more wait" in page) == more
        page = console.get("/guard/log")
        assert page.count('id="entry-') == 60
        assert ("Older" in page) == more


def test_the_console_lists_60_exceptions_and_those_in_force_first(console):
    for number in range(61):
        hook(shell(f"git reset --hard {number}"))
    first, *others = (entry["id"] for entry in cli_json("guard", "log", "--limit", 61))
    with Record(Home.find()) as record:
        exceptions.grant(record, holds.find(record, first), "workspace", None, "test")
        for names, more in ((others[:59], False), (others[59:], True)):
            for name in names:
                exceptions.grant(record, stop := holds.find(record, name), "once", None, "test")
                exceptions.revoke(record, stop, "test")
            page = console.get("/guard")
            assert page.count('id="exception-') == 60
            assert ("1 more" in page) == more
            assert f"{first}/revoke" in page


@pytest.mark.parametrize(("fragments", "parts"), [(5000, 1), (5001, 2)])
def test_the_console_joins_5000_fragments(repo, agent, fragments, parts):
    async def reply():
        with closing(Store(Home.find().store)) as store, store.transaction():
            start = store.events.count(1)
            store.events.append(1, 1, 0, [("content", msgspec.json.encode(Content("ab ")))] * fragments)
            return start

    fill(Home.find(), 1, 1)
    start, drawn = asyncio.run(reply()), []
    with Console("--no-open") as console:
        while start is not None:
            page = json.loads(console.get(f"/s/Task%200/events?from={start}"))
            drawn += re.findall(r'class="content prose">(.*?)</li>', page["html"], re.DOTALL)
            start = page["next"] if page["more"] else None
    assert len(drawn) == parts
    assert "".join(drawn).count("ab") == fragments
