"""Runs a check in a process whose memory and CPU time are capped."""

import multiprocessing
import resource
import sys

import psutil
import pytest

from outrider.core import limits
from outrider.core.errors import OutriderError

MEMORY_BYTES = 768 * limits.MIB
CPU_S = 20


def capped(check):
    def run():
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))
        if sys.platform == "linux":
            most = psutil.Process().memory_info().vms + MEMORY_BYTES
            resource.setrlimit(resource.RLIMIT_AS, (most, most))
        check()

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join()
    assert child.exitcode == 0


def from_both_sides(most, attempt, cause):
    """`attempt(most)` works under the caps, and one more is refused with those words and a cure."""

    def check():
        attempt(most)
        with pytest.raises(OutriderError, match=cause) as refusal:
            attempt(most + 1)
        assert refusal.value.cure

    capped(check)
