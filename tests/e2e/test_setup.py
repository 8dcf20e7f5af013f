"""`login`, `doctor`, and the way back into Cursor."""

import json
import os
import pty
import sqlite3
import subprocess
from contextlib import closing

import pytest

from outrider import testing
from outrider.frontends.cli.doctor.machine import STORE_FORMAT
from outrider.sessions.store.schema import MIGRATIONS
from tests.support import OUTRIDER, cli, cli_json, found_under, until_run_folders_are_gone
from tests.wrappers import wrap_agent

BACKEND = """
import pathlib
from keyring.backend import KeyringBackend

VAULT = pathlib.Path(__file__).with_name("vault")


class Ring(KeyringBackend):
    priority = 1

    def get_password(self, service, name):
        if VAULT.with_name("locked").exists():
            raise RuntimeError("locked")
        return VAULT.read_text() if VAULT.exists() else None

    def set_password(self, service, name, password):
        VAULT.write_text(password)

    def delete_password(self, service, name):
        VAULT.unlink()
"""


@pytest.fixture(autouse=True)
def use_keyring(home, monkeypatch):
    """By keyring's own settings file, which the daemon reads too. No test meets the user's keyring."""
    monkeypatch.delenv("PYTHON_KEYRING_BACKEND", raising=False)
    settings = home / ".config/python_keyring/keyringrc.cfg"
    settings.parent.mkdir(parents=True)

    def use(backend, folder=home):
        settings.write_text(f"[backend]\ndefault-keyring={backend}\nkeyring-path={folder}\n")

    use("keyring.backends.fail.Keyring")
    return use


@pytest.fixture
def vault(use_keyring, tmp_path):
    (tmp_path / "ring.py").write_text(BACKEND)
    use_keyring("ring.Ring", tmp_path)
    return tmp_path / "vault"


@pytest.fixture
def key(service, monkeypatch):
    """The service's key, which is not in the environment."""
    monkeypatch.delenv("CURSOR_API_KEY")
    return service.key


def doctor(name, code, **options):
    report = cli_json("doctor", code=code, **options)
    assert report["ok"] == (code == 0)
    for check in report["checks"]:
        if check["status"] != "ok":
            assert check["cure"]
    check = next(check for check in report["checks"] if check["name"] == name)
    return f"{check['status']}: {check['detail']}"


@pytest.mark.parametrize("backend", ["fail", "null"])
def test_without_a_keyring_the_key_goes_in_a_private_file(repo, home, key, use_keyring, backend):
    use_keyring(f"keyring.backends.{backend}.Keyring")
    done = cli("login", "--key", input=f"\ufeff{key}\r\n")
    assert key not in done.stdout + done.stderr
    assert cli_json("run", "Go", "--runtime", "cloud")["status"] == "completed"
    (path,) = found_under(home, key)
    assert path.name == "key"
    assert path.stat().st_mode & 0o777 == 0o600
    cli("login", "--remove-key")
    assert not found_under(home, key)
    assert "needs an API key" in cli("run", "Go", "--runtime", "cloud", code=1).stderr


def test_with_a_keyring_no_file_of_ours_holds_the_key(repo, home, key, vault, agent):
    cli("login", "--key", "--no-keyring", input=key)
    assert cli_json("login", "--key", input=key)["kept_in"] == "the system keyring"
    assert cli_json("run", "Go", "--runtime", "cloud")["status"] == "completed"
    assert vault.read_text() == key
    assert found_under(home, key) == []
    vault.with_name("locked").touch()
    assert "cannot be read now" in doctor("key", 0)
    vault.with_name("locked").unlink()
    cli("login", "--remove-key")
    assert not vault.exists()
    assert "No key" in cli("login", "--remove-key").stdout


def test_the_prompt_hides_the_key(home, key):
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen([OUTRIDER, "login", "--key"], start_new_session=True, **streams):
        screen = b""
        while b"(not shown): " not in screen:
            screen += os.read(keyboard, 1000)
        os.write(keyboard, f"{key}\n".encode())
        while b"Kept" not in screen:
            screen += os.read(keyboard, 1000)
    os.close(keyboard)
    os.close(terminal)
    assert key.encode() not in screen
    assert found_under(home, key)


def test_a_bad_key_leaves_the_good_one(home, key):
    cli("login", "--key", input=key)
    assert "refused" in cli("login", "--key", input="key_wrong", code=1).stderr
    for text in ("", "two words", f"CURSOR_API_KEY={key}", "k" * 100_000):
        cli("login", "--key", input=text, code=2)
    assert "key_other" not in cli("login", "--key", "key_other", code=2).stderr
    assert (home / "outrider/key").read_text() == key


def test_a_key_is_kept_unchecked_when_cursor_is_out_of_reach(home, service, key):
    service.fault("me", status=503)
    assert "not checked" in cli("login", "--key", input=key).stderr
    assert found_under(home, key)


