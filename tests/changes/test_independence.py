"""Snapshots need nothing from the repository, and keep each content once."""

import os
import random
import shutil
import tempfile
from pathlib import Path

import pytest

from outrider.testing import edit, say, shell
from tests.support import CALC, cli, cli_json, files, git
from tests.trees import commit, sh, state, write

PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
MIB = 1024 * 1024


@pytest.fixture(params=["the same disk", "another disk"])
def _state_on(request, monkeypatch):
    """Hard links cannot cross from one file system to another."""
    if request.param == "the same disk":
        yield
        return
    if not os.path.isdir("/dev/shm"):
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        state_folder = Path(os.environ["OUTRIDER_HOME"])
        state_folder.mkdir(exist_ok=True)
        (state_folder / "contents").symlink_to(other)
        yield


@pytest.mark.usefixtures("_state_on")
def test_undo_outlasts_a_prune_of_all_that_it_needs(repo, run):
    commit(repo, committed="only in a commit that is then amended\n")
    write(repo, {"staged": "only in the index\n"})
    git(repo, "add", "staged")
    before = state(repo)
    script = f"echo 1 > staged; echo 2 > committed; git commit -qa --amend -m Again; {PRUNE}"
    session = run(shell(script), unguarded=True)
    assert [path for path, *_ in files(session.status())] == ["committed", "staged"]
    cli("gc", "--yes")
    session.undo(all=True)
    assert state(repo) == before


@pytest.mark.usefixtures("_state_on")
def test_apply_outlasts_a_prune_of_the_commit_that_the_worktree_began_at(repo, run):
    script = f"echo '# more' >> calc.py; git commit -qa --amend -m Again; {PRUNE}"
    session = run(say("Ready."), worktree=True, unguarded=True)
    commit(repo, other="1\n")
    git(repo, "checkout", "-q", "--orphan", "fresh")
    commit(repo)
    git(repo, "branch", "-qD", "main")
    git(repo, "update-ref", "-d", "refs/remotes/origin/main")
    sh(session.status().worktree, script)
    assert files(session.apply()) == [("calc.py", "M", 1, 0)]


def test_gc_frees_the_packs_that_the_repository_has_dropped(repo, run, home):
    (repo / "once").write_bytes(random.Random(1).randbytes(2 * MIB))
    commit(repo)
    git(repo, "reset", "-q", "--hard", "HEAD~")
    session = run(edit("calc.py", "agent\n"))
    sh(repo, PRUNE)
    assert cli_json("gc", "--yes")["snapshots"]["bytes"] > MIB
    assert cli_json("gc", "--yes")["snapshots"]["bytes"] == 0
    shutil.rmtree(repo / ".git/objects/pack")
    assert "-    return a + b" in session.diff()


@pytest.mark.parametrize("how", [os.rename, shutil.copytree], ids=["renamed", "copied to another disk"])
@pytest.mark.parametrize("move", ["undo", "apply"])
def test_a_moved_repository_is_followed_from_its_new_place(repo, run, tmp_path, monkeypatch, move, how):
    run(edit("calc.py", "agent\n"), worktree=move == "apply")
    monkeypatch.chdir(tmp_path)
    how(repo, moved := tmp_path / "moved")
    shutil.rmtree(repo, ignore_errors=True)
    assert "new place" in cli(move, "Go", code=1).stderr
    cli(move, "Go", cwd=moved)
    assert (moved / "calc.py").read_text() == (CALC if move == "undo" else "agent\n")
    assert cli_json("status", "Go")["repo"] == str(moved)
    cli("rm", "Go")
    assert git(moved, "worktree", "list").count("\n") == 1


def test_another_repository_is_not_taken_for_a_moved_one(repo, run, tmp_path):
    run(edit("calc.py", "agent\n"))
    git(tmp_path, "init", "-q", "other")
    commit(tmp_path / "other", **{"calc.py": "agent\n"})
    repo.rename(tmp_path / "moved")
    cli("undo", "Go", cwd=tmp_path / "other", code=1)


def test_a_large_untracked_file_is_stored_once(repo, agent, client, home):
    (repo / "large.bin").write_bytes(random.Random(1).randbytes(40 * MIB))
    agent.play([edit("a", "1\n")])
    for title, worktree in (("One", False), ("Two", False), ("Three", True)):
        client.run(title, worktree=worktree)
    stored = sum(path.stat().st_size for path in (home / "outrider/contents").rglob("*"))
    assert 40 * MIB < stored < 41 * MIB


def test_a_large_ignored_file_is_kept_only_for_the_runs_that_changed_it(repo, run, again, home):
    def change_database(seed):
        (repo / "dev.db").write_bytes(random.Random(seed).randbytes(2 * MIB))

    commit(repo, **{".gitignore": "dev.db\n"})
    change_database(0)
    before = state(repo)
    session = run(shell("echo 1 > dev.db"), checks=["true"])
    first = session.status().run
    for seed in range(1, 6):
        change_database(seed)
        again(session, edit("a", f"{seed}\n"))
    assert 4 * MIB < sum(path.stat().st_size for path in (home / "outrider/contents").rglob("*")) < 5 * MIB
    write(repo, {"dev.db": "1\n"})
    cli("undo", first, "--all")
    assert state(repo)["dev.db"] == before["dev.db"]
