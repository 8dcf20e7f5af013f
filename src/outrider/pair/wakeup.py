"""Sleeping until a file changes, with the kernel's help where it offers any."""

from __future__ import annotations

import contextlib
import fcntl
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_POLL_S = 0.02


@contextlib.contextmanager
def watching(path: str) -> Iterator[Callable[[float], object]]:
    """Give a `sleep` that ends early once `path` or its folder has changed. Use it in the main thread."""
    with contextlib.ExitStack() as stack:
        try:
            sleep = _watch(path, stack)
        except OSError:
            sleep = _sleep_briefly
        yield sleep


def _sleep_briefly(seconds: float) -> None:
    time.sleep(min(seconds, _POLL_S))


def _opened(path: str, stack: contextlib.ExitStack) -> int:
    descriptor = os.open(path, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    return descriptor


if sys.platform == "linux":

    def _watch(path: str, stack: contextlib.ExitStack) -> Callable[[float], object]:
        # Not inotify: editors use up its quota, and closing it delays our exit, which the agent awaits.
        import signal

        # The signal stays blocked, as one may still be pending and would end the process.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGIO})
        events = fcntl.DN_MODIFY | fcntl.DN_ATTRIB | fcntl.DN_CREATE | fcntl.DN_DELETE | fcntl.DN_MULTISHOT
        fcntl.fcntl(_opened(os.path.dirname(path), stack), fcntl.F_NOTIFY, events)
        return lambda seconds: signal.sigtimedwait({signal.SIGIO}, seconds)

else:

    def _watch(path: str, stack: contextlib.ExitStack) -> Callable[[float], object]:
        import select

        queue = stack.enter_context(contextlib.closing(select.kqueue()))
        flags = select.KQ_EV_ADD | select.KQ_EV_CLEAR
        notes = select.KQ_NOTE_WRITE | select.KQ_NOTE_EXTEND | select.KQ_NOTE_DELETE
        for watched in (path, os.path.dirname(path)):
            queue.control([select.kevent(_opened(watched, stack), select.KQ_FILTER_VNODE, flags, notes)], 0)
        return lambda seconds: queue.control(None, 2, seconds)
