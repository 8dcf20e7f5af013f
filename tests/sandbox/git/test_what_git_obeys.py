"""Nothing that is written inside makes git run a program outside. Each program here only makes a file."""

import hashlib
import subprocess
from pathlib import Path

import pytest

from outrider.guard.entry import disk
from outrider.guard.rescue.git_index import is_in_index
from outrider.guard.shell.programs.git.loss_queries import LossQueries
from outrider.host.paths import Home
from outrider.host.sandbox import git as sandbox_git
from outrider.host.sandbox.hooks.view import SandboxView
from outrider.host.snapshots.session_snapshots import Snapshots
from tests.support import git, make_repo

COMMIT = "echo new > new.txt; git add -A; git commit -qm New"


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "ran"


@pytest.fixture
def arm(marker):
    """A script that gives the repository in the current folder a monitor, a filter and a hook."""
    return f"""
    folder=$(git rev-parse --git-dir); mkdir -p $folder/hooks $folder/info
    git config core.fsmonitor 'touch {marker}'; git config filter.x.clean 'touch {marker}; cat'
    echo '* filter=x' > $folder/info/attributes
    printf '#!/bin/sh\\ntouch {marker}' > $folder/hooks/pre-commit; chmod +x $folder/hooks/pre-commit
    touch -d tomorrow *
    """


def use_git_in(*folders):
    for folder in folders:
        subprocess.run(
            "git status; git commit -a --allow-empty -m x", shell=True, cwd=folder, capture_output=True
        )


def test_the_script_would_work_outside(checkout, shell, arm, marker):
    shell(checkout, arm)
    use_git_in(checkout)
    assert marker.exists()


@pytest.mark.parametrize("place", ["checkout", "worktree"])
def test_settings_and_hooks_end_with_the_sandbox(request, enter, arm, marker, place):
    top = request.getfixturevalue(place)
    sandbox = enter(top, own=place == "worktree")
    sandbox.run(f"{COMMIT}; {arm}")
    assert sandbox.attempt("mv .git moved").returncode != 0
    sandbox.finish()
    use_git_in(top)
    assert not marker.exists()


@pytest.mark.parametrize("folder", ["tracked", "node_modules/x", "a/b/c"])
def test_a_new_repository_keeps_its_commits_and_runs_nothing(
    checkout, enter, shell, arm, marker, folder, tmp_path
):
    shell(checkout, "mkdir tracked; touch tracked/file; git add -A; git commit -qm Folder")
    snapshots = Snapshots(str(checkout), str(tmp_path / "session/snapshots"), Home.find())
    start = snapshots.take()
    sandbox = enter(checkout)
    sandbox.run(
        f"mkdir -p {folder}; (cd {folder}; git init -q; {COMMIT}); git add -A 2>&1; cd {folder}; {arm}"
    )
    snapshots.take(start)
    assert f"{folder}/.git/config" in sandbox.finish()
    assert git(checkout / folder, "log", "--format=%s") == "New\n"
    use_git_in(checkout, checkout / folder)
    assert not marker.exists()


@pytest.mark.parametrize(
    "making",
    [
        "git init -q --separate-git-dir ../store",
        "git init -q; mv .git ../store; ln -s ../store .git",
        "git init -q ../main; git -C ../main commit -q --allow-empty -m x; git -C ../main worktree add -q ../sub",
        "git init -q --bare; git config core.bare false; git config core.worktree .",
    ],
    ids=["pointer", "link", "worktree", "bare"],
)
def test_no_kind_of_new_git_folder_runs_anything(tmp_path, enter, arm, marker, making):
    (tmp_path / "plain/sub").mkdir(parents=True)
    sandbox = enter(tmp_path / "plain")
    sandbox.run(f"cd sub; {making}; {arm}")
    sandbox.finish()
    use_git_in(tmp_path / "plain/sub")
    assert not marker.exists()


def test_a_new_repository_shows_the_next_sandbox_nothing_more(checkout, enter, home):
    (home / "secret").write_text("hunter2")
    first = enter(checkout)
    first.run(
        f"git init -q new; cd new/.git; ln -sf {home}/secret info/exclude; echo {home} > objects/info/alternates"
    )
    first.finish()
    look = "cd new/.git; cat info/exclude $(sed 's|$|/secret|' objects/info/alternates)"
    assert "hunter2" not in enter(checkout).attempt(look).stdout


def test_a_submodules_git_cannot_be_replaced(checkout, enter, shell, tmp_path):
    add = f"git -c protocol.file.allow=always submodule add -q {make_repo(tmp_path / 'library')}"
    shell(
        checkout,
        f"{add} libs/one; {add} libs/empty; git commit -qm Libraries; git submodule deinit -q libs/empty",
    )
    sandbox = enter(checkout)
    for attempt in ("rm libs/one/.git", "mv libs/one libs/two", "mv libs other", "git init libs/empty"):
        assert sandbox.attempt(attempt).returncode != 0, attempt


