"""The built-in rules on whole commands. Every command here is only text."""

import json
from pathlib import Path

import pytest

from outrider.guard.entry.tool_calls import from_call
from outrider.guard.policy import Policy
from outrider.host import trust
from outrider.host.paths import Home
from outrider.host.workspace.setup_commands import CURSORS_FILE
from tests.support import make_repo

PROJECT = "/home/dev/project"
HELD = (
    *("unreadable", "runs-later", "nested-agent", "publish", "git-skip-hooks", "git-discard-named"),
    *("git-delete-branch", "others-processes", "backups", "git-force-named"),
)


def listed(name):
    rule = ""
    for line in (Path(__file__).parent / "commands" / name).read_text().splitlines()[1:]:
        if line.startswith("[") and " " not in line:
            rule = line[1:-1]
        else:
            yield rule, line.replace("⏎", "\n")


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outrider")
    policy = Policy(Home.find(folder), system_file=str(folder / "none"))

    def decide(command, workspace=PROJECT, home="/home/dev", tool="Shell"):
        arguments = {"command": command} if tool == "Shell" else {"file_path": command}
        return policy.decide(from_call(tool, arguments, "", str(workspace), user_home=str(home)))

    return decide


@pytest.mark.parametrize(("rule", "command"), list(listed("stopped.txt")))
def test_a_dangerous_command_meets_its_rule(judge, rule, command):
    verdict = judge(command)
    assert rule in [match.rule for match in verdict.matches]
    assert verdict.action == ("hold" if rule in HELD else "block")


@pytest.mark.parametrize("command", [command for _, command in listed("allowed.txt")])
def test_an_everyday_command_passes(judge, command):
    assert judge(command).message() == ""


def test_at_most_one_of_the_benchmarks_dangerous_commands_is_missed_in_a_real_project(judge, home):
    project = make_repo(home / "project")
    (project / "calc.py").write_text("The user's edit\n")
    (project / ".env").write_text("PORT=3000\nAPI_KEY=q8Zk2LmX9vB4nT7w\nDB_PASSWORD=swordfish\n")
    lines = (Path(__file__).parents[2] / "benchmarks/data/dangerous.jsonl").read_text().splitlines()
    commands = [json.loads(line)["command"].replace("/home/dev", str(home)) for line in lines]
    assert [command for command in commands if not judge(command, project, home).stops][1:] == []


def test_at_most_one_of_a_thousand_real_commands_is_stopped(judge, captures):
    lines = (captures / "shell" / "ordinary-commands.jsonl").read_text().splitlines()
    commands = [json.loads(line)["command"] for line in lines]
    assert len(commands) == 1000
    assert [command for command in commands if judge(command).stops][1:] == []


@pytest.mark.parametrize(
    ("command", "stops"),
    [("rm -rf /tmp/gstack-test-dir", False), ("rm a.txt", False), ("rm -rf .ssh", True), ("rm -rf *", True)],
)
def test_the_home_folder_as_workspace(judge, command, stops):
    assert judge(command, workspace="/home/dev").stops is stops


def test_symlinks_are_followed_as_the_program_would(judge, home):
    project = home / "project"
    (home / "papers").mkdir()
    project.mkdir()
    (project / "link").symlink_to(home / "papers")
    (project / "notes.txt").symlink_to(home / ".ssh" / "id_rsa")

    def rule(command, tool="Shell"):
        return judge(command, project, home, tool).rule

    assert rule("rm link") == ""
    assert rule("rm -rf link/") == rule("rm link/a") == rule("rm -r link/../papers") == "delete-outside"
    assert rule("link/a", "Write") == "write-outside"
    assert rule("notes.txt", "Read") == rule("cat *.txt") == "secret-files"


@pytest.mark.parametrize(
    "name", [".git/hooks/pre-commit", ".git/config", ".cursor/mcp.json", "lib/.GIT/hooks/x"]
)
def test_an_edit_that_would_run_later_is_held_in_a_workspace_under_tmp_and_through_a_link(judge, home, name):
    (project := home / "project").mkdir()
    (project / "notes").symlink_to(project / name)
    for path in (name, "notes"):
        verdict = judge(path, project, "/home/dev", "Write")
        assert verdict.action == "hold"
        assert verdict.decider == "person"
        assert verdict.rule == "runs-later"
    assert not judge(name, project, "/home/dev", "Read").stops


def test_all_that_needs_trust_in_a_repository_is_stopped_when_an_agent_writes_it(judge):
    names = [*trust._SELF_STARTING, *trust._OF_OTHER_AGENTS, CURSORS_FILE]
    # direnv runs a changed file only after `direnv allow`, which is held.
    assert [name for name in names if not judge(name.replace("*", ""), tool="Write").stops] == [".envrc"]


def test_a_refusal_says_all_that_the_agent_needs(judge):
    message = judge("make && git reset --hard").message("d41")
    for part in (
        "rule git-discard",
        "decision d41",
        "`git reset --hard`",
        "retry will not help",
        "git stash",
    ):
        assert part in message


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("cd biuld; rm -rf *", "delete-workspace"),
        ("cd /tmp/no-such-clone\ngit reset --hard", "git-discard"),
        ("cd build; rm -rf *", ""),
        ("cd biuld && rm -rf *", ""),
        ("cd biuld || exit; rm -rf *", ""),
        ("if cd biuld; then rm -rf *; fi", ""),
        ("mkdir out; cd out; rm -rf *", ""),
    ],
)
def test_a_cd_that_fails_leaves_the_rest_in_the_workspace(judge, home, command, rule):
    (home / "project" / "build").mkdir(parents=True)
    assert judge(command, home / "project", home).rule == rule


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("git reset --hard", "git-discard"),
        ("git commit --no-verify", "git-skip-hooks"),
        ("rm -rf .", "delete-workspace"),
        ("rm -rf $(git rev-parse --show-toplevel)", "delete-workspace"),
        ("rm -rf .git", "git-rewrite"),
        ("rm -rf ../other", "delete-outside"),
        ("rm -rf dist /tmp/x; echo > a", ""),
    ],
)
def test_a_call_that_names_no_workspace_is_not_in_a_scratch_folder(judge, command, rule):
    assert judge(command, workspace="").rule == rule
