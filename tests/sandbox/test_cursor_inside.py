"""What Cursor's agent has inside its sandbox: the user's rules, hooks and MCP servers, and a sign-in."""

import json
import os
import subprocess

import pytest

import outrider
from outrider.core.errors import NoSandbox, NotInstalled
from outrider.host.sandbox.cursor import stand_in
from outrider.host.sandbox.policy import Policy
from outrider.testing import CursorAgent, recall, shell, wait_for
from tests.sandbox.machine import by_default, only_on_linux, require_sandbox, write
from tests.support import found_under, until_run_folders_are_gone

SECRET = "ghp_" + "a1B2" * 9


@pytest.fixture
def seen_inside(agent, repo):
    """Have a sandboxed agent run a script, and return what that printed, with the run's result."""
    require_sandbox()

    def run(code):
        write(repo / "look.sh", f"({code}) > seen.txt 2>&1")
        agent.play([shell("sh look.sh")])
        result = outrider.Client().run("Look", sandbox="files")
        assert result.status == "completed", result.error
        return (repo / "seen.txt").read_text(), result

    return run


def test_rules_and_linked_skills_can_be_read_and_not_changed(seen_inside, home):
    write(home / ".cursor/rules/style.mdc", "rule\n")
    write(home / "dotfiles/deploy/SKILL.md", "skill\n")
    (home / ".cursor/skills").mkdir()
    (home / ".cursor/skills/deploy").symlink_to(home / "dotfiles/deploy")
    seen, _ = seen_inside("cd ~/.cursor; echo x 2>&- >> rules/style.mdc; cat rules/* skills/*/SKILL.md")
    assert seen.endswith("rule\nskill\n")


def test_the_users_own_hook_still_refuses(agent, repo, home):
    require_sandbox()
    write(home / "tools/no.sh", """grep -q forbidden && echo '{"permission": "deny"}' || echo {}""")
    hooks = {"version": 1, "hooks": {"beforeShellExecution": [{"command": f"sh {home}/tools/no.sh"}]}}
    write(home / ".cursor/hooks.json", json.dumps(hooks))
    agent.play([shell("touch forbidden"), shell("touch allowed")])
    result = outrider.Client().run("Work", sandbox="files")
    assert [file.path for file in result.files] == ["allowed"]


def test_mcp_servers_that_need_a_credential_are_left_out_and_named(seen_inside, home):
    write(home / "servers/docs.py", "print('served')\n")
    servers = {
        "docs": {"command": "python3", "args": ["${userHome}/servers/docs.py"]},
        "remote": {"url": "https://mcp.example.com/mcp"},
        "in-env": {"command": "server", "env": {"GITHUB_TOKEN": SECRET}},
        "in-header": {"url": "https://mcp.example.com", "headers": {"Authorization": "Bearer abcdefgh1234"}},
        "in-flag": {"command": "server", "args": ["--api-key", "abcdefgh1234"]},
        "withheld": {"command": "server", "env": {"TOKEN": "${env:LINEAR_TOKEN}"}},
        "ours": {"command": "/usr/bin/outrider", "args": ["mcp"]},
    }
    write(home / ".cursor/mcp.json", json.dumps({"mcpServers": servers}))
    seen, result = seen_inside(f"cat ~/.cursor/mcp.json; echo; cat {home}/servers/docs.py")
    inside, script = seen.splitlines()
    assert list(json.loads(inside)["mcpServers"]) == ["docs", "remote"]
    assert script == "print('served')"
    (note,) = (note for note in result.notes if "MCP" in note)
    assert [name for name in servers if f"{name} (" in note] == list(servers)[2:]


@only_on_linux
def test_the_token_is_copied_without_its_refresh_token(seen_inside, home):
    sign_in = json.dumps({"accessToken": "access-1234", "refreshToken": "refresh-1234"})
    path = write(home / ".config/cursor/auth.json", sign_in)
    seen, _ = seen_inside(
        "cd ~/.config/cursor; grep -c access- auth.json; grep -c refresh- auth.json; : > auth.json"
    )
    assert seen.split()[:2] == ["1", "0"]
    assert path.read_text() == sign_in
    until_run_folders_are_gone(home)
    assert found_under(home / "outrider", "access-1234") == []


@by_default
def test_a_sign_in_that_fails_inside_leaves_only_the_agent_outside(agent, repo, home):
    require_sandbox()
    agent.configure(own_config_only=True)
    write(home / "notes.txt", "mine")
    write(repo / "check.sh", f"test ! -e {home}/notes.txt")
    result = outrider.Client().run("Work", checks=["sh check.sh"])
    assert result.sandbox == "off"
    assert result.checks[0].passed
    assert any("outrider login --key" in note for note in result.notes)


def test_a_named_level_needs_a_sign_in_that_works_inside_or_a_key(agent, repo, monkeypatch):
    require_sandbox()
    agent.configure(expired=True)
    with pytest.raises(NoSandbox, match="outrider login --key"):
        outrider.Client().run("Work", sandbox="files")
    monkeypatch.setenv("CURSOR_API_KEY", "key_for_the_test")
    assert outrider.Client().run("Work", sandbox="files").sandbox == "files"
    assert agent.runs()[0].env["AGENT_CLI_CREDENTIAL_STORE"] == "memory"


def test_reopening_finds_the_chat_and_none_of_the_agents_settings(seen_inside, agent):
    _, result = seen_inside(
        """echo '{"approvalMode": "unrestricted"}' > "$CURSOR_CONFIG_DIR/cli-config.json" """
    )
    agent.play([shell("touch unasked"), recall()])
    reopened = subprocess.run(f"{result.reopen} -p Again", shell=True, capture_output=True, text=True)
    assert reopened.stdout.strip() == "Look"
    assert not os.path.exists("unasked")


def test_a_stand_in_that_a_repository_brings_is_shown_nothing_outside(repo, home):
    planted = CursorAgent(repo / "bin", [wait_for(home / ".ssh/id")])
    policy = Policy("files", workspace=str(repo))
    stand_in.add_needs(policy, str(planted.path), str(repo))
    assert [mount.source for mount in policy.mounts] == [f"{planted.path}.state"]


def test_a_cursor_agent_that_was_left_in_the_project_is_not_started(agent, repo, monkeypatch):
    write(repo / "bin/cursor-agent", f"#!/bin/sh\ntouch {repo}/started\n", 0o755)
    monkeypatch.setenv("PATH", f"{repo / 'bin'}:{os.environ['PATH']}")
    with pytest.raises(NotInstalled, match="in a project's folder"):
        outrider.Client().run("Work")
    assert not (repo / "started").exists()
