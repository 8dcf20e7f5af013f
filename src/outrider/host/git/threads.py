"""Work that runs git, done off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import ParamSpec, TypeVar

from outrider.host.git.stalled_commands import Job

P = ParamSpec("P")
T = TypeVar("T")

_UNWINDING_S = 3


async def in_thread(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """As `asyncio.to_thread`, but in a thread of its own, so that a git that hangs delays nothing else.

    When this is cancelled, the gits of `work` are ended with their children, and each `Git` call in it raises
    GitEnded from then on. `work` gets a moment to return, in which it can tidy up within `stalls.tidying`.
    """
    job = Job()
    result: Future[T] = Future()

    def run() -> None:
        job.use()
        try:
            result.set_result(work(*args, **kwargs))
        except BaseException as error:  # noqa: BLE001
            result.set_exception(error)

    result.set_running_or_notify_cancel()
    threading.Thread(target=inheriting(run), daemon=True).start()
    done = asyncio.wrap_future(result)
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        job.cancel()
        try:
            await asyncio.wait([done], timeout=_UNWINDING_S)
        finally:
            # Nobody wants its error, which asyncio would log as forgotten.
            if not done.cancel():
                done.exception()
        raise


def inheriting(work: Callable[P, T]) -> Callable[P, T]:
    """`work` for another thread or a pool, where it has this thread's caller and is cancelled with it."""
    context = copy_context()

    def inherited(*args: P.args, **kwargs: P.kwargs) -> T:
        return context.copy().run(work, *args, **kwargs)

    return inherited
