"""What Cursor's service and the network do to a run, and when a run is tried again."""

import json

import pytest

import outrider
from outrider.runtimes.cloud.stream_parser import CloudPosition, CloudStreamParser
from outrider.sessions.run.driver import RETRIES
from outrider.testing import edit, fail, hang, say, shell, wait_for
from tests.faults import harness
from tests.faults.harness import check, start_held
from tests.faults.scripts import LAST_WORDS, Play
from tests.support import of_kind, said, until

REPLIES = {
    "409": {"status": 409},
    "410": {"status": 410},
    "429": {"status": 429, "retry_after": 0},
    "502 html": {"status": 502, "body": "<html>Bad gateway</html>"},
    "200 html": {"body": "<html>Sign in</html>"},
    "lost": {"lose_reply": True},
    "500": {"status": 500},
    "200 empty": {"body": "{}"},
    "lost 504": {"lose_reply": True, "status": 504},
}
ENDPOINTS = ("create", "follow_up", "runs", "run", "stream", "cancel", "usage")


@pytest.mark.parametrize("reply", REPLIES if harness.LONG else list(REPLIES)[:6])
def test_a_bad_reply_on_every_endpoint(cloud_rig, service, client, reply):
    plays = {"first": Play("first"), "second": Play("second", status="cancelled")}
    session = client.create_session(runtime="cloud")
    for endpoint in ENDPOINTS:
        service.fault(endpoint, times=2 if endpoint == "runs" else 1, **REPLIES[reply])
    for prompt, play in plays.items():
        service.play(play.steps)
        if reply == "410":  # A refusal of the message itself is final, and costs nothing.
            refused = session.send(prompt).wait()
            assert refused.status == "failed"
            assert prompt not in cloud_rig.prompts()
            assert "410" in refused.error
        run = session.send(prompt)
        if play.status == "cancelled":
            until(lambda: said(session.events()).count(LAST_WORDS) == 2)
            run.stop()
        play.check(run, prompt)
    assert len(service.agents()) == 1
    assert cloud_rig.prompts() == list(plays)
    for endpoint in ENDPOINTS:
        assert service.requests(endpoint)


def test_a_bad_reply_to_a_steer_never_sends_it_twice(cloud_rig, service, client, gate):
    service.play([say("One. "), wait_for(gate), say("Unsaid.")], [say("Steered.")])
    run = client.start("Go", runtime="cloud")
    until(lambda: said(client.session("Go").events()))
    replies = ("429", "500", "502 html", "200 html", "lost") if harness.LONG else ("429", "lost")
    for reply in replies:
        service.fault("steer", **REPLIES[reply])
        with pytest.raises(outrider.OutriderError, match=r"429|It may have arrived"):
            client.session("Go").send("Turn left", steer=True)
    gate.touch()
    assert len(service.requests("steer")) == len(replies)
    assert said(run.events())[:13] == "One. Steered."


def test_a_stream_cut_at_every_byte_gives_the_same_events(cloud_rig, service, client):
    """Through the parser alone, since there are thousands of cuts. The next test uses sockets."""
    service.play([say("Naïve 🙂 so so so"), shell("echo hi"), edit("a.py", "1\n"), say("Done.")])
    client.run("Go", runtime="cloud")
    frames = [frame for frame in service.frames(service.agents()[0].runs[0].id) if frame.id]
    wire = [
        f"id: {each.id}\nevent: {each.event}\ndata: {json.dumps(each.data)}\n\n".encode() for each in frames
    ]
    whole = b"".join(wire)
    expected, ids = CloudStreamParser(CloudPosition("run")).feed(whole), [frame.id for frame in frames]
    assert expected
    for cut in range(len(whole)):
        position = CloudPosition("run")
        items = CloudStreamParser(position).feed(whole[:cut])
        resume = len(ids) - ids[::-1].index(position.resume_id) if position.resume_id else 0
        assert items + CloudStreamParser(position).feed(b"".join(wire[resume:])) == expected


