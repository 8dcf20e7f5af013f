"""`apply --commit` makes a commit, or fails."""

from pathlib import Path

from outrider.testing import edit, say, shell
from tests.support import CALC, cli, cli_json, git
from tests.trees import commit, sh, strip_outputs


def committed(repo):
    return git(repo, "show", "--name-only", "--format=%s").split()


def test_it_is_repeated_after_a_hook_refused(repo, run):
    run(edit("new.py", "1\n"), edit("calc.py", CALC + "# more\n"), worktree=True)
    hook = repo / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    for _ in range(2):
        assert "did not commit" in cli("apply", "Go", "--commit", code=1).stderr
    hook.unlink()
    made = cli_json("apply", "Go", "--commit")["commit"]
    assert committed(repo) == ["Go", "calc.py", "new.py"]
    assert cli_json("apply", "Go", "--commit")["commit"] == made
    assert git(repo, "rev-parse", "HEAD").strip() == made


def test_it_commits_what_keep_mine_applied(repo, run):
    run(edit("new.py", "1\n"), edit("calc.py", CALC.replace("a + b", "agent")), worktree=True)
    commit(repo, **{"calc.py": CALC.replace("a + b", "mine")})
    cli("apply", "Go", "--keep-mine")
    cli("apply", "Go", "--commit")
    assert committed(repo) == ["Go", "new.py"]


def test_it_fails_when_keep_mine_left_nothing(repo, run):
    run(edit("calc.py", CALC.replace("a + b", "agent")), worktree=True)
    commit(repo, **{"calc.py": CALC.replace("a + b", "mine")})
    assert "No commit was made" in cli("apply", "Go", "--keep-mine", "--commit", code=1).stderr


def test_it_takes_in_no_edit_of_mine_from_before_or_after_an_apply(repo, run):
    run(edit("new.py", "1\n"), edit("calc.py", "# top\n" + CALC), worktree=True)
    (repo / "calc.py").write_text(CALC + "# mine\n")
    cli("apply", "Go")
    (repo / "new.py").write_text("1\nmine\n")
    assert "your own edits to calc.py, new.py" in cli("apply", "Go", "--commit", code=1).stderr


def test_it_fails_when_i_have_thrown_the_applied_change_away(repo, run):
    run(edit("new.py", "1\n"), worktree=True).apply()
    (repo / "new.py").unlink()
    assert "No commit was made" in cli("apply", "Go", "--commit", code=1).stderr


def test_it_gives_the_commit_that_i_made_of_the_applied_change(repo, run):
    run(edit("new.py", "1\n"), worktree=True).apply()
    commit(repo)
    assert cli_json("apply", "Go", "--commit")["commit"] == git(repo, "rev-parse", "HEAD").strip()


def test_failed_checks_need_force(repo, agent, run):
    session = run(edit("new.py", "1\n"), worktree=True, checks=["false"], fix_rounds=0)
    agent.play([say("A plan.")])
    session.send("Explain", mode="plan").wait()
    assert "--force" in cli("apply", "Go", "--commit", code=1).stderr
    assert not (repo / "new.py").exists()
    assert "did not pass" in cli("apply", "Go", "--commit", "--force").stderr
    assert committed(repo) == ["Go", "new.py"]


def test_it_fails_when_i_have_reset_its_commit_away(repo, run):
    run(edit("new.py", "1\n"), worktree=True).apply(commit=True)
    git(repo, "reset", "-q", "--hard", "HEAD~")
    assert "No commit was made" in cli("apply", "Go", "--commit", code=1).stderr
    cli("apply", "Go", "--commit", "--all")
    assert committed(repo) == ["Go", "new.py"]


def test_it_commits_a_file_that_became_a_folder_and_the_reverse(repo, run):
    commit(repo, **{"dir/a": "1\n", "file": "2\n"})
    run(shell("rm -r dir file; echo 3 > dir; mkdir file; echo 4 > file/b"), worktree=True).apply(commit=True)
    assert committed(repo) == ["Go", "dir", "dir/a", "file", "file/b"]
    assert git(repo, "status", "--porcelain") == ""


def test_a_repeat_commits_what_a_refusing_hook_mended(repo, run):
    run(edit("new.py", "1 \n"), worktree=True)
    hook = repo / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\ngrep -q ' $' new.py || exit 0\necho 1 > new.py; exit 1\n")
    hook.chmod(0o755)
    cli("apply", "Go", "--commit", code=1)
    cli("apply", "Go", "--commit")
    assert git(repo, "show", "HEAD:new.py") == "1\n"


def test_a_new_output_in_my_notebook_is_no_edit_of_mine(repo, run):
    strip_outputs(repo)
    commit(repo, **{"a.nb": "x = 1\n\ny = 2\n"})
    session = run(edit("a.nb", "x = 5\n\ny = 2\n"), worktree=True)
    (repo / "a.nb").write_text("x = 1\n\ny = 2\nout: 2\n")
    session.apply(commit=True)
    assert git(repo, "show", "HEAD:a.nb") == "x = 5\n\ny = 2\n"


def test_it_does_not_conclude_my_merge(repo, run):
    run(edit("new.py", "1\n"), worktree=True)
    sh(repo, "git switch -qc side; git commit -q --allow-empty -m Side; git switch -q main")
    git(repo, "merge", "--no-ff", "--no-commit", "side")
    assert "a merge is under way" in cli("apply", "Go", "--commit", code=1).stderr


def test_a_change_after_the_checks_passed_needs_force(repo, run, again):
    session = run(edit("new.py", "1\n"), worktree=True, checks=["date +%N > log"])
    again(session, edit("more.py", "1\n"))
    cli("apply", "Go", "--commit")
    Path(session.status().worktree, "new.py").write_text("broken\n")
    assert (
        "files changed after its checks had passed (new.py)" in cli("apply", "Go", "--commit", code=1).stderr
    )
