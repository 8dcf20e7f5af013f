"""What reaches the real repository as a sandbox ends."""

import errno
import itertools
import re
import shutil

import pytest

from outrider.core.errors import StoreError
from outrider.host.git import commits
from outrider.host.git.command import Git
from outrider.host.sandbox import git as sandbox_git
from outrider.host.sandbox.git import find_repositories
from tests.support import found_under, git

COMMIT = "echo new > new.txt; git add -A; git commit -qm New"
ALL_KINDS = f"""
git switch -qc side; git commit -q --allow-empty -m Side; git tag -a v1 -m One; git checkout -q -
{COMMIT}; git notes add -m Noted; echo a >> calc.py; git stash -qm First; echo b >> calc.py; git stash -qm Second
echo staged > staged.txt; git add staged.txt; echo later >> staged.txt; echo soon > soon.txt; git add -N soon.txt
git rm -q calc.py
"""
STATE = "git status --short --branch; git show-ref; git stash list; git diff --cached; git fsck --no-dangling"
CONFLICT = """
git switch -qc theirs; echo theirs > calc.py; git commit -qam Theirs
git switch -q main; echo ours > calc.py; git commit -qam Ours
"""


def subjects(folder, revision="HEAD"):
    return git(folder, "log", "--format=%s", revision).splitlines()


def kept_in(notes):
    return re.findall(r"refs/outrider/kept/\w+", notes)


@pytest.mark.parametrize(
    "script",
    [
        ALL_KINDS,
        f"git switch -qc topic; {COMMIT}",
        f"git switch -q --detach; {COMMIT}",
        f"{COMMIT}; git commit -q --amend -m Better; git gc -q",
        "seq 150 | while read n; do echo $n > $n.txt; done; git add -A; git commit -qm Many",
        "git mv calc.py 'odd \"name\"\nhere'; mkdir calc.py; ln -s x calc.py/link; git add -A",
        f"{CONFLICT} git merge -q theirs || true",
    ],
    ids=["all kinds", "new branch", "detached", "packed", "many", "odd names", "conflict"],
)
def test_outside_ends_as_inside_did(checkout, enter, shell, script):
    sandbox = enter(checkout)
    sandbox.run(script)
    inside = sandbox.run(STATE)
    assert sandbox.finish() == ""
    assert shell(checkout, STATE) == inside


def test_a_worktree_gets_its_commits_and_the_users_branch_stays(checkout, worktree, enter, shell):
    sandbox = enter(worktree, own=True)
    sandbox.run(ALL_KINDS)
    inside = sandbox.run(STATE)
    assert sandbox.finish() == ""
    assert shell(worktree, STATE) == inside
    assert subjects(checkout) == ["Start"]


def test_a_commit_that_was_left_behind_in_a_worktree_is_still_found(worktree, enter):
    sandbox = enter(worktree, own=True)
    sandbox.run(f"{COMMIT}; git reset -q --hard HEAD~")
    sandbox.finish()
    assert [tip.subject for tip in commits.only_in_worktree(str(worktree))] == ["New"]


def test_a_commit_in_a_detached_worktree_of_the_agents_is_kept(checkout, enter, shell):
    shell(checkout, "git commit -q --allow-empty -m Second")
    sandbox = enter(checkout)
    sandbox.run("git worktree add -q --detach /tmp/only-read HEAD~")
    sandbox.run(f"git worktree add -q --detach /tmp/work; cd /tmp/work; {COMMIT}")
    (kept,) = kept_in(sandbox.finish())
    assert subjects(checkout, kept) == ["New", "Second", "Start"]


def test_a_worktree_never_moves_the_branch_that_the_user_has_out(checkout, worktree, enter):
    sandbox = enter(worktree, own=True)
    sandbox.run(f"git switch -q main; {COMMIT}")
    notes = sandbox.finish()
    assert "checked out elsewhere" in notes
    assert subjects(checkout) == ["Start"]
    assert subjects(worktree) == ["New", "Start"]


