"""Each installer puts Outrider in a clean environment, and every part of it is then used from there."""

import asyncio
import json
import os
import re
import shutil
import sys
from pathlib import Path

import mcp
import pytest

from outrider.core.version import VERSION
from outrider.testing import edit, say
from tests import support
from tests.console import browsing
from tests.guard.hook_driver import HookDriver
from tests.release.building import PROGRAMS, ROOT, UV, run
from tests.support import cli, cli_json, found_under


def pip(folder, package):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile", package)


def pipx(folder, package, options=("--backend", "uv")):
    places = {f"PIPX_{name.upper()}_DIR": folder / name for name in ("bin", "man", "completion")}
    run(PROGRAMS / "pipx", "install", *options, package, PIPX_HOME=folder, PIPX_UV_BINARY=UV, **places)


def pipx_through_pip(folder, package):
    pipx(folder, package, ("--backend", "pip", "--pip-args=--no-compile"))


def uv(folder, package, *options):
    run(
        UV, "tool", "install", *options, package, UV_TOOL_DIR=folder / "tools", UV_TOOL_BIN_DIR=folder / "bin"
    )


def uv_at_the_lower_bounds(folder, package):
    uv(folder, package, "--resolution", "lowest-direct")


# The oldest releases have no wheels for newer Pythons.
WAYS = [
    (pip, "wheel"),
    (pipx, "git"),
    (uv_at_the_lower_bounds if sys.version_info < (3, 12) else uv, "wheel"),
]
if os.environ.get("OUTRIDER_INSTALLS") == "all":
    WAYS += [(pip, "git"), (pipx, "wheel"), (pipx_through_pip, "git"), (uv, "git")]


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("install", "origin"), WAYS)
def test_every_part_works(install, origin, source, wheel, home, repo, agent, tmp_path, monkeypatch):
    folder = tmp_path / "installed"
    install(folder, wheel if origin == "wheel" else f"git+{source.as_uri()}")
    for module in (support, browsing):
        monkeypatch.setattr(module, "OUTRIDER", str(folder / "bin/outrider"))
    tools = (Path(agent.path).parent, folder / "bin", Path(shutil.which("git")).parent, os.defpath)
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, tools)))
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)

    assert cli("--version").stdout == f"outrider {VERSION}\n"
    assert "test_calc.py" in cli("demo").stdout
    assert "send-diff" in cli("completion", "fish").stdout  # It loads every command.
    assert {each["name"] for each in cli_json("agents")} == {"coder", "planner", "reviewer"}
    check_guard(home, repo)
    check_pair(repo)
    check_mcp(home, agent)
    check_console()
    assert len(cli_json("pipeline", "init")["written"]) == 4
    if install is uv_at_the_lower_bounds:
        cli("demo", "pipeline")
    leading_to_the_checkout = found_under(home, f"{ROOT}/")
    assert [path for path in leading_to_the_checkout if path.suffix in (".json", ".py")] == []


def check_guard(home, repo):
    desk = HookDriver(home, repo)
    try:
        assert desk.shell("ls")["permission"] == "allow"
        assert "git-discard" in desk.shell("git reset --hard")["user_message"]
        if sys.version_info < (3, 15):  # See "Python 3.15" in docs/install.md.
            desk.policy("[[rule]]\nid = 'no-ls'\naction = 'block'\nwhen = 'entry.tool == \"Shell\"'\n")
            assert "no-ls" in desk.shell("ls")["user_message"]
            desk.policy("")
    finally:
        desk.let_daemon_wake()
    assert desk.shell("ls")["permission"] == "allow"  # This one starts the daemon.
    assert (home / ".cursor/skills/safely/SKILL.md").read_text().startswith("---")


def check_pair(repo):
    cli("pair", "init", "claude", "cursor")
    for path in (".claude/skills/cursor/SKILL.md", ".cursor/commands/pair.md"):
        assert "outrider pair listen" in (repo / path).read_text()
    assert "outrider pair listen" in cli("pair", "init", "codex").stdout


def check_mcp(home, agent):
    cli("setup", "cursor")
    assert "cursor_wait" in (home / ".cursor/skills/outrider/SKILL.md").read_text()
    entry = json.loads((home / ".cursor/mcp.json").read_text())["mcpServers"]["outrider"]
    server = mcp.StdioServerParameters(command=entry["command"], args=entry["args"], env=dict(os.environ))
    agent.play([edit("new.py", "ZERO = 0\n"), say("It is **done**.")])

    async def delegate():
        async with mcp.Client(server) as host:
            await host.call_tool("cursor_create_session", {"title": "Work"})
            await host.call_tool("cursor_send_message", {"session": "Work", "message": "Add a constant"})
            return await host.call_tool("cursor_wait", {"session": "Work"})

    assert "new.py" in asyncio.run(delegate()).content[0].text


def check_console():
    with browsing.Console("--no-open") as console:
        _, page = console.request("/", console.headers)
        assets = re.findall(r'"(/static/[^"]+)"', page)
        assert {console.request(path, console.headers)[0].status for path in assets} == {200}
        assert "Work" in console.get("/sidebar")
        assert "<strong>done</strong>" in console.get("/s/Work/events")
        assert "new.py" in console.get("/s/Work/review")
