"""Runs blocking work that uses git in a thread, off the event loop, so that it can be cancelled."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import ParamSpec, TypeVar

from outrider.host.git.stalled_commands import CancelScope

P = ParamSpec("P")
T = TypeVar("T")

_CLEAN_UP_TIMEOUT_S = 3


async def in_thread(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Work like `asyncio.to_thread`, but in a new thread, so that a git command that hangs delays nothing else.

    When this is cancelled, the git commands of `work` are ended with their children, and each later `Git` call raises
    GitEnded. `work` gets a moment to return, in which it can clean up inside `stalled_commands.ignoring_cancellation`.
    """
    import asyncio  # Slow to load for a command that only needs `with_current_context`.

    scope = CancelScope()
    result: Future[T] = Future()

    def run() -> None:
        scope.use()
        try:
            result.set_result(work(*args, **kwargs))
        except BaseException as error:  # noqa: BLE001
            result.set_exception(error)

    result.set_running_or_notify_cancel()
    threading.Thread(target=with_current_context(run), daemon=True).start()
    done = asyncio.wrap_future(result)
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        scope.cancel()
        try:
            await asyncio.wait([done], timeout=_CLEAN_UP_TIMEOUT_S)
        finally:
            # Nobody wants its error, which asyncio would log as forgotten.
            if not done.cancel():
                done.exception()
        raise


def with_current_context(work: Callable[P, T]) -> Callable[P, T]:
    """Wrap `work` for another thread or a pool, so that it has this thread's caller and is cancelled with it."""
    context = copy_context()

    def inherited(*args: P.args, **kwargs: P.kwargs) -> T:
        return context.copy().run(work, *args, **kwargs)

    return inherited
