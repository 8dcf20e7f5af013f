"""Reports a run's result or progress, for a wait or a notice, with the diffs or events that go with it."""

from contextlib import suppress

from outrider.core import states
from outrider.core.errors import OutriderError
from outrider.core.replies import Notice, Result
from outrider.frontends.tools.replies import layouts, text
from outrider.frontends.tools.tool import ToolCaller

_DIGEST_EVENTS = 5


async def of_result(caller: ToolCaller, result: Result) -> str:
    """Format a run's ending with the diffs that fit, or its status if it has not ended."""
    if not result.run or result.status in states.LIVE:
        return layouts.status(result)
    patch = ""
    if result.files:
        with suppress(OutriderError):  # The repository may be gone; the result is still owed.
            patch = await caller.session(result.run).diff()
    return layouts.completion(result, patch)


async def of_notice(caller: ToolCaller, notice: Notice) -> str:
    """Format a notice: a digest with its latest events, and any other kind as its result."""
    is_digest = "number" in notice
    if not is_digest:
        return text.clipped(await of_result(caller, notice.result), text.REPLY_BYTES)
    page = await caller.session(notice.result.id).page(-1, _DIGEST_EVENTS, whole=True)
    new_events = [event for event in page.events if event.seq >= notice["first_seq"]]
    return layouts.digest(notice, new_events or page.events[-1:])
