"""Checks, which we run ourselves, and the fix rounds that follow a failure."""

import os
import signal

import pytest

import outrider
from outrider.core.output_excerpts import CommandOutput
from outrider.testing import delete, edit, fail, hang, push, say, shell, usage
from tests.runtime_fixtures import RIGS, cloud_prompts
from tests.support import ORIGIN, cli, cli_json, files, git, is_alive, until

pytestmark = pytest.mark.usefixtures("repo")
CHECK = "grep -q good answer || { echo 'AssertionError: not good'; exit 1; }"


@pytest.mark.parametrize("runtime", [name for name in RIGS if name != "cloud"])
def test_a_failure_goes_back_to_the_same_conversation(runtime, request, client):
    rig = RIGS[runtime](request)
    rig.play([edit("answer", "bad\n"), edit("other", "1\n")], [edit("answer", "good\n"), say("Fixed.")])
    run = client.start("Go", checks=["touch cache", CHECK], **rig.options)
    result = run.wait()
    assert result.checks == [{"command": "touch cache", "passed": True}, {"command": CHECK, "passed": True}]
    assert result.status == "completed"
    assert result.summary == "Fixed."
    assert result.fix_rounds == 1
    assert files(result) == [("answer", "A", 1, 0), ("other", "A", 1, 0)]
    assert "AssertionError: not good" in rig.prompts()[1]
    assert len(rig.prompts()) == 2
    outputs = [event.output for event in run.events(kind="tool_result") if event.id.startswith("check")]
    assert outputs == ["", "AssertionError: not good\n", "", ""]


@pytest.mark.parametrize(
    ("options", "prompts"), [((), 3), (("--fix-rounds", 0), 1), (("--fix-rounds", 1), 2)]
)
def test_rounds_are_bounded_and_a_failing_check_exits_5(agent, options, prompts):
    agent.play([shell("echo bad >> answer"), usage(10, 1)])
    result = cli_json("run", "Go", "--check", CHECK, *options, code=5)
    assert result["status"] == "completed"
    assert result["checks"][0]["passed"] is False
    assert len(agent.prompts()) == prompts
    assert result["usage"] == {"input_tokens": 10 * prompts, "output_tokens": prompts}
    assert "Check FAILED" in cli("wait", "Go", code=5).stdout
    assert "completed (checks not passed)" in cli("list").stdout


def test_a_round_that_changes_nothing_is_the_last(agent, client):
    agent.play([edit("answer", "bad\n")], [say("I cannot.")])
    result = client.run("Go", checks=[f"date +%N > log; {CHECK}"], fix_rounds=5)
    assert len(agent.prompts()) == 2
    assert result.checks[0].passed is False
    assert "changed nothing" in result.notes[0]


@pytest.mark.usefixtures("no_sandbox")
def test_a_check_has_a_time_limit_and_leaves_no_process(agent, client, repo):
    run = client.start("Go", checks=["sleep 60 & echo $! > pid; wait"], check_timeout_s=2, fix_rounds=0)
    assert run.wait().checks[0].passed is False
    assert "time limit of 2 s" in list(run.events(kind="tool_result"))[-1].output
    assert not is_alive(int((repo / "pid").read_text()))


@pytest.mark.usefixtures("no_sandbox")
def test_stopping_ends_a_check_and_no_result_is_claimed(agent, client, repo):
    run = client.start("Go", checks=["echo $$ > pid; sleep 60"])
    pid = int(until(lambda: (repo / "pid").exists() and (repo / "pid").read_text()))
    result = run.stop()
    assert result.status == "cancelled"
    assert result.checks[0].passed is None
    assert not is_alive(pid)


@pytest.mark.usefixtures("no_sandbox")
def test_a_daemon_killed_during_a_check_runs_it_again_and_not_the_agent(agent, client, repo):
    run = client.start("Go", checks=["true", "test -e pid || { echo $$ > pid; sleep 60; }"])
    pid = int(until(lambda: (repo / "pid").exists() and (repo / "pid").read_text()))
    os.kill(cli_json("daemon", "status")["pid"], signal.SIGKILL)
    assert [check.passed for check in run.wait().checks] == [True, True]
    assert agent.prompts() == ["Go"]
    assert not is_alive(pid)
    assert len(list(run.events(kind="tool_use"))) == 2


def test_editing_or_deleting_a_test_is_pointed_out(agent, client, repo):
    for name in ("test_calc.py", "calc.spec.ts", "contest.py"):
        (repo / name).write_text("1\n")
    agent.play(
        [
            delete("test_calc.py"),
            edit("calc.spec.ts", "2\n"),
            edit("contest.py", "2\n"),
            edit("test_new.py", "1\n"),
        ]
    )
    result = client.run("Go")
    assert result.tests_changed == ["calc.spec.ts", "test_calc.py"]
    assert "existing tests: calc.spec.ts, test_calc.py" in result.notes[0]


def test_a_repositorys_checks_need_trust_and_plan_runs_have_none(agent, client, repo):
    (repo / ".outrider").mkdir()
    (repo / ".outrider/config.toml").write_text('checks = ["touch ran"]')
    assert client.run("Plan", mode="plan").checks == []
    assert client.run("Own", checks=["true"]).checks[0].passed is True
    with pytest.raises(outrider.Untrusted, match=r"config\.toml"):
        client.run("Go")
    assert not (repo / "ran").exists()
    cli("trust")
    assert client.run("Go").checks[0].passed is True
    assert (repo / "ran").exists()
    (repo / ".outrider/config.toml").write_text('checks = ["touch other"]')
    with pytest.raises(outrider.Untrusted):
        client.run("Go")


