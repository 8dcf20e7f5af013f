"""All that the real 0.2.0 wrote and installed still works once today's code has replaced it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import outrider
from outrider.testing import edit, fail, recall, say
from tests import support
from tests.guard.hook_driver import CLI, HOLD, decision_in
from tests.pipeline.scripts import IMPLEMENT, ISSUE, PULL, SPEC, SUBTRACT, TIDY, TRIAGE, pipeline
from tests.support import CALC, cli, cli_json, files, git, make_repo
from tests.upgrade.installation import Installation

TODAY = Path(outrider.__file__).parent
FORCE_PUSH = "git push --force origin main"
CHANNEL = ".cursor-pair/1"
# Loads the installed plugin as Hermes does, and calls one of its tools.
HERMES = """
import os, outrider as plugin

class Context:
    tools = {}
    def register_tool(self, name, handler, **_): self.tools[name] = handler
    def register_command(self, *_, **__): pass
    def register_hook(self, *_): pass

plugin.register(Context())
print(Context.tools["cursor_status"]({"session": "In place"}), flush=True)
os._exit(0)
"""


@pytest.mark.quick
@pytest.mark.timeout(300)
def test_a_home_of_0_2_0_works_after_an_upgrade(
    released, home, agent, forge, checkout, tmp_path, monkeypatch
):
    installation = Installation(tmp_path / "environment")
    monkeypatch.setattr(support, "OUTRIDER", str(installation.command))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.delenv("HERMES_HOME", raising=False)
    repo = make_repo(home / "work/calc")

    installation.install(released / "outrider")
    assert cli("--version").stdout == "outrider 0.2.0\n"
    cli("daemon", "start")
    held, denied = write_guard_record(home, repo)
    patch = write_sessions(agent, repo)
    trace = write_half_a_trace(agent)
    write_pair_channel(repo)
    cli("setup", "hermes")
    cli("daemon", "stop")

    installation.install(TODAY)
    check_hooks(home, repo)  # First, since Cursor does not wait for the user to run a command.
    check_guard_record(home, repo, held, denied)
    check_sessions(agent, repo, patch)
    check_worktree(repo)
    check_trace(agent, forge, trace)
    check_pair_channel(repo)
    check_hermes_plugin(home)
    assert cli_json("guard", "verify")["ok"] is True


def ask_installed_hook(home, repo, command):
    """Start the hook exactly as hooks.json says, with a shell command to judge. That command is never run."""
    (entry,) = json.loads((home / ".cursor/hooks.json").read_text())["hooks"]["beforeShellExecution"]
    payload = {
        "hook_event_name": "beforeShellExecution",
        "conversation_id": "chat",
        "cursor_version": CLI,
        "workspace_roots": [str(repo)],
        "command": command,
        "cwd": str(repo),
    }
    return json.loads(
        subprocess.check_output(entry["command"], shell=True, input=json.dumps(payload).encode())
    )


def write_guard_record(home, repo):
    """Leave an open hold and a granted exception. Return the ids of the held call and of a denied one."""
    cli("guard", "install")
    (home / "outrider/policy.toml").write_text(HOLD.format("team"))
    excepted = decision_in(ask_installed_hook(home, repo, FORCE_PUSH))
    cli("guard", "exception", excepted, "--reason", "It is my branch.")
    cli("guard", "approve", excepted, "--scope", "call")
    held = decision_in(ask_installed_hook(home, repo, "deploy prod"))
    denied = decision_in(ask_installed_hook(home, repo, "git reset --hard"))
    return held, denied


def check_hooks(home, repo):
    assert ask_installed_hook(home, repo, "ls")["permission"] == "allow"
    refusal = ask_installed_hook(home, repo, "git reset --hard")
    assert refusal["permission"] == "deny"
    assert "rule git-discard" in refusal["user_message"]


def check_guard_record(home, repo, held, denied):
    assert cli_json("guard", "verify")["ok"] is True
    assert "git reset --hard" in cli("guard", "show", denied).stdout

    assert [exception["title"] for exception in cli_json("guard", "exceptions")] == [f"Shell: {FORCE_PUSH}"]
    assert ask_installed_hook(home, repo, FORCE_PUSH)["permission"] == "allow"

    assert [hold["id"] for hold in cli_json("guard", "holds")] == [held]
    cli("guard", "approve", held)
    assert ask_installed_hook(home, repo, "deploy prod")["permission"] == "allow"
    assert ask_installed_hook(home, repo, "deploy prod")["permission"] == "deny"


def write_sessions(agent, repo):
    """Leave a session that edited the checkout, and one whose worktree is not applied. Return the first's diff."""
    agent.play([edit("calc.py", SUBTRACT), say("Added.")], [edit("notes.md", "Notes\n")])
    cli("run", "In place", cwd=repo)
    cli("run", "In a worktree", "--worktree", cwd=repo)
    return cli("diff", "In place").stdout


