"""How soon the tools first answer, what a call costs over Python's, and what the descriptions cost a model."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import outrider
from benchmarks import interface_clients
from benchmarks.common import OUTRIDER, medians, ms, run, scratch, table
from outrider.frontends.tools.catalogue import TOOLS
from outrider.host.process.own_processes import module_command
from outrider.testing import CursorAgent, edit, hang, say

GREETING = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}
EMPTY_SERVER = "from mcp.server import MCPServer; MCPServer('empty').run()"
ECHO = "print(input().replace('params', 'result'), flush=True)"


def first_answer_s(command: list[str], method: str, params: object) -> float:
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=server.stdin, flush=True)
        assert "result" in json.loads(server.stdout.readline())
        return time.perf_counter() - start


def starting(folder: Path) -> None:
    bridge = module_command("outrider.frontends.hermes.bridge", str(folder))
    servers = {
        "An MCP server with no tools, on the same SDK": (
            [sys.executable, "-c", EMPTY_SERVER],
            "initialize",
            GREETING,
        ),
        "`outrider mcp`": ([OUTRIDER, "mcp"], "initialize", GREETING),
        "The Hermes plugin's bridge": (bridge, "cancel", {"call": 0}),
        "Python that echoes the request": ([sys.executable, "-c", ECHO], "initialize", GREETING),
    }
    rounds = [[first_answer_s(*server) for server in servers.values()] for _ in range(15)]
    times = list(map(median, zip(*rounds, strict=True)))
    rows = ([name, ms(taken), f"{taken / times[0]:.2f}x"] for name, taken in zip(servers, times, strict=True))
    table(["From start to first answer", "Median", "Ratio"], rows)


def calling(folder: Path) -> None:
    modules = sorted(Path(os.__file__).parent.glob("[a-z]*.py"))[:100]
    agent = CursorAgent(
        folder / "bin",
        [edit("calc.py", "ZERO = 0\n"), say("Added a constant.")],
        [edit(f"copies/{module.name}", module.read_text()) for module in modules],
        [hang()],
    )
    os.environ.update(agent.env)
    run("git", "init", "-q", str(repo := folder / "calc"))
    client = outrider.Client()
    for title in ("Work", "Work on 100 files"):
        client.run("Go", title=title, repo=repo)
    session, named = client.session("Work"), {"session": "Work"}
    large, named_large = client.session("Work on 100 files"), {"session": "Work on 100 files"}
    busy = client.create_session("Work queue", repo=repo, mode="plan")
    busy.send("Think")
    queued = {"session": busy.title, "message": "Next", "queue": True}
    calls: dict[str, tuple[dict[str, object], Callable[[], object]]] = {
        "cursor_status": (named, session.status),
        "cursor_events": (named, partial(session.page, -1, 10, whole=True)),
        "cursor_list": ({"scope": "all"}, client.list),
        "cursor_diff": (named, session.diff),
        "cursor_wait": (named, lambda: (session.wait(), session.diff())),
        "cursor_send_message": (queued, partial(busy.send, "Next", queue=True)),
        "cursor_events, 500 asked, 100 files": (
            named_large | {"limit": 500},
            partial(large.page, -1, 10, whole=True),
        ),
        "cursor_diff, 100 files": (named_large, large.diff),
        "cursor_wait, 100 files": (named_large, lambda: (large.wait(), large.diff())),
    }
    rows = []
    with interface_clients.opened(repo) as ways:
        for label, (arguments, python) in calls.items():
            mcp, hermes = (
                partial(way, label.partition(",")[0], arguments) for way in (ways.mcp, ways.hermes)
            )
            assert all("Work" in call() and "no session" not in call() for call in (mcp, hermes))
            floor, *others = medians({"python": python, "mcp": mcp, "hermes": hermes}, 50).values()
            rows.append([label, ms(floor), *(f"+{ms(taken - floor)}" for taken in others)])
    busy.stop()
    table(["Call", "Python", "Over MCP", "Through the Hermes plugin"], rows)


def main() -> None:
    with scratch() as folder:
        starting(folder)
        try:
            calling(folder)
        finally:
            run(OUTRIDER, "daemon", "stop")
    tools = TOOLS.values()
    words = sum(
        len(tool.description) + sum(len(param.description) for param in tool.params) for tool in tools
    )
    schemas = [
        {"name": tool.name, "description": tool.description, "parameters": tool.schema()} for tool in tools
    ]
    sent = len(json.dumps(schemas, separators=(",", ":")))
    print(f"{len(TOOLS)} tools: {words:,} characters of description, {sent:,} as compact JSON schemas")


if __name__ == "__main__":
    main()
