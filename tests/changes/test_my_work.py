"""The user's own edits, made at any moment, outlast `undo`, `apply` and `unapply`."""

import threading
from pathlib import Path

import pytest

import outrider
from outrider.testing import delete, edit, say, shell, wait_for
from tests.support import CALC, cli, cli_json, files, until
from tests.trees import LINES, commit, state, write

FIXED = LINES.replace("line 2\n", "the fix\n")


@pytest.fixture
def lines(repo):
    commit(repo, lines=LINES)
    return repo / "lines"


def test_undo_asks_about_my_edit_from_before_the_agents(lines, agent, client, tmp_path):
    agent.play(
        [say("Looking."), wait_for(tmp_path / "go"), edit("lines", FIXED + "mine\n"), edit("new", "1\n")]
    )
    run = client.start("Go")
    until(lambda: client.session("Go").page(kind="content").events)
    lines.write_text(LINES + "mine\n")
    (tmp_path / "go").touch()
    run.wait()
    assert "  lines\n" in cli("undo", "Go", code=1).stderr
    assert files(cli_json("undo", "Go", "--edits-only")) == [("new", "D", 0, 1)]
    assert lines.read_text() == FIXED + "mine\n"
    assert files(cli_json("undo", "Go", "--all")) == [("lines", "M", 1, 2)]
    assert len(cli_json("undo", "Go")["files"]) == 2


def test_undo_asks_about_a_change_between_two_of_the_agents_edits(lines, run):
    session = run(edit("lines", FIXED), shell("echo mine >> lines"), edit("lines", FIXED + "mine\nmore\n"))
    with pytest.raises(outrider.NeedsConfirmation):
        session.undo()


def test_undo_asks_about_a_change_made_while_the_checks_ran(lines, run):
    session = run(edit("lines", FIXED), checks=["grep -q mine lines || echo mine >> lines"])
    with pytest.raises(outrider.NeedsConfirmation):
        session.undo()


def test_undo_does_not_ask_about_the_agents_own_edits(lines, run):
    session = run(edit("lines", FIXED), edit("lines", FIXED + "more\n"), delete("calc.py"))
    assert [path for path, *_ in files(session.undo())] == ["calc.py", "lines"]


def test_an_undo_that_did_nothing_is_not_followed_by_a_redo(lines, run):
    session = run(edit("lines", FIXED))
    lines.write_text(LINES)
    for _ in range(2):
        assert session.undo().files == []
        assert not session.status().undone
    assert lines.read_text() == LINES


def test_a_redo_brings_back_only_what_the_undo_took(lines, repo, run):
    session = run(edit("lines", FIXED), edit("new", "1\n"))
    lines.write_text(LINES)
    session.undo()
    assert files(session.undo()) == [("new", "A", 1, 0)]


def test_keeping_my_side_does_not_take_a_renamed_file_away(lines, repo, run):
    session = run(shell("mv lines renamed"))
    lines.write_text("mine\n")
    session.undo(all=True, keep_mine=True)
    assert (repo / "renamed").read_text() == LINES


def test_a_whole_session_is_undone_and_brought_back(lines, repo, run, again):
    session = run(edit("lines", FIXED), edit("new", "1\n"))
    lines.write_text(FIXED + "mine\n")
    again(session, edit("lines", FIXED.replace("the fix", "a better fix") + "mine\n"), delete("calc.py"))
    again(session, say("Nothing to change."))
    after = state(repo)
    cli("undo", "Go", "--all-runs")
    assert lines.read_text() == LINES + "mine\n"
    assert (repo / "calc.py").read_text() == CALC
    assert not (repo / "new").exists()
    assert cli_json("undo", "Go", "--all-runs")["action"] == "redone"
    assert state(repo) == after


@pytest.mark.parametrize("more", ["", "more\n"], ids=["the same change", "a part of it"])
def test_my_own_copy_of_the_agents_fix_outlasts_apply_undo_apply(lines, run, more):
    session = run(edit("lines", FIXED + more), worktree=True)
    lines.write_text(FIXED)
    session.apply()
    session.undo()
    session.apply()
    assert lines.read_text() == FIXED


def test_apply_after_undo_takes_out_what_the_agent_alone_wrote(lines, run):
    session = run(edit("lines", FIXED), worktree=True)
    session.apply()
    session.undo()
    session.apply()
    assert lines.read_text() == LINES


def test_a_settled_conflict_is_not_raised_again(lines, run, again):
    session = run(edit("lines", FIXED), worktree=True)
    lines.write_text(mine := LINES.replace("line 2\n", "mine\n"))
    session.apply(keep_mine=True)
    again(session, edit("lines", FIXED + "more\n"))
    session.apply()
    assert lines.read_text() == mine + "more\n"


def test_no_save_is_lost_while_apply_and_unapply_run(lines, run):
    session = run(edit("lines", FIXED), shell("for n in $(seq 100); do echo $n > f$n; done"), worktree=True)
    saved, done = [], threading.Event()

    def keep_saving():
        while not done.wait(0.03):
            saved.append(f"save {len(saved)}\n")
            with open(lines, "a") as file:
                file.write(saved[-1])

    (saver := threading.Thread(target=keep_saving)).start()
    for move in (session.apply, session.unapply) * 4:
        try:
            move()
        except outrider.Conflict as conflict:
            assert "right now" in conflict.cause  # noqa: PT017
    done.set()
    saver.join()
    assert lines.read_text().splitlines(keepends=True)[20:] == saved


def test_unapply_takes_out_one_apply_at_a_time_and_keeps_my_edits(lines, repo, run, again):
    session = run(edit("lines", FIXED), worktree=True)
    session.apply()
    again(session, edit("new", "1\n"), delete("calc.py"))
    session.apply()
    session.apply(all=True)
    lines.write_text(FIXED + "mine\n")
    assert files(cli_json("unapply", "Go")) == [("calc.py", "A", 2, 0), ("new", "D", 0, 1)]
    assert files(cli_json("unapply", "Go")) == [("lines", "M", 1, 1)]
    assert lines.read_text() == LINES + "mine\n"
    assert "Nothing to unapply" in cli("unapply", "Go").stdout
    cli("rm", "Go", code=1)
    assert len(session.apply().files) == 3


def test_unapply_stops_at_my_edit_of_an_applied_line(lines, repo, run):
    session = run(edit("lines", FIXED), edit("new", "1\n"), worktree=True)
    session.apply()
    lines.write_text(mine := FIXED.replace("the fix", "my fix"))
    assert "unapply Go --keep-mine" in cli("unapply", "Go", code=1).stderr
    assert files(session.unapply(keep_mine=True)) == [("new", "D", 0, 1)]
    assert lines.read_text() == mine


def test_plain_diff_says_when_apply_would_take_more(run, again):
    session = run(edit("first", "1\n"), worktree=True)
    assert cli("diff", "Go").stderr == ""
    again(session, edit("second", "2\n"))
    assert "first" in cli("diff", "Go").stderr
    assert cli("diff", "Go", "--all").stderr == ""
    session.apply()
    assert cli("diff", "Go").stderr == ""
    write(Path(session.status().worktree), {"second": "by hand\n"})
    assert "second" in " ".join(cli_json("diff", "Go")["notes"])
