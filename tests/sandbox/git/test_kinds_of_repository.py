"""Committing inside works whatever way the repository is stored."""

import shutil

import pytest

from outrider.host.git import pointers
from outrider.host.git.command import Git
from outrider.host.snapshots.session_snapshots import Snapshots
from tests.support import git, make_repo

COMMIT = "echo new >> new.txt; git add -A; git commit -qm New"
STATE = (
    "exec 2>/dev/null; git status -s; git log --format=%H; git ls-files -t --stage; git fsck --no-dangling"
)
CLONE = "git clone -q file://$PWD/project clone"
KINDS = {
    "shallow": f"{CLONE} --depth 1",
    "partial": f"{CLONE} --filter=blob:none --sparse",
    "borrowing": "git clone -q --shared project middle; git clone -q --shared middle clone",
    "borrowing by a relative path": "git clone -q --shared project clone;"
    " echo ../../../project/.git/objects > clone/.git/objects/info/alternates",
    "split index": f"{CLONE}; cd clone; git config core.splitIndex true; git update-index --split-index",
    "sparse index": f"{CLONE}; cd clone; git sparse-checkout set --sparse-index other",
    "unborn": "git init -q clone",
    "sha256": "git init -q --object-format=sha256 clone; git -C clone commit -q --allow-empty -m Start",
    "detached": f"{CLONE}; git -C clone switch -q --detach",
    "linked worktree": "git -C project worktree add -q ../clone",
    "separate folder": f"{CLONE} --separate-git-dir store",
}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture
def with_submodule(checkout, tmp_path):
    library = make_repo(tmp_path / "library")
    git(checkout, "config", "--global", "protocol.file.allow", "always")
    git(checkout, "submodule", "add", "-q", str(library), "libs/one")
    git(checkout, "commit", "-qm", "Library")
    return checkout


@pytest.mark.parametrize("kind", KINDS)
def test_a_commit_comes_in(checkout, enter, shell, kind):
    shell(
        checkout,
        "mkdir deep; echo a > deep/a; git add -A; git commit -qm Deep; git config uploadpack.allowFilter true",
    )
    shell(checkout.parent, KINDS[kind])
    clone = checkout.parent / "clone"
    sandbox = enter(clone)
    assert sandbox.run(f"git status --short; {COMMIT}") == ""
    inside = sandbox.run(STATE)
    assert sandbox.finish() == ""
    assert shell(clone, STATE) == inside


def test_a_commit_in_a_submodule_comes_in_with_the_one_that_records_it(with_submodule, enter):
    sandbox = enter(with_submodule)
    sandbox.run(f"cd libs/one; {COMMIT}; cd ../..; git commit -qam Newer")
    assert sandbox.finish() == ""
    assert git(with_submodule / "libs/one", "log", "--format=%s") == "New\nStart\n"
    assert git(with_submodule, "status", "--short") == ""


@pytest.mark.parametrize("making", ["git -C project worktree add -q ../top", "git clone -q project top"])
def test_a_submodule_that_was_fetched_inside_works_afterwards(with_submodule, enter, shell, tmp_path, making):
    shell(tmp_path, making)
    top = tmp_path / "top"
    shell(top, f"git clone -q --bare {with_submodule.parent}/library remote.git")
    sandbox = enter(top, own=True)
    sandbox.run("git config submodule.libs/one.url $PWD/remote.git; git submodule update -q --init")
    Snapshots(str(top), str(tmp_path / "session/snapshots"), sandbox.home).take()
    assert sandbox.finish() == ""
    assert git(top / "libs/one", "log", "--format=%s") == "Start\n"
    assert git(top, "status", "--short") == "?? remote.git/\n"


@needs("git-lfs")
def test_large_files_go_both_ways(checkout, enter, shell):
    shell(
        checkout,
        "git lfs install; git lfs track '*.bin'; echo old > old.bin; git add -A; git commit -qm Large",
    )
    sandbox = enter(checkout)
    assert (
        sandbox.run(f"rm old.bin; git checkout -q old.bin; cat old.bin; echo large > new.bin; {COMMIT}")
        == "old\n"
    )
    assert sandbox.finish() == ""
    assert "git-lfs" in git(checkout, "show", "HEAD:new.bin")
    assert shell(checkout, "rm new.bin; git checkout -q new.bin; cat new.bin") == "large\n"


@needs("git-crypt")
def test_secrets_are_committed_encrypted(checkout, enter, shell):
    shell(checkout, "git-crypt init; echo '*.key filter=git-crypt diff=git-crypt' > .gitattributes")
    sandbox = enter(checkout)
    sandbox.run(f"echo plain > a.key; {COMMIT}")
    assert sandbox.finish() == ""
    assert shell(checkout, "git cat-file blob HEAD:a.key | head -c 9 | tail -c 8") == "GITCRYPT"
    assert git(checkout, "status", "--short") == ""


@pytest.fixture
def without_mounts(monkeypatch):
    """Take macOS's way, though under bubblewrap."""
    monkeypatch.setattr(pointers, "MUST_SWAP", True)


def test_without_mounts_a_worktrees_pointer_is_swapped_and_put_back(without_mounts, worktree, enter):
    pointer = (worktree / ".git").read_text()
    sandbox = enter(worktree, own=True)
    sandbox.run(COMMIT)
    assert sandbox.attempt("git config core.fsmonitor x").returncode != 0
    assert Git(str(worktree)).ask("log", "--format=%s") == "Start"
    assert sandbox.finish() == ""
    assert (worktree / ".git").read_text() == pointer
    assert git(worktree, "log", "--format=%s") == "New\nStart\n"


def test_without_mounts_the_users_checkout_is_only_read(without_mounts, checkout, enter):
    sandbox = enter(checkout)
    assert sandbox.run("git log --format=%s") == "Start\n"
    assert sandbox.attempt(COMMIT).returncode != 0
