"""What the tests of the whole product share."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

OUTRIDER = str(Path(sys.executable).with_name("outrider"))
CALC = "def add(a, b):\n    return a + b\n"
ORIGIN = "https://github.com/example/calc"


def cli(*args, code=0, **options):
    """Run the installed command, and check its exit code unless `code` is None."""
    done = subprocess.run([OUTRIDER, *map(str, args)], capture_output=True, text=True, **options)
    assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr
    return done


def cli_json(*args, **options):
    return json.loads(cli(*args, "--json", **options).stdout)


def git(repo, *args):
    return subprocess.run(["git", *args], cwd=repo, check=True, capture_output=True, text=True).stdout


def make_repo(path):
    """A repository with calc.py, whose branch looks pushed to GitHub."""
    path.mkdir(parents=True)
    (path / "calc.py").write_text(CALC)
    git(path, "init", "-q")
    git(path, "add", ".")
    git(path, "commit", "-qm", "Start")
    git(path, "remote", "add", "origin", "git@github.com:example/calc.git")
    git(path, "update-ref", "refs/remotes/origin/main", "HEAD")
    git(path, "config", "protocol.ssh.allow", "never")
    return path


def until(condition, timeout_s=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def said(events):
    return "".join(event["text"] for event in events if event["kind"] == "content")


def of_kind(events, kind):
    return [event for event in events if event["kind"] == kind]


def files(result):
    return [(file["path"], file["status"], file["added"], file["removed"]) for file in result["files"]]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def living(pids):
    """Those of `pids` that are alive."""
    return [pid for pid in pids if is_alive(pid)]


def found_under(folder, text):
    """The files below `folder` that hold `text`. A daemon may be deleting some of them meanwhile."""
    found = []
    for parent, _, names in os.walk(folder):
        for name in names:
            path = Path(parent, name)
            with suppress(FileNotFoundError):
                if path.is_file() and text.encode() in path.read_bytes():
                    found.append(path)
    return found
