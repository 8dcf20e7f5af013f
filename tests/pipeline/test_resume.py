"""Resuming a trace after a limit, a kill, a lost reply or an upgrade."""

import hashlib
import json
import os
import shutil
import subprocess
from contextlib import suppress

import msgspec
import pytest

from outrider.client import daemon_control
from outrider.host.paths import Home
from outrider.testing import fail, hang, refused, say, wait_for
from tests.pipeline.scripts import FROM_TEXT, FROM_TICKET, IMPLEMENT, ISSUE, TIDY, of, pipeline
from tests.support import OUTRIDER, cli, cli_json, git, until

pytestmark = pytest.mark.usefixtures("checkout")

RESET = "RetriableError: [unavailable] read ECONNRESET"


def started(*words):
    return subprocess.Popen([OUTRIDER, "pipeline", *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def assert_one_of_each(forge, agent):
    assert len(forge.issues()) == 1
    assert len(forge.pulls()) == 1
    assert len(forge.branches()) == 2
    assert len(forge.issues()[0]["comments"]) == 2  # The spec, and the link.
    assert len(agent.runs()) == len(FROM_TEXT)


def test_a_kill_in_every_stage_costs_nothing_twice(forge, agent):
    agent.play(*FROM_TEXT)
    words = ["run", "Add subtract", "--yes"]
    stages = (
        "prepare",
        "triage",
        "create_issue_draft",
        "create_issue",
        "create_spec",
        "implement",
        "create_pr",
    )
    for number, stage in enumerate(stages):
        with started(*words) as command:
            next((line for line in command.stderr if line == f"{stage} ...\n".encode()), None)
            with suppress(subprocess.TimeoutExpired):
                command.wait(0.03 * number)
            command.kill()
        words = ["resume", "--yes"]
    assert pipeline(*words)["outcome"] == "done"
    assert_one_of_each(forge, agent)


def test_resume_joins_a_run_that_is_still_going_on_the_pinned_base(forge, agent, tmp_path):
    base = forge.branches()["main"]
    agent.play(*FROM_TEXT[:3], [wait_for(tmp_path / "go"), *IMPLEMENT], *FROM_TEXT[4:])
    with started("run", "Add subtract", "--yes") as command:
        until(lambda: len(agent.runs()) == 4)
        assert "Another command" in cli("pipeline", "resume", code=1).stderr
        command.kill()
    assert pipeline("report")["outcome"] == "interrupted"
    cli("daemon", "stop")
    forge.commit({"calc.py": "moved = 1\n"})
    with started("resume", "--yes") as command:
        assert b"implement ...\n" in iter(command.stderr.readline, b"")
        (tmp_path / "go").touch()
        command.communicate()
    report = pipeline("report")
    assert git(forge.remote, "rev-parse", f"{report['branch']}^").strip() == base
    assert_one_of_each(forge, agent)


def test_a_run_is_joined_even_if_to_start_it_again_would_be_refused(agent, home, tmp_path):
    agent.play([wait_for(tmp_path / "go"), *FROM_TEXT[0]])
    with started("stage", "triage", "Add") as command:
        until(agent.runs)
        command.kill()
    (path,) = home.glob("outrider/pipeline/*/state.json")
    state = json.loads(path.read_text())
    state["stages"]["triage"]["model"] = "\0"
    path.write_text(json.dumps(state))
    (tmp_path / "go").touch()
    assert of(pipeline("stage", "triage"), "triage")["outcome"] == "done"
    assert len(agent.runs()) == 1


def test_lost_replies_outages_and_a_push_that_left_nothing_end_in_one_of_each(forge, agent):
    agent.play(*FROM_TEXT)
    forge.fault("create_issue", lose_reply=True)
    forge.fault("create_pull", status=502, times=2)
    forge.fault("create_pull", lose_reply=True)
    forge.fault("create_comment", lose_reply=True)
    git(forge.remote, "update-ref", "refs/heads/outrider", "main")  # No branch can be made below it.
    assert pipeline("run", "Add subtract", "--yes", code=1)["branch"] is None
    assert forge.pulls() == []
    git(forge.remote, "update-ref", "-d", "refs/heads/outrider")
    assert of(pipeline("resume", "--yes", code=1), "create_pr")["outcome"] == "failed"
    assert pipeline("resume", "--yes")["outcome"] == "done"
    assert_one_of_each(forge, agent)


def test_any_machine_finds_the_open_pull_request_and_pays_for_no_second(forge, agent, tmp_path):
    agent.play(*FROM_TEXT)
    url = pipeline("run", "Add subtract", "--yes")["pr_url"]
    elsewhere = os.environ | {"OUTRIDER_HOME": str(tmp_path / "elsewhere")}
    for ticket in ("add  subtract\n", "1", forge.issues()[0]["url"]):
        report = pipeline("run", ticket, "--yes", env=elsewhere)
        assert report["outcome"] == "no_change"
        assert report["pr_url"] == url
    assert "outrider pipeline fix 2" in of(report, "prepare")["detail"]
    assert_one_of_each(forge, agent)

    def goes_on(*words):
        return pipeline("run", *words, "--only", "prepare")["outcome"] == "pending"

    assert goes_on("1", "--again")
    assert goes_on("1", "--platform", "ios")
    assert goes_on("Add multiply")
    forge.commit({"b": "b"}, "other")
    assert goes_on("1", "--base", "other")
    forge.rest("PATCH", "/pulls/2", {"state": "closed"})
    forge.commit({"c": "c"}, "theirs")
    for head in ("stranger:theirs", "other"):
        forge.add_pull(head, body=forge.pull(2)["body"], by="stranger")
    assert goes_on("1")
    forge.commit({"d": "d"}, "by-hand")
    forge.add_pull("by-hand", body=forge.pull(2)["body"], by="maintainer")
    assert not goes_on("1")


def test_a_second_run_is_told_of_an_issue_that_has_no_pull_request_yet(forge, agent):
    agent.play(ISSUE)
    trace = pipeline("stage", "create_issue_draft", "Add subtract")["trace"]
    pipeline("stage", "create_issue", "--yes")
    assert f"pipeline resume {trace}" in cli("pipeline", "run", "Add subtract", "--only", "prepare").stderr


def test_rm_stops_a_run_and_removes_its_clones(agent, home):
    agent.play([hang()])
    with started("stage", "triage", "Add") as command:
        until(agent.runs)
        trace = pipeline("report")["trace"]
        assert "Another command" in cli("pipeline", "rm", trace, code=1).stderr
        command.kill()
    assert pipeline("rm", "--older-than", "1d") == {"removed": []}
    assert pipeline("rm", trace[:6]) == {"removed": [trace]}
    assert os.listdir(home / "outrider/pipeline") == []
    assert [session["status"] for session in cli_json("list", "--all")] == ["cancelled"]


@pytest.mark.parametrize(("failure", "attempts"), [(RESET, "1"), ("ActionRequiredError: limit", "")])
def test_a_final_error_or_the_last_attempt_is_not_tried_again(agent, failure, attempts):
    agent.play([say("Looking."), fail(failure)])
    report = pipeline("stage", "triage", "Add", env=os.environ | {"RETRY_MAX_ATTEMPTS": attempts}, code=1)
    assert report["outcome"] == "failed"
    assert report["runs"] == 1
    assert len(agent.runs()) == 1


def test_the_count_of_runs_spans_retries_and_restarts(agent, monkeypatch):
    monkeypatch.setenv("CURSOR_MAX_RUNS_PER_STAGE", "3")
    agent.play([say("Looking."), fail(RESET)])
    first = pipeline("stage", "triage", "Add", code=1)
    assert first["outcome"] == "failed"
    assert first["runs"] == 2
    assert len(agent.runs()) == 2
    for _ in range(2):
        assert pipeline("stage", "triage", code=1)["outcome"] == "over_budget"
    assert len(agent.runs()) == 3
    monkeypatch.setenv("CURSOR_MAX_RUNS_PER_STAGE", "many")
    assert "whole number" in cli("pipeline", "resume", code=2).stderr


def test_the_token_budget_stops_between_runs_and_a_lost_clone_takes_a_new_agent_within_the_gate(agent, home):
    agent.play(IMPLEMENT, IMPLEMENT, TIDY)
    report = pipeline("stage", "implement", "Add", "--token-budget", "100", code=1)
    assert report["outcome"] == "over_budget"
    assert len(agent.runs()) == 1
    shutil.rmtree(home / "outrider/pipeline" / report["trace"] / "clones")
    gated = pipeline("stage", "implement", env=os.environ | {"CURSOR_MAX_AGENTS_PER_STAGE": "1"}, code=1)
    assert "CURSOR_MAX_AGENTS_PER_STAGE" in of(gated, "implement")["detail"]
    assert of(pipeline("stage", "implement"), "implement")["runs"] == 3


def test_a_stage_has_a_time_limit_and_a_fallback_model(forge, agent):
    settings = '[minutes]\ntriage = 0.03\n[models]\ntriage = "Haiku"\n[fallback_models]\nhaiku = "grok-4.5"\n'
    forge.commit({".outrider/pipeline.toml": settings})
    agent.play([hang()])
    report = pipeline("stage", "triage", "Add", code=3)
    assert report["outcome"] == "timeout"
    assert report["runs"] == 1
    assert of(report, "triage")["model"] == "grok-4.5"


def test_repeated_denials_stop_the_run(agent):
    agent.play([*(refused(f"deploy {number}") for number in range(10)), hang()])
    assert pipeline("stage", "implement", "Add", code=5)["outcome"] == "refused"


@pytest.mark.parametrize(
    ("text", "cause"), [(json.dumps({"version": 2}), "has format 2"), ("{", "is damaged")]
)
def test_a_state_that_cannot_be_read_is_left_alone(home, text, cause):
    trace = pipeline("run", "Add", "--only", "prepare")["trace"]
    path = home / "outrider/pipeline" / trace / "state.json"
    path.write_text(text)
    assert cause in cli("pipeline", "resume", trace[:6], code=1).stderr
    assert path.read_text() == text


def test_a_hand_over_that_0_2_0_wrote_is_published_under_its_seal(forge, agent, tmp_path):
    agent.play(*FROM_TICKET)
    pipeline("run", forge.add_issue("Subtract"), "--check", "true", "--hand-over", tmp_path, code=4)
    path = tmp_path / "default/state.json"
    state = json.loads(path.read_text())
    for holder, names in [
        (state, "checkout"),
        (state["brief"], "ticket_context screenshots private_repo private_ticket"),
        (state["proposal"], "checked"),
        (state["proposal"]["triage"], "size title"),
        (state["proposal"]["pull"], "commit_subject commit_body"),
    ]:
        for name in names.split():
            del holder[name]
    state["stages"]["implement"]["turns"][0]["failed_checks"] = []
    state["brief"]["labels"] = state["proposal"]["pull"]["labels"] = ["type : feature"]
    path.write_text(json.dumps(state))
    seal = hashlib.sha256(msgspec.json.encode([state["trace"], state["request"], state["brief"]])).hexdigest()
    elsewhere = os.environ | {"OUTRIDER_HOME": str(tmp_path / "elsewhere")}

    pipeline("resume", "--from", path.parent, "--seal", seal, "--only", "publish", "--yes", env=elsewhere)

    (pull,) = forge.pulls()
    assert "not run on exactly these files" in pull["body"]
    assert pull["labels"] == []


def test_what_0_2_0_prepared_keeps_its_seal_through_the_agents_job(forge, agent, tmp_path):
    pipeline("run", forge.add_issue("Subtract"), "--only", "prepare", "--hand-over", tmp_path / "prepared")
    path = tmp_path / "prepared/default/state.json"
    state = json.loads(path.read_text())
    for name in ("ticket_context", "screenshots", "private_repo", "private_ticket"):
        del state["brief"][name]
    state["brief"]["ticket"]["place"] = "example/public-tickets"
    path.write_text(json.dumps(state))
    seal = hashlib.sha256(msgspec.json.encode([state["trace"], state["request"], state["brief"]])).hexdigest()
    agent.play(*FROM_TICKET)
    agents_home = Home.find(tmp_path / "agent")
    options = ("--only", "agent", "--hand-over", tmp_path / "proposed")
    try:
        env = os.environ | {"OUTRIDER_HOME": str(tmp_path / "agent")}
        pipeline("resume", "--from", path.parent, "--seal", seal, *options, env=env)
    finally:
        daemon_control.stop(agents_home)

    env = os.environ | {"OUTRIDER_HOME": str(tmp_path / "preview")}
    shown = pipeline("preview", "--from", tmp_path / "proposed/default", "--seal", seal, env=env)

    assert "def subtract" in shown["previews"]["create_pr"]
    # 0.2.0 did not ask whether the repository is private, so its spec goes to no other's ticket.
    assert "Put it in calc.py." not in shown["previews"]["create_pr"]
