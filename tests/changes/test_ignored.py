"""Files that git ignores, and those of nested repositories."""

import json
import stat
from pathlib import Path

import pytest

import outrider
from outrider.core import limits
from outrider.testing import edit, shell
from tests.support import cli, cli_json, files, found_under, git
from tests.trees import commit, nest, state, write

PRIVATE = "a line that is in no commit, and is long enough to tell\n"


@pytest.fixture(autouse=True)
def _ignoring(repo):
    commit(repo, **{".gitignore": "local_*\n*.db\nlib/\nnode_modules/\n__pycache__/\n"})


def test_an_ignored_file_that_the_agent_overwrote_is_reported_and_comes_back(repo, run):
    write(repo, {"local_settings.py": PRIVATE})
    session = run(edit("local_settings.py", "DEBUG = True\n"))
    assert session.status().ignored_files == ["local_settings.py"]
    assert session.status().files == []
    assert "No file changed" not in cli("status", "Go").stdout
    session.undo()
    assert (repo / "local_settings.py").read_text() == PRIVATE
    session.undo()
    assert (repo / "local_settings.py").read_text() == "DEBUG = True\n"


@pytest.mark.parametrize(
    "script",
    [
        "mv local.db local.db.bak",
        "cp local.db copy.txt; : > local.db",
        "rm -r local.db lib",
        "mv lib elsewhere",
        ": > .gitignore; echo more >> local.db; git add -A; git commit -qm All",
    ],
)
def test_what_a_script_did_to_ignored_files_is_undone_and_never_shown(repo, run, home, script):
    write(repo, {"local.db": PRIVATE, "lib/deep/mine.py": PRIVATE + "2\n"})
    (repo / "local.db").chmod(0o600)
    before = state(repo)
    session = run(shell(script))
    assert session.status().ignored_files
    assert PRIVATE.strip() not in session.diff() + session.diff(all=True) + json.dumps(list(session.events()))
    with pytest.raises(outrider.NeedsConfirmation):
        session.undo()
    session.undo(all=True)
    assert state(repo) == before
    assert stat.S_IMODE((repo / "local.db").stat().st_mode) == 0o600
    assert found_under(home / "outrider", PRIVATE.strip()) == []


def test_dependencies_and_caches_are_neither_reported_nor_undone(repo, run):
    write(repo, {"node_modules/a/index.js": "1\n"})
    session = run(
        shell("echo 2 > node_modules/a/index.js; mkdir -p lib/__pycache__; : > lib/__pycache__/a.pyc")
    )
    assert session.status().ignored_files == []
    assert session.undo(all=True).files == []


def test_a_file_past_the_limit_is_named_and_left_alone(repo, run):
    for name, size in (("fits.db", limits.IGNORED_FILE_BYTES), ("large.db", limits.IGNORED_FILE_BYTES + 1)):
        with open(repo / name, "wb") as file:
            file.truncate(size)
    session = run(shell("echo 1 > fits.db; echo 1 > large.db"))
    result = session.status()
    assert result.ignored_files == ["fits.db", "large.db"]
    assert [note for note in result.notes if "large.db" in note and "100 MiB" in note]
    assert "large.db" in " ".join(session.undo(all=True).notes)
    assert (repo / "fits.db").stat().st_size == limits.IGNORED_FILE_BYTES
    assert (repo / "large.db").read_text() == "1\n"


def test_a_conflict_in_an_ignored_file_shows_none_of_its_lines(repo, run):
    write(repo, {"local_settings.py": PRIVATE})
    run(edit("local_settings.py", "agent\n"))
    write(repo, {"local_settings.py": "mine\n"})
    said = cli("undo", "Go", code=1).stderr
    assert "local_settings.py: both sides changed" in said
    assert PRIVATE.strip() not in said


def test_a_file_that_a_program_is_writing_is_not_replaced_under_it(repo, run):
    write(repo, {"local_log": "1\n"})
    session = run(shell("echo 2 >> local_log"))
    with open(repo / "local_log", "a"), pytest.raises(outrider.Conflict, match="open for writing"):
        session.undo(all=True)


def test_a_new_file_in_a_folder_that_only_my_tree_ignores_is_applied(repo, run):
    write(repo, {"lib/mine.py": "mine\n"})
    session = run(edit(".gitignore", "lib/mine.py\n"), edit("lib/util.py", "util\n"), worktree=True)
    assert [path for path, *_ in files(session.apply())] == [".gitignore", "lib/util.py"]
    assert (repo / "lib/util.py").read_text() == "util\n"
    assert (repo / "lib/mine.py").read_text() == "mine\n"
    session.rm()


