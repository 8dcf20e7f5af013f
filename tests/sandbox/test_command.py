"""`outrider sandbox run`: streams, exit codes, signals and terminals."""

import json
import os
import select
import signal
import subprocess
import termios
import time
from contextlib import contextmanager

import psutil
import pytest

from tests.sandbox.machine import command_inside, inside, only_on_linux, require_sandbox
from tests.support import cli, living, until


@pytest.fixture(autouse=True)
def _in_a_project(repo):
    require_sandbox()


class Terminal:
    def __init__(self):
        self.keyboard, self.device = os.openpty()
        self.shown = ""
        termios.tcsetwinsize(self.keyboard, (30, 100))

    def wait_for(self, text):
        deadline = time.monotonic() + 30
        while text not in self.shown:
            assert time.monotonic() < deadline, self.shown
            if select.select([self.keyboard], [], [], 0.1)[0]:
                self.shown += os.read(self.keyboard, 4096).decode()


@contextmanager
def at_a_terminal(code, level="files"):
    terminal = Terminal()
    command = command_inside(code, level)
    with subprocess.Popen(command, preexec_fn=lambda: os.login_tty(terminal.device)) as process:
        try:
            yield terminal, process
        finally:
            process.kill()
            os.close(terminal.keyboard)
            os.close(terminal.device)


@contextmanager
def started(code):
    with subprocess.Popen(command_inside(code), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


def test_streams_and_the_exit_code_pass_through():
    done = inside("cat; echo problem >&2; exit 7", input="text\n", exit_code=7)
    assert done.stdout == "text\n"
    assert done.stderr == "problem\n"


def test_json_is_alone_on_stdout():
    printed = json.loads(
        cli("sandbox", "run", "--json", "--", "sh", "-c", "echo text; exit 3", code=3).stdout
    )
    assert printed == {"sandbox": "files", "exit_code": 3, "notes": []}


def test_a_missing_program_exits_as_in_a_shell():
    assert "Cannot start no-such-program" in cli("sandbox", "run", "--", "no-such-program", code=127).stderr


def test_no_command_is_a_usage_error():
    assert "no command" in cli("sandbox", "run", "--", code=2).stderr


def test_a_subfolder_can_write_the_whole_checkout(repo):
    (repo / "docs").mkdir()
    inside("touch ../made", cwd=repo / "docs")
    assert (repo / "made").exists()


def test_the_home_cannot_be_the_workspace(home):
    assert "holds your whole home" in inside("true", cwd=home, exit_code=1).stderr


def test_a_setting_of_off_does_not_turn_the_command_off(monkeypatch):
    monkeypatch.setenv("OUTRIDER_SANDBOX", "off")
    assert json.loads(cli("sandbox", "run", "--json", "--", "true").stdout)["sandbox"] == "files"


@only_on_linux
def test_it_works_inside_itself():
    command = " ".join(command_inside("'echo nested'"))
    assert inside(command).stdout == "nested\n"


def test_term_reaches_the_command_which_can_save(repo):
    with started("trap 'sleep 0.2; touch saved; exit 9' TERM; echo ready; sleep 60 & wait") as process:
        process.terminate()
        assert process.wait() == 9
    assert (repo / "saved").exists()


@only_on_linux
def test_a_kill_leaves_no_process_and_the_next_command_tidies_up(home, repo):
    with started("setsid sleep 60 & echo ready; wait") as process:
        pids = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    until(lambda: not living(pids))
    inside("true")
    assert sorted(os.listdir(repo)) == [".git", "calc.py"]
    assert os.listdir(home / "outrider/sandbox/commands") == []


@pytest.mark.parametrize("level", ["files", "off"])
def test_ctrl_c_reaches_the_command_which_goes_on(level):
    code = "trap 'echo caught' INT; echo ready; until read line; do :; done; echo \"got $line\"; exit 4"
    with at_a_terminal(code, level) as (terminal, process):
        terminal.wait_for("ready")
        os.write(terminal.keyboard, b"\x03")
        terminal.wait_for("caught")
        os.write(terminal.keyboard, b"text\r")
        terminal.wait_for("got text")
        assert process.wait() == 4


def test_ctrl_c_ends_a_command_and_the_terminal_is_as_it_was():
    with at_a_terminal("echo ready; exec sleep 60") as (terminal, process):
        terminal.wait_for("ready")
        os.write(terminal.keyboard, b"\x03")
        assert process.wait() == 128 + signal.SIGINT
        _, _, _, local_flags, *_ = termios.tcgetattr(terminal.keyboard)
        assert local_flags & termios.ICANON


def test_the_windows_size_is_followed():
    with at_a_terminal("trap 'stty size' WINCH; stty size; while :; do sleep 0.05; done") as (terminal, _):
        terminal.wait_for("30 100")
        termios.tcsetwinsize(terminal.keyboard, (40, 120))
        terminal.wait_for("40 120")


@only_on_linux
def test_the_command_never_holds_the_users_terminal():
    with at_a_terminal("stat -L -c 'device %Hr:%Lr.' /proc/*/fd/* /dev/console; echo end") as (terminal, _):
        terminal.wait_for("end")
        users = os.fstat(terminal.device).st_rdev
        assert "device 136:" in terminal.shown
        assert f"device {os.major(users)}:{os.minor(users)}." not in terminal.shown
