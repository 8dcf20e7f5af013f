"""How a command ends when it meets a bug, or when its output cannot be written."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from outrider.core.version import VERSION
from tests.support import OUTRIDER, cli

SECRET = "s3cr3t-Zq8xLw0PvN4tYb7K"
TASK = "Rename the payroll\ntable für Müller"

# The real entry point, with a fault put in the place of one function.
WITH_A_BUG = """
import os, sys
from importlib import import_module
from outrider.frontends.cli.main import main

def fail(*args, **options):
    try:
        raise KeyError(args)
    except KeyError:
        raise RuntimeError("boom " + os.environ["DEPLOY_TOKEN"])

module, _, path = os.environ["BROKEN"].partition(":")
*owners, name = path.split(".")
owner = import_module(module)
for step in owners:
    owner = getattr(owner, step)
setattr(owner, name, fail)
sys.exit(main())
"""
needs_dev_full = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="There is no /dev/full here")


def with_a_bug(*words, broken="outrider.client.blocking:Client.start", stdin="", **variables):
    env = os.environ | {"BROKEN": broken, "DEPLOY_TOKEN": SECRET} | variables
    argv = [sys.executable, "-c", WITH_A_BUG, *words]
    return subprocess.run(argv, env=env, input=stdin, capture_output=True, text=True)


def in_a_shell(line):
    argv = ["bash", "-o", "pipefail", "-c", f"{shlex.quote(str(OUTRIDER))} {line}"]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def test_a_bug_is_one_line_and_a_private_log(home):
    done = with_a_bug("run", TASK)
    path = home / "outrider/bug.log"
    assert done.returncode == 70
    assert (
        done.stderr
        == f"outrider: Outrider met a bug of its own (RuntimeError). Please report it, with {path}.\n"
    )
    assert path.stat().st_mode & 0o777 == 0o600
    log = path.read_text()
    assert f"Outrider: {VERSION}" in log
    assert "Platform: " in log
    assert "Command:  outrider run " in log
    assert "commands/run.py" in log
    assert "RuntimeError: boom" in log


@pytest.mark.parametrize("task", [TASK, "-"])
@pytest.mark.parametrize("private", [SECRET, "payroll", "table", "Müller"])
def test_the_log_holds_no_secret_and_no_task(home, task, private):
    with_a_bug("run", task, stdin=TASK)
    assert private not in (home / "outrider/bug.log").read_text()


@pytest.mark.parametrize("word", ["payroll", "Müller"])
def test_the_log_holds_no_text_of_a_stored_session(home, client, repo, word):
    client.create_session("Müller's payroll", repo=str(repo))
    done = with_a_bug("list", broken="outrider.frontends.cli.output:print_line")
    assert done.returncode == 70
    assert word not in (home / "outrider/bug.log").read_text()


def test_a_bug_is_json_too_and_is_logged_elsewhere_if_the_home_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    done = with_a_bug("run", TASK, "--json", OUTRIDER_HOME=str(tmp_path / "file/home"), TMPDIR=str(tmp_path))
    report = json.loads(done.stdout)
    assert report["type"] == "Bug"
    assert report["log"] in report["error"]
    assert os.path.dirname(report["log"]) == str(tmp_path)
    assert os.stat(report["log"]).st_mode & 0o777 == 0o600


def test_pair_has_the_code_for_bugs_beside_those_of_cursor_pair(home, repo):
    assert with_a_bug("pair", "new", broken="outrider.pair.lifecycle:create").returncode == 70
    assert "Command:  outrider pair new " in (home / "outrider/bug.log").read_text()
    assert cli("pair", "nosuch", code=1).stderr.startswith("error: There is no command")


@needs_dev_full
@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("words", ["--version", "guard check ls --json", "completion bash", "pair new"])
def test_a_stdout_that_cannot_be_written_is_one_line_and_exit_1(repo, words, redirection):
    done = in_a_shell(f"{words} {redirection}")
    assert done.returncode == 1
    assert done.stderr.startswith("outrider: Cannot write to stdout: ")
    assert done.stderr.count("\n") == 1


@needs_dev_full
@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize(("words", "code"), [("guard holds", 1), ("nosuch", 2)])
def test_a_stderr_that_cannot_be_written_is_never_exit_0(words, code, redirection):
    assert in_a_shell(f"{words} {redirection}").returncode == code


def test_a_reader_that_leaves_early_gets_no_complaint(tmp_path):
    lines = tmp_path / "long.env"
    lines.write_text("A_LONG_NAME_FOR_A_SETTING=1\n" * 10_000)
    done = in_a_shell(f"guard mask {shlex.quote(str(lines))} | head -1")
    assert done.returncode == 1
    assert done.stderr == ""
