"""Helpers for the tests of every part: running commands, waiting, and reading results and folders."""

import json
import os
import stat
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
    if code is not None:
        assert done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return done


def cli_json(*args, **options):
    """Run the installed command with `--json`, and return what it printed, parsed."""
    return json.loads(cli(*args, "--json", **options).stdout)


def git(repo, *args):
    return subprocess.run(["git", *args], cwd=repo, check=True, capture_output=True, text=True).stdout


def make_repo(path):
    """Make a repository with calc.py, whose branch looks pushed to GitHub."""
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
    """Wait for `condition()` to be true, and return its value."""
    deadline = time.monotonic() + timeout_s
    while True:
        if value := condition():
            return value
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def growth_during(seconds, count):
    """Return how much `count()` grows in that time. To wait for something to go quiet, use this in `until`."""
    before = count()
    time.sleep(seconds)
    return count() - before


def until_run_folders_are_gone(home):
    """The daemon deletes a run's folder only after it has given the result."""
    until(lambda: not os.listdir(home / "outrider/runs"))


def said(events):
    """Return all the text of the agent's replies."""
    return "".join(event["text"] for event in of_kind(events, "content"))


def of_kind(events, kind):
    return [event for event in events if event["kind"] == kind]


def files(result):
    """Return each changed file of a result as its path, status, and lines added and removed."""
    return [(file["path"], file["status"], file["added"], file["removed"]) for file in result["files"]]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def living(pids):
    """Return those of `pids` that are alive."""
    return [pid for pid in pids if is_alive(pid)]


# A live daemon may delete a file or a folder at any moment. `Path.rglob` then raises, and these helpers do not.


def paths_under(folder, pattern="*"):
    """Return the files and folders below `folder` whose names match."""
    found = []
    for parent, folder_names, file_names in os.walk(folder):
        found += [Path(parent, name) for name in folder_names + file_names]
    return [path for path in found if path.match(pattern)]


def found_under(folder, text):
    """Return the files below `folder` that hold `text`."""
    found = []
    for path in paths_under(folder):
        with suppress(FileNotFoundError):
            if path.is_file() and text.encode() in path.read_bytes():
                found.append(path)
    return found


def modes_in(folder):
    """Return the permission bits of each entry of `folder`, by its name."""
    modes = {}
    for path in Path(folder).iterdir():
        with suppress(FileNotFoundError):
            modes[path.name] = stat.S_IMODE(path.stat().st_mode)
    return modes
