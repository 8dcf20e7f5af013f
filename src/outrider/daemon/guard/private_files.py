"""Keeps the content of private files out of a run's events: files that hold secrets, and files that git ignores."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from outrider.core.events import Edit, Item, ToolResult, ToolUse
from outrider.guard.entry import Entry
from outrider.guard.secrets.secret_files import is_secret
from outrider.guard.secrets.withholding import may_print_diff, withholding
from outrider.host.git.ignored_files import IgnoredFiles
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home


def _without_content(item: Item, call: Entry, is_private: Callable[[str], bool]) -> Item:
    """Return `item`, which is part of `call`, with nothing of what the private files hold."""
    private = withholding(call, is_private)
    if private is None:
        return item
    if isinstance(item, Edit):
        return replace(item, is_private=True)
    if isinstance(item, ToolUse):
        return replace(item, title=private.command(item.title), input=private.arguments(item.input))
    if isinstance(item, ToolResult):
        hide = private.without_echoes if item.status == "refused" else private.output
        title = private.command(item.title) if item.title else item.title
        return replace(item, output=hide(item.output), title=title, input=private.arguments(item.input))
    return item


async def without_private_content(
    home: Home, items: Sequence[Item], calls: Sequence[Entry | None], ignored: IgnoredFiles | None
) -> list[Item]:
    """Return the items as they may be stored. `calls` has the call that each is part of, if any."""
    paths: set[str] = set()
    for call in filter(None, calls):
        paths.update(call.reads, call.writes, call.named)
    ignored_paths: set[str] = set()
    if ignored and any(map(ignored.is_in_work_tree, paths)):
        ignored_paths = await in_thread(ignored.among, paths)
    known = dict.fromkeys(ignored_paths, True)

    def is_private(call: Entry, path: str) -> bool:
        if path not in known:
            known[path] = is_secret(home, call, path)
        return known[path]

    def storable(item: Item, call: Entry | None) -> Item:
        if call is None:
            return item
        cleaned = _without_content(item, call, partial(is_private, call))
        # The same object tells the event writer that the stream had nothing private.
        return item if may_print_diff(call) and cleaned == item else cleaned

    return list(map(storable, items, calls))
