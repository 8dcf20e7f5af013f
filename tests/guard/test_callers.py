"""Verdicts that depend on who calls: an agent's own edits, a run's bounds, and a repository's exceptions."""

import json
import sqlite3
from contextlib import closing

import pytest

from outrider.guard.decide import judge_hook
from outrider.guard.hook_events import HookInput
from outrider.guard.record.store import Record
from outrider.guard.run_context import RunContext
from outrider.guard.stopping import Hold
from outrider.host.git import worktrees
from outrider.host.paths import Home
from outrider.testing.script import edit, shell
from tests.guard.hook_driver import ALLOW
from tests.runtime_fixtures import RIGS
from tests.support import cli, cli_json, git, make_repo

RESTORE = "git restore calc.py"


def judged_call(workspace, tool, conversation="chat", runs=(), **arguments):
    """The call as a hook judges it. Nothing is run."""
    payload = {"conversation_id": conversation, "workspace_roots": [str(workspace)]}
    data = json.dumps(payload | {"tool_name": tool, "tool_input": arguments}).encode()
    return judge_hook(Home.find(), HookInput("preToolUse", "user", 0, 0, "", {}, data), lambda: runs)


def agent_writes(repo, text, name="calc.py"):
    judged_call(repo, "Write", file_path=str(repo / name), content=text)
    (repo / name).write_text(text)


def may_restore(repo, command=RESTORE, conversation="chat"):
    return not judged_call(repo, "Shell", conversation, command=command).stops


def test_an_agent_may_take_back_its_own_edits_and_no_other_agents(repo):
    agent_writes(repo, "one\n")
    agent_writes(repo, "two\n")
    assert may_restore(repo)
    assert may_restore(repo, "git checkout -- .")
    assert not may_restore(repo, conversation="another")
    assert not may_restore(repo, f"git stash pop; {RESTORE}")


@pytest.mark.parametrize("turn", [0, 1, 2])
def test_a_users_edit_before_between_or_after_is_not_the_agents(repo, turn):
    for number in range(3):
        text = (repo / "calc.py").read_text() + f"line {number}\n"
        if number == turn:
            (repo / "calc.py").write_text(text)
        else:
            agent_writes(repo, text)
    assert not may_restore(repo)


def test_a_write_that_never_happened_claims_nothing(repo):
    judged_call(repo, "Write", file_path=str(repo / "calc.py"), content="the agent's\n")
    (repo / "calc.py").write_text("the user's\n")
    assert not may_restore(repo)


def test_text_that_the_shell_adds_or_replaces_and_a_tools_replacement_are_the_agents(repo):
    file = repo / "calc.py"
    judged_call(repo, "Shell", command="echo '# note' >> calc.py")
    file.write_text(file.read_text() + "# note\n")
    judged_call(repo, "StrReplace", file_path=str(file), old_string="note", new_string="remark")
    file.write_text(file.read_text().replace("note", "remark"))
    judged_call(repo, "Shell", command=r"sed -i 's/# remark/# a\/b/' calc.py")
    file.write_text(file.read_text().replace("remark", "a/b"))
    assert may_restore(repo)


def test_the_installed_hook_knows_an_own_edit_with_no_daemon(driver, repo):
    writing = {"file_path": str(repo / "calc.py"), "content": "x\n"}
    assert driver.fire("preToolUse", tool_name="Write", tool_input=writing) == ALLOW
    (repo / "calc.py").write_text("x\n")
    assert driver.shell(RESTORE) == ALLOW


@pytest.mark.parametrize("runtime", ["cli", "acp"])
def test_a_delegated_run_takes_back_its_own_edit(request, repo, runtime):
    committed = (repo / "calc.py").read_text()
    RIGS[runtime](request).play([edit("calc.py", "x\n"), shell(RESTORE)])
    assert cli_json("run", "Go", "--runtime", runtime)["refused"] == 0
    assert (repo / "calc.py").read_text() == committed


@pytest.fixture
def trees(home):
    """The main checkout, three linked worktrees, and two of Outrider's that were made from `mine`."""
    found = {"main": make_repo(home / "app")}
    for name in ("mine", "spare", "busy"):
        git(found["main"], "worktree", "add", "-q", f"../{name}")
        found[name] = home / name
    for name in ("ours", "theirs"):
        found[name] = worktrees.at_commit(str(home / "mine"), f"{Home.find().worktrees}/{name}", "HEAD")
    return {name: str(path) for name, path in found.items()}


@pytest.mark.parametrize("tool", ["Write", "Delete"])
def test_a_delegated_run_stays_out_of_the_users_checkout_and_other_sessions(trees, tool):
    RunContext("other", tree=trees["busy"], begun=True).write(Home.find())
    run = RunContext("run", tree=trees["ours"], cwd=trees["ours"], conversation="chat")
    actions = {
        name: judged_call(trees["ours"], tool, runs=[run], file_path=f"{path}/calc.py").verdict.action
        for name, path in trees.items()
    }
    assert actions == dict.fromkeys(trees, "block") | {"ours": "allow", "spare": "allow"}


def test_an_editors_agent_stays_out_of_a_sessions_worktree(trees):
    assert (
        judged_call(trees["main"], "Write", file_path=f"{trees['ours']}/calc.py").verdict.rule
        == "guard-files"
    )


def settled(workspace, command, monkeypatch):
    """The call once exceptions have been applied."""
    call = judged_call(workspace, "Shell", command=command)
    with Record(Home.find()) as record, monkeypatch.context() as patch:
        patch.setenv("PATH", "")  # So that a hold shows no desktop notification.
        Hold(record, call).open()
    return call


def test_one_answer_stands_for_a_repository_and_outlasts_its_worktree(trees, home, monkeypatch):
    cli("guard", "approve", settled(trees["ours"], "npm publish", monkeypatch).id, "--scope", "workspace")
    worktrees.remove(f"{Home.find().worktrees}/ours")
    for name in ("main", "spare", "theirs"):
        assert not settled(trees[name], "cargo publish", monkeypatch).stops
    assert settled(make_repo(home / "library"), "npm publish", monkeypatch).stops


def test_an_answer_about_another_checkout_opens_nothing_else(trees, home, monkeypatch):
    make_repo(home / "library")
    held = settled(trees["main"], "echo x > ../library/calc.py", monkeypatch)
    cli("guard", "approve", held.id, "--scope", "workspace")
    assert not settled(trees["spare"], "echo y > ../library/calc.py", monkeypatch).stops
    assert settled(trees["main"], "echo x > ~/.bashrc", monkeypatch).stops


def test_an_exception_as_an_earlier_version_stored_it_still_works(trees, home, monkeypatch):
    make_repo(home / "library")
    assert settled(trees["mine"], "echo x > ../library/calc.py", monkeypatch).stops
    row = ("id", "exception", "granted", "workspace", '["built-in/write-outside"]', "", 0, 9e9, "", "")
    with closing(sqlite3.connect(f"{Home.find().record}/guard.db")) as db, db:
        db.execute(f"INSERT INTO grants VALUES ({'?, ' * 11}NULL, '', '')", (*row, trees["mine"]))
    assert not settled(trees["mine"], "echo x > ../library/calc.py", monkeypatch).stops
