"""Turns on the acp and cli runtimes, and the commands for agents and models, each also at ten times the size.

The official Python client of ACP stores and supervises nothing, and ends the agent at once.
"""

import asyncio
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import acp

import outrider
from benchmarks.common import BARE_PYTHON, OUTRIDER, medians, ms, run, scratch, table
from outrider.testing import CursorAgent, say, shell

_SETTLE_S = 0.4  # Our last agent is gone before the next job is timed.
_AGENT_FILE = "---\ndescription: Agent {0}\nmodel: gpt-5.2\ntools: [read, grep, glob, edit]\n---\n{1}"
TURNS = {
    "One short reply": [say("Done.")],
    **{f"{count:,} words, streamed": [say("word " * count)] for count in (2_000, 20_000)},
    **{f"{count} commands, each asked about": [shell("true")] * count for count in (10, 100)},
}


class Listener:
    async def session_update(self, **_: object) -> None:
        pass

    async def request_permission(self, **_: object) -> object:
        return {"outcome": {"outcome": "selected", "optionId": "allow-once"}}


async def official(agent: CursorAgent, repo: Path) -> None:
    listener: Any = Listener()
    async with acp.spawn_agent_process(listener, str(agent.path), "acp", cwd=repo) as (connection, process):
        await connection.initialize(protocol_version=1)
        session = await connection.new_session(cwd=str(repo), mcp_servers=[])
        reply = await connection.prompt(session_id=session.session_id, prompt=[acp.text_block("Go")])
        assert reply.stop_reason == "end_turn"
        with suppress(ProcessLookupError):
            process.terminate()  # Or the client waits for an exit that Cursor never makes.


def ours(client: outrider.Client, repo: Path, runtime: str) -> None:
    result = client.run("Go", repo=repo, runtime=runtime, unguarded=True)
    assert result.status == "completed", result.error


def turns(client: outrider.Client, agent: CursorAgent, repo: Path) -> None:
    headless = ("-p", "--trust", "--force", "--output-format", "stream-json", "--stream-partial-output", "Go")
    jobs: dict[str, Callable[[], object]] = {
        "`acp`": partial(ours, client, repo, "acp"),
        "Official client": lambda: asyncio.run(official(agent, repo)),
        "`cli`": partial(ours, client, repo, "cli"),
        "The agent alone, in print mode": partial(run, str(agent.path), *headless, cwd=repo),
    }
    rows = []
    for name, turn in TURNS.items():
        agent.play(turn)
        rows.append((name, *map(ms, medians(jobs, 3, partial(time.sleep, _SETTLE_S)).values())))
    table(("From start to result", *jobs), rows)


def catalogues(agent: CursorAgent, repo: Path) -> None:
    commands = ("agents", "agents show agent-0", "agents check", "models", "models --json")
    jobs = {f"`{name}`": partial(run, OUTRIDER, *name.split(), cwd=repo) for name in commands}
    jobs["Bare Python"] = partial(run, *BARE_PYTHON)
    (folder := repo / ".outrider" / "agents").mkdir(parents=True)
    rows = []
    for agents, models in ((10, 250), (100, 2_500), (1_000, 2_500)):
        for number in range(agents):
            (folder / f"agent-{number}.md").write_text(_AGENT_FILE.format(number, "Some words. " * 200))
        agent.configure(models=[f"model-{number}" for number in range(models)])
        assert len(json.loads(run(OUTRIDER, "models", "--refresh", "--json"))) == models
        rows.append((f"{agents:,} agents, {models:,} models", *map(ms, medians(jobs, 3).values())))
    table(("", *jobs), rows)


def main() -> None:
    with scratch() as folder, outrider.Client() as client:
        agent, repo = CursorAgent(folder / "bin"), folder / "repo"
        os.environ.update(agent.env)
        os.environ.pop("CURSOR_API_KEY", None)  # With one, `models` would ask the real service.
        run("git", "init", "-q", str(repo))
        try:
            turns(client, agent, repo)
            print()
            catalogues(agent, repo)
        finally:
            run(OUTRIDER, "daemon", "stop")


if __name__ == "__main__":
    main()
