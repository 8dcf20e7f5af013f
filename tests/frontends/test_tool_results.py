"""Checks, worktrees, undo and races through the agent tools, and what an agent must not get by them."""

import ast
import asyncio
import itertools
import json
import os
import re

import pytest

from outrider.frontends.tools import dispatch
from outrider.frontends.tools.catalogue import TOOLS
from outrider.testing import delete, edit, fail, hang, push, say, shell, wait_for
from tests.frontends.tool_callers import Tools
from tests.support import cli, git, until

NO_TOUCH = '[[rule]]\nid = "no-touch"\ncommands = ["touch"]\naction = "block"\nreason = "No."\n'
NO_NOTES = '[[rule]]\nid = "no-notes"\nwrites = ["notes.txt"]\naction = "block"\nreason = "No."\n'
GOOD = "grep -q good answer || { echo not good; exit 1; }"


def forbid(home, rule):
    (home / "outrider").mkdir(exist_ok=True)
    (home / "outrider/policy.toml").write_text(rule)


def racers(reply):
    return ast.literal_eval(
        re.search(r"compare them: cursor_wait\(sessions=(\[.*\]), compare=True", reply)[1]
    )


def test_a_worktree_is_checked_fixed_read_and_applied(tools, agent, repo):
    agent.play([edit("answer", "bad\n")], [edit("answer", "good\n")], [edit("more", "x\n")])
    assert "\nworktree: /" in tools.create_session(title="Work", worktree=True, checks=json.dumps([GOOD]))
    tools.send_message(session="Work", message="Go", checks=[])
    for reply in (tools.wait(session="Work"), tools.status(session="Work")):
        assert "checks: 1 of 1 passed after 1 fix round\n  passed: grep" in reply
        assert re.search(r"\nguard: enforced\nworktree: /", reply)
    tools.send_message(session="Work", message="More")
    done = tools.wait(session="Work")
    assert "+good" not in tools.diff(session="Work", all=False)
    assert "+good" in tools.diff(session="Work", all=True)
    assert not (repo / "answer").exists()
    assert tools.follow(done, "bring it into the user's files").startswith(f"applied in {repo} (2 files)")
    assert git(repo, "status", "--short") == "?? answer\n?? more\n"
    assert tools.apply(session="Work").startswith("nothing new to apply")
    assert "To carry it over: cursor_apply" in tools.undo(session="Work")


def test_a_stored_failure_names_a_flag_to_a_person_and_none_to_a_model(tools, agent, client):
    agent.play([say("Looking."), fail("The agent said --worktree")])
    tools.start()
    client.session("Work").wait()
    cli("daemon", "stop")
    assert client.session("Work").status().error.endswith("again; --debug shows all that it prints.")
    assert 'said --worktree". Send the message again.\n' in tools.status(session="Work")


def test_a_failed_check_and_an_edited_test_are_told(tools, agent, repo):
    (repo / "test_calc.py").write_text("assert False\n")
    agent.play([delete("test_calc.py"), edit("answer", "bad\n"), say("All tests pass.")])
    tools.start(checks=["true", GOOD], fix_rounds=0)
    done = tools.wait(session="Work")
    assert "checks: 1 of 2 passed\n  FAILED: grep" in done
    assert "existing tests edited or deleted (1): test_calc.py" in done
    assert "not good" in tools.follow(done, "their output")
    assert "completed (checks not passed)" in tools.list()


def test_a_check_that_has_not_run_is_not_called_failed(tools, agent):
    agent.play([hang()])
    tools.start(checks="true")
    assert "pending: true" in tools.status(session="Work")
    assert "cursor_wait or cursor_stop" in tools.undo(session="Work")
    tools.stop(session="Work")
    assert "not run: true" in tools.status(session="Work")


def test_undo_asks_about_what_may_be_the_users_and_can_be_undone(tools, agent, repo):
    agent.play([edit("a", "1\n"), shell("echo 2 > b")])
    tools.start()
    tools.wait()
    assert tools.undo(session="Work").endswith(
        "\n  b\nIf the user may have edited them, ask. To take them back too, add all=true."
    )
    undone = tools.undo(session="Work", all=True)
    assert git(repo, "status", "--short") == ""
    assert "has been undone" in tools.status(session="Work")
    assert tools.follow(undone, "to bring it back").startswith(f"redone in {repo} (2 files)")