@pytest.mark.parametrize("how", [{}, {"reset": True}, {"error": "stream_unavailable"}], ids=str)
def test_a_backlog_behind_an_ended_run_survives_cuts(cloud_rig, service, client, how):
    play = Play("backlog", length=25)
    service.play(play.steps)
    service.fault("create", delay_s=0.5)
    for number in range(40):
        service.fault("stream", cut_after=2500 + 37 * number, **how)
        if number in (5, 9):
            service.fault("stream", last_event_id="ignore" if number == 5 else "refuse")
    check(cloud_rig, play, client.start("Go", runtime="cloud"))
    assert len(service.requests("stream")) > 5


def test_an_expired_stream_is_owned_up_to(cloud_rig, service, client):
    service.play([say("All done.")])
    service.fault("stream", status=410, times=None)
    result = client.run("Go", runtime="cloud")
    assert result.status == "completed"
    assert result.summary == "All done."
    assert "some of its events may be missing" in result.notes[-1]


def test_a_stream_that_cannot_be_read_is_not_a_silent_agent(cloud_rig, service, client):
    service.play([say("Here. "), hang()])
    service.fault("stream", status=409, times=None)
    run = client.start("Go", runtime="cloud", inactivity_timeout_s=1)
    until(lambda: len(service.requests("stream")) > 3)
    assert run.status().stopping is False
    assert "409" in run.status().waiting
    service.clear_faults()
    assert run.stop().status == "cancelled"
    assert said(run.events()) == "Here. "


@pytest.mark.parametrize("moment", ["mid-stream", "create"])
@pytest.mark.parametrize("seconds", [90 if harness.LONG else 2])
@pytest.mark.timeout(200)
def test_an_outage_is_not_a_failed_run(cloud_rig, service, client, gate, seconds, moment):
    service.play((play := Play("outage", gate)).steps)
    if moment == "create":  # The agent is made, and then a gateway answers for the service.
        service.fault("create", lose_reply=True, status=503)
        for endpoint in ENDPOINTS:
            service.fault(endpoint, status=503, times=None)
    run = client.start("Go", runtime="cloud", inactivity_timeout_s=max(seconds / 2, 1.5))
    if moment == "mid-stream":
        until(lambda: said(client.session("Go").events()))
        service.outage(seconds)
    gate.touch()
    until(lambda: "the service" in (run.status().waiting or ""))
    assert run.settle(seconds - 1).status == "running"
    service.clear_faults()
    check(cloud_rig, play, run)


def test_a_failed_cancel_is_not_reported_as_a_stop(cloud_rig, service, client):
    play = Play("cancel", status="cancelled")
    run = start_held(client, cloud_rig, play)
    until(lambda: said(client.session("Go").events()).endswith(LAST_WORDS))
    service.fault("cancel", status=500)
    service.fault("cancel", no_effect=True, times=None)
    seen = run.stop(0.6)
    assert seen.status == "running"
    assert seen.stopping is True
    assert service.agents()[0].runs[0].status == "RUNNING"
    service.clear_faults()
    check(cloud_rig, play, run)


def test_a_stop_does_not_wait_for_a_stream_that_hangs(cloud_rig, service, client):
    service.play([say("Here. "), hang()])
    service.fault("stream", delay_s=100)
    run = client.start("Go", runtime="cloud")
    until(lambda: service.requests("stream") and service.said(service.agents()[0].runs[0].id) == "Here. ")
    assert run.stop().status == "cancelled"
    assert said(run.events()) == "Here. "


def test_all_runs_of_a_key_honour_one_retry_after(cloud_rig, service, client):
    client.run("Warm", runtime="cloud")
    service.fault("create", status=429, retry_after=5)
    runs = [client.start("First", runtime="cloud")]
    until(lambda: "429" in (runs[0].status().waiting or ""))
    refused = service.requests()[-1]
    runs += [client.start(f"Later {n}", runtime="cloud", inactivity_timeout_s=4) for n in range(3)]
    assert [run.wait().status for run in runs] == ["completed"] * 4
    assert min(each.time for each in service.requests() if each.time > refused.time) >= refused.time + 5
    assert len(cloud_rig.prompts()) == 5


