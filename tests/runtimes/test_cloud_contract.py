"""The corners of Cursor's API: paging, refusals, unconfirmed messages and streams that show nothing."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import Request, urlopen

import pytest

import outrider
from outrider.host.cursor import api
from outrider.testing import edit, fail, hang, say, usage, wait_for
from tests.faults.harness import command, kill_daemon
from tests.runtime_fixtures import cloud_prompts
from tests.support import cli, of_kind, said, until


@pytest.fixture(autouse=True)
def _on_cloud(repo, configure):
    configure('runtime = "cloud"')


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "go"


def prompts(session):
    return [event.text for event in of_kind(session.events(), "prompt")]


def speaking(client):
    run = client.start("first")
    next(run.events(kind="content"))
    return client.session("first"), run


def steer_from_a_phone(service, text):
    body = json.dumps({"prompt": {"text": text}, "delivery": "steer"}).encode()
    headers = {"Authorization": f"Bearer {service.key}"}
    urlopen(Request(f"{service.url}/v1/agents/{service.agents()[0].id}/runs", body, headers)).close()


def test_a_run_that_fails_unseen_is_not_paid_for_again(service, client):
    service.play([edit("a.py", "1\n"), fail()])
    service.fault("stream", status=410, times=None)
    result = client.run("Go")
    assert result.status == "failed"
    assert cloud_prompts(service) == ["Go"]
    assert "events may be missing" in result.notes[-1]


def test_an_unconfirmed_create_is_not_taken_for_the_next_message(service, client):
    service.play([say("One.")], [say("Two.")])
    service.fault("create", lose_reply=True)
    service.fault("runs", status=403)
    assert "may have arrived" in client.run("first").error
    for endpoint in ("create", "follow_up"):
        service.fault(endpoint, status=500)
    assert client.session("first").send("second").wait().summary == "Two."
    assert cloud_prompts(service) == ["first", "second"]


def test_a_stop_says_that_an_unconfirmed_message_could_still_arrive(service, client):
    service.fault("create", status=504)
    service.fault("create", status=429, retry_after=0, times=None)
    run = client.start("Go")
    until(lambda: service.requests("runs"))
    result = run.stop()
    assert result.status == "cancelled"
    assert "could still appear" in result.notes[-1]


def test_a_stop_while_the_runs_are_listed_pays_for_nothing(service, client):
    client.run("first")
    session = client.session("first")
    service.fault("runs")  # The look for runs that were started elsewhere.
    service.fault("runs", delay_s=20)
    before = len(service.requests("runs"))
    run = session.send("second")
    until(lambda: len(service.requests("runs")) == before + 2)
    assert run.stop().status == "cancelled"
    assert cloud_prompts(service) == ["first"]


def test_a_new_model_is_sent_until_cursor_has_it(service, client):
    client.run("Go", model="composer-2.5")
    service.fault("follow_up", status=429, code="usage_limit_exceeded")
    models = ["gpt-5.5", "gpt-5.5", "composer-2.5"]
    results = [client.session("Go").send("More", model=model).wait() for model in models]
    assert [result.status for result in results] == ["failed", "completed", "completed"]
    sent = [sent_request.body.get("model", {}).get("id") for sent_request in service.requests("follow_up")]
    assert sent == [result.model for result in results] == models


def test_a_steer_from_a_phone_is_a_prompt_once_and_hides_none_of_ours(service, client, gate):
    last = gate.with_name("last")
    service.play([say("One. "), wait_for(gate), hang()], [say("Two. "), wait_for(last)], [say("Three.")])
    session, run = speaking(client)
    steer_from_a_phone(service, "second")
    gate.touch()
    until(lambda: "Two." in said(session.events()))
    session.send("third", steer=True)
    cli("daemon", "stop")
    last.touch()
    assert said(run.events()) == "One. Two. Three."
    assert prompts(session) == ["first", "second", "third"]


def test_an_unconfirmed_steer_is_a_prompt_if_it_arrived(service, client, gate):
    service.play([say("One. "), wait_for(gate), hang()], [say("Two.")])
    session, run = speaking(client)
    service.fault("steer", lose_reply=True)
    with pytest.raises(outrider.ServiceError, match="It may have arrived"):
        session.send("second", steer=True)
    gate.touch()
    assert said(run.events()) == "One. Two."
    assert prompts(session) == ["first", "second"]


def test_a_steer_that_the_stream_shows_needs_no_reply(service, client, gate):
    service.play([say("One. "), wait_for(gate), hang()], [say("Two."), hang()])
    session, run = speaking(client)
    service.fault("steer", lose_reply=True, delay_s=2)
    threading.Thread(target=lambda: until(lambda: service.requests("steer")) and gate.touch()).start()
    assert session.send("second", steer=True).known.delivery == "steered"
    assert run.stop().status == "cancelled"
    assert prompts(session) == ["first", "second"]


def test_a_steer_that_the_stream_showed_before_a_kill_is_a_prompt(service, client, gate):
    service.play([say("One. "), wait_for(gate), hang()], [say("Two. "), hang()])
    session, run = speaking(client)
    service.fault("steer", delay_s=30)
    with command("send", "first", "second", "--steer") as sender:
        until(lambda: service.requests("steer"))
        gate.touch()
        until(lambda: "Two." in said(session.events()))
        kill_daemon()
        assert "Read the run's events" in sender.communicate()[1]
    assert run.stop().status == "cancelled"
    assert prompts(session) == ["first", "second"]


def test_late_steers_are_all_followed_and_counted(service, client, gate):
    service.play([usage(100, 1), say("One. "), wait_for(gate)], [usage(10, 1)], [usage(1, 1)])
    session, run = speaking(client)
    for text in ("second", "third"):
        session.send(text, steer=True)
    gate.touch()
    assert run.wait().usage == {"input_tokens": 111, "output_tokens": 3}
    assert prompts(session) == cloud_prompts(service) == ["first", "second", "third"]


def test_a_goal_run_is_not_taken_for_a_steer_s(service, client, gate):
    service.play([say("One."), wait_for(gate)], [say("Two.")])
    session, run = speaking(client)
    service.fault("steer", status=500)
    with pytest.raises(outrider.ServiceError):
        session.send("second", steer=True)
    gate.touch()
    until(lambda: service.requests("runs"))
    agent = service.agents()[0].id
    service.start_run(agent, "A goal", goal=True)
    until(lambda: service.agents()[0].runs[-1].status == "FINISHED")
    service.start_run(agent, "second")
    assert run.wait().status == "completed"
    assert prompts(session) == ["first", "second"]


def test_an_adopted_run_whose_history_is_slow_still_gets_its_prompt(service, client):
    service.start_run(client.run("first").conversation, "second")
    service.fault("stream", delay_s=30)
    session = client.session("first")
    until(lambda: session.status().task != "first")
    assert session.wait().status == "completed"
    assert prompts(session)[-1] == "second"


def test_a_stream_that_closes_at_once_is_not_a_silent_agent(service, client):
    service.play([say("Here. "), hang()])
    service.fault("stream", cut_after=100, times=None)
    run = client.start("Go", inactivity_timeout_s=1.5)
    assert run.settle(3).status == "running"
    until(lambda: "the run's stream" in (run.status().waiting or ""))
    service.clear_faults()
    assert run.stop().status == "cancelled"


def test_a_cap_on_open_streams_holds_back_nothing_else(service, client):
    service.play([say("Here. "), hang()])
    service.fault("stream", status=429, code="too_many_open_streams", retry_after=600)
    run = client.start("Go")
    until(lambda: "too_many_open_streams" in (run.status().waiting or ""))
    assert run.settle(1).status == "running"
    assert len(service.requests("stream")) == 1
    assert run.stop(10).status == "cancelled"
    assert said(run.events()) == "Here. "


@pytest.mark.parametrize(
    ("status", "code", "cure"),
    [(403, "plan_required", "paid plan"), (403, "key_not_supported", "another kind"), (500, "", "later")],
)
def test_a_read_is_refused_in_cursor_s_words(service, status, code, cure):
    service.fault("me", status=status, code=code)
    with pytest.raises(outrider.ServiceError, match=rf"{status} {code}.*\(request .*{cure}"):
        api.key_owner(os.environ)


def test_cursor_s_help_link_is_passed_on(service, client):
    error = {"code": "integration_not_connected", "message": "No.", "helpUrl": "https://example.com/help"}
    service.fault("create", status=400, body=json.dumps({"error": error}))
    assert client.run("Go").error.endswith("See https://example.com/help")


def test_a_flat_refusal_keeps_its_message(service, client):
    service.fault("create", status=400, body=json.dumps({"error": "Bad Request", "message": "Too long."}))
    assert "400: Too long" in client.run("Go").error


class SignInFirst(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_error(407)


def test_a_proxy_s_refusal_is_named_and_leaves_no_doubt(service, client, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), SignInFirst) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"me:s3cret@127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("CURSOR_BACKEND_URL", service.url.replace("http", "https"))
        run = client.start("Go")
        assert "cannot be reached (the proxy answered 407)" in until(lambda: run.status().waiting)
    result = run.stop()
    assert result.status == "cancelled"
    assert result.notes == []
