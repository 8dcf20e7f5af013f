import os
import pty
import subprocess

import pytest

from outrider.core import allowed_tools
from tests.support import OUTRIDER, cli, cli_json


def flag(call, name):
    return call.argv[call.argv.index(name) + 1]


def new(*args, **options):
    return cli_json("agents", "new", "fixer", "--description", "Fixes: tests", *args, **options)


def test_a_session_keeps_the_agent_that_it_began_with(repo, agent):
    made = new("--tools", "read,edit", "--model", "gpt-5.2", "--instructions", "Be brief.")
    cli("run", "First", "--agent", "fixer", "--title", "T")
    os.remove(made["path"])
    cli("send", "T", "Second")
    first, second = agent.prompts()
    assert first == "Be brief.\n\n---\n\nFirst"
    assert second == "Second"
    for call in agent.runs():
        assert flag(call, "--allowed-tools") == "read_tool_call,edit_tool_call"
        assert flag(call, "--model") == "gpt-5.2"


@pytest.mark.parametrize("name", ["reviewer", "planner"])
def test_the_reading_agents_get_only_read_only_tools(repo, agent, name):
    agent.configure(version="2026.11.17-0a1b2c3")
    cli("run", "Look", "--agent", name)
    (call,) = agent.runs()
    assert flag(call, "--mode") == "plan"
    assert flag(call, "--allowed-tools").replace(allowed_tools.SUFFIX, "").split(",") == list(
        allowed_tools.READ_ONLY
    )


@pytest.mark.parametrize("runtime", ["cli", "cloud"])
def test_coder_runs_here_and_in_the_cloud(repo, agent, service, runtime):
    assert cli_json("run", "Go", "--agent", "coder", "--runtime", runtime)["status"] == "completed"
    (prompt,) = agent.prompts() or [service.agents()[0].runs[0].prompt]
    assert prompt.startswith(cli_json("agents", "show", "coder")["instructions"])


def test_a_list_that_plan_mode_empties_is_refused(repo, agent):
    new("--tools", "edit")
    assert "read-only" in cli("run", "Go", "--agent", "fixer", "--mode", "plan", code=2).stderr
    assert not agent.runs()


def test_a_projects_runtime_counts_only_when_the_user_asks_for_it(repo, service):
    (repo / ".outrider/agents").mkdir(parents=True)
    (repo / ".outrider/agents/far.md").write_text("---\ndescription: Far\nruntime: cloud\n---\n")
    assert "--runtime cloud" in cli("run", "Go", "--agent", "far", code=1).stderr
    assert not service.agents()
    assert cli_json("run", "Go", "--agent", "far", "--runtime", "cloud")["status"] == "completed"


def test_list_show_and_check(repo):
    made = new("--project")
    assert made["path"] == str(repo / ".outrider/agents/fixer.md")
    assert "Fixes: tests" in cli("agents", "show", "fixer").stdout
    assert "4 agents checked, 0 broken" in cli("agents", "check").stdout
    broken = repo / ".outrider/agents/bad.md"
    broken.write_text("---\ndescription: Bad\nreasoning: high\n---\n")
    listed = cli("agents")
    assert "(broken)" in listed.stdout
    assert f"{broken}:3:" in listed.stderr
    assert f"{broken}:3:" in cli("agents", "check", code=1).stdout
    assert cli_json("agents", "check", broken, code=1)[0]["error"]
    cli("agents", "check", "fixer")
    names = [each["name"] for each in cli_json("agents", "--repo", repo, "list", cwd="/")]
    assert names == ["coder", "planner", "reviewer", "bad", "fixer"]


@pytest.mark.parametrize(
    "args",
    [
        ["../up", "--description", "A"],
        ["a"],
        ["a", "--description", "A", "--tools", "task"],
        ["a", "--description", "A", "--tools", ""],
        ["a", "--description", "A", "--model", "@fast"],
        ["a", "--description", "A", "--mode", "plan", "--tools", "edit"],
        ["a", "--description", "A", "--runtime", "cloud", "--tools", "read"],
        ["readme", "--description", "A"],
        ["coder", "--description", "A", "--project"],
    ],
)
def test_new_writes_nothing_that_could_not_be_used(repo, home, args):
    cli("agents", "new", *args, stdin=subprocess.DEVNULL, code=2)
    assert not [*home.rglob("*.md"), *repo.rglob("*.md")]


def test_new_never_overwrites(repo):
    made = new("--tools", "read")
    assert "already" in new("--tools", "shell", code=2)["error"]
    assert cli_json("agents")[0] == made


def test_new_asks_and_offers_models_at_a_terminal(repo, agent):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"Fixes tests\nnothing such\ncomposer\n1\n2\n")
    done = subprocess.run(
        [OUTRIDER, "agents", "new", "fixer"], stdin=terminal, capture_output=True, text=True
    )
    os.close(keyboard)
    os.close(terminal)
    assert "None has those words" in done.stderr
    shown = cli_json("agents", "show", "fixer")
    assert shown["description"] == "Fixes tests"
    assert shown["model"] == "composer-2.5-fast"


@pytest.mark.parametrize("where", [[], ["--project"]])
def test_a_new_agent_runs_where_the_default_is_the_cloud(repo, service, configure, where):
    configure('runtime = "cloud"')
    new(*where)
    assert cli_json("run", "Go", "--agent", "fixer")["status"] == "completed"


def test_check_warns_of_a_tool_list_that_the_runtime_would_refuse(repo):
    (repo / "far.md").write_text("---\ndescription: Far\nruntime: cloud\ntools: [read]\n---\n")
    assert "cannot enforce" in cli("agents", "check", "far.md").stdout


def test_cursor_never_stands_in_for_an_acp_agent_that_was_named(repo, agent, configure):
    configure(other := '[acp.other]\ncommand = ["other", "acp"]\n')
    assert "in its place" in cli("run", "Go", "--agent", "other", "--runtime", "cli", code=2).stderr
    assert not agent.runs()
    configure(f'agent = "other"\n{other}')
    assert cli_json("run", "Go", "--runtime", "cli")["status"] == "completed"
