"""The limits of the record, of history and of the console, from both sides."""

import json
import re

import pytest

from benchmarks.history import fill
from outrider import testing as t
from outrider.core import limits
from outrider.core.diffs import unified
from outrider.frontends.console import markup, patches
from outrider.frontends.console.rendering import render
from outrider.guard.entry.hooks import from_hook
from outrider.guard.record import drafts
from outrider.host.paths import Home
from outrider.host.textindex import Passage, TextIndex, snippet
from tests.console.browsing import Console
from tests.guard.record.deliveries import hook, payload, shell
from tests.stress.caps import capped
from tests.support import cli, cli_json


@pytest.fixture
def console(repo, agent):
    with Console("--no-open") as console:
        yield console


def kept(**fields):
    sent = payload("afterShellExecution", **fields)
    return json.loads(drafts.of_call(sent, from_hook(sent)).body)["payload"]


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
        parts = {"run": lambda: [Passage("session", "run", 0, 0, "prompt", text)]}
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
        text = (piece * markup.TEXT_CHARS)[: markup.TEXT_CHARS]
        assert "left out" not in markup.markdown(text)
        assert len(markup.clipped(text * 100)) < markup.TEXT_CHARS + 100

    capped(check)


def test_the_console_says_where_it_cuts_a_passage_or_a_line():
    def row(chars):
        (file,) = patches.parse(unified("a.js", None, "/" * chars)[1])
        return render("rows.html", file=file, block=0, split=False)

    def check():
        assert "1 characters left out" in markup.markdown("x" * (markup.TEXT_CHARS + 1))
        assert "in all" not in row(markup.LINE_CHARS)
        assert "2,001 characters in all" in row(markup.LINE_CHARS + 1)
        assert len(row(limits.MESSAGE_BYTES)) < 3 * markup.LINE_CHARS

    capped(check)


def test_the_console_lists_50_sessions_or_1000_and_50_hits(console):
    fill(Home.find(), 1001, 1)
    for query, rows, more in (
        ("", 50, "Show older"),
        ("limit=1000", 1000, "Filter"),
        ("limit=9999", 1000, "Filter"),
    ):
        page = console.get(f"/sidebar?{query}")
        assert (page.count('id="row-'), more in page) == (rows, True)
    page = console.get("/search?text=pytest")
    assert (page.count('class="hit"'), "the newest 50" in page) == (50, True)
    assert "fewer words" in console.get(f"/search?text={'x' * 1001}", 400)


def test_the_console_reviews_2000_files(console, agent, client):
    makes = "for n in $(seq {} {}); do echo a > f$n; done"
    agent.play([t.shell(makes.format(1, 2000))], [t.shell(makes.format(2001, 2001))])
    name = client.run("Make them").id
    page = console.get(f"/s/{name}/review")
    assert (page.count('class="file"'), "outrider diff" in page) == (2000, False)
    client.session(name).send("One more").wait()
    page = console.get(f"/s/{name}/review?all=1")
    assert (page.count('class="file"'), "outrider diff" in page) == (2000, True)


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