def check_sessions(agent, repo, patch):
    result = cli_json("status", "In place")
    assert result["status"] == "completed"
    assert result["summary"] == "Added."
    assert files(result) == [("calc.py", "M", 4, 0)]
    assert cli("diff", "In place").stdout == patch

    # 0.2.0 did not store what the agent's edit found, so a line of the user's could be among the changes.
    assert "--all" in cli("undo", "In place", code=1).stderr
    cli("undo", "In place", "--all")
    assert (repo / "calc.py").read_text() == CALC

    agent.play([recall()])
    follow_up = cli_json("send", "In place", "More")
    assert follow_up["summary"] == "In place"
    assert follow_up["guard"] == "enforced"


def check_worktree(repo):
    assert "+Notes" in cli("diff", "In a worktree").stdout
    cli("apply", "In a worktree")
    assert (repo / "notes.md").read_text() == "Notes\n"
    cli("rm", "In a worktree")
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def write_half_a_trace(agent):
    """Leave a trace whose code is written and whose pull request is not. Return its id."""
    agent.play(TRIAGE, ISSUE, SPEC, IMPLEMENT, TIDY, [say("Hm."), fail("the model fell over")])
    return pipeline("run", "Add subtract", "--yes", code=1)["trace"]


def check_trace(agent, forge, trace):
    runs_before = len(agent.runs())
    agent.play(PULL)
    report = pipeline("resume", "--yes")
    assert report["trace"] == trace
    assert report["outcome"] == "done"
    assert len(agent.runs()) == runs_before + 1
    assert len(forge.issues()) == 1
    assert len(forge.pulls()) == 1
    (branch,) = set(forge.branches()) - {"main"}
    assert git(forge.remote, "show", f"{branch}:calc.py") == SUBTRACT


def write_pair_channel(repo):
    """Leave an unread message and an edited draft."""
    cli("pair", "new", cwd=repo)
    cli("pair", "send", CHANNEL, "--as", "external", "--text", "From before", cwd=repo)
    draft = repo / cli("pair", "draft", CHANNEL, "calc.py", cwd=repo).stdout.strip()
    draft.write_text("# Sums.\n" + draft.read_text())


def check_pair_channel(repo):
    cli("pair", "send-diff", CHANNEL, cwd=repo)
    heard = cli("pair", "listen", CHANNEL, "--as", "cursor", "--timeout", "0", cwd=repo).stdout
    message, diff = [json.loads(line) for line in heard.splitlines() if not line.startswith("#")]
    assert message["text"] == "From before"
    assert "+# Sums." in diff["patch"]


def check_hermes_plugin(home):
    plugins = home / ".hermes/plugins"

    def status_through_plugin():
        return subprocess.check_output([sys.executable, "-S", "-c", HERMES], cwd=plugins, text=True)

    def modules_in(folder):
        return sorted(path.name for path in folder.glob("*.py"))

    assert "status: completed" in status_through_plugin()
    cli("setup", "hermes")
    assert modules_in(plugins / "outrider") == modules_in(TODAY / "frontends/hermes/plugin")
    assert "status: completed" in status_through_plugin()