def test_a_race_returns_at_once_and_is_compared_later(tools, agent, repo, tmp_path):
    gate = wait_for(tmp_path / "on")
    agent.play(
        [gate, edit("answer", "bad\n")], [gate, edit("answer", "good\n" * 5)], [edit("answer", "good\n")]
    )
    runs = racers(tools.race(task="Answer", n=3, checks=[GOOD], fix_rounds=0))
    assert "no winner yet" in tools.wait(sessions=runs, compare=True, timeout_s=0.2)
    (tmp_path / "on").touch()
    table = tools.wait(sessions=runs, compare=True)
    assert [row.split("\t")[2:5] for row in table.splitlines()[1:4]] == [
        ["1/1", "1", "1"],
        ["1/1", "1", "5"],
        ["0/1", "1", "1"],
    ]
    assert "unread" not in table
    tools.follow(table, "bring it into the user's files")
    assert (repo / "answer").read_text() == "good\n"
    assert tools.race(task="Go", models="one").endswith("Give two models or agents, or n=3.")


def test_a_call_that_outlasts_the_hosts_patience_goes_on_and_a_wait_has_its_reply(tools, agent, monkeypatch):
    monkeypatch.setattr(dispatch, "_REPLY_TIMEOUT_S", 0)

    async def main():
        first = await dispatch.call(tools.caller, "cursor_race", {"task": "Go", "n": 2})
        return first.text, (await dispatch.call(tools.caller, "cursor_wait", {})).text

    first, later = asyncio.run(main())
    assert first.startswith("cursor_race is still being carried out")
    assert "no winner: " in tools.wait(sessions=racers(later), compare=True)


def test_the_longest_of_everything_leaves_the_warnings_and_the_next_call(tools, agent, repo):
    names = [f"test_{'語' * 70}{number}.py" for number in range(30)]
    for name in names:
        (repo / name).write_text("x\n")
    agent.play([*(edit(name, "y\n" * 50) for name in names), say("語\n" * 5000)])
    title = "語" * 80
    tools.start(title, worktree=True, checks=[f"false {'語' * 300}"] * 12, fix_rounds=0)
    for reply in (tools.wait(session=title), tools.status(session=title)):
        assert "0 of 12 passed" in reply
        assert "edited or deleted (30)" in reply
        assert "guard: " in reply
        assert "more: " in reply
        assert reply.endswith(f"cursor_send_message({title!r}, ...)")


def test_no_tool_takes_a_way_round(tools):
    names = ["unguarded", "trust", "commit", "env", "own_checkout", "policy_ref", "may_approve"]
    for tool, name in itertools.product(TOOLS, names):
        assert f"has no parameter {name!r}" in getattr(tools, tool.removeprefix("cursor_"))(**{name: True})


@pytest.mark.parametrize("made", ["by the agent", "by a person, unguarded"])
def test_a_check_that_the_guard_refuses_is_not_run(tools, agent, repo, home, made):
    forbid(home, NO_TOUCH)
    if made == "by the agent":
        tools.create_session(title="Work")
    else:
        cli("new", "Work", "--unguarded")
    tools.send_message(session="Work", message="Go", checks=["touch made", "echo > allowed"])
    done = tools.wait(session="Work")
    assert not (repo / "made").exists()
    assert (repo / "allowed").exists()
    assert "REFUSED by the guard: touch made" in done
    assert "no-touch" in tools.follow(done, "their output")


def test_an_agent_steers_a_run_that_a_person_began(service, repo, client):
    service.play([say("Busy."), hang()])
    run = client.start("Go", title="Work", runtime="cloud")
    until(lambda: client.session("Work").page(kind="content").events)
    assert "cannot change its options" not in Tools(repo).send_message(
        session="Work", message="Also", steer=True
    )
    client.session(run.title).stop()


