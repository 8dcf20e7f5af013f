"""Playing Cursor's part before the installed hook. No command in a payload is ever run."""

import importlib.util
import itertools
import json
import os
import shlex
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from outrider.guard.cursor import permission_mode
from outrider.host import files
from outrider.host.cursor.hook_command import USER, hook_command
from outrider.host.paths import Home
from outrider.testing.agent.hooks_file import load
from tests.support import cli, cli_json, until

APP = "3.21.18"
CLI = "2026.10.01-e373342"
HOLD = """[[rule]]
id = "deploys"
commands = ["deploy"]
action = "hold"
decider = "{}"
reason = "Deploys need a second look."
"""
ALLOW = {"permission": "allow"}
needs_cel = pytest.mark.skipif(
    not importlib.util.find_spec("cel_expr_python"), reason="cel-expr-python has no build for this Python"
)


class HookDriver:
    def __init__(self, home, repo):
        self.home = home
        self.repo = repo
        self.state = Home.find()
        self.file = home / ".cursor" / "hooks.json"
        self._ids = itertools.count()
        cli("guard", "install")
        # While this lock is held, no hook starts the daemon.
        os.makedirs(self.state.private, 0o700, exist_ok=True)
        self._asleep = files.lock(f"{self.state.private}/waking")

    def let_daemon_wake(self):
        if self._asleep is not None:
            os.close(self._asleep)
            self._asleep = None

    def policy(self, text):
        Path(self.state.policy).write_text(text)

    def payload(self, event, **fields):
        common = {"conversation_id": "chat", "cursor_version": CLI, "workspace_roots": [str(self.repo)]}
        return json.dumps(common | {"hook_event_name": event} | fields).encode()

    def start(self, event, data, env=None):
        python = shlex.split(load(self.file, self.home)[0].command)[0]  # That of whoever installed the hooks.
        command = hook_command(self.state, event, USER, python)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(["/bin/sh", "-c", command], env=os.environ | (env or {}), **pipes)
        process.stdin.write(data)
        process.stdin.close()
        return process

    def raw(self, event, data, env=None):
        return answer_of(self.start(event, data, env))

    def fire(self, event, **fields):
        return self.raw(event, self.payload(event, **fields))

    def first_gate(self, command, **fields):
        call = {
            "tool_name": "Shell",
            "tool_input": {"command": command},
            "tool_use_id": f"call-{next(self._ids)}",
        }
        return self.start("preToolUse", self.payload("preToolUse", **call | fields))

    def second_gate(self, command, **fields):
        event = "beforeShellExecution"
        return self.start(event, self.payload(event, command=command, cwd="", **fields))

    def shell(self, command, **fields):
        """Through both gates, as with the hooks that 0.2.0 installed, as far as it gets."""
        answer = answer_of(self.first_gate(command, **fields))
        return answer if answer["permission"] == "deny" else answer_of(self.second_gate(command, **fields))


def answer_of(process):
    with process:
        out = process.stdout.read()
        err = process.stderr.read()
    assert process.returncode == 0
    assert err == b""
    return json.loads(out)


def decision_in(answer):
    return answer["user_message"].partition(", decision ")[2].partition(")")[0]


def the_hold():
    (hold,) = until(lambda: cli_json("guard", "holds"))
    return hold


def entries(driver, column="event"):
    with closing(sqlite3.connect(f"{driver.state.record}/guard.db")) as db:
        return [row[0] for row in db.execute(f"SELECT {column} FROM entries ORDER BY seq")]


def set_app_mode(home, other=None, **flags):
    folder = home / ".config/Cursor/User/globalStorage"
    folder.mkdir(parents=True, exist_ok=True)
    state = {
        "composerState": {"modes4": [other or {"id": "plan", "autoRun": False}, {"id": "agent", **flags}]}
    }
    with closing(sqlite3.connect(folder / "state.vscdb")) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS ItemTable (key TEXT PRIMARY KEY, value BLOB)")
        db.execute("REPLACE INTO ItemTable VALUES (?, ?)", (permission_mode._KEY, json.dumps(state).encode()))
