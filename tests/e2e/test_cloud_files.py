"""Where a cloud run's branch can be fetched, git says what the run changed."""

import time

import pytest

from outrider.testing import edit, hang, push, say, shell
from tests.support import CALC, ORIGIN, cli, files, git, said, until

PUSH = [
    shell("git add -A && git commit -qm work --allow-empty && git push -q origin HEAD:refs/heads/cursor/x"),
    push("cursor/x"),
]
EDIT_AND_REVERT = [edit("calc.py", CALC + "# tried\n"), shell("git checkout calc.py")]


@pytest.fixture(autouse=True)
def remote(repo, service, tmp_path, configure):
    """A bare repository in the forge's place, with the VM's folder as its clone."""
    configure('runtime = "cloud"')
    remote = tmp_path / "remote.git"
    git(tmp_path, "clone", "-q", "--bare", repo, remote)
    git(tmp_path, "clone", "-q", remote, service.workspace)
    for address in ("git@github.com:example/calc.git", ORIGIN):
        git(repo, "config", "--global", "--add", f"url.{remote}.insteadOf", address)
    return remote


@pytest.mark.parametrize("options", [{}, {"checks": ["test -e made"]}, {"repo": ORIGIN}], ids=str)
def test_a_reverted_edit_is_not_listed_and_a_shell_change_is(service, client, repo, options):
    service.play([*EDIT_AND_REVERT, shell("echo 1 > made"), *PUSH])
    refs = git(repo, "for-each-ref")
    run = client.start("Go", **options)
    result = run.wait()

    assert files(result) == [("made", "A", 1, 0)]
    assert result.files_from == "git"
    for check in result.checks:
        assert check.passed
    assert "+++ b/made" in run.diff()
    assert "calc.py" not in run.diff()
    assert git(repo, "for-each-ref") == refs


def test_edits_that_the_branch_lacks_are_named_in_a_note(service, client):
    service.play([*EDIT_AND_REVERT, *PUSH, edit("unpushed", "1\n")])
    result = client.run("Go")
    assert files(result) == []
    assert result.files_from == "git"
    assert "calc.py, unpushed" in result.notes[-1]


def test_each_run_lists_its_own_change_and_the_session_all(service, client):
    service.play([shell("echo 1 > first"), *PUSH], [shell("echo 2 > second"), *PUSH])
    session = client.create_session()
    session.send("One").wait()
    assert files(session.send("Two").wait()) == [("second", "A", 1, 0)]
    assert files(session.changes(all=True)) == [("first", "A", 1, 0), ("second", "A", 1, 0)]


def test_what_a_person_pushed_between_runs_is_not_the_agents(service, client, remote, tmp_path):
    pull = shell("git pull -q --ff-only origin cursor/x")
    service.play([shell("echo 1 > first"), *PUSH], [pull, shell("echo 2 > second"), *PUSH])
    session = client.create_session()
    session.send("One").wait()
    git(tmp_path, "clone", "-q", "--branch", "cursor/x", remote, "theirs")
    git(tmp_path / "theirs", "rm", "-q", "calc.py")
    git(tmp_path / "theirs", "commit", "-qm", "Drop calc")
    git(tmp_path / "theirs", "push", "-q")
    assert files(session.send("Two").wait()) == [("second", "A", 1, 0)]


def test_a_run_after_one_that_could_not_be_fetched_is_exact(service, client, remote, tmp_path):
    away = tmp_path / "away.git"
    service.play(
        [shell("echo 1 > first"), *PUSH, shell(f"mv {remote} {away}")], [shell("echo 2 > second"), *PUSH]
    )
    session = client.create_session()
    assert session.send("One").wait().files_from == "edits"
    away.rename(remote)
    assert files(session.send("Two").wait()) == [("second", "A", 1, 0)]
    assert files(session.changes(all=True)) == [("first", "A", 1, 0), ("second", "A", 1, 0)]


def test_a_session_made_from_an_address_is_applied_in_a_checkout_of_it(service, client, repo):
    service.play([shell("echo 1 > made"), *PUSH])
    client.run("Go", repo=ORIGIN)
    cli("apply", "Go")
    assert (repo / "made").read_text() == "1\n"
    assert "+++ b/made" in cli("diff", "Go", "--all").stdout


def test_a_stopped_run_lists_what_it_had_pushed(service, client):
    service.play([shell("echo 1 > made"), *PUSH, say("Pushed."), hang()])
    run = client.start("Go")
    until(lambda: said(client.session("Go").events()))
    assert files(run.stop()) == [("made", "A", 1, 0)]


def test_a_push_to_the_starting_branch_is_not_taken_for_no_change(service, client):
    service.play([edit("made", "1\n"), shell("git add . && git commit -qm x && git push -q"), push("main")])
    result = client.run("Go")
    assert files(result) == [("made", "A", 1, 0)]
    assert result.files_from == "edits"


def test_a_branch_that_cannot_be_fetched_leaves_the_edits_and_says_so(service, client):
    service.play([edit("made", "1\n"), push("cursor/never-pushed")])
    result = client.run("Go")
    assert result.status == "completed"
    assert files(result) == [("made", "A", 1, 0)]
    assert result.files_from == "edits"
    assert "cursor/never-pushed cannot be fetched" in result.notes[-1]


def test_a_remote_that_hangs_does_not_hold_up_a_stop(service, client, repo):
    git(repo, "config", "remote.origin.uploadpack", "sleep 600 #")
    service.play([edit("made", "1\n"), *PUSH, say("Pushed."), hang()])
    run = client.start("Go")
    until(lambda: said(client.session("Go").events()))
    began = time.monotonic()
    result = run.stop()
    assert time.monotonic() - began < 20
    assert result.status == "cancelled"
    assert "no answer in 3 s" in result.notes[-1]
