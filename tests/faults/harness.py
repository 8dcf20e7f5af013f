"""Kills and suspends a test's own processes, and checks what must hold afterwards."""

import os
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress

import psutil
import pytest

from outrider.client import daemon_control
from outrider.host.paths import Home
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from tests.leftover_processes import command_line, started_processes
from tests.support import OUTRIDER, is_alive, of_kind, said, until

LONG = os.environ.get("OUTRIDER_FAULTS") == "long"
# For slow tests of what the runtimes share.
one_rig_if_quick = pytest.mark.parametrize("rig", ["cli", "cloud"] if LONG else ["cli"], indirect=True)


def daemon_pid():
    return daemon_control.running(Home.find())["pid"]


def kill(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    until(lambda: not is_alive(pid))


def kill_daemon():
    """If there is none just now, this waits for the one that a client is starting."""
    pid = until(daemon_pid)
    kill(pid)
    return pid


@contextmanager
def asleep(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@contextmanager
def command(*args, **options):
    """The installed command in the background, killed at the end if it is still there."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([OUTRIDER, *map(str, args)], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def keepers():
    """Return the ids of this test's keepers, each of which has its run's folder as an argument."""
    runs = Home.find().runs + os.sep
    return [pid for pid in started_processes() if runs in command_line(pid)]


def run_processes():
    """Return the ids of the keepers, agents and commands of this test's runs."""
    pids = keepers()
    for pid in started_processes():
        with suppress(psutil.Error):
            if RUN_ID_VARIABLE in psutil.Process(pid).environ():
                pids.append(pid)
    return pids


def start_held(client, rig, play):
    """Start a run, and return once its first words are stored."""
    rig.play(play.steps)
    run = client.start("Go", **rig.options)
    until(lambda: said(client.session(run.id).events()))
    return run


def check(rig, play, run):
    """All that must hold after a fault in a test's only run."""
    play.check(run, "Go")
    assert rig.prompts() == ["Go"]
    check_nothing_is_left()


def stored(sql):
    """Reads the store without waking a daemon."""
    with closing(sqlite3.connect(f"file:{Home.find().store}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchall()


def check_nothing_is_left():
    until(lambda: not run_processes())
    assert stored("PRAGMA integrity_check") == [("ok",)]
    assert stored("SELECT id FROM runs WHERE status IN ('queued', 'running')") == []


def check_shape(events, prompt, status):
    """One run's events: no gap, and one prompt, one start and one end."""
    assert [event["seq"] - events[0]["seq"] for event in events] == list(range(len(events)))
    assert [event["text"] for event in of_kind(events, "prompt")] == [prompt]
    marks = [event["event"] for event in of_kind(events, "lifecycle") if event["event"] != "note"]
    assert marks in (["started", "ended"], ["started", "connected", "ended"])
    assert events[-1]["status"] == status
    calls = [event["id"] for event in of_kind(events, "tool_use")]
    assert sorted(event["id"] for event in of_kind(events, "tool_result")) == sorted(set(calls))
