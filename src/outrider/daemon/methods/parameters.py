"""The parameters that several methods share: their bounds, and the repository that a filter names."""

from typing import Annotated

from msgspec import Meta

from outrider.host.git.threads import in_thread
from outrider.sessions.lookup import find_location

MAX_COUNT = 2**40  # More than any store holds, and safe to add up in SQLite's integers.

Offset = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
SignedOffset = Annotated[int, Meta(ge=-MAX_COUNT, le=MAX_COUNT)]  # A negative one counts from the end.
Limit = Annotated[int, Meta(ge=1)]
Days = Annotated[list[tuple[float, str]], Meta(min_length=1)]  # The start and the date of each, in order.


async def resolve_repo(repo: str | None, cwd: str) -> str | None:
    """Return the repository that a caller in `cwd` means by `repo`, even if its folder is gone."""
    if not repo:
        return None
    location, _ = await in_thread(find_location, repo, cwd, gone_ok=True)
    return location.repo
