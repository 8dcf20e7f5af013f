"""What every tracker can do."""

from datetime import datetime
from typing import Literal, Protocol

from msgspec import Struct

from outrider.core.errors import ForgeError
from outrider.pipeline.forge.types import Address, AuthoredText


class Ticket(Struct, frozen=True):
    address: Address
    title: str  # As trustworthy as the description.
    description: AuthoredText
    comments: tuple[AuthoredText, ...] = ()  # Oldest first. A sub-task's are not read.
    private: bool = True  # Only members can read it.
    done: bool = False  # Known for a sub-task.


class NewTicket(Struct, frozen=True):
    title: str
    body: str
    kind: Literal["feature", "bug", "chore"] = "feature"  # Only Shortcut has kinds.
    labels: tuple[
        str, ...
    ] = ()  # Of the repository. Linear takes those that it has too; Shortcut takes none.


class Tracker(Protocol):
    def read(self, address: Address, *, as_of: datetime | None = None) -> Ticket:
        """A passage is `trusted` if a writer or a member of the workspace wrote it, and not after `as_of`.

        Only GitHub says when a description was edited.
        """

    def as_it_stood(self, ticket: Ticket, when: datetime) -> Ticket | None:
        """The ticket with the title and the description that it had then, or None if they cannot be known."""

    def sub_tasks(self, address: Address, *, as_of: datetime | None = None) -> list[Ticket]:
        """The tickets directly below this one."""

    def download(self, address: Address, url: str) -> bytes:
        """A file that this ticket shows. Raises a ForgeError unless the tracker itself has it."""

    def comment(self, address: Address, body: str, *, key: str) -> str:
        """Post one comment for each `key`, however often it is called, and give its address."""

    def create(self, draft: NewTicket, *, key: str, since: datetime) -> Address:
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
