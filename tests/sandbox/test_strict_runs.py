"""Runs under `strict`, through the daemon. The user's proxy is a server on the loopback, which answers for any host."""

import json
from http.client import HTTPConnection
from pathlib import Path

import pytest

import outrider
from outrider.testing import say, shell
from tests.sandbox.machine import require_sandbox
from tests.sandbox.servers import UsersProxy, serving
from tests.support import cli, cli_json, found_under, until

PASSWORD = "c0rp-pr0xy-w0rd"
FETCH = "curl -fsS -o fetched http://packages.test/hello"


@pytest.fixture(autouse=True)
def users_proxy(repo, tmp_path, monkeypatch):
    require_sandbox()
    (tmp_path / "hello").write_text("hello")
    with serving(tmp_path, UsersProxy) as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://me:{PASSWORD}@127.0.0.1:{proxy.server_port}")
        yield proxy


def host_decisions(run):
    decisions = run.events(kind="decision")
    return [(event.text.split()[1], event.verdict) for event in decisions if event.text.startswith("Network")]


@pytest.mark.parametrize("runtime", ["cli", "acp"])
def test_a_new_host_is_the_runs_question_and_the_answer_serves_its_checks(agent, repo, home, runtime):
    agent.play([shell(FETCH), say("Done.")])
    check = "curl -fsS http://packages.test/hello"
    run = outrider.Client().start("Fetch", runtime=runtime, sandbox="strict", checks=[check])
    question = until(lambda: run.status().question)
    assert "packages.test:80" in question.text
    run.answer("approve")
    result = run.wait()
    assert result.sandbox == "strict"
    assert result.checks[0].passed
    assert (repo / "fetched").read_text() == "hello"
    assert host_decisions(run) == [("packages.test:80", "hold"), ("packages.test:80", "allow")]
    assert found_under(home, PASSWORD) == []


def test_a_host_is_approved_with_the_daemon_down(agent, repo):
    agent.play([shell(f"until test -f go; do sleep 0.05; done; {FETCH}"), say("Done.")])
    run = outrider.Client().start("Fetch", sandbox="strict")
    next(run.events(kind="decision"))
    cli("daemon", "stop")
    (repo / "go").touch()
    (hold,) = until(lambda: cli_json("guard", "holds"))
    cli("guard", "approve", hold["id"])
    until((repo / "fetched").exists)
    assert run.wait().status == "completed"
    assert host_decisions(run) == [("packages.test:80", "hold"), ("packages.test:80", "allow")]


def test_an_answer_in_a_worktree_is_remembered_for_the_repository(agent):
    agent.play([shell(FETCH), say("Done.")])
    run = outrider.Client().start("Fetch", sandbox="strict", worktree=True)
    until(lambda: run.status().question)
    run.answer("remember")
    run.wait()
    later = cli("sandbox", "run", "--sandbox", "strict", "--", "curl", "-fsS", "http://packages.test/hello")
    assert later.stdout == "hello"


def test_a_check_that_is_refused_a_host_spends_no_fix_round(agent):
    agent.play([say("Done.")])
    run = outrider.Client().start("Fetch", sandbox="strict", checks=[FETCH], fix_rounds=1)
    until(lambda: run.status().question)
    run.answer("deny")
    result = run.wait()
    assert not result.checks[0].passed
    assert host_decisions(run) == [("packages.test:80", "hold"), ("packages.test:80", "block")]
    assert len(agent.prompts()) == 1
    assert 'sandbox_allow.hosts = ["packages.test:80"]' in " ".join(result.notes)


def test_the_agent_reaches_cursors_service_unasked(agent, repo, users_proxy, monkeypatch):
    monkeypatch.setenv("CURSOR_BACKEND_URL", "http://cursor.test")
    agent.play([shell("curl -fsS -o fetched http://cursor.test/hello"), say("Done.")])
    run = outrider.Client().start("Fetch", sandbox="strict")
    run.wait()
    assert (repo / "fetched").read_text() == "hello"
    assert host_decisions(run) == [("cursor.test:80", "allow")]


def test_the_result_names_a_host_that_nobody_answered_for(agent):
    give_up = "until test -f give-up; do sleep 0.05; done; kill $!"
    agent.play([shell(f"{FETCH} & {give_up}"), say("Done.")])
    run = outrider.Client().start("Fetch", sandbox="strict")
    question = until(lambda: run.status().question)
    Path("give-up").touch()
    assert f"outrider guard approve {question.id}" in " ".join(run.wait().notes)


def test_a_worker_is_seen_to_connect_and_its_hosts_are_its_runs_questions(
    agent, repo, home, service, monkeypatch
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # The stand-in's workers connect to a second port.
    api = HTTPConnection(service.url.removeprefix("http://"))
    api.request("GET", "/stand-in/worker", headers={"Authorization": f"Bearer {service.key}"})
    workers_port = json.load(api.getresponse())
    api.close()
    (home / "outrider").mkdir(mode=0o700, exist_ok=True)
    (home / "outrider" / "config.toml").write_text(f"sandbox_allow.ports = [{workers_port}]\n")
    service.play([shell(FETCH), say("Done.")])
    run = outrider.Client().start("Fetch", runtime="local", sandbox="strict")
    until(lambda: run.status().question)
    run.answer("approve")
    assert run.wait().sandbox == "strict"
    assert (repo / "fetched").read_text() == "hello"
    cli("workers", "stop", "--all")
