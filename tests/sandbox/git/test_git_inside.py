"""What git can do inside the sandbox, and what it sees there."""

import os

import pytest

from outrider.core.errors import RepositoryError
from outrider.guard.cursor.temporary_hooks import TemporaryHooks
from outrider.host.git.command import Git
from outrider.host.paths import Home
from outrider.host.sandbox.git import loose_refs
from tests.support import git, make_repo, paths_under

COMMIT = "echo new > new.txt; git add -A; git commit -qm New"
EVERYTHING = f"""
git switch -qc topic; {COMMIT}; git tag -a v1 -m One
echo more >> calc.py; git stash -q; git switch -q main; echo other > other.txt; git add -A; git commit -qm Other
git switch -q topic; git rebase -q main; git stash pop -q; git blame calc.py; git diff; git log --all; git gc -q
"""


def contents(folder):
    return {path: path.read_bytes() for path in paths_under(folder) if path.is_file()}


def test_the_real_git_folder_is_the_same_until_the_end(checkout, enter):
    before = contents(checkout / ".git")
    enter(checkout).run(EVERYTHING)
    assert contents(checkout / ".git") == before


def test_commits_are_the_users_and_are_not_signed(checkout, enter, shell):
    shell(checkout, "git config commit.gpgsign true; git config user.email work@example.com")
    shown = enter(checkout).run(f"{COMMIT}; git log -1 --format='%an %ae %G?'")
    assert shown == "Test work@example.com N\n"


def test_aliases_and_ignore_files_hold(checkout, enter, shell, home):
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("*.swp\n")
    shell(
        checkout,
        r"""git config --global alias.st '!f() { git status "--short"; }; f'; echo '*.log' >> .git/info/exclude""",
    )
    assert enter(checkout).run("touch a.swp a.log a.txt; git st") == "?? a.txt\n"


def test_credentials_stay_outside(checkout, enter):
    settings = {
        "remote.origin.url": "https://me:hunter2@example.com/calc.git",
        "remote.other.url": "https://hunter2@example.com/calc.git",
        "http.https://example.com/.extraheader": "Authorization: hunter2",
        "url.https://hunter2@example.com/.insteadof": "https://example.com/",
        "credential.helper": "!echo password=hunter2",
        "github.token": "hunter2",
        "alias.pr": "!curl -H 'Authorization: Bearer hunter2hunter2hunter2' example.com",
    }
    for name, value in settings.items():
        git(checkout, "config", name, value)
        git(checkout, "config", "--global", name, value)
    assert "hunter2" not in enter(checkout).run("git config --list; cat .git/config $GIT_CONFIG_SYSTEM")


def test_a_repository_that_a_test_makes_is_its_own(checkout, enter):
    made = enter(checkout).run(
        f"mkdir /tmp/new; cd /tmp/new; git init -q; {COMMIT}; git log --format='%an %s'"
    )
    assert made == "Test New\n"


@pytest.mark.parametrize("folder", [".git/hooks", ".githooks", "../hooks"])
def test_the_users_hook_runs_inside(checkout, enter, folder):
    hook = checkout / folder / "pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\ntest -e ~/.gitconfig || echo refused inside; exit 1\n")
    hook.chmod(0o755)
    if folder != ".git/hooks":
        git(checkout, "config", "core.hooksPath", folder)
    assert enter(checkout).attempt(COMMIT).stdout == "refused inside\n"


def test_plan_mode_reads_history_and_writes_nothing(checkout, enter):
    sandbox = enter(checkout, read_only=True)
    assert sandbox.run("git status --short; git log --format=%s") == "Start\n"
    assert sandbox.attempt("git branch other").returncode != 0
    assert sandbox.finish() == ""


@pytest.mark.parametrize("is_tracked", [False, True])
def test_the_guards_hooks_stay_out_of_commits(checkout, enter, shell, is_tracked):
    if is_tracked:
        shell(checkout, """mkdir .cursor; echo '{"version": 1, "hooks": {}}' > .cursor/hooks.json""")
        shell(checkout, "git add -A; git commit -qm Hooks")
    hooks = TemporaryHooks(Home.find(), str(checkout), own=True)
    hooks.take("run")
    sandbox = enter(checkout, own=True)
    sandbox.run(f"echo edit >> calc.py; git stash -qu; git clean -qfd; git stash pop -q; {COMMIT}")
    assert sandbox.finish() == ""
    hooks.release(lambda holder: False)
    assert git(checkout, "show", "--format=", "--name-only").split() == ["calc.py", "new.txt"]
    assert git(checkout, "status", "--short") == ""


def test_a_folder_that_is_no_repository_may_hold_some(tmp_path, enter):
    inner = make_repo(tmp_path / "all/inner")
    sandbox = enter(inner.parent)
    sandbox.run(f"cd inner; {COMMIT}; cd ..; mkdir fresh; cd fresh; git init -q; {COMMIT}")
    assert sandbox.finish() == ""
    assert git(inner, "log", "--format=%s") == "New\nStart\n"
    assert git(inner.parent / "fresh", "log", "--format=%s") == "New\n"


def test_many_refs_are_all_there(checkout, enter, shell):
    shell(checkout, "git tag -a old -m Old; git pack-refs --all")
    shell(checkout, "seq 200 | sed 's|.*|create refs/heads/b& HEAD|' | git update-ref --stdin")
    shell(checkout, "git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main")
    assert enter(checkout).run("git show-ref -d; git fsck") == git(checkout, "show-ref", "-d")


def test_an_empty_run_starts_one_git(checkout, enter, monkeypatch):
    started = []
    real_started = Git.started

    def counting(self, *args, **streams):
        started.append(args[0])
        return real_started(self, *args, **streams)

    monkeypatch.setattr(Git, "started", counting)
    sandbox = enter(checkout)
    sandbox.run("git log; echo edit >> calc.py")
    sandbox.finish()
    assert started == ["config"]


def test_a_linked_git_folder_is_refused_with_a_cure(checkout, enter, tmp_path):
    os.rename(checkout / ".git", tmp_path / "store")
    (checkout / ".git").symlink_to(tmp_path / "store")
    with pytest.raises(RepositoryError, match=r"gitdir: .*store"):
        enter(checkout)


def test_remembered_refs_follow_the_repository(checkout, enter, shell, monkeypatch):
    monkeypatch.setattr(loose_refs, "_COARSEST_CLOCK_NS", 0)
    shell(checkout, "seq 300 | sed 's|.*|create refs/tags/t& HEAD|' | git update-ref --stdin")
    enter(checkout)
    shell(checkout, f"{COMMIT}; git tag -d t1; git tag -f t2; git tag deep/er")
    assert enter(checkout).run("git show-ref") == git(checkout, "show-ref")
