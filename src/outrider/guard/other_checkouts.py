"""The checkouts that a delegated run stays out of: the user's, and those of other sessions."""

from __future__ import annotations

import os

from outrider.guard.entry.checkouts import checkout_of
from outrider.guard.entry.paths import within
from outrider.guard.run_context import RunContext

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry import Entry
    from outrider.host.paths import Home

# These only hold a call, where the effect that they come with would refuse it.
_MILDER_EFFECTS = ("write-checkout", "delete-in-checkout")


def keep_out(home: Home, entry: Entry, context: RunContext) -> None:
    """Note a write or a deletion in such a checkout as one outside the workspace, which is refused."""
    if entry.elsewhere or not entry.workspace:
        return
    # A pipeline's stage works in a clone, which does not say whose checkout it was made from.
    if context.stage:
        for milder in _MILDER_EFFECTS:
            entry.effects.pop(milder, None)
    closed: set[str] | None = None
    for effect, paths in (("write-outside", entry.writes), ("delete-outside", entry.deletes)):
        for path in paths:
            checkout = None if within(path, entry.workspace) else checkout_of(path)
            if checkout is None:
                continue
            if closed is None:
                closed = _closed_checkouts(home, entry.workspace)
            if checkout.top in closed:
                entry.add_effect(effect, path)
                for milder in (*_MILDER_EFFECTS, "back-up-hook"):
                    entry.withdraw_effect(milder, path)
                return  # One is enough to refuse the call.


def _closed_checkouts(home: Home, workspace: str) -> set[str]:
    from outrider.host.git.worktrees import origin_of  # Slow to load, and few calls come here.

    own = checkout_of(os.path.realpath(workspace))
    if own is None:
        return set()
    # The checkout that one of Outrider's was made from may itself be a linked worktree.
    users = [own.repository, origin_of(os.path.dirname(own.top))]
    sessions = [context.tree for context in RunContext.all(home)]
    return {os.path.realpath(top) for top in users + sessions if top} - {own.top}