def test_a_check_that_the_guard_refuses_is_not_said_to_have_failed(agent, home):
    rule = 'id = "no-touch"\naction = "block"\nreason = "No."\nsafe_way = "Ask."\nwrites = ["checked"]'
    (home / "outrider").mkdir(exist_ok=True)
    (home / "outrider/policy.toml").write_text(f"[[rule]]\n{rule}")
    done = cli("run", "Go", "--check", "touch checked", code=5)
    assert "Check REFUSED by the guard: touch checked" in done.stdout + done.stderr
    assert cli_json("status", "Go")["checks"] == [
        {"command": "touch checked", "passed": False, "refused": True}
    ]


@pytest.mark.parametrize(
    ("error", "transient"), [("RetriableError: lost", True), ("API key is invalid", False)]
)
def test_a_result_says_whether_its_failure_could_pass(agent, client, error, transient):
    agent.play([say("Starting."), fail(error)])
    result = client.run("Go")
    assert result.status == "failed"
    assert result.transient == transient


def test_a_check_with_a_secret_in_it_is_refused(agent, client):
    with pytest.raises(outrider.UsageError, match="holds a secret"):
        client.run("Go", checks=["TOKEN=ghp_" + "Ab1" * 12 + " make"])


@pytest.fixture
def remote(repo, service, tmp_path):
    """A bare repository in GitHub's place, with the VM's folder as its clone."""
    git(tmp_path, "clone", "-q", "--bare", repo, "remote.git")
    git(repo, "config", f"url.{tmp_path / 'remote.git'}.insteadOf", "git@github.com:example/calc.git")
    git(tmp_path, "clone", "-q", "remote.git", service.workspace)
    return [
        shell("git add -A && git commit -qm work && git push -q origin HEAD:refs/heads/cursor/x"),
        push("cursor/x"),
    ]


def test_a_cloud_run_is_checked_on_its_branch_and_can_be_applied(service, remote, client, repo):
    service.play([edit("answer", "bad\n"), *remote], [edit("answer", "good\n"), *remote])
    refs = git(repo, "for-each-ref")
    result = client.run("Go", runtime="cloud", checks=[CHECK])
    assert result.checks[0].passed is True
    assert result.branch == "cursor/x"
    assert len(cloud_prompts(service)) == 2
    assert git(repo, "status", "--porcelain") == ""
    assert git(repo, "worktree", "list").count("\n") == 1
    assert files(client.session("Go").apply()) == [("answer", "A", 1, 0)]
    assert (repo / "answer").read_text() == "good\n"
    assert git(repo, "for-each-ref") == refs
    with pytest.raises(outrider.Unsupported, match="ran at Cursor"):
        client.session("Go").undo()


def test_a_cloud_run_that_cannot_be_checked_does_not_pass(service):
    service.play([say("Done.")], [hang()])
    result = cli_json("run", "Go", "--runtime", "cloud", "--check", "true", code=5)
    assert result["checks"][0]["passed"] is None
    assert "pushed no branch" in result["notes"][0]
    assert (
        "need a checkout"
        in cli("run", "Go", "--runtime", "cloud", "--repo", ORIGIN, "--check", "true", code=1).stderr
    )


def test_the_excerpt_finds_a_failure_deep_in_the_noise():
    noise = b"tests/test_errors.py::test_error_message PASSED\n" * 60_000
    data = (
        noise + b"\x1b[31mE   assert 4 == 5\x1b[0m\r\nwhere 4 = f()\n" + noise + b"1 failed, 120000 passed\n"
    )
    output = CommandOutput(str)
    for start in [*range(0, len(data), 65536), len(data)]:
        output.feed(data[start : start + 65536])
    assert output.excerpt().startswith("E   assert 4 == 5\nwhere 4 = f()\n")
    assert output.excerpt().endswith("120000 passed\n")
    assert len(output.excerpt()) < 6000
    assert "characters left out" in output.head_and_tail()
    assert len(output.head_and_tail()) < 260_000


def test_a_formatter_among_the_checks_is_part_of_the_change_and_can_be_undone(agent, client, repo):
    agent.play([edit("a.txt", "x  =  1\n")])
    run = client.start("Go", checks=["echo 'x = 1' > a.txt"])
    assert "checks changed: a.txt" in run.wait().notes[0]
    assert "+x = 1" in run.diff()
    run.undo()
    assert not (repo / "a.txt").exists()


def test_a_fix_that_git_cannot_see_is_still_checked(agent, client, repo):
    (repo / ".gitignore").write_text(".env\n")
    agent.play([say("Done.")], [shell("touch .env")])
    assert client.run("Go", checks=["test -e .env"]).checks[0].passed


def test_results_of_an_earlier_round_are_not_shown_as_the_last(agent, client):
    agent.play([edit("answer", "bad\n")], [edit("answer", "worse\n"), hang()])
    run = client.start("Go", checks=["grep -q bad answer", CHECK])
    until(lambda: len(agent.prompts()) == 2)
    assert [check.passed for check in run.stop().checks] == [None, None]


def test_a_checked_cloud_run_has_its_files_from_git_and_unpushed_edits_do_not_pass(service, remote, client):
    service.play([shell("echo good > answer"), *remote], [edit("unpushed", "1\n"), remote[1]])
    session = client.create_session(runtime="cloud", checks=[CHECK])
    first = session.send("Go").wait()
    assert files(first) == [("answer", "A", 1, 0)]
    assert first.files_from == "git"
    assert "+good" in session.diff()
    second = session.send("More").wait()
    assert second.checks[0].passed is None
    assert "does not hold the edits" in second.notes[0]
