"""The replies of `changes`, `undo`, `apply` and `race`. docs/results.md describes them."""

from __future__ import annotations

from outrider.core.replies.base import Reply
from outrider.core.replies.results import ChangedFile, Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Diff(Reply):
    """The net change of a run or of a session."""

    files: list[ChangedFile]
    patch: bytes  # As `git apply` takes it.
    notes: list[str]  # What `apply` would take besides.
    advice: list[Any]  # Those of the notes that name a next step, as data.


class ChangeOperation(Reply):
    """What an undo, an apply or an unapply did."""

    id: str
    action: str  # undone, redone, applied or unapplied
    repo: str
    files: list[ChangedFile]
    run: str | None
    notes: list[str]
    commit: str | None
    advice: list[Any]  # Those of the notes that name a next step, as data.


class Standings(Reply):
    """The runs of a race, the best first."""

    winner: str | None  # A session's title, once all have ended and the best has passed with a change.
    live: bool
    runs: list[Result]