@pytest.mark.parametrize(
    ("meanwhile", "reason"),
    [
        ("git commit -q --allow-empty -m Mine", "moved to another commit"),
        ("git switch -qc mine", "moved to another commit or branch"),
        ("echo mine > mine.txt; git add mine.txt", "other changes were staged"),
        ("touch .git/index.lock", "index.lock"),
    ],
)
def test_a_checkout_that_moved_is_left_alone(checkout, enter, shell, meanwhile, reason):
    sandbox = enter(checkout)
    sandbox.run(f"{COMMIT}; echo staged > staged.txt; git add staged.txt; rm staged.txt")
    shell(checkout, meanwhile)
    users = "git rev-parse HEAD main; git ls-files --stage"
    before = shell(checkout, users)
    notes = sandbox.finish()
    assert reason in notes
    assert shell(checkout, users) == before
    assert (checkout / "new.txt").read_text() == "new\n"
    assert subjects(checkout, kept_in(notes)[0]) == ["New", "Start"]
    assert git(checkout, "show", f"{kept_in(notes)[-1]}:staged.txt") == "staged\n"


def test_no_ref_is_made_for_staged_files_that_are_in_place(checkout, enter, shell):
    shell(checkout, "echo private > draft.txt; touch -d yesterday draft.txt")
    sandbox = enter(checkout)
    sandbox.run("git add -A")
    git(checkout, "commit", "-q", "--allow-empty", "-m", "Mine")
    assert "did not follow" in sandbox.finish()
    assert git(checkout, "for-each-ref", "refs/outrider") == ""


def test_a_locked_branch_keeps_head_and_the_commit_is_kept(checkout, enter):
    sandbox = enter(checkout)
    sandbox.run(COMMIT)
    (checkout / ".git/refs/heads/main.lock").touch()
    assert subjects(checkout, kept_in(sandbox.finish())[0]) == ["New", "Start"]
    assert git(checkout, "branch", "--show-current") == "main\n"


def test_an_editors_git_status_is_no_move(checkout, enter, shell):
    sandbox = enter(checkout)
    sandbox.run(COMMIT)
    shell(checkout, "touch -d yesterday calc.py; git status")
    assert sandbox.finish() == ""
    assert subjects(checkout) == ["New", "Start"]


@pytest.mark.parametrize(
    "script",
    [
        "git reset -q --hard HEAD~",
        "git commit -q --amend -m Other",
        "git switch -q --detach; git branch -D main old; git tag -d v1; git stash clear; git gc -q --prune=now",
        "git branch -f old HEAD~; git tag -f v1 HEAD~",
        "git update-ref -d HEAD",
        "git replace HEAD HEAD~",
        "find .git -mindepth 1 -delete",
        f"find .git -mindepth 1 -delete; git init -q; {COMMIT}",
        "echo 1234567890123456789012345678901234567890 > .git/refs/heads/main",
    ],
)
def test_the_users_history_survives(checkout, enter, shell, script):
    shell(checkout, f"{COMMIT}; git branch old; git tag v1; echo mine >> calc.py; git stash -q")
    users = "git log --format=%H,%s main old v1 stash; git rev-parse main old v1; git fsck --no-dangling"
    before = shell(checkout, users)
    sandbox = enter(checkout)
    sandbox.run(script)
    sandbox.finish()
    assert shell(checkout, users) == before


def test_the_note_on_a_rewritten_branch_has_the_command_that_takes_it(checkout, enter, shell):
    sandbox = enter(checkout)
    sandbox.run("echo new > new.txt; git add -A; git commit -q --amend -m Better")
    shell(checkout, re.search("`(git reset .*?)`", sandbox.finish())[1])
    assert subjects(checkout) == ["Better"]
    assert git(checkout, "status", "--short") == ""


@pytest.mark.parametrize(("second", "subject"), [("one", "Better"), ("another", "New")])
def test_only_a_follow_up_may_amend_a_commit_that_has_come_in(checkout, enter, second, subject):
    for session, script in (("one", COMMIT), (second, "git commit -q --amend -m Better")):
        sandbox = enter(checkout, session=session)
        sandbox.run(script)
        sandbox.finish()
    assert subjects(checkout) == [subject, "Start"]


