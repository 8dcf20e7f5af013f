"""Without `--force`, neither `rm` nor `gc` takes the only copy of anything."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from outrider.testing import edit, say, shell
from tests.support import CALC, cli, cli_json, files, git
from tests.trees import commit, nest, write

COMMIT = "git add -A; git commit -qm Work"
KEPT = {
    "an ignored file": "echo 1 > notes.local",
    "a file in an ignored folder": "mkdir data; echo 1 > data/results.csv",
    "a commit left by a checkout": f"echo 1 > a; {COMMIT}; git checkout -q HEAD~",
    "a commit whose files were taken away": f"echo 1 > a; {COMMIT}; rm a",
    "a new repository": "git init -q svc; git -C svc commit -q --allow-empty -m Start",
}
REMOVED = {
    "dependencies and caches": "mkdir -p node_modules/a __pycache__; echo 1 > node_modules/a/b; : > __pycache__/c.pyc",
    "a commit on a branch": f"git switch -qc work; echo 1 > a; {COMMIT}; git checkout -q HEAD~",
    "an amended commit": f"echo 1 > a; {COMMIT}; echo 2 > a; git commit -qa --amend -m Again",
    "a commit that was reset softly": f"echo 1 > a; {COMMIT}; git reset -q --soft HEAD~",
}


@pytest.fixture(autouse=True)
def _ignoring(repo):
    commit(repo, **{".gitignore": "*.local\ndata/\nnode_modules/\n__pycache__/\n"})


def assert_kept(session):
    tree = session.status().worktree
    assert "--force" in cli("rm", "Go", code=1).stderr
    assert cli_json("gc", "--older-than", "0", "--yes")["kept"] == ["Go"]
    assert os.path.isdir(tree)
    cli("rm", "Go", "--force")
    assert not os.path.isdir(tree)


@pytest.mark.parametrize("script", KEPT.values(), ids=KEPT)
def test_this_is_kept_after_an_apply(run, script):
    session = run(shell(script), worktree=True, unguarded=True)
    session.apply()
    assert_kept(session)


@pytest.mark.parametrize("script", REMOVED.values(), ids=REMOVED)
def test_this_may_go_after_an_apply(run, script):
    session = run(shell(script), worktree=True, unguarded=True)
    session.apply()
    cli("rm", "Go")


def test_the_advice_for_a_commit_that_was_left_frees_the_session(repo, run):
    run(shell(KEPT["a commit left by a checkout"]), worktree=True, unguarded=True)
    (left,) = re.findall(r"git branch NAME (\w+)", cli("rm", "Go", code=1).stderr)
    git(repo, "branch", "rescued", left)
    cli("rm", "Go")
    assert git(repo, "show", "rescued:a") == "1\n"


def test_the_side_that_keep_mine_left_out_is_kept(repo, run):
    session = run(edit("calc.py", CALC.replace("a + b", "agent")), worktree=True)
    (repo / "calc.py").write_text(CALC.replace("a + b", "mine"))
    session.apply(keep_mine=True)
    assert_kept(session)


def test_a_file_that_a_check_made_is_the_agents_once_it_commits_it(repo, run, again):
    session = run(say("Done."), worktree=True, checks=["test -e deps.lock || echo 1 > deps.lock"])
    again(session, shell(COMMIT))
    cli("rm", "Go", code=1)
    assert files(session.apply()) == [("deps.lock", "A", 1, 0)]


def test_an_ignored_file_that_a_check_made_may_go(run):
    run(say("Done."), worktree=True, checks=["echo 1 > report.local"]).rm()


def test_what_i_wrote_in_the_worktree_is_kept(run):
    session = run(say("Done."), worktree=True)
    write(Path(session.status().worktree), {"notes.local": "mine\n"})
    assert_kept(session)


def test_a_commit_in_a_submodule_is_kept_though_its_files_are_applied(repo, run, tmp_path):
    nest(tmp_path, "library", a="1\n")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "library"))
    commit(repo)
    session = run(shell(f"cd library; echo 2 > a; {COMMIT}"), worktree=True, unguarded=True)
    session.apply()
    assert (repo / "library/a").read_text() == "2\n"
    assert_kept(session)


def test_gc_keeps_the_worktrees_with_work_once_the_store_is_moved_away(agent, client, home):
    trees = {}
    for name, step in {
        "edited": edit("a", "1\n"),
        "committed": shell(f"echo 1 > a; {COMMIT}"),
        "idle": say("No."),
    }.items():
        agent.play([step])
        trees[name] = client.run(name, worktree=True).worktree
    cli("daemon", "stop")
    for file in (home / "outrider").glob("outrider.db*"):
        file.rename(home / file.name)
    kept = cli_json("gc", "--yes")["kept_worktrees"]
    assert sorted(kept) == sorted([trees["edited"], trees["committed"]])
    assert [name for name, tree in trees.items() if os.path.isdir(tree)] == ["edited", "committed"]
    cli("gc", "--yes", "--force")
    assert os.listdir(home / "outrider/worktrees") == []
    assert os.listdir(home / "outrider/contents") == []


def test_a_content_is_erased_with_the_last_session_that_needs_it(repo, agent, client, home):
    def stored():
        (store,) = (home / "outrider/contents").iterdir()
        return subprocess.check_output(["git", "-C", store, "cat-file", "--batch-all-objects", "--batch"])

    agent.play([say("Done.")])
    write(repo, {"secret.local": "the first key\n", "shared": "in both\n"})
    client.run("First")
    write(repo, {"secret.local": "the second key\n"})
    client.run("Second")
    assert b"the first key" in stored()
    cli("rm", "First")
    assert b"the first key" not in stored()
    assert b"in both" in stored()
    cli("rm", "Second")
    assert os.listdir(home / "outrider/contents") == []


def test_an_applied_change_that_i_threw_away_is_kept_though_i_then_edited_beside_it(repo, run):
    session = run(edit("calc.py", CALC + "def twice(a):\n    return 2 * a\n"), worktree=True)
    session.apply()
    write(repo, {"calc.py": CALC + "# mine\n"})
    assert_kept(session)


@pytest.mark.parametrize(("is_committed", "later"), [(False, "def twice(number):\n"), (True, "")])
def test_an_applied_change_may_go_once_i_have_committed_it_or_only_edited_it(repo, run, is_committed, later):
    session = run(edit("calc.py", CALC + "def twice(a):\n"), worktree=True)
    session.apply()
    if is_committed:
        commit(repo)
    write(repo, {"calc.py": CALC + later})
    session.rm()


def test_undoing_one_run_does_not_give_up_anothers_commit(run, again):
    session = run(shell(KEPT["a commit whose files were taken away"]), worktree=True)
    again(session, edit("b", "1\n"))
    session.undo()
    assert_kept(session)


def test_a_new_file_from_the_time_of_the_checks_is_named(run):
    session = run(say("Done."), worktree=True, checks=["echo 1 > made.md"])
    assert "removed with the worktree: made.md" in " ".join(session.status().notes)
