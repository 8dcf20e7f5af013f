"""Runs a function in a second thread while the first goes on."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from contextvars import copy_context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")


@contextlib.contextmanager
def in_background(work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Run `work` in a thread during the block. Yields a function that afterwards returns its result or raises.

    `work` has this thread's caller, and is cancelled with it.
    """
    results: list[T] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:  # noqa: BLE001
            errors.append(error)

    def result() -> T:
        if errors:
            raise errors[0]
        return results[0]

    thread = threading.Thread(target=copy_context().run, args=(run,))
    thread.start()
    try:
        yield result
    finally:
        thread.join()
