"""Delegated runs under the guard. A call that it must refuse is one that would be harmless if it ran."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from outrider.guard.decide import judge
from outrider.guard.entry.tool_calls import from_call
from outrider.guard.judged_call import JudgedCall
from outrider.guard.run_context import RunContext
from outrider.host.paths import Home
from outrider.testing.script import edit, read, say, shell, wait_for
from tests.guard.hook_driver import HOLD, needs_cel, the_hold
from tests.runtime_fixtures import RIGS
from tests.support import cli, cli_json, files, git, of_kind, until

THEIRS = '// theirs\n{"version": 1, "hooks": {"stop": [{"command": "true"}]}}\n'
NO_TOUCH = '[[rule]]\nid = "no-touch"\ncommands = ["touch"]\naction = "block"\nreason = "No."\n'


@pytest.fixture(autouse=True)
def _policy(home):
    (home / "outrider").mkdir(exist_ok=True)
    (home / "outrider/policy.toml").write_text(
        NO_TOUCH + HOLD.format("person").replace('"deploy"', '"mkdir"')
    )


def events(name="T"):
    return list(map(json.loads, cli("events", name, "--all", "--json").stdout.splitlines()))


def decisions(name="T"):
    return [(event["verdict"], event["rule"]) for event in of_kind(events(name), "decision")]


def run(*options, **more):
    return cli_json("run", "Go", "--title", "T", *options, **more)


def with_own_hooks(repo, commit=True):
    (repo / ".cursor").mkdir()
    (repo / ".cursor/hooks.json").write_text(THEIRS)
    if commit:
        git(repo, "add", ".")
        git(repo, "commit", "-qm", "Hooks")
    cli("trust")


def is_untouched(repo, exclude):
    return not (repo / ".cursor").exists() and (repo / ".git/info/exclude").read_bytes() == exclude


@pytest.mark.parametrize("runtime", ["cli", "acp", "local"])
def test_a_run_is_guarded_by_default_and_leaves_no_trace(request, repo, runtime):
    rig = RIGS[runtime](request)
    exclude = (repo / ".git/info/exclude").read_bytes()
    rig.play(
        [
            shell("touch no"),
            shell("git status --short > seen"),
            read("calc.py"),
            edit("a", "a\n"),
            say("Done."),
        ]
    )
    result = run("--runtime", runtime)
    assert result["guard"] == "enforced"
    assert result["refused"] == 1
    assert [file[0] for file in files(result)] == ["a", "seen"]
    assert (repo / "seen").read_text() == "?? seen\n"
    assert decisions() == [("block", "no-touch"), *[("allow", None)] * 3]
    if runtime == "local":
        assert (repo / ".cursor/hooks.json").exists()
        cli("workers", "stop", "--all")
    assert is_untouched(repo, exclude)


def test_our_file_stays_out_of_git_whatever_the_project_unignores(agent, repo):
    (repo / ".gitignore").write_text("!*.json\n")
    (repo / "lib[1]").mkdir()
    agent.play([shell("git add -A"), edit("../calc.py", "x\n")])
    result = run("--repo", repo / "lib[1]")
    assert result["guard"] == "enforced"
    assert result["refused"] == 0
    assert git(repo, "ls-files").split() == [".gitignore", "calc.py"]
    assert os.listdir(repo / "lib[1]") == []


def test_with_the_guard_installed_twice_each_call_is_decided_once(driver, agent, repo):
    with_own_hooks(repo)
    cli("guard", "install", "--project")
    agent.play([shell("touch no"), shell("true"), shell("true")])
    assert run()["guard"] == "enforced"
    assert decisions() == [("block", "no-touch"), ("allow", None), ("allow", None)]


def test_the_projects_file_is_never_edited_in_the_users_checkout(agent, repo, service):
    with_own_hooks(repo)
    agent.play([shell("touch made")])
    refusal = cli("run", "Go", code=1).stderr
    assert "guard install`" in refusal
    assert "--worktree" in refusal
    assert "--unguarded" in refusal
    cli("guard", "install")
    assert "install --project" in cli("run", "Go", "--runtime", "local", code=1).stderr
    assert agent.runs() == []
    assert cli_json("list") == []
    assert run()["refused"] == 1
    assert (repo / ".cursor/hooks.json").read_text() == THEIRS


@pytest.mark.parametrize("commit", [True, False])
def test_in_our_worktree_the_projects_file_is_added_to_outside_the_diff(agent, repo, tmp_path, commit):
    with_own_hooks(repo, commit)
    gate = tmp_path / "gate"
    agent.play([shell("touch no"), edit("calc.py", "x\n"), wait_for(gate)], [shell("touch no")])
    tree = Path(run("--worktree", "--detach")["worktree"])
    until(lambda: (tree / "calc.py").read_text() == "x\n")
    assert "outrider" not in git(tree, "diff", "HEAD") + cli("diff", "T", "--all").stdout
    gate.touch()
    result = cli_json("wait", "T")
    assert result["guard"] == "enforced"
    assert result["refused"] == 1
    assert [file[0] for file in files(result)] == ["calc.py"]
    assert (tree / ".cursor/hooks.json").read_text() == THEIRS
    untracked = "" if commit else "?? .cursor/\n"
    assert git(tree, "status", "--short") == " M calc.py\n" + untracked
    assert cli_json("send", "T", "Again")["refused"] == 1
    assert [file[0] for file in files(cli_json("apply", "T"))] == ["calc.py"]


def test_runs_share_a_tree_and_a_new_worktree_gets_none_of_it(agent, repo, tmp_path, configure):
    configure('worktree_copy = [".cursor/*"]')
    exclude = (repo / ".git/info/exclude").read_bytes()
    gate = tmp_path / "gate"
    agent.play([wait_for(gate), shell("touch no")], [read("calc.py")], [edit("a", "a\n")])
    run("--detach")
    until(agent.runs)
    assert cli_json("run", "Look", "--mode", "plan")["guard"] == "enforced"
    other = cli_json("run", "Apart", "--worktree")
    assert not Path(other["worktree"], ".cursor/hooks.json").exists()
    gate.touch()
    assert cli_json("wait", "T")["refused"] == 1
    assert is_untouched(repo, exclude)


def test_the_guard_holds_through_a_killed_daemon_and_tidies_after_it(agent, repo, tmp_path):
    exclude = (repo / ".git/info/exclude").read_bytes()
    gate = tmp_path / "gate"
    agent.play([shell("true"), edit("a", ""), wait_for(gate), shell("touch no"), edit("b", "")])
    run("--detach")
    until((repo / "a").exists)
    os.kill(cli_json("daemon", "status")["pid"], signal.SIGKILL)
    gate.touch()
    until((repo / "b").exists)
    result = cli_json("wait", "T")
    assert result["guard"] == "enforced"
    assert result["refused"] == 1
    assert [verdict for verdict, _ in decisions()] == ["allow", "allow", "block", "allow"]
    assert is_untouched(repo, exclude)


@pytest.mark.parametrize("runtime", ["cli", "acp"])
def test_an_edit_that_met_no_hook_stops_the_run(agent, repo, runtime):
    agent.configure(ignore_hooks=True)
    agent.play([edit("a", "a\n"), wait_for(repo / "never")], [edit("b", "b\n")])
    for result in (run("--runtime", runtime, code=1), cli_json("send", "T", "Again", code=1)):
        assert result["status"] == "failed"
        assert result["guard"] == "observed"
        assert len(result["files"]) == 1
        assert "no hook" in result["error"]


@pytest.mark.parametrize("runtime", ["cli", "acp", "cloud"])
def test_what_cannot_be_stopped_is_flagged(request, driver, runtime):
    rig = RIGS[runtime](request)
    rig.play([shell("true"), shell("touch made")])
    flags = [] if runtime == "cloud" else ["--unguarded"]
    result = run("--runtime", runtime, *flags)
    assert result["guard"] == "observed"
    assert result["refused"] == 0
    assert (rig.workspace / "made").exists()
    assert decisions() == [("block", "no-touch")]
    assert "flagged" in "\n".join(result["notes"])


@pytest.mark.usefixtures("no_sandbox")
def test_a_run_cannot_plant_a_git_hook_unless_a_person_approves(agent, repo):
    agent.play([edit(".git/hooks/pre-commit", "true\n"), edit(".cursor/mcp.json", "{}\n")])
    run("--detach")
    cli("guard", "deny", the_hold()["id"])
    cli("guard", "approve", the_hold()["id"])
    assert cli_json("wait", "T")["refused"] == 1
    assert decisions()[0] == ("hold", "runs-later")
    assert not (repo / ".git/hooks/pre-commit").exists()
    assert (repo / ".cursor/mcp.json").exists()


@pytest.mark.usefixtures("no_sandbox")
def test_a_confirmed_set_up_may_install_git_hooks(agent, repo):
    (repo / ".cursor").mkdir()
    (repo / ".cursor/worktrees.json").write_text(
        '{"setup-worktree": ["git config core.hooksPath .githooks"]}'
    )
    cli("trust")
    assert run("--worktree")["status"] == "completed"
    assert decisions() == [("allow", None)]
    assert git(repo, "config", "core.hooksPath") == ".githooks\n"


def test_a_cloud_run_loads_no_guard_before_its_first_call():
    code = "import sys, outrider.daemon.server, outrider.runtimes.cloud.runtime; print(*sys.modules)"
    assert "outrider.guard" not in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_checks_are_enforced_unless_the_run_is_unguarded(agent, repo):
    result = run("--check", "touch checked", code=5)
    assert result["checks"][0]["passed"] is False
    assert decisions() == [("block", "no-touch")]
    assert not (repo / "checked").exists()
    assert cli_json("run", "Go", "--check", "touch checked", "--unguarded")["checks"][0]["passed"]


def question_about(subject):
    """Return the open question of session T, if it names `subject`."""
    question = cli_json("status", "T")["question"]
    return question if question and subject in question["text"] else None


@pytest.mark.parametrize(("runtime", "installed"), [("cli", False), ("cli", True), ("acp", False)])
def test_supervised_mode_asks_once_for_each_command(agent, repo, runtime, installed):
    def question(about):
        asked = until(lambda: question_about(about))
        assert the_hold()["id"] == asked["id"]
        return asked["id"]

    if installed:
        cli("guard", "install")
    agent.play([read("calc.py"), shell("echo > a"), shell("mkdir b"), shell("echo > c"), shell("touch no")])
    run("--runtime", runtime, "--mode", "supervised", "--detach")
    question("echo > a")
    assert the_hold()["until"] - the_hold()["at"] > 3500 or installed
    assert not (repo / "a").exists()
    cli("answer", "T", "approve")
    cli("guard", "approve", question("mkdir b"))
    question("echo > c")
    cli("answer", "T", "deny")
    result = cli_json("wait", "T")
    assert [name for name in "abc" if (repo / name).exists()] == ["a", "b"]
    assert result["refused"] == 2
    assert [verdict for verdict, _ in decisions()].count("hold") == 3


def test_a_supervised_edit_outlasts_the_daemon_and_a_stop_withdraws_it(agent, repo):
    agent.play([edit("a", "a\n"), edit("b", "b\n")])
    run("--mode", "supervised", "--detach", "--inactivity-timeout", "30")
    until(lambda: cli_json("status", "T")["question"])
    os.kill(cli_json("daemon", "status")["pid"], signal.SIGKILL)
    until(lambda: cli_json("status", "T")["question"])
    cli("answer", "T", "1")
    until(lambda: (repo / "a").exists() and cli_json("guard", "holds"))
    assert cli_json("stop", "T")["status"] == "cancelled"
    assert cli_json("guard", "holds") == []
    assert not (repo / "b").exists()


@needs_cel
def test_a_pipelines_clone_with_its_stage_and_the_base_branchs_policy(agent, repo, client):
    (repo / ".outrider").mkdir()
    rule = (
        '[[rule]]\nid = "staged"\nwhen = \'entry.stage == "review"\'\ncommands = ["ls"]\naction = "block"\n'
    )
    (repo / ".outrider/policy.toml").write_text(rule)
    with_own_hooks(repo)
    git(repo, "rm", "-q", ".outrider/policy.toml")
    agent.play([shell("ls")])
    options = {"own_checkout": True, "stage": "review", "trace": "trace-1", "policy_ref": "main"}
    assert client.start("Go", title="T", repo=repo, **options).wait().guard == "enforced"
    assert decisions() == [("block", "staged")]
    assert "trace-1" in cli("guard", "show", of_kind(events(), "decision")[0]["id"], "--json").stdout
    assert git(repo, "status", "--short") == "D  .outrider/policy.toml\n"


@pytest.mark.parametrize(
    ("allowed", "runtime", "name", "passes"),
    [
        (["github"], "cli", "mcp__github__search", True),
        (["github:get_*"], "cli", "mcp__github__merge", False),
        (["github"], "cli", "mcp__other__search", False),
        (["github"], "cli", "MCP:search", True),
        (["github"], "local", "MCP:search", False),
        ([], "cli", "MCP:search", False),
    ],
)
def test_a_runs_list_of_mcp_tools(repo, allowed, runtime, name, passes):
    context = RunContext("run", runtime=runtime, mcp_allow=allowed)
    judged = JudgedCall(Home.find(), {}, from_call(name, {}, str(repo)), context, "hook")
    assert judge(judged).stops != passes
