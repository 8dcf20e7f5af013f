"""What every tracker can do."""

from datetime import datetime
from typing import Literal, Protocol

from msgspec import Struct

from outrider.core.errors import ForgeError
from outrider.pipeline.forge.records import Address, Passage


class Ticket(Struct, frozen=True):
    address: Address
    title: str  # As trustworthy as the description.
    description: Passage
    comments: tuple[Passage, ...]  # Oldest first.


class Draft(Struct, frozen=True):
    title: str
    body: str
    kind: Literal["feature", "bug", "chore"] = "feature"  # Only Shortcut has kinds.
    labels: tuple[str, ...] = ()  # Linear leaves out those that it lacks; the others make them.


class Tracker(Protocol):
    def read(self, address: Address, *, as_of: datetime | None = None) -> Ticket:
        """A passage is `trusted` if a writer or a member of the workspace wrote it, and not after `as_of`.

        Only GitHub says when a description was edited.
        """

    def create(self, draft: Draft, *, key: str, since: datetime) -> Address:
        """Make one ticket for each `key`, however often it is called. Store both before the first call."""

    def link(self, address: Address, url: str, title: str) -> None:
        """Show a pull request on the ticket, once."""


def check_workspace(address: Address, ours: str) -> None:
    """The token picks the workspace, so another's address would silently give a different ticket."""
    if address.place and address.place.lower() != ours.lower():
        raise ForgeError(
            f"The ticket is in the workspace {address.place}, but the token is for {ours}.",
            "Use a token of that workspace.",
        )
