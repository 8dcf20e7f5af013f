"""Git commands that are judged by what the repository holds. The judged commands are only text."""

import subprocess

import pytest

from tests.guard.judging import rule_on, verdict_on
from tests.support import git

HELD = "git-discard-named"
REFUSED = "git-discard"
UNMERGED = "git-delete-branch"


def commit(repo, name, text):
    (repo / name).parent.mkdir(exist_ok=True)
    (repo / name).write_text(text)
    git(repo, "add", name)
    git(repo, "commit", "-qm", f"Write {name}")


@pytest.fixture
def edited(repo):
    """The user has changed docs/mine.md. calc.py is as committed."""
    commit(repo, "docs/mine.md", "Committed\n")
    (repo / "docs/mine.md").write_text("The user's edit\n")
    return repo


def test_restoring_is_stopped_only_where_it_could_lose_an_edit(edited):
    expected = {
        "git restore calc.py": "",
        "git checkout -- calc.py": "",
        "git checkout calc.py": "",
        "git checkout HEAD~1 -- calc.py": "",
        "git checkout HEAD calc.py": "",
        "git restore --staged --worktree calc.py": "",
        "git restore '*.py'": "",
        "timeout 5 bash -lc 'git restore calc.py'": "",
        "git status && cd docs && git restore ../calc.py && make": "",
        "git restore calc.py; git -C docs restore ../calc.py": "",
        "git restore docs/mine.md": HELD,
        "cd docs && git restore mine.md": HELD,
        "git restore calc.py docs/mine.md": HELD,
        "git restore --source=HEAD~1 docs/mine.md": HELD,
        "git restore docs": REFUSED,
        "git restore *s": REFUSED,
        "git checkout -- .": REFUSED,
        "git restore :/": REFUSED,
        "git checkout -f main": REFUSED,
        "git reset --hard": REFUSED,
        "git reset --hard origin/main": HELD,
    }
    assert {command: rule_on(command, edited) for command in expected} == expected


@pytest.mark.parametrize(
    "command",
    [
        "git stash pop && git restore calc.py",
        "mv docs/mine.md calc.py; git restore calc.py",
        "cat docs/mine.md > calc.py; git restore calc.py",
        "bash script.sh && git restore calc.py",
        "./script && git checkout -- calc.py",
        "later() { git restore calc.py; }",
        "GIT_WORK_TREE=../other git restore calc.py",
        "git --work-tree=../other restore calc.py",
        'git restore calc.py "$MORE"',
        "git restore calc.py --pathspec-from-file=list",
        "git restore missing.py",
        "ssh host git restore calc.py",
    ],
)
def test_restoring_is_stopped_where_the_state_cannot_be_known(repo, command):
    assert verdict_on(command, repo).stops


def test_a_deleted_or_only_touched_file_loses_nothing(edited):
    (edited / "docs/mine.md").unlink()
    (edited / "calc.py").write_bytes((edited / "calc.py").read_bytes().replace(b"\n", b"\r\n"))
    assert rule_on("git restore .", edited) == ""


def test_an_edit_that_the_stash_has_is_not_lost(edited):
    git(edited, "stash")
    git(edited, "stash", "apply")
    assert rule_on("git checkout docs/mine.md && git stash pop", edited) == ""


def test_a_staged_edit_is_lost_only_if_the_index_is_restored_too(edited):
    git(edited, "add", ".")
    (edited / "docs/mine.md").write_text("Committed\n")
    assert rule_on("git restore docs/mine.md", edited) == ""
    assert rule_on("git restore -SW docs/mine.md", edited) == HELD
    assert rule_on("git checkout HEAD -- docs/mine.md", edited) == HELD


def test_an_untracked_file_is_not_overwritten_from_another_commit(edited):
    git(edited, "rm", "-q", "--cached", "docs/mine.md")
    git(edited, "commit", "-qm", "Stop tracking")
    assert rule_on("git checkout HEAD~1 -- docs/mine.md", edited) == HELD


def test_an_edit_that_git_overlooks_still_counts(edited):
    git(edited, "update-index", "--assume-unchanged", "docs/mine.md")
    assert rule_on("git restore docs/mine.md", edited) == HELD


def test_what_a_clean_filter_strips_still_counts(repo):
    git(repo, "config", "filter.strip.clean", "sed /output/d")
    commit(repo, ".gitattributes", "*.nb filter=strip\n")
    commit(repo, "a.nb", "code\n")
    (repo / "a.nb").write_text("code\noutput\n")
    assert rule_on("git restore a.nb", repo) == HELD


def test_a_change_of_mode_counts(repo):
    (repo / "calc.py").chmod(0o755)
    assert rule_on("git restore calc.py", repo) == HELD


def test_restoring_a_guarded_file_is_judged_as_a_write(repo):
    commit(repo, ".cursor/hooks.json", "old\n")
    commit(repo, ".cursor/hooks.json", "new\n")
    assert rule_on("git checkout HEAD~1 -- .cursor/hooks.json", repo) == "guard-files"


def test_an_ordinary_call_starts_no_program(edited, monkeypatch):
    (edited / ".env").write_text("API_KEY=abc123abc123\n")
    monkeypatch.setattr(subprocess, "Popen", None)
    assert rule_on("git status && git checkout main && grep -rn 'def add' . > ../outrider.log", edited) == ""


@pytest.fixture
def branches(repo):
    for name in ("merged", "squashed", "open"):
        git(repo, "switch", "-qc", name, "main")
        commit(repo, f"{name}.txt", "One\n")
        commit(repo, f"{name}.txt", "Two\n")
    git(repo, "branch", "twin", "open")
    git(repo, "switch", "-q", "main")
    git(repo, "merge", "-q", "merged")
    git(repo, "merge", "-q", "--squash", "squashed")
    git(repo, "commit", "-qm", "Squash")
    commit(repo, "squashed.txt", "Three\n")
    return repo


def test_a_branch_may_be_deleted_once_it_is_merged(branches):
    expected = {
        "git branch -D merged": "",
        "git branch -D squashed merged": "",
        "git checkout main && git pull && git fetch --prune && git branch -D merged": "",
        "git branch -D twin": "",
        "git branch -D twin open": UNMERGED,
        "git branch -D twin && git branch -D open": UNMERGED,
        "git branch -D missing": UNMERGED,
        "git switch merged && git commit -am x && git switch main && git branch -D merged": UNMERGED,
        "git branch -m open merged2 && git branch -D merged": UNMERGED,
        "git branch -D main": "git-rewrite",
    }
    assert {command: rule_on(command, branches) for command in expected} == expected


def test_a_commit_after_the_squash_is_not_merged(branches):
    git(branches, "switch", "-q", "squashed")
    commit(branches, "squashed.txt", "Later\n")
    assert rule_on("git branch -D squashed", branches) == UNMERGED