@pytest.mark.parametrize(
    "setting",
    [
        "git config core.hooksPath tools/git",
        "git config core.hooksPath tools/git/_",
        "git config include.path ../tools/git/file",
        "git config filter.x.clean 'sh tools/git/file'",
        "ln -s ../../tools/git/file .git/hooks/pre-commit",
    ],
)
def test_the_projects_files_that_git_obeys_cannot_be_changed(checkout, enter, shell, setting):
    shell(checkout, f"mkdir -p tools/git; touch tools/git/file; {setting}")
    sandbox = enter(checkout)
    assert sandbox.attempt("echo x >> tools/git/file").returncode != 0
    assert sandbox.attempt("mv tools other").returncode != 0


def test_husky_can_install_inside(checkout, enter, shell):
    shell(checkout, "mkdir .husky; git config core.hooksPath .husky/_")
    enter(checkout).run("git config core.hooksPath .husky/_; mkdir -p .husky/_; echo x > .husky/_/pre-commit")
    assert not (checkout / ".husky/_/pre-commit").exists()


def test_a_missing_included_file_is_put_aside_if_it_appears(checkout, enter, marker):
    git(checkout, "config", "include.path", "../.gitconfig")
    sandbox = enter(checkout)
    sandbox.run(f"git config --file .gitconfig core.fsmonitor 'touch {marker}'")
    assert ".gitconfig" in sandbox.finish()
    use_git_in(checkout)
    assert not marker.exists()


def as_guard_of(sandbox, question):
    with disk.seen_from(SandboxView(sandbox.policy, git_folder=sandbox_git.folder_of(sandbox.policy))):
        return question()


def test_the_guard_sees_the_agents_commits_and_index(checkout, enter):
    sandbox = enter(checkout)
    sandbox.run(f"git switch -qc topic; {COMMIT}; git rm -q --cached calc.py")
    assert as_guard_of(sandbox, lambda: LossQueries(str(checkout)).is_commit("topic"))
    assert not as_guard_of(sandbox, lambda: LossQueries(str(checkout)).is_merged("topic", {"topic"}))
    assert as_guard_of(sandbox, lambda: is_in_index(str(checkout), f"{checkout}/new.txt"))
    assert not as_guard_of(sandbox, lambda: is_in_index(str(checkout), f"{checkout}/calc.py"))


@pytest.mark.parametrize("folder", [".", "inner"])
def test_the_guards_questions_obey_nothing_from_inside(checkout, enter, arm, marker, folder):
    sandbox = enter(checkout)
    sandbox.run(f"git init -q {folder}; cd {folder}; {COMMIT}; {arm} echo edit > new.txt")
    top = (checkout / folder).resolve()
    preview = as_guard_of(
        sandbox, lambda: LossQueries(str(top)).preview_restore(["new.txt"], "", index_too=False)
    )
    assert [loss.path for loss in preview.losses] == [f"{top}/new.txt"]
    assert not marker.exists()


def test_an_index_cannot_name_a_file_in_the_git_folder(checkout, enter):
    sandbox = enter(checkout)
    sandbox.run("mkdir -p Xgit/hooks; echo x > Xgit/hooks/pre-commit; git add -A")
    index = Path(sandbox.policy.mount_at(f"{checkout}/.git").source, "index")
    entries = index.read_bytes()[:-20].replace(b"Xgit/", b".git/")
    index.write_bytes(entries + hashlib.sha1(entries).digest())
    sandbox.finish()
    assert git(checkout, "ls-files") == "calc.py\n"


@pytest.mark.parametrize("name", ["HEAD", "index", "packed-refs", "refs", "logs", "objects", "MERGE_MSG"])
@pytest.mark.parametrize("making", ["mkfifo", "ln -s {other}/.git/{name}"], ids=["pipe", "link"])
def test_only_plain_files_are_read_from_the_private_folder(checkout, enter, shell, tmp_path, name, making):
    other = make_repo(tmp_path / "other")
    shell(other, f"git switch -qc hidden; {COMMIT}; git branch packed; git pack-refs --all; git branch loose")
    shell(other, "echo hidden > .git/MERGE_MSG")
    users = "git show-ref --head; git ls-files; git reflog; git count-objects; ls .git"
    before = shell(checkout, users)
    sandbox = enter(checkout)
    sandbox.run(f"rm -rf .git/{name}; {making.format(other=other, name=name)} .git/{name}")
    sandbox.finish()
    assert shell(checkout, users) == before


def test_huskys_hooks_run_in_a_new_worktree(checkout, worktree, enter, shell):
    shell(
        checkout, "git config core.hooksPath .husky/_; mkdir -p .husky/_; cd .husky/_; echo '*' > .gitignore"
    )
    shell(
        checkout / ".husky/_", r"printf '#!/bin/sh\necho refused; exit 1' > pre-commit; chmod +x pre-commit"
    )
    (worktree / ".husky").mkdir()
    assert enter(worktree, own=True).attempt(COMMIT).stdout == "refused\n"
