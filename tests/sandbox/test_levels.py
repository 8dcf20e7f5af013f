"""Which level holds: its sources, the probe, the fall back, and the allowances."""

import os
import shutil
import socket
import sys

import pytest

from outrider.core.errors import NoSandbox, SettingsError
from outrider.host import settings, sockets
from outrider.host.paths import Home
from outrider.host.sandbox import levels, probe
from tests.sandbox.machine import inside, only_on_linux, require_sandbox, write
from tests.support import cli, cli_json


@pytest.fixture
def system_file(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "SYSTEM_FILE", str(tmp_path / "system.toml"))
    return tmp_path / "system.toml"


@pytest.fixture
def bubblewrap(tmp_path, monkeypatch):
    """Put a script in the place of bubblewrap."""

    def install(code):
        write(tmp_path / "programs/bwrap", f"#!/bin/sh\n{code}\n", 0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'programs'}:{os.environ['PATH']}")

    return install


@pytest.mark.parametrize(
    ("sources", "level"),
    [
        ({}, None),
        ({"user": "Strict"}, "strict"),
        ({"user": "strict", "variable": "off"}, "off"),
        ({"user": "strict", "variable": ""}, "strict"),
        ({"variable": "strict", "option": "files"}, "files"),
        ({"user": "off", "repository": "strict"}, "strict"),
        ({"user": "strict", "repository": "files"}, "strict"),
        ({"repository": "off"}, None),
        ({"repository": "strict", "option": "off"}, "off"),
        ({"system": "files", "variable": "off"}, "files"),
        ({"system": "files", "user": "strict"}, "strict"),
    ],
)
def test_the_sources_of_the_level(sources, level, home, tmp_path, system_file):
    paths = {
        "user": home / "outrider/config.toml",
        "repository": tmp_path / ".outrider/config.toml",
        "system": system_file,
    }
    for source in paths.keys() & sources.keys():
        write(paths[source], f'sandbox = "{sources[source]}"')
    env = {"OUTRIDER_SANDBOX": sources["variable"]} if "variable" in sources else {}
    named = levels.named_level(Home.find(), str(tmp_path), env, sources.get("option"))
    assert (named and named.level) == level


def test_the_option_cannot_go_below_the_systems_level(system_file):
    write(system_file, 'sandbox = "strict"')
    with pytest.raises(NoSandbox, match="requires the sandbox `strict`"):
        levels.decide(Home.find(), None, os.environ, "files")


def test_a_misspelt_level_names_its_source():
    with pytest.raises(SettingsError, match=r"OUTRIDER_SANDBOX.*Did you mean 'strict'"):
        levels.decide(Home.find(), None, {"OUTRIDER_SANDBOX": "strct"})


def test_a_mac_has_no_sandbox_unless_asked(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert levels.default_level() == "off"


@only_on_linux
@only_on_linux
def test_the_default_gives_way_with_cause_and_cure(tmp_path):
    decision = levels.decide(Home.find(), None, {"PATH": str(tmp_path)})
    assert decision.level == "off"
    assert "apt install bubblewrap" in decision.notes[0]


@only_on_linux
def test_a_named_level_is_refused(tmp_path):
    with pytest.raises(NoSandbox, match=r"bubblewrap is not installed.*pass --sandbox off"):
        levels.decide(Home.find(), None, {"PATH": str(tmp_path), "OUTRIDER_SANDBOX": "files"})


@only_on_linux
@pytest.mark.parametrize(
    "error",
    ["setting up uid map: Permission denied", "loopback: Failed RTM_NEWADDR: Operation not permitted"],
)
def test_apparmors_errors_get_its_cure(bubblewrap, error):
    bubblewrap(f"echo 'bwrap: {error}' >&2; exit 1")
    assert "bwrap-userns-restrict" in probe.machine(Home.find(), os.environ).obstacle.cure


@only_on_linux
def test_wsl1_gets_its_cure(bubblewrap, monkeypatch):
    bubblewrap("exit 1")
    monkeypatch.setattr(
        os, "uname", lambda: os.uname_result(("Linux", "pc", "4.4.0-19041-Microsoft", "", ""))
    )
    assert "wsl --set-version" in probe.machine(Home.find(), os.environ).obstacle.cure


@only_on_linux
def test_a_bubblewrap_that_contains_nothing_fails_the_probe(bubblewrap, home):
    bubblewrap(f'cd {home}/outrider/sandbox/probe-*; shift 3; exec "$@"')
    assert "not contained" in probe.machine(Home.find(), os.environ).obstacle.cause


@only_on_linux
def test_a_success_is_remembered_until_bubblewrap_changes(bubblewrap, tmp_path):
    require_sandbox(overlays=True)
    code = f'echo >> {tmp_path}/starts; exec {shutil.which("bwrap")} "$@"'
    for _ in range(2):
        bubblewrap(code)
        for _ in range(3):
            assert probe.machine(Home.find(), os.environ).obstacle is None
    assert (tmp_path / "starts").read_text() == "\n\n"


@only_on_linux
def test_a_root_without_capabilities_is_not_sent_to_apparmor(bubblewrap, monkeypatch):
    monkeypatch.setattr(probe, "_APPARMOR_RULE", "/nonexistent")
    bubblewrap("echo 'bwrap: setting up uid map: Operation not permitted' >&2; exit 1")
    assert "AppArmor" not in probe.machine(Home.find(), os.environ).obstacle.cause


@only_on_linux
def test_the_doctor_gives_the_cure(bubblewrap, configure):
    bubblewrap("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    configure('sandbox = "files"')
    checks = cli_json("doctor", code=1)["checks"]
    (finding,) = [check for check in checks if check["name"] == "sandbox"]
    assert finding["status"] == "fault"
    assert "apparmor" in finding["cure"]


def test_the_users_allowances_hold(home, repo, tmp_path, configure, monkeypatch):
    write(home / "data/table.csv", "rows")
    (tmp_path / "results").mkdir()
    monkeypatch.setenv("SERVICE", str(tmp_path / "service.sock"))
    configure('[sandbox_allow]\nread = ["~/data"]\nwrite = ["../results"]\nsockets = ["$SERVICE", "$UNSET"]')
    with socket.socket(socket.AF_UNIX) as listener:
        sockets.reach(listener.bind, os.environ["SERVICE"])
        inside('cp ~/data/table.csv ../results && ! touch ~/data/made && test -S "$SERVICE"')
    assert (tmp_path / "results/table.csv").read_text() == "rows"


def test_a_repositorys_allowances_count_only_as_they_were_trusted(home, repo):
    write(home / "data/table.csv", "rows")
    write(repo / ".outrider/config.toml", 'sandbox_allow.read = ["~/data"]')
    assert "outrider trust" in inside("! cat ~/data/table.csv").stderr
    cli("trust")
    inside("cat ~/data/table.csv")
    write(repo / ".outrider/config.toml", 'sandbox_allow.read = ["~/data", "~/.ssh"]')
    inside("! cat ~/data/table.csv")