def test_login_runs_cursors_own_sign_in(agent, tmp_path):
    done = tmp_path / "signed-in"
    wrap_agent(
        agent,
        f"""[ "$1" = login ] && {{ echo Open this page; read -r answer && touch "{done}"; exit; }}
        [ "$1" = status ] && [ ! -e "{done}" ] && echo '{{"isAuthenticated": false}}' && exit""",
    )
    assert "exit code 1" in cli("login", input="", code=1).stderr
    result = cli("login", "--json", input="yes\n")
    assert json.loads(result.stdout) == {"account": "dev@example.com"}
    assert "Open this page" in result.stderr


def test_doctor_passes_a_sound_machine_and_changes_nothing(repo, agent, service, home):
    def state():
        # The daemon signs the guard's record in its own time.
        files = (p for p in home.rglob("*") if p.is_file() and p.parent.name not in ("policies", "record"))
        return {path: path.read_bytes() for path in files}

    for _ in ("before any run", "with a store"):
        before = state()
        checks = {check["name"]: check["status"] for check in cli_json("doctor")["checks"]}
        assert state() == before
        for name in ("cursor-agent", "sign-in", "key", "git", "daemon", "store", "definitions"):
            assert checks[name] == "ok"
        cli("run", "Go")
        assert "Running as pid" in doctor("daemon", 0)
        until_run_folders_are_gone(home)
        cli("daemon", "stop")


@pytest.mark.parametrize(
    ("options", "name", "code", "words"),
    [
        ({"expired": True}, "sign-in", 1, "fault: Cursor's CLI is signed out, or its sign-in has expired"),
        ({"signed_out": True}, "sign-in", 1, "fault: Cursor's CLI is not signed in"),
        ({"own_config_only": True}, "sign-in", 0, "ok: Signed in as"),
        ({"version": "2025.09.01-abcdef0"}, "cursor-agent", 0, "warning:"),
        ({}, "key", 0, "warning: There is no API key"),
    ],
)
def test_doctor_on_the_cli(repo, agent, options, name, code, words):
    agent.configure(**options)
    assert doctor(name, code).startswith(words)


def test_doctor_catches_the_recorded_expired_sign_in(repo, agent, captures, tmp_path):
    recorded = json.loads((captures / "cli/probes/expired-sign-in.json").read_text())
    (tmp_path / "status").write_text(recorded["status"]["stdout"])
    (tmp_path / "models").write_text(recorded["models"]["stderr"])
    wrap_agent(
        agent,
        f'case $1 in status) exec cat "{tmp_path}/status";; models) cat "{tmp_path}/models" >&2; exit 1;; esac',
    )
    assert "expired" in doctor("sign-in", 1)


def test_doctor_weighs_what_is_missing_by_the_usual_runtime(repo, service, configure):
    configure('cursor_agent = "no-such-program"')
    assert doctor("cursor-agent", 1).startswith("fault")
    configure('cursor_agent = "no-such-program"\nruntime = "cloud"')
    assert doctor("cursor-agent", 0).startswith("warning")
    assert "refused" in doctor("key", 1, env=os.environ | {"CURSOR_API_KEY": "key_wrong"})
    assert doctor("git", 1, env=os.environ | {"PATH": str(repo)}).startswith("fault")


def test_doctor_on_files(repo, agent, home, configure):
    configure("modle = 1")
    assert "modle" in doctor("settings", 1)
    configure("")
    (home / "outrider/agents").mkdir()
    (broken := home / "outrider/agents/a.md").write_text("Hello")
    assert f"{broken}:1:" in cli("doctor", code=1).stdout
    broken.unlink()
    with closing(sqlite3.connect(store := home / "outrider/outrider.db")) as db:
        db.execute("PRAGMA user_version = 99")
    assert "newer Outrider" in doctor("store", 1)
    store.write_text("not a database " * 100)
    assert "damaged" in doctor("store", 1)


def test_doctor_knows_the_stores_format():
    assert len(MIGRATIONS) == STORE_FORMAT


def test_the_command_shown_after_a_run_reopens_its_chat(repo, agent):
    (folder := repo / "it's here").mkdir()
    agent.play([testing.say("Done.")], [testing.recall()])
    shown = cli("run", "Remember the walrus", cwd=folder)
    line = next(line for line in (shown.stdout + shown.stderr).splitlines() if "Reopen in Cursor: " in line)
    reopen = line.partition(": ")[2]
    assert reopen == cli_json("status", "Remember")["reopen"]
    again = subprocess.run(
        reopen, shell=True, cwd="/", input="And?", capture_output=True, text=True, check=True
    )
    assert "Remember the walrus" in again.stdout


def test_a_key_pasted_after_login_is_not_printed():
    done = cli("login", "key_0123456789abcdef", code=2)
    assert "--key" in done.stderr
    assert "0123" not in done.stdout + done.stderr


def test_doctor_faults_an_account_with_no_models(repo, tmp_path, configure):
    program = tmp_path / "cursor-agent"
    program.write_text("#!/bin/sh\necho No models available for this account.\n")
    program.chmod(0o755)
    configure(f'cursor_agent = "{program}"')
    assert "no models" in doctor("sign-in", 1)
