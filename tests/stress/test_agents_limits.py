"""The limits of agents' files, keys, Cursor's CLI and ACP, from both sides."""

import asyncio
import json
import os
import tracemalloc
from pathlib import Path

import pytest

from outrider.core import limits
from outrider.core.errors import OutriderError
from outrider.host.agents import definitions
from outrider.host.cursor import api_key
from outrider.host.cursor import cli as cursor_cli
from outrider.host.paths import Home
from outrider.runtimes.acp import handshake
from outrider.runtimes.cli import keeper
from outrider.testing import CursorService, raw, say
from tests.stress.caps import capped, from_both_sides
from tests.support import cli


def text(name="a", description="Helps", body="Help."):
    return f"---\nid: {name}\ndescription: {description}\ntools: [read]\n---\n{body}"


def saved(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(data)
    return path


def agent_of(data):
    definitions.agent_in(str(saved(Path.home() / "a.md", data))).usable()


def folder_of(count, body="Help."):
    folder = Path(definitions.user_folder(Home.find()))
    for number in range(count):
        saved(folder / f"{number}.md", text(number, body=body))
    definitions.find_definition(Home.find(), None, str(count - 1))


def settings_of(size):
    saved(Path.home() / ".cursor/cli-config.json", "{}".ljust(size))
    cursor_cli.refresh_config(str(Path.home() / "copy"), os.environ)


def program(script):
    path = saved(Path.home() / "cursor-agent", f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return cursor_cli.CursorCli(str(path), os.environ)


def listing_of(size):
    rows = saved(Path.home() / "rows", ("a - A\n" * size)[:size])
    assert len(program(f"cat {rows}").models()) == size


REFUSED = {
    "id": (64, lambda n: agent_of(text(name="a" * n))),
    "description": (1024, lambda n: agent_of(text(description="é" * n))),
    "file": (limits.SETTINGS_BYTES, lambda n: agent_of(text().ljust(n, "x"))),
    "files": (limits.AGENT_FILES, folder_of),
    "Cursor's settings": (limits.SETTINGS_BYTES, settings_of),
    "list of models": (cursor_cli.ANSWER_BYTES, listing_of),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_limit_is_reached_and_one_more_is_refused_with_a_cure(name):
    from_both_sides(*REFUSED[name], r"than|over|up to")


@pytest.mark.parametrize("flaw", ["", "tools: [shell]\n", "modle: a\n"])
def test_large_agents_are_listed_without_keeping_their_text(flaw):
    def check():
        folder = Path(definitions.user_folder(Home.find()))
        for number in range(40):
            saved(folder / f"{number}.md", text(number, f"Helps\n{flaw}", "x" * 1_000_000))
        tracemalloc.start()
        assert len(list(definitions.agents(Home.find(), None))) == 43
        assert tracemalloc.get_traced_memory()[1] < 15 * limits.MIB

    capped(check)


def test_a_key_is_kept_up_to_its_limit():
    with CursorService(key="k" * api_key.KEY_CHARS) as service:
        env = os.environ | {"CURSOR_BACKEND_URL": service.url}
        cli("login", "--key", "--no-keyring", input=service.key, env=env)
        assert "4,096" in cli("login", "--key", input=service.key + "k", env=env, code=2).stderr
        assert api_key.stored_key(Home.find()) == service.key


def test_a_probe_may_be_slow_but_not_endless(monkeypatch):
    assert program("sleep 0.3; echo 2026.10.01-e373342").version() == "2026.10.01-e373342"
    monkeypatch.setattr(cursor_cli, "_PROBE_LIMIT_S", 0.1)
    with pytest.raises(OutriderError, match="no answer in"):
        program("exec sleep 60").version()


def test_a_greeting_may_be_slow_but_not_endless(monkeypatch):
    class Slow:
        async def call(self, *_):
            return await asyncio.sleep(0.2, {"protocolVersion": 1})

    asyncio.run(handshake.Handshake(Slow(), "mine", "/").greet())
    monkeypatch.setattr(handshake, "_GREETING_S", 0.1)
    with pytest.raises(OutriderError, match=r"no answer.*ACP mode"):
        asyncio.run(handshake.Handshake(Slow(), "mine", "/").greet())


def test_the_keeper_reads_a_line_once_however_many_results_are_inside_it():
    def check():
        line = json.dumps({"type": "tool_call", "found": [{"type": "result"}] * 100_000}).encode() + b"\n"
        assert not keeper._has_result(line)
        assert keeper._has_result(line + b'{"type":"result"}\n')

    capped(check)


@pytest.mark.parametrize("extra", [0, 1])
def test_an_acp_message_is_read_up_to_the_limit_and_a_note_beyond(extra, agent, repo, client):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"text": "Large. "}}
    line = json.dumps({"method": "session/update", "params": {"update": update}})
    agent.play([raw(line.ljust(limits.EVENT_BYTES + extra) + "\n"), say("Done.")])
    result = client.run("Go", runtime="acp")
    assert result.summary == ("Done." if extra else "Large. Done.")
    assert ("64 MiB" in "\n".join(result.notes)) == bool(extra)


def test_the_largest_message_reaches_an_acp_agent(agent, repo, client):
    message = "Some words, end\n" * (limits.MESSAGE_BYTES // 16 - 1) + "Some words, end."
    assert client.run(message, runtime="acp", title="Large").status == "completed"
    assert agent.prompts() == [message]
