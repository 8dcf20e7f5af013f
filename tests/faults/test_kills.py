"""kill -9 of the daemon or the client, at the moments that matter."""

import itertools
import json
import os
import random
import sqlite3
import time
from contextlib import closing

import pytest

from outrider.host.paths import Home
from outrider.testing import hang, raw, say, wait_for
from tests.faults import harness
from tests.faults.harness import check, command, kill_daemon, start_held
from tests.faults.scripts import LAST_WORDS, Play
from tests.support import cli, cli_json, said, until

# The file `fuse` holds how many more edges of a transaction the daemon lives to pass.
FUSE = """
import contextlib, os, pathlib, sys

if "outrider.daemon" in sys.orig_argv:
    from outrider.host import sqlite

    fuse, true = pathlib.Path(__file__).with_name("fuse"), sqlite.transaction

    def burn():
        if fuse.exists():
            if left := int(fuse.read_text()):
                fuse.write_text(str(left - 1))
            else:
                fuse.unlink()
                os.kill(os.getpid(), 9)

    @contextlib.contextmanager
    def transaction(*args, **options):
        with true(*args, **options):
            yield
            burn()
        burn()

    sqlite.transaction = transaction
"""


@pytest.mark.timeout(600)
@pytest.mark.parametrize("message", ["first", "follow-up"] if harness.LONG else ["first"])
def test_a_kill_just_before_and_just_after_each_commit(rig, client, shim, message, record_property):
    fuse, prompts = shim(FUSE) / "fuse", []
    for edge in itertools.count(0, 1) if harness.LONG else itertools.count(1, 7):
        if message == "first" or not prompts:
            session = client.create_session(**rig.options)
        if message == "follow-up" and not prompts:
            prompts.append("Begin")
            session.send("Begin").wait()
        rig.play((play := Play(f"edge{edge}", length=3, rng=random.Random(1))).steps)
        fuse.write_text(str(edge))
        prompts.append(f"Go {edge}")
        play.check(session.send(prompts[-1]), prompts[-1])
        assert rig.prompts() == prompts
        if fuse.exists():
            break
    assert edge > 10
    harness.check_nothing_is_left()
    record_property("faults", {"kills at a commit": len(prompts) - 1 - (message == "follow-up")})


def test_a_detached_run_goes_ahead_after_a_kill_as_it_is_accepted(cli_rig, shim):
    (fuse := shim(FUSE) / "fuse").write_text("1")
    cli("run", "Go", "--detach")
    until(lambda: harness.stored("SELECT status FROM runs") == [("completed",)])
    assert not fuse.exists()
    assert cli_rig.prompts() == ["Go"]


def test_a_waiting_command_carries_on_through_kills_mid_stream(rig, client, gate):
    text = "".join(f"{n} " for n in range(1500))
    rig.play([say(text, 0.001), wait_for(gate), say("End.")])
    with command("run", "Go", "--runtime", rig.options["runtime"], "--json") as waiting:
        until(client.list)
        session = client.session("Go")
        for part in (0.1, 0.5):
            until(lambda part=part: len(said(session.events())) > part * len(text))
            kill_daemon()
        gate.touch()
        assert json.loads(waiting.communicate(timeout=60)[0])["status"] == "completed"
    assert said(session.events()) == text + "End."
    assert rig.prompts() == ["Go"]
    harness.check_shape(list(session.events()), "Go", "completed")
    harness.check_nothing_is_left()


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_a_run_that_ends_while_the_daemon_is_away_is_stored_whole(rig, client, gate, how, request):
    play = Play("away", gate, length=60)
    run = start_held(client, rig, play)
    kill_daemon() if how == "kill" else cli("daemon", "stop")
    gate.touch()
    if rig.options["runtime"] == "cloud":
        service = request.getfixturevalue("service")
        until(lambda: service.agents()[0].runs[0].status == "FINISHED")
    until(lambda: not harness.run_processes())
    # The guard's hooks start a daemon, but it takes up no run until a caller comes.
    with closing(sqlite3.connect(Home.find().store)) as store:
        assert store.execute("SELECT status FROM runs").fetchall() == [("running",)]
    check(rig, play, run)


