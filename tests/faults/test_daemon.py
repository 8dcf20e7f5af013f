"""The daemon's own life: starting, being replaced, leaving, and what it keeps."""

import json
import os
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

import outrider
from outrider.client.connection import Connection, request
from outrider.core.version import VERSION
from outrider.host.paths import Home
from outrider.host.process.own_processes import module_command
from outrider.testing import say, shell, think, wait_for
from tests.faults import harness
from tests.faults.harness import check, command, daemon_pid, start_held
from tests.faults.scripts import Play
from tests.leftover_processes import command_line, started_processes
from tests.runtime_fixtures import RIGS
from tests.support import cli, cli_json, found_under, is_alive, said, until


def daemons():
    arguments = f"outrider.daemon {Home.find().config} {Home.find().state}"
    return [pid for pid in started_processes() if command_line(pid).endswith(arguments)]


def version():
    return Connection.open(Home.find()).call("daemon.status", {}).version


@pytest.fixture
def release(tmp_path):
    """The environment in which the command is a copy of the package with another version."""

    def install(number, formats=""):
        package = tmp_path / number / "outrider"
        shutil.copytree(Path(outrider.__file__).parent, package)
        source = package / "core" / "version.py"
        source.write_text(source.read_text().replace(VERSION, number))
        with open(package / "sessions" / "store" / "schema.py", "a") as schema:
            schema.write(formats)
        return os.environ | {"PYTHONPATH": str(package.parent)}

    return install


@pytest.mark.parametrize("before", ["none", "killed"])
def test_twenty_clients_start_one_daemon(before):
    if before == "killed":
        cli("daemon", "start")
        harness.kill_daemon()
    with ExitStack() as stack:
        clients = [stack.enter_context(command("daemon", "start", "--json")) for _ in range(20)]
        pids = {json.loads(each.communicate(timeout=90)[0])["pid"] for each in clients}
    assert list(pids) == daemons()


@harness.one_rig_if_quick
def test_a_newer_client_replaces_the_daemon_and_an_older_does_not(rig, client, gate, release):
    newer, play = release("99.0.0"), Play("upgrade", gate)
    run = start_held(client, rig, play)
    older = daemon_pid()
    with command("attach", "Go") as waiting:
        assert waiting.stdout.read(1)
        assert cli_json("status", "Go", env=newer)["status"] == "running"
        assert version() == "99.0.0"
        until(lambda: not is_alive(older))
        pid = daemon_pid()
        gate.touch()
        waiting.communicate(timeout=60)
    check(rig, play, run)
    assert waiting.returncode == 0
    assert daemon_pid() == pid
    assert version() == "99.0.0"


def test_a_daemon_stays_for_a_run_whose_key_the_newer_client_lacks(cloud_rig, client, gate, release):
    keyless, play = release("99.0.0") | {"CURSOR_API_KEY": ""}, Play("stay", gate)
    run = start_held(client, cloud_rig, play)
    assert cli_json("status", "Go", env=keyless)["status"] == "running"
    assert version() == VERSION
    gate.touch()
    check(cloud_rig, play, run)
    cli("list", env=keyless)
    assert version() == "99.0.0"


def test_a_daemon_stays_for_a_run_with_checks_though_the_client_is_newer(cli_rig, client, gate, release):
    newer = release("99.0.0")
    cli_rig.play([say("Before."), wait_for(gate)])
    run = client.start("Go", checks=["true"])
    until(lambda: said(client.session("Go").events()))
    assert cli_json("status", "Go", env=newer)["status"] == "running"
    assert version() == VERSION
    gate.touch()
    assert run.wait(60).status == "completed"


def test_an_older_daemon_that_cannot_open_the_store_does_not_shut_out_the_newer_client(release):
    newer = release("99.0.0", 'MIGRATIONS += ("CREATE TABLE later (x)",)\n')
    cli("list", env=newer)
    cli("daemon", "stop")
    assert "written by a newer Outrider" in cli("list", code=1).stderr
    assert cli_json("list", env=newer) == []
    assert version() == "99.0.0"


def test_a_reader_that_stalls_holds_up_nobody(cli_rig, client, gate):
    cli_rig.play([shell("seq 300000"), say("word " * 30000), wait_for(gate), say("word " * 30000)])
    run = client.start("Go")
    until(lambda: said(client.session("Go").events()))
    deaf = client.pool.connect()
    deaf.socket.sendall(request("reading.events", {"session": "Go", "offset": 0, "limit": 2000}) * 5)
    with command("events", "Go", "--follow", "--all", "--json") as unread:
        assert unread.stdout.read(1)
        gate.touch()
        assert run.wait(60).status == "completed"
        assert unread.poll() is None
        late = [json.loads(line) for line in ("{" + unread.stdout.read()).splitlines()]
    assert said(late) == said(run.events()) == "word " * 60000


