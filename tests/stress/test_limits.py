"""Stated limits from both sides, each in a process whose memory and CPU time are capped."""

import json
from pathlib import Path

import psutil
import pytest

from outrider import Client
from outrider.client import messages as client_messages
from outrider.core import limits
from outrider.guard.cursor.payloads import from_hook
from outrider.guard.policy.compiler import compile_file
from outrider.host import search_index, settings
from outrider.host.agents import frontmatter
from outrider.host.config_edit import jsonc
from outrider.pair import messages, project
from outrider.pipeline.sanitize import inbound
from outrider.runtimes.cli.stream_parser import CliPosition, CliStreamParser
from outrider.sessions import titles
from outrider.testing import raw
from tests.stress.caps import capped, from_both_sides


def saved(data):
    (path := Path.home() / "input").write_bytes(data)
    return str(path)


def send(text="Go", images=()):
    client_messages.send_request(Client().pool, text, images=images, env={})


def picture(size):
    return saved(b"\x89PNG".ljust(size))


def rules(count):
    rule = '[[rule]]\nid = "r{0}"\naction = "block"\nreason = "No."\nsafe_way = "Ask."\nreads = ["f{0}"]\n'
    return "".join(map(rule.format, range(count))).encode()


def filled(unit, size):
    return (unit * (size // len(unit) + 1))[:size]


def hook(padded_to=0, event="beforeShellExecution", **fields):
    payload = json.dumps({"command": "ls", **fields}).encode().ljust(padded_to)
    return from_hook(payload, event, workspace=str(Path.home() / "repo"), user_home=str(Path.home()))


REFUSED = {
    "title": (limits.TITLE_CHARS, lambda n: titles.checked("é" * n)),
    "message": (limits.MESSAGE_BYTES, lambda n: send("é" + "x" * (n - 2))),
    "images": (limits.IMAGES, lambda n: send(images=[picture(limits.IMAGE_BYTES)] * n)),
    "image": (limits.IMAGE_BYTES, lambda n: send(images=[picture(n)])),
    "search": (limits.SEARCH_CHARS, lambda n: search_index.words_of(filled("ab ", n))),
    "settings": (limits.SETTINGS_BYTES, lambda n: settings.read_table(saved(filled(b"# a\n", n)))),
    "settings key": (
        limits.TOML_KEY_PARTS,
        lambda n: settings.read_table(saved(b'"a" . ' * (n - 1) + b"a = 1")),
    ),
    "front matter": (
        limits.FRONT_MATTER_CHARS,
        lambda n: frontmatter.FrontMatter("a.md", f"---\n{'a: '.ljust(n - 2, 'b')}\n---\n"),
    ),
    "foreign settings": (
        limits.FOREIGN_SETTINGS_BYTES,
        lambda n: jsonc.Document.read(saved(b'{"a":"' + b"x" * (n - 8) + b'"}')),
    ),
    "foreign nesting": (
        limits.FOREIGN_SETTINGS_NESTING,
        lambda n: jsonc.Document("//\n" + '{"a":' * n + "1" + "}" * n).get(),
    ),
    "policy file": (limits.SETTINGS_BYTES, lambda n: compile_file("policy.toml", rules(1).ljust(n, b"#"))),
    "policy rules": (limits.POLICY_RULES, lambda n: compile_file("policy.toml", rules(n))),
    "pair message": (
        limits.MESSAGE_BYTES,
        lambda n: messages.encode({"text": "x" * (n - len('{"text":""}'))}),
    ),
    "pair file": (limits.PAIR_FILE_BYTES, lambda n: project.read("/", saved(filled(b"line\n", n)))),
    "ticket": (
        limits.MARKDOWN_CHARS,
        lambda n: inbound.fence(filled("Some `words` <!-- a -->.\n\n", n), "ticket"),
    ),
    "diff": (
        limits.UNTRUSTED_CODE_CHARS,
        lambda n: inbound.fence(filled("+    total = add(a, b)\n", n), "diff", code=True),
    ),
}
# The guard's reader never raises. Each has a size that is read, the first that is not, and the flaw's words.
FLAWED = {
    "input": (limits.HOOK_BYTES, limits.HOOK_BYTES + 1, hook, "64 MiB"),
    "command": (
        limits.COMMAND_CHARS,
        limits.COMMAND_CHARS + 1,
        lambda n: hook(command=f"echo '{'x' * (n - 7)}'"),
        "longer",
    ),
    "depth": (
        limits.SHELL_DEPTH - 2,
        limits.SHELL_DEPTH + 1,
        lambda n: hook(command="( " * n + "ls" + " )" * n),
        "nested",
    ),
    "programs": (
        limits.SHELL_COMMANDS,
        limits.SHELL_COMMANDS + 1,
        lambda n: hook(command="ls;" * n),
        "programs",
    ),
    "steps": (19_000, limits.SHELL_STEPS, lambda n: hook(command="echo" + " a" * n), "steps"),
    "path": (
        limits.PATH_CHARS,
        limits.PATH_CHARS + 1,
        lambda n: hook(event="beforeReadFile", file_path=filled("/a", n)),
        "path",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_limit_is_reached_and_one_more_is_refused_with_a_cure(name):
    from_both_sides(*REFUSED[name], r"than|over|past|most|Shorten")


@pytest.mark.parametrize("name", FLAWED)
def test_the_guard_reads_up_to_a_limit_and_names_it_beyond(name):
    below, past, attempt, words = FLAWED[name]

    def check():
        assert attempt(below).flaw == ""
        assert words in attempt(past).flaw

    capped(check)


@pytest.mark.parametrize(("extra", "kind"), [(0, "Reasoning"), (1, "Lifecycle")])
def test_an_event_is_whole_up_to_the_limit_and_a_note_beyond(extra, kind):
    def check():
        line = b'{"type":"thinking","text":"'.ljust(limits.EVENT_BYTES + extra - 2, b"x") + b'"}\n'
        parser = CliStreamParser(CliPosition(), "/repo", "/repo")
        pieces = (line[at : at + 65536] for at in range(0, len(line), 65536))
        assert [type(item).__name__ for piece in pieces for item in parser.feed(piece)] == [kind]

    capped(check)


def test_a_long_history_in_another_program_s_settings_is_edited_in_little_memory():
    def check():
        history = ",".join(
            ['{"display":"Fix the failing test, and say why it failed","pasted":{}}'] * 250_000
        )
        before = psutil.Process().memory_info().rss
        edited = jsonc.Document(f'{{"history":[{history}]}}').put(["mcpServers", "ours"], {})
        assert edited.get(["mcpServers"]) == {"ours": {}}
        assert psutil.Process().memory_info().rss - before < 15 * len(history)

    capped(check)


@pytest.mark.parametrize("extra", [0, 1])
def test_a_summary_is_the_end_of_a_long_reply(extra, agent, repo, client):
    reply = filled("Some words.", limits.SUMMARY_CHARS + extra)
    agent.play([raw(json.dumps({"type": "assistant", "message": {"content": [{"text": reply}]}}) + "\n")])
    assert client.run("Go").summary == ("…" + reply[2:] if extra else reply)
