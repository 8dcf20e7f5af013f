"""Filters and line endings: what git stores is not what is on the disk."""

import shutil

import pytest

import outrider
from outrider.testing import delete, edit, shell
from tests.support import cli, files, git
from tests.trees import LINES, commit, sh, state, strip_outputs, write

NOTEBOOK = "x = 1\nout: an hour of work\ny = 2\nout: another\n"


@pytest.fixture
def notebook(repo):
    strip_outputs(repo)
    commit(repo, **{"a.nb": NOTEBOOK})
    return repo / "a.nb"


@pytest.mark.parametrize(
    "step",
    [edit("a.nb", "x = 2\n"), delete("a.nb"), shell("sed -i.bak /^out/d a.nb; rm a.nb.bak")],
    ids=["rewritten", "deleted", "only stripped"],
)
def test_undo_brings_back_what_a_filter_strips(notebook, run, step):
    run(step).undo(all=True)
    assert notebook.read_text() == NOTEBOOK


def test_undo_keeps_an_output_that_was_made_since(notebook, run):
    session = run(edit("a.nb", NOTEBOOK.replace("x = 1", "x = 2")))
    notebook.write_text(notebook.read_text().replace("an hour", "a day"))
    session.undo()
    assert notebook.read_text() == NOTEBOOK.replace("an hour", "a day")


def test_a_diff_shows_what_git_stores(notebook, run):
    session = run(edit("a.nb", "x = 2\nout: new\ny = 2\n"))
    assert files(session.status()) == [("a.nb", "M", 1, 1)]
    assert "out:" not in session.diff()


@pytest.mark.parametrize(
    ("agents", "merged"),
    [
        ("x = 5\ny = 2\n", NOTEBOOK.replace("x = 1", "x = 5")),
        ("x = 1\ny = 2\nz = 3\nout: the agent's\n", NOTEBOOK + "z = 3\nout: the agent's\n"),
    ],
)
def test_apply_keeps_both_sides_outputs(notebook, run, agents, merged):
    session = run(edit("a.nb", agents), worktree=True)
    session.apply(commit=True)
    assert notebook.read_text() == merged
    session.unapply()
    assert notebook.read_text() == NOTEBOOK


def test_apply_deletes_no_file_that_holds_more_than_git_stores(notebook, run):
    with pytest.raises(outrider.Conflict):
        run(delete("a.nb"), worktree=True).apply()
    assert notebook.read_text() == NOTEBOOK


@pytest.mark.parametrize("rule", ["git config core.autocrlf input", "echo '* text=auto' > .gitattributes"])
def test_a_committed_file_comes_back_with_its_own_mixed_line_endings(repo, run, rule):
    sh(repo, rule)
    commit(repo, **{"a.txt": "one\r\ntwo\nthree\r\n"})
    before = state(repo)
    run(delete("a.txt")).undo()
    assert state(repo) == before


@pytest.mark.parametrize("autocrlf", ["true", "input"])
def test_apply_keeps_my_line_endings_where_git_takes_both_for_the_same(repo, run, autocrlf):
    git(repo, "config", "core.autocrlf", autocrlf)
    commit(repo, **{"a.txt": LINES.replace("\n", "\r\n"), "b.txt": "b\r\n"})
    session = run(edit("a.txt", LINES + "more\n"), delete("b.txt"), worktree=True)
    session.apply()
    assert (repo / "a.txt").read_bytes() == (LINES + "more\n").replace("\n", "\r\n").encode()
    assert not (repo / "b.txt").exists()
    session.rm()


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_a_file_comes_back_after_lfs_has_pruned_it(repo, run):
    sh(repo, "git lfs install --local; git lfs track '*.bin'")
    commit(repo, **{"kept.bin": "committed\n"})
    write(repo, {"new.bin": "uncommitted\n"})
    before = state(repo)
    run(shell("echo 1 > kept.bin; echo 2 > new.bin"))
    shutil.rmtree(repo / ".git/lfs/objects")
    cli("undo", "Go", "--all")
    assert state(repo) == before
