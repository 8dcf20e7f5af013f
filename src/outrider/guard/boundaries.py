"""The checkouts that a delegated run stays out of: the user's, and those of other sessions."""

from __future__ import annotations

import os

from outrider.guard.entry.checkouts import Checkout, checkout_of
from outrider.guard.entry.places import within
from outrider.guard.orders import Orders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry import Entry
    from outrider.host.paths import Home


def keep_out(home: Home, entry: Entry, orders: Orders) -> None:
    """Note a write or a deletion in such a checkout as one outside the workspace, which is refused."""
    if entry.elsewhere or not entry.workspace:
        return
    # A pipeline's stage works in a clone, which does not say whose checkout it was made from.
    if orders.stage:
        entry.effects.pop("write-checkout", None)
    for effect, paths in (("write-outside", entry.writes), ("delete-outside", entry.deletes)):
        for path in paths:
            if not within(path, entry.workspace) and _is_closed(home, path, entry.workspace):
                entry.add_effect(effect, path)
                entry.withdraw_effect("write-checkout", path)
                entry.withdraw_effect("back-up-hook", path)
                return  # One is enough to refuse the call.


def _is_closed(home: Home, path: str, workspace: str) -> bool:
    own = checkout_of(os.path.realpath(workspace))
    other = checkout_of(path)
    if own is None or other is None or os.path.realpath(other.top) == own.top:
        return False
    sessions = (os.path.realpath(each.tree) for each in Orders.all(home) if each.tree)
    return other.top in (own.repository, _made_from(own), *sessions)


def _made_from(checkout: Checkout) -> str | None:
    """For a checkout of Outrider's, the user's own, which may itself be a linked worktree."""
    from outrider.host.worktrees import origin_of  # Slow to load, and few calls come here.

    return origin_of(os.path.dirname(checkout.top))
