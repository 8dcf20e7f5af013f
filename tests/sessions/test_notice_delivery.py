import json
import os
import signal
import sys

import pytest

import outrider
from outrider.client import daemon_control
from outrider.host.paths import Home
from outrider.testing import edit, hang, question, say, think, wait_for
from tests.support import cli, cli_json, until


@pytest.fixture
def ann():
    return outrider.Client(caller="ann")


@pytest.fixture
def bob():
    return outrider.Client(caller="bob")


def receive(client, wait_s=20):
    notices = client.notices(wait_s)
    client.acknowledge(*(notice.id for notice in notices))
    return notices


def kill_daemon():
    os.kill(daemon_control.running(Home.find())["pid"], signal.SIGKILL)


def test_an_ending_reaches_subscribers_and_the_sender_until_each_acknowledges(repo, agent, client, ann, bob):
    agent.play([hang()])
    session = ann.create_session("Work")
    bob.session("Work").subscribe()
    session.subscribe(60)
    session.send("Go")
    session.subscribe(0)
    client.session("Work").stop()
    (first,) = ann.notices()
    assert first.kind == "ended"
    assert first.result.status == "cancelled"
    kill_daemon()
    assert [notice.id for notice in receive(ann)] == [first.id]
    kill_daemon()
    assert ann.notices() == []
    (other,) = bob.notices()
    assert other.id != first.id
    assert bob.notices(held=[other.id]) == []
    assert [notice.id for notice in client.notices(callers=["bob"], prefixes=["b", "bo", "c"])] == [other.id]


def test_the_interval_is_the_argument_else_the_stored_one_else_the_default(repo, ann, bob):
    mine = ann.create_session("Work")
    theirs = bob.session("Work")
    assert mine.subscribe().interval_s == 180
    assert mine.subscribe(30).interval_s == 30
    assert mine.subscribe().interval_s == 30
    assert theirs.subscribe(45).interval_s == 45
    assert not mine.subscribe(0).subscribed
    assert theirs.subscribe().interval_s == 45
    assert mine.subscribe().interval_s == 180


def test_a_digest_tells_of_change_and_once_of_quiet(repo, agent, ann, bob, tmp_path):
    agent.play([think("Hm."), wait_for(tmp_path / "on"), edit("new.py", "x\n"), hang()])
    session = ann.create_session("Work")
    bob.session("Work").subscribe(3600)
    session.send("Go")
    until(lambda: session.page(kind="reasoning").events)
    session.subscribe(0.1)
    received = []
    until(lambda: received.extend(receive(ann)) or received[-1].kind == "quiet")
    assert received[0].kind == "digest"
    assert ann.notices(1.5) == []
    (tmp_path / "on").touch()
    (digest,) = ann.notices(20)
    assert digest.kind == "digest"
    assert digest.number == len(received) + 1
    assert digest.first_seq == received[-1].next_seq
    session.stop()
    assert [notice.kind for notice in receive(ann)] == ["ended"]
    assert [notice.kind for notice in receive(bob)] == ["ended"]


def test_a_question_is_told_at_once_and_only_while_it_is_open(repo, agent, ann, bob):
    agent.play([question("Tabs?", ["Yes", "No"]), hang()])
    session = ann.create_session("Work", runtime="acp")
    bob.session("Work").subscribe()
    session.send("Go")
    (asked,) = receive(ann)
    assert asked.kind == "question"
    assert asked.result.question.text == "Tabs?"
    assert ann.notices() == []
    assert len(bob.notices()) == 1
    session.answer("1")
    assert bob.notices() == []
    session.stop()


def test_a_command_gets_the_result_even_if_the_daemon_died_first(repo, agent, configure, tmp_path):
    told = tmp_path / "told"
    ready = tmp_path / "ready"
    script = f"import os, sys; os.stat({str(ready)!r}); open({str(told)!r}, 'a').write(sys.stdin.read())"
    configure(f"[notify]\nlog = {json.dumps([sys.executable, '-c', script])}\n")
    agent.play([edit("new.py", "x\n"), say("Done.")])
    assert cli_json("subscribe", "--all", "--command", "log")["subscribed"]
    cli("run", "Go", "--title", "Work")
    kill_daemon()
    ready.touch()
    cli("status", "Work")
    # The killed daemon's command may get through too.
    result, *repeats = map(json.loads, until(lambda: told.exists() and told.read_text()).splitlines())
    for repeat in repeats:
        assert repeat["notice_id"] == result["notice_id"]
    assert result["notice"] == "ended"
    assert result["summary"] == "Done."
    assert result["files"][0]["path"] == "new.py"
    until(lambda: not outrider.Client(caller="notify:log").notices())
    assert "log" in cli("subscribe", "Work", "--command", "lgo", code=1).stderr


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has osascript instead")
def test_a_desktop_notification_keeps_a_title_as_text(repo, agent, tmp_path):
    program = tmp_path / "bin" / "notify-send"
    program.write_text(f"#!/bin/sh\nprintf '%s|' \"$@\" > {tmp_path}/shown\n")
    program.chmod(0o755)
    cli("new", "<b>$(id)")
    cli("subscribe", "<b>")
    cli("send", "<b>", "Go")
    shown = until(lambda: (tmp_path / "shown").exists() and (tmp_path / "shown").read_text())
    assert shown == "--|Outrider|&lt;b&gt;$(id): completed|"