def test_a_very_long_home(cli_rig, tmp_path, monkeypatch, gate):
    """Four times what a socket's address holds. SQLite itself stops at about 500 bytes."""
    monkeypatch.setenv("OUTRIDER_HOME", str(tmp_path.joinpath(*["a long folder é" * 10] * 2)))
    play = Play("long", gate)
    try:
        with outrider.Client() as client:
            run = start_held(client, cli_rig, play)
            harness.kill_daemon()
            gate.touch()
            check(cli_rig, play, run)
    finally:
        gate.touch()
        cli("daemon", "stop")
    until(lambda: not daemons())


def test_a_home_too_long_for_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTRIDER_HOME", str(tmp_path.joinpath(*["x" * 200] * 3)))
    try:
        assert "too long" in cli("list", code=1).stderr
    finally:
        cli("daemon", "stop")


def test_it_leaves_when_idle_and_not_before(cli_rig, client, configure, gate):
    configure("daemon_idle_s = 0.5")
    play = Play("idle", gate)
    run = start_held(client, cli_rig, play)
    pid = daemon_pid()
    time.sleep(1.3)
    assert is_alive(pid)
    gate.touch()
    until(lambda: not is_alive(pid))
    assert harness.stored("SELECT status FROM runs") == [("completed",)]
    check(cli_rig, play, run)


def test_stop_ends_a_daemon_that_hangs(cli_rig, client, gate, monkeypatch):
    monkeypatch.setattr(outrider.client.daemon_control, "_STOP_S", 0.2)
    play = Play("hung", gate)
    run = start_held(client, cli_rig, play)
    (hung := psutil.Process(daemon_pid())).suspend()
    assert outrider.client.daemon_control.stop(Home.find())
    until(lambda: not is_alive(hung.pid))
    gate.touch()
    check(cli_rig, play, run)


@pytest.mark.parametrize(
    ("program", "scoped"),
    [
        (
            '#!/bin/sh\necho "$@" > "$0.args"\nwhile [ "$1" != -- ]; do shift; done\nshift\nSCOPED=1 exec "$@"',
            True,
        ),
        ('#!/bin/sh\necho "$@" > "$0.args"\necho "Failed to connect to bus" >&2\nexit 1', False),
        ("#!/no/such/shell", False),
    ],
    ids=["works", "fails", "broken"],
)
def test_it_starts_through_systemd_run_or_else_without(tmp_path, monkeypatch, program, scoped):
    (tmp_path / "systemd").mkdir()
    (stand_in := tmp_path / "systemd-run").write_text(program)
    stand_in.chmod(0o755)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    pid = cli_json("daemon", "start")["pid"]
    assert ("SCOPED" in psutil.Process(pid).environ()) == scoped
    assert daemons() == [pid]
    if ".args" in program:
        assert (tmp_path / "systemd-run.args").read_text().startswith("--user --scope ")


def test_no_key_is_in_the_daemon_or_a_keeper_for_others_to_read(rig, client, gate, home, monkeypatch):
    monkeypatch.setenv("CURSOR_API_KEY", os.environ.get("CURSOR_API_KEY", "crsr_" + "ab12" * 16))
    monkeypatch.setenv("GH_TOKEN", "ghp_" + "A1b2C3d4" * 5)
    play = Play("keys", gate)
    run = start_held(client, rig, play)
    ours = [psutil.Process(pid) for pid in (daemon_pid(), *harness.keepers())]
    everyone = [psutil.Process(pid) for pid in harness.run_processes()] + ours
    for secret in (os.environ["CURSOR_API_KEY"], os.environ["GH_TOKEN"]):
        assert secret not in str([each.environ() for each in ours])
        assert secret not in str([each.as_dict(["cmdline"]) for each in everyone if each.is_running()])
        assert found_under(home / "outrider", secret) == []
    gate.touch()
    check(rig, play, run)


@pytest.mark.parametrize("runtime", ["cli", "local"])
def test_a_secret_stays_hidden_from_a_daemon_that_never_saw_it(request, runtime, gate, home):
    rig, secret = RIGS[runtime](request), "Zw9rr42x-very-private"
    rig.play([say("First. "), wait_for(gate), think(f"So {secret}."), say(f"It is {secret}.", 0.002)])
    knowing = os.environ | {"DB_PASSWORD": secret}
    cli("run", "Go", "--runtime", runtime, "--detach", "--unguarded", env=knowing)
    until(lambda: "First." in cli("events", "Go").stdout)
    harness.kill_daemon()
    cli("daemon", "start")
    gate.touch()
    assert cli_json("wait", "Go")["summary"].endswith("It is [redacted].")
    assert secret not in cli("events", "Go", "--all").stdout


def test_a_daemon_whose_folder_is_removed_as_it_starts_leaves():
    home = Home.find()
    # The output ends as soon as the daemon listens, which is before it has loaded its server.
    subprocess.run(module_command("outrider.daemon", home.config, home.state), stdout=subprocess.PIPE)
    shutil.rmtree(home.private)
    until(lambda: not daemons())