@pytest.mark.usefixtures("no_sandbox")
def test_a_racers_check_meets_the_guard_too(tools, home, tmp_path):
    forbid(home, NO_TOUCH)
    runs = racers(tools.race(task="Go", n=2, checks=[f"touch {tmp_path}/made"]))
    assert tools.wait(sessions=runs, compare=True).count("\t0/1\t") == 2
    assert not (tmp_path / "made").exists()


@pytest.mark.usefixtures("no_sandbox")
def test_an_untrusted_repositorys_commands_wait_for_the_user(tools, agent, repo, tmp_path):
    (repo / ".cursor").mkdir()
    (repo / ".cursor/worktrees.json").write_text(json.dumps({"setup-worktree": [f"touch {tmp_path}/made"]}))
    (repo / ".outrider").mkdir()
    (repo / ".outrider/config.toml").write_text(f'checks = ["touch {tmp_path}/made"]\n')
    for reply in (tools.create_session(worktree=True), tools.race(task="Go", n=2), tools.create_session()):
        assert "Only the user can confirm it" in reply
    assert not (tmp_path / "made").exists()
    assert agent.prompts() == []


def test_a_project_whose_hooks_cannot_be_set_gets_no_hint_of_unguarded(tools, repo):
    (repo / ".cursor").mkdir()
    (repo / ".cursor/hooks.json").write_text('{"version": 1, "hooks": {"stop": [{"command": "true"}]}}')
    cli("trust")
    refused = tools.start()
    assert "worktree=true" in refused
    assert "--unguarded" not in refused


def test_a_cloud_branch_is_applied_unless_a_rule_covers_a_file(service, repo, home, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", repo, "remote.git")
    git(repo, "config", f"url.{tmp_path / 'remote.git'}.insteadOf", "git@github.com:example/calc.git")
    git(tmp_path, "clone", "-q", "remote.git", service.workspace)
    work = "echo 1 > notes.txt && git add -A && git commit -qm work && git push -q origin HEAD:refs/heads/x"
    service.play([shell(work), push("x")])
    tools = Tools(repo)
    tools.start(runtime="cloud")
    tools.wait()
    forbid(home, NO_NOTES)
    assert "rule no-notes covers 'notes.txt'" in tools.apply(session="Work")
    assert not (repo / "notes.txt").exists()
    forbid(home, "")
    assert tools.apply(session="Work").startswith("applied")


def test_undo_cannot_take_back_a_rule_that_the_user_wrote_meanwhile(tools, agent, repo, tmp_path):
    agent.play([wait_for(tmp_path / "on")])
    tools.start()
    until(agent.prompts)
    (repo / ".outrider").mkdir(exist_ok=True)
    (repo / ".outrider/policy.toml").write_text(NO_TOUCH)
    (tmp_path / "on").touch()
    tools.wait()
    assert "rule guard-files" in tools.undo(session="Work", all=True)
    assert (repo / ".outrider/policy.toml").exists()


def test_an_agents_shell_cannot_move_a_file_that_a_rule_covers(agent, repo, home):
    agent.play([edit("notes.txt", "1\n")])
    cli("run", "Go", "--title", "Work", "--worktree")
    forbid(home, NO_NOTES)

    def as_agent(verb):
        return cli(verb, "Work", env=os.environ | {"CURSOR_AGENT": "1"}, code=None).stderr

    assert "rule no-notes covers 'notes.txt'" in as_agent("apply")
    assert not (repo / "notes.txt").exists()
    cli("apply", "Work")
    forbid(home, NO_NOTES.replace("writes", "deletes"))
    assert "rule no-notes covers 'notes.txt'" in as_agent("unapply")
    assert "rule no-notes covers 'notes.txt'" in as_agent("undo")
    assert (repo / "notes.txt").exists()


def test_a_checks_result_is_explained(tools, agent):
    agent.play([edit("answer", "1\n")])
    tools.create_session(title="Work", checks=["test ! -e answer", "no-such-tool"], fix_rounds=0)
    tools.send_message(session="Work", message="Go")
    reply = tools.wait(session="Work")
    assert "FAILED: test ! -e answer (it passed before the change)" in reply
    assert "FAILED: no-such-tool (it needs set-up: the program no-such-tool is missing" in reply