@pytest.mark.parametrize("endpoint", ["usage", "run", "stream", "create", "cancel"])
def test_a_limit_that_another_run_met_does_not_delay_a_stop(cloud_rig, service, client, endpoint):
    service.play([say("Here. "), hang()], [hang()] if endpoint == "cancel" else [say("Done.")])
    run = client.start("Go", runtime="cloud")
    until(lambda: said(client.session("Go").events()))
    earlier = len(service.requests(endpoint))
    service.fault(endpoint, status=429, retry_after=600)
    other = client.start("Other", runtime="cloud")
    if endpoint == "cancel":
        until(lambda: len(service.requests("stream")) == 2)
        other.stop(0)
    until(lambda: len(service.requests(endpoint)) > earlier)
    assert run.stop(20).status == "cancelled"


@pytest.mark.parametrize("endpoint", ["usage", "run", "stream"])
def test_a_stop_is_confirmed_while_another_endpoint_stays_limited(cloud_rig, service, client, endpoint):
    service.play([say("Here. "), hang()])
    service.fault(endpoint, status=429, retry_after=600, times=None)
    run = client.start("Go", runtime="cloud")
    until(lambda: service.requests("stream"))
    assert run.stop(15).status == "cancelled"
    assert service.agents()[0].runs[0].status == "CANCELLED"


def test_a_limit_on_usage_holds_up_no_run(cloud_rig, service, client):
    service.fault("usage", status=429, retry_after=600)
    client.run("First", runtime="cloud")
    assert client.start("Second", runtime="cloud").settle(20).status == "completed"
    assert len(service.requests("usage")) == 1


def test_a_stop_during_a_pause_sends_no_message(cloud_rig, service, client):
    service.fault("create", status=429, retry_after=600)
    run = client.start("Go", runtime="cloud")
    until(lambda: "pause" in (run.status().waiting or ""))
    assert run.stop(20).status == "cancelled"
    assert len(service.requests("create")) == 1


def test_a_refused_cancel_is_sent_again_when_cursor_allows(cloud_rig, service, client):
    service.play([say("Here. "), hang()])
    run = client.start("Go", runtime="cloud")
    until(lambda: said(client.session("Go").events()))
    service.fault("cancel", status=429, retry_after=1)
    assert run.stop().status == "cancelled"
    refused, accepted, *_ = service.requests("cancel")
    assert accepted.time >= refused.time + 1


def test_a_run_is_not_given_up_without_a_last_look(cloud_rig, service, client):
    service.play((play := Play("look")).steps)
    service.fault("create", status=500)
    service.fault("create", lose_reply=True, status=400)
    check(cloud_rig, play, client.start("Go", runtime="cloud"))


@pytest.fixture
def fail_early(rig, request):
    """Make so many attempts fail before they have done anything, and the next play `steps`."""

    def arrange(attempts, steps):
        if rig.options["runtime"] == "cloud":
            rig.play(*[[fail()]] * attempts, steps)
        else:
            rig.play(steps)
            request.getfixturevalue("agent").configure(failure="transport", fault_runs=attempts)

    return arrange


@pytest.mark.parametrize(("attempts", "status"), [(RETRIES, "completed"), (RETRIES + 1, "failed")])
@harness.one_rig_if_quick
def test_an_error_before_progress_is_retried_so_often(rig, client, fail_early, attempts, status):
    fail_early(attempts, [say("Made it.")])
    run = client.start("Go", **rig.options)
    until(lambda: len(rig.prompts()) > 1)
    harness.kill_daemon()  # The count must survive this.
    assert run.wait().status == status
    assert rig.prompts() == ["Go"] * (RETRIES + 1)
    marks = [event.event for event in of_kind(run.events(), "lifecycle")]
    assert marks.count("retrying") == RETRIES
    assert said(run.events()) == "Made it." * (status == "completed")


def test_an_error_after_progress_is_never_retried(rig, client, gate):
    rig.play([say("Begun. "), wait_for(gate), fail("RetriableError: [unavailable] the link dropped")])
    run = client.start("Go", **rig.options)
    until(lambda: said(client.session("Go").events()))
    harness.kill_daemon()
    gate.touch()
    assert run.wait().status == "failed"
    assert rig.prompts() == ["Go"]