@pytest.mark.parametrize("endpoint", ["create", "follow_up"])
def test_a_kill_before_the_reply_starts_no_second_run(cloud_rig, service, client, endpoint):
    session = client.create_session(runtime="cloud")
    earlier = ["Go"] if endpoint == "follow_up" else []  # The same words, to tempt a wrong match.
    for prompt in earlier:
        session.send(prompt).wait()
    service.play((play := Play("reply")).steps)
    service.fault(endpoint, delay_s=60)
    run = session.send("Go")
    until(lambda: service.requests(endpoint))
    kill_daemon()
    play.check(run, "Go")
    assert len(service.agents()) == 1
    assert cloud_rig.prompts() == [*earlier, "Go"]


def test_a_kill_between_a_frame_and_its_twin(cloud_rig, service, client, gate):
    def frame(event, data):
        return raw(f"id: 9999999999999-0\nevent: {event}\ndata: {json.dumps(data)}\n\n")

    # The stand-in cannot resume from an id that it did not make, so here it replays from the start.
    service.play(
        [
            say("One. "),
            frame("assistant", {"text": "Two. "}),
            wait_for(gate),
            frame("interaction_update", {"type": "text-delta", "text": "Two. "}),
            frame("assistant", {"text": "Two. "}),
            say("Three."),
        ]
    )
    run = client.start("Go", runtime="cloud")
    until(lambda: said(client.session("Go").events()) == "One. Two. ")
    kill_daemon()
    gate.touch()
    assert said(run.events()) == "One. Two. Two. Three."
    assert "Last-Event-ID" in service.requests("stream")[-1].headers


def test_a_kill_after_the_stream_and_before_the_ending_is_stored(cloud_rig, service, client):
    service.play((play := Play("ending")).steps)
    service.fault("usage", delay_s=60)
    run = client.start("Go", runtime="cloud")
    until(lambda: service.requests("usage"))
    kill_daemon()
    check(cloud_rig, play, run)
    assert run.status().usage == {"input_tokens": 1200, "output_tokens": 80}


def test_a_stop_is_carried_out_by_the_next_daemon(rig, client, request):
    if rig.options["runtime"] == "cloud":
        request.getfixturevalue("service").fault("cancel", no_effect=True, times=3)
    else:
        request.getfixturevalue("agent").configure(ignore_term=True)
    play = Play("stopping", status="cancelled")
    run = start_held(client, rig, play)
    until(lambda: said(client.session("Go").events()).endswith(LAST_WORDS))
    seen = run.stop(0)
    assert seen.status == "running"
    assert seen.stopping is True
    kill_daemon()
    check(rig, play, run)


def test_a_killed_client_leaves_a_whole_run_or_none(rig, client):
    rng = random.Random(3)
    for number in range(25 if harness.LONG else 4):
        rig.play((play := Play(f"client{number}")).steps)
        title = f"Go {number}."
        with command("run", title, "--title", title, "--runtime", rig.options["runtime"]):
            if number == 1:
                until(client.list)
            time.sleep(rng.uniform(0, 0.4))
        time.sleep(0.1)  # Usually enough for the daemon to take or drop a request that was under way.
        if title in [listed.session for listed in client.list()]:
            play.check(client.session(title), title)
    # These include a request that a busy daemon took later.
    titles = [listed.session for listed in client.list()]
    assert titles
    for title in titles:
        assert client.session(title).wait().status == "completed"
    assert sorted(rig.prompts()) == sorted(titles)
    harness.check_nothing_is_left()


def test_a_daemon_without_the_key_says_so_and_resumes_when_it_comes(cloud_rig, service, client, gate):
    play = Play("keyless", gate)
    run = start_held(client, cloud_rig, play)
    kill_daemon()
    gate.touch()
    asked = len(service.requests())
    for key in ("", "crsr_" + "0ther" * 12):
        env = os.environ | {"CURSOR_API_KEY": key}
        until(lambda env=env: "credentials" in (cli_json("status", "Go", env=env)["waiting"] or ""))
    assert "waiting for credentials" in cli("status", "Go", env=env).stdout.lower()
    assert cli_json("status", "Go", env=env)["status"] == "running"
    assert len(service.requests()) == asked
    cli("list")
    until(lambda: cli_json("status", "Go", env=env)["status"] == "completed")
    check(cloud_rig, play, run)


def test_queued_messages_survive_a_kill(rig, client):
    rig.play([say("One. "), hang()], [say("Two.")])
    session = client.create_session(**rig.options)
    first, second = session.send("first"), session.send("second", queue=True)
    until(lambda: said(session.events()))
    kill_daemon()
    assert first.stop().status == "cancelled"
    assert second.wait().summary == "Two."
    assert rig.prompts() == ["first", "second"]
