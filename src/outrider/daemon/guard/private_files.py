"""Keeps the content of private files out of a run's events: files that hold secrets, and files that git ignores."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from outrider.core.events import Edit, Item, ToolResult, ToolUse
from outrider.guard.entry import Entry
from outrider.guard.secrets.private_diffs import may_print_diff
from outrider.guard.secrets.secret_files import is_secret
from outrider.guard.secrets.withholding import withholding
from outrider.host.git.ignored_files import IgnoredFiles
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home


def without_content(item: Item, call: Entry, is_private: Callable[[str], bool]) -> Item:
    """`item`, which is part of `call`, with nothing of what is in the files that `is_private` is true of."""
    if (private := withholding(call, is_private)) is None:
        return item
    if isinstance(item, Edit):
        return replace(item, is_private=True)
    if isinstance(item, ToolUse):
        return replace(item, title=private.command(item.title), input=private.arguments(item.input))
    if isinstance(item, ToolResult):
        hide = private.without_echoes if item.status == "refused" else private.output
        title = item.title and private.command(item.title)
        return replace(item, output=hide(item.output), title=title, input=private.arguments(item.input))
    return item


async def withheld(
    home: Home, items: Sequence[Item], calls: Sequence[Entry | None], ignored: IgnoredFiles | None
) -> list[Item]:
    """`calls` has the call that each item is part of, if any."""
    paths = {path for call in calls if call for path in call.reads + call.writes + call.named}
    ignored_paths = await in_thread(ignored.among, paths) if ignored and paths else set()
    known = dict.fromkeys(ignored_paths, True)

    def is_private(call: Entry, path: str) -> bool:
        if path not in known:
            known[path] = is_secret(home, call, path)
        return known[path]

    def stored(item: Item, call: Entry | None) -> Item:
        kept = without_content(item, call, partial(is_private, call)) if call else item
        # The same object tells the recorder that the stream had nothing private.
        return item if call and may_print_diff(call) and kept == item else kept

    return list(map(stored, items, calls))
