"""Runs that a person starts at cursor.com or on a phone."""

import pytest

from outrider.testing import edit, fail, hang, say, wait_for
from tests.runtime_fixtures import RIGS, cloud_prompts
from tests.support import cli, files, growth_during, of_kind, said, until


@pytest.fixture(params=["cloud", "local"])
def session(request, service, client):
    """One whose first run has ended."""
    session = client.create_session("Talk", **RIGS[request.param](request).options)
    assert session.send("first").wait().status == "completed"
    return session


@pytest.fixture
def elsewhere(service):
    def start(prompt, *steps):
        service.play(list(steps), [say("Ours.")])
        run = service.start_run(service.agents()[0].id, prompt)
        until(lambda: service.frames(run))
        if hang() not in steps and steps[-1]["step"] != "wait_for":
            until(lambda: at_cursor(service)[-1] in ("FINISHED", "ERROR"))

    return start


def at_cursor(service):
    return [run.status for run in service.agents()[0].runs]


def prompts(session):
    return [event.text for event in of_kind(session.events(), "prompt")]


def test_status_adopts_each_run_once_and_in_order(session, elsewhere):
    elsewhere("second", say("Two."))
    elsewhere("third", edit("b.py", "1\n"), say("Three."))
    until(lambda: session.status().task == "third")
    result = session.wait()
    assert result.status == "completed"
    assert result.summary == "Three."
    assert files(result) == [("b.py", "A", 1, 0)]
    assert "outside Outrider" in result.notes[0]
    cli("daemon", "stop")
    assert session.status().run == result.run
    assert prompts(session) == ["first", "second", "third"]
    assert said(session.events()).endswith("Two.Three.")


def test_a_live_run_shows_as_running_and_a_queued_message_follows_it(session, elsewhere, service, tmp_path):
    elsewhere("second", say("Two."), wait_for(tmp_path / "go"))
    until(lambda: session.status().status == "running")
    ours = session.send("third", queue=True)
    (tmp_path / "go").touch()
    assert ours.wait().summary == "Ours."
    assert prompts(session) == cloud_prompts(service) == ["first", "second", "third"]


def test_send_adopts_what_has_ended_and_cancels_what_has_not(session, elsewhere, service):
    elsewhere("second", say("Two."))
    elsewhere("third", say("Three."), hang())
    ours = session.send("fourth")
    assert ours.known.delivery == "interrupted"
    assert ours.wait().summary == "Ours."
    assert at_cursor(service) == ["FINISHED", "FINISHED", "CANCELLED", "FINISHED"]
    assert prompts(session) == ["first", "second", "third", "fourth"]


def test_stop_reaches_a_run_that_nobody_here_had_seen(session, elsewhere, service):
    elsewhere("second", say("Two."), hang())
    assert session.stop().status == "cancelled"
    assert at_cursor(service) == ["FINISHED", "CANCELLED"]


def test_anothers_failed_run_is_not_tried_again(session, elsewhere, service):
    elsewhere("second", fail("no luck"))
    until(lambda: session.status().status == "failed")
    assert "retrying" not in [event.event for event in of_kind(session.events(), "lifecycle")]
    assert cloud_prompts(service) == ["first", "second"]


def test_status_answers_while_the_service_is_away(session, service):
    service.fault("runs", times=None, status=503)
    assert session.status().status == "completed"


@pytest.mark.parametrize("session", ["local"], indirect=True)
def test_a_living_worker_has_its_runs_adopted_unasked(session, elsewhere, service, client):
    cli("daemon", "stop")
    cli("daemon", "start", env={"OUTRIDER_HOME": client.pool.home.state})  # This caller has no key.
    elsewhere("second", edit("b.py", "1\n"), say("Two."))
    until(lambda: len({each.path for each in service.requests("run")}) == 2)
    assert files(session.wait()) == [("b.py", "A", 1, 0)]
    assert prompts(session) == ["first", "second"]
    until(lambda: growth_during(2.5, lambda: len(service.requests())) == 0)


def test_runs_are_adopted_unasked_in_a_worktree_of_ours_too(repo, agent, service, client, elsewhere):
    assert client.run("first", runtime="local", worktree=True).status == "completed"
    elsewhere("second", say("Two."))
    until(lambda: [each.summary for each in client.list()] == ["Two."])
