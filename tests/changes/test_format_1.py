"""Sessions that version 0.2.0 really wrote, with their snapshots and worktrees, after an upgrade in place."""

import json
import os
import subprocess
import sys

import pytest

from outrider.testing import edit, shell
from tests.support import CALC, cli, cli_json, files
from tests.trees import LINES, commit, state, strip_outputs, write
from tests.upgrade.installation import LAUNCH

FIXED = LINES.replace("line 2\n", "the fix\n")


@pytest.fixture
def old(released, repo, agent):
    """Run a command of that version, with these steps for its agent."""
    commit(repo, lines=LINES, **{".gitignore": "*.local\n"})

    def run(*args, steps=()):
        agent.play(list(steps))
        env = os.environ | {"PYTHONPATH": str(released)}
        return json.loads(subprocess.check_output([sys.executable, "-c", LAUNCH, *args, "--json"], env=env))

    return run


def test_a_run_is_shown_undone_and_continued(old, repo, agent, home):
    strip_outputs(repo)
    commit(repo, **{"a.nb": "x = 1\n\ny = 2\nout: mine\n"})
    write(repo, {"untracked": "mine\n"})
    before = state(repo)
    steps = [edit("lines", FIXED), edit("a.nb", "x = 5\n\ny = 2\nout: mine\n"), shell("rm untracked")]
    patch = old("diff", old("run", "Go", "--unguarded", steps=steps)["run"])["diff"]
    assert not (home / "outrider/contents").exists()
    assert cli("diff", "Go").stdout == patch
    cli("undo", "Go", "--all")
    assert state(repo) == before
    cli("undo", "Go")
    agent.play([edit("notes.local", "1\n"), edit("calc.py", "")])
    assert cli_json("send", "Go", "More")["ignored_files"] == ["notes.local"]
    cli("gc", "--yes")
    cli("undo", "Go", "--all-runs", "--all")
    assert state(repo) == before
    cli("rm", "Go")
    assert os.listdir(home / "outrider/sessions") == []


def test_an_undone_run_is_brought_back(old, repo):
    old("run", "Go", "--unguarded", steps=[edit("lines", FIXED)])
    old("undo", "Go")
    assert cli_json("undo", "Go")["action"] == "redone"
    assert (repo / "lines").read_text() == FIXED


def test_a_worktree_goes_on_from_its_last_apply_and_keeps_its_ignored_work(old, repo):
    write(repo, {"calc.py": CALC + "# mine\n", "mine.local": "mine\n"})
    old("run", "Go", "--unguarded", "--worktree", steps=[edit("lines", FIXED)])
    old("apply", "Go")
    write(repo, {"lines": FIXED.replace("the fix", "my fix")})
    old("send", "Go", "More", steps=[edit("new", "1\n"), edit("notes.local", "1\n")])
    assert "no copy" in cli("unapply", "Go", code=1).stderr
    assert files(cli_json("apply", "Go")) == [("new", "A", 1, 0)]
    assert "notes.local" in cli("rm", "Go", code=1).stderr
    assert files(cli_json("apply", "Go", "--ignored")) == [("notes.local", "A", 1, 0)]
    cli("rm", "Go")
