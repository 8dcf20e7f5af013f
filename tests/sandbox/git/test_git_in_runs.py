"""Git in whole runs, through the installed command."""

import os
import signal
from pathlib import Path

from outrider.testing import edit, hang, say, shell, wait_for
from tests.support import cli, cli_json, files, git, until

COMMIT = [edit("new.py", "A = 1\n"), shell("git add -A && git commit -qm New")]
SANDBOXED = ("run", "Work", "--sandbox", "files")


def subjects(folder):
    return git(folder, "log", "--format=%s").splitlines()


def start_and_commit(agent, repo, *then):
    """Start a run, and return its session once it has committed."""
    agent.play([*COMMIT, shell("touch committed"), *then])
    session = cli_json(*SANDBOXED, "--detach")["session"]
    until((repo / "committed").exists)
    return session


def test_a_run_in_a_subfolder_commits_and_its_check_sees_that(repo, agent):
    (repo / "sub").mkdir()
    agent.play([*COMMIT, say("Done.")])
    check = "git log -1 --format=%s | grep -x New"
    result = cli_json(*SANDBOXED, "--runtime", "acp", "--check", check, cwd=repo / "sub")
    assert result["checks"][0]["passed"]
    assert files(result) == [("sub/new.py", "A", 1, 0)]
    assert git(repo, "show", "--format=%s", "--name-only").split() == ["New", "sub/new.py"]
    assert git(repo, "status", "--short") == ""


def test_a_worktrees_follow_up_builds_on_its_commit_and_apply_takes_both(repo, agent):
    second = [edit("more.py", "B = 2\n"), shell("git add -A && git commit -q --amend -m Both"), say("Done.")]
    agent.play([*COMMIT, say("Done.")], second)
    session = cli_json(*SANDBOXED, "--worktree")["session"]
    result = cli_json("send", session, "More")
    assert subjects(result["worktree"]) == ["Both", "Start"]
    assert subjects(repo) == ["Start"]
    assert cli("rm", session, code=None).returncode != 0
    cli("apply", session, "--all")
    assert git(repo, "status", "--short") == "?? more.py\n?? new.py\n"
    cli("rm", session)


def test_an_ignored_file_that_was_committed_is_part_of_the_change(repo, agent):
    (repo / ".git/info/exclude").write_text("dist/\n")
    agent.play([edit("dist/app.js", "a\n"), shell("git add -f dist && git commit -qm Built"), say("Done.")])
    assert files(cli_json(*SANDBOXED)) == [("dist/app.js", "A", 1, 0)]


def test_a_live_diff_shows_what_was_committed_and_stop_brings_it_in(repo, agent):
    session = start_and_commit(agent, repo, hang())
    assert "+A = 1" in cli("diff", session).stdout
    assert subjects(repo) == ["Start"]
    cli("stop", session)
    assert subjects(repo) == ["New", "Start"]


def test_a_later_daemon_brings_the_commit_in(repo, agent):
    session = start_and_commit(agent, repo, wait_for(repo / "go"), say("Done."))
    os.kill(cli_json("daemon", "status")["pid"], signal.SIGKILL)
    (repo / "go").touch()
    cli("wait", session)
    assert subjects(repo) == ["New", "Start"]


def test_the_result_says_where_the_commits_are_if_the_user_committed_too(repo, agent):
    session = start_and_commit(agent, repo, wait_for(repo / "go"), say("Done."))
    git(repo, "commit", "-q", "--allow-empty", "-m", "Mine")
    (repo / "go").touch()
    notes = cli_json("wait", session)["notes"]
    assert len([note for note in notes if "git branch NAME refs/outrider/kept/" in note]) == 1
    assert subjects(repo) == ["Mine", "Start"]


def test_the_guard_knows_that_the_agents_branch_is_merged(repo, agent):
    branch = "git switch -qc topic && git commit -q --allow-empty -m Topic && git switch -q main && git merge -q topic"
    agent.play([shell(branch), shell("git branch -D topic"), say("Done.")])
    cli(*SANDBOXED)
    assert git(repo, "branch") == "* main\n"
    assert subjects(repo) == ["Topic", "Start"]


def test_what_set_up_commits_is_in_the_worktree_before_the_agent_starts(repo, agent, home):
    (home / "outrider").mkdir(exist_ok=True)
    (home / "outrider/config.toml").write_text('setup = ["git commit -q --allow-empty -m Prepared"]\n')
    agent.play([shell("touch begun"), hang()])
    session = cli_json(*SANDBOXED, "--worktree", "--detach")["session"]
    worktree = Path(cli_json("status", session)["worktree"])
    until((worktree / "begun").exists)
    assert subjects(worktree) == ["Prepared", "Start"]
    cli("stop", session)


def test_one_command_commits(repo):
    cli("sandbox", "run", "--", "git", "commit", "--allow-empty", "-m", "New")
    assert subjects(repo) == ["New", "Start"]