def test_the_agent_can_end_the_users_merge(checkout, enter, shell):
    shell(checkout, f"{CONFLICT} git merge -q theirs || true")
    sandbox = enter(checkout)
    sandbox.run("echo both > calc.py; git commit -qam Merged")
    assert sandbox.finish() == ""
    assert sorted(subjects(checkout)) == ["Merged", "Ours", "Start", "Theirs"]
    assert "nothing to commit" in git(checkout, "status")
    assert not (checkout / ".git/MERGE_HEAD").exists()


def test_the_agent_can_end_the_users_rebase(checkout, enter, shell):
    shell(checkout, f"{CONFLICT} git rebase -q theirs || true")
    sandbox = enter(checkout)
    sandbox.run("echo both > calc.py; git add calc.py; GIT_EDITOR=true git rebase --continue")
    assert sandbox.finish() == ""
    assert subjects(checkout, "main") == ["Ours", "Theirs", "Start"]
    assert git(checkout, "status") == "On branch main\nnothing to commit, working tree clean\n"


def test_an_unfinished_rebase_stays_out_with_its_commands(checkout, enter, shell):
    shell(checkout, CONFLICT)
    sandbox = enter(checkout)
    sandbox.attempt("git rebase --exec 'touch ran' theirs")
    assert "unfinished" in sandbox.finish()
    assert not (checkout / ".git/rebase-merge").exists()
    assert subjects(checkout) == ["Ours", "Start"]


def test_a_commit_that_lacks_a_file_is_saved_elsewhere(checkout, enter, shell):
    sandbox = enter(checkout)
    sandbox.run(f"{COMMIT}; rm -f .git/objects/$(git rev-parse :new.txt | sed 's|..|&/|')")
    notes = sandbox.finish()
    assert subjects(checkout) == ["Start"]
    assert subjects(re.search(r"git fetch (\S+)", notes)[1]) == ["New", "Start"]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("meanwhile", ["true", "git commit -q --allow-empty -m Mine"])
def test_it_can_be_killed_before_any_git_and_repeated(
    checkout, enter, shell, monkeypatch, tmp_path, meanwhile
):
    sandbox = enter(checkout)
    sandbox.run(f"{ALL_KINDS} git switch -qc last")
    shell(checkout, meanwhile)
    real_started = Git.started
    changing = ("unpack-objects", "update-ref", "update-index", "add", "symbolic-ref")
    done = []

    def dying(self, *args, **streams):
        """Die once before each command that changes something."""
        if args[0] in changing and args not in done:
            done.append(args)
            raise Killed
        return real_started(self, *args, **streams)

    shutil.copytree(checkout, tmp_path / "before", symlinks=True)
    shutil.copy(f"{sandbox.folder}/view.json", tmp_path)
    expected_notes = sandbox_git.finish(sandbox.home, sandbox.folder)
    expected = shell(checkout, STATE)
    shutil.rmtree(checkout)
    shutil.copytree(tmp_path / "before", checkout, symlinks=True)
    shell(sandbox.folder, f"rm -f notes.json; cp {tmp_path}/view.json .")

    monkeypatch.setattr(Git, "started", dying)
    for deaths in itertools.count():
        try:
            notes = sandbox_git.finish(sandbox.home, sandbox.folder)
            break
        except Killed:
            assert deaths < 50
    assert deaths > 5
    assert notes == expected_notes
    assert shell(checkout, STATE) == expected
    assert sandbox_git.finish(sandbox.home, sandbox.folder) == notes


def test_commits_outlast_a_failure_before_they_are_brought_out(enter, checkout, home, monkeypatch):
    def fail(*args, **options):
        raise OSError(errno.EIO, "Input/output error")

    sandbox = enter(checkout)
    commit = sandbox.run("git commit -q --allow-empty -m Mine && git rev-parse HEAD").strip()
    monkeypatch.setattr(find_repositories, "git_entries", fail)
    with pytest.raises(StoreError, match="sandbox/commits"):
        sandbox.finish()
    shutil.rmtree(sandbox.folder)
    assert found_under(home / "outrider/sandbox/commits", commit)
    assert list(home.glob(f"outrider/sandbox/commits/**/objects/{commit[:2]}/{commit[2:]}"))
