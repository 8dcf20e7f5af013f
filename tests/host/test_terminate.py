"""Ending the processes of a run."""

import os
import subprocess
import time

import psutil

from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.host.process.terminate import end_marked


def test_a_parent_does_not_go_on_once_its_child_is_ended(monkeypatch):
    terminate = psutil.Process.terminate

    def terminate_on_a_busy_machine(process):
        terminate(process)
        time.sleep(0.05)

    monkeypatch.setattr(psutil.Process, "terminate", terminate_on_a_busy_machine)
    for _ in range(6):  # Processes are found in no fixed order.
        mark = os.urandom(8).hex()
        script = "sleep 60 & echo started; wait; echo went on"
        env = os.environ | {RUN_ID_VARIABLE: mark}
        with subprocess.Popen(["sh", "-c", script], env=env, stdout=subprocess.PIPE, text=True) as parent:
            assert parent.stdout.readline() == "started\n"
            end_marked(mark)
            assert parent.stdout.read() == ""