def test_a_new_file_in_a_folder_that_the_agent_stops_ignoring_is_listed(repo, run):
    write(repo, {"lib/mine.py": PRIVATE})
    session = run(edit(".gitignore", ""), edit("lib/util.py", "util\n"))
    assert [path for path, *_ in files(session.status())] == [".gitignore", "lib/util.py"]


def test_a_new_file_under_my_nested_repository_is_applied(repo, run):
    nest(repo, "tool", **{"main.py": "mine\n"})
    session = run(edit("tool/util.py", "util\n"), worktree=True)
    session.apply()
    assert (repo / "tool/util.py").read_text() == "util\n"
    session.rm()


def test_an_edit_in_a_nested_repository_is_named_and_undone(repo, run):
    nest(repo, "tool", **{"main.py": "committed\n"})
    write(repo, {"tool/main.py": "mine\n"})
    session = run(edit("tool/main.py", "agent\n"))
    assert "tool/main.py" in " ".join(session.status().notes)
    session.undo()
    assert (repo / "tool/main.py").read_text() == "mine\n"


def test_an_ignored_file_of_a_worktree_is_applied_only_when_asked_and_never_committed(repo, run):
    session = run(edit("local_notes", PRIVATE), edit("a.py", "1\n"), worktree=True)
    assert "--ignored" in " ".join(session.apply().notes)
    assert not (repo / "local_notes").exists()
    assert "local_notes" in cli("rm", "Go", code=1).stderr
    assert files(cli_json("apply", "Go", "--ignored", "--commit")) == [("local_notes", "A", 1, 0)]
    assert git(repo, "show", "--name-only", "--format=").split() == ["a.py"]
    tree = Path(session.status().worktree)
    cli("rm", "Go")
    assert not tree.exists()


@pytest.mark.parametrize("script", ["cp local.db copy", ": > .gitignore; echo 1 >> local.db"])
def test_ignored_content_that_git_has_come_to_see_is_not_committed(repo, run, script):
    write(repo, {"local.db": PRIVATE})
    session = run(shell(script), edit("a.py", "1\n"), worktree=True, worktree_copy=["local.db"])
    session.apply(ignored=True, commit=True)
    assert PRIVATE not in git(repo, "show")


@pytest.mark.parametrize(
    ("first", "second"), [("cp local.db copy", "rm copy"), (": > .gitignore", "echo 1 >> local.db")]
)
def test_ignored_content_stays_out_of_later_runs_diffs(repo, run, again, first, second):
    write(repo, {"local.db": PRIVATE})
    session = run(shell(first))
    again(session, edit("a.py", "1\n"))
    assert again(session, shell(second)).ignored_files
    assert PRIVATE not in session.diff() + session.diff(all=True)


def test_of_a_nested_repository_only_committed_content_is_shown_when_copied(repo, run):
    nest(repo, "tool", **{"main.py": "committed, and long enough to be told from others\n"})
    write(repo, {"tool/uncommitted": PRIVATE})
    session = run(shell("cp tool/main.py tool/uncommitted ."))
    assert [path for path, *_ in files(session.status())] == ["main.py"]


def test_replace_mine_restores_a_file_that_i_have_edited_since_and_keeps_my_version(repo, run):
    write(repo, {"local_settings.py": PRIVATE})
    run(edit("local_settings.py", "agent\n"))
    write(repo, {"local_settings.py": "mine\n"})
    assert "--replace-mine" in cli("undo", "Go", code=1).stderr
    cli("undo", "Go", "--replace-mine")
    assert (repo / "local_settings.py").read_text() == PRIVATE
    cli("undo", "Go")
    assert (repo / "local_settings.py").read_text() == "mine\n"


def test_a_renamed_file_that_is_past_the_limit_is_not_deleted(repo, run):
    with open(repo / "large.db", "wb") as file:
        file.truncate(limits.IGNORED_FILE_BYTES + 1)
    session = run(shell("mv large.db large.db.bak"))
    assert session.status().ignored_files == ["large.db", "large.db.bak"]
    session.undo(all=True)
    assert (repo / "large.db.bak").exists()
