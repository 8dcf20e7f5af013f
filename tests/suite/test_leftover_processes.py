"""A process that a test leaves behind is named and killed, and no other process is."""

import subprocess
import sys

import psutil
import pytest

from tests.leftover_processes import no_leftovers, started_processes
from tests.support import cli, cli_json, is_alive, until


def start_detached(*command):
    """Start a process that has no parent of ours and a session of its own, and return its id."""
    script = '"$@" >/dev/null & echo $!'
    pid = int(subprocess.check_output(["sh", "-c", script, "sh", *command], start_new_session=True))
    until(lambda: psutil.Process(pid).cmdline()[:1] == ["sleep"])
    return pid


@pytest.mark.parametrize("prefix", [[], ["env", "-i"]] if sys.platform == "linux" else [[]])
def test_a_detached_process_is_named_and_killed(prefix):
    with pytest.raises(pytest.fail.Exception) as failure, no_leftovers(grace_s=0):
        pid = start_detached(*prefix, "sleep", "600")
    assert f"{pid} sleep 600" in str(failure.value)
    until(lambda: not is_alive(pid))


def test_a_process_with_another_mark_is_left_alone():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        with no_leftovers(grace_s=0):
            assert started_processes() == []
        assert started_processes() == [other.pid]


def test_the_daemon_keeps_the_mark():
    cli("daemon", "start")
    assert cli_json("daemon", "status")["pid"] in started_processes()
