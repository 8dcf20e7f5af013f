"""What every ticket tracker can do, whether it is a forge's issues or a separate service."""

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
    """A ticket that is to be created."""

    title: str
    body: str
    kind: Literal["feature", "bug", "chore"] = "feature"  # Only Shortcut has kinds.
    # The repository's labels. Linear takes those that it has too, and Shortcut takes none.
    labels: tuple[str, ...] = ()


class Tracker(Protocol):
    def read(self, address: Address, *, as_of: datetime | None = None) -> Ticket:
        """Read a ticket. A text is `trusted` if a writer or a member wrote it, and not after `as_of`.

        Only GitHub says when a description was edited.
        """

    def as_it_stood(self, ticket: Ticket, when: datetime) -> Ticket | None:
        """The ticket with the title and the description that it had then, or None if they cannot be known."""

    def sub_tasks(self, address: Address, *, as_of: datetime | None = None) -> list[Ticket]:
        """The tickets directly below this one."""

    def download(self, address: Address, url: str) -> bytes:
        """Fetch a file that this ticket shows. Raises a ForgeError unless the tracker itself has it."""

    def comment(self, address: Address, body: str, *, key: str) -> str:
        """Post one comment for each `key`, however often this is called, and give its address."""

    def create(self, ticket: NewTicket, *, key: str, since: datetime) -> Address:
        """Make one ticket for each `key`, however often this is called.

        `since` is a time before the first call. Store it and `key` before that call.
        """

    def link(self, address: Address, url: str, title: str) -> None:
        """Show a pull request on the ticket, once."""


def require_same_workspace(address: Address, workspace_of_token: str) -> None:
    """The token picks the workspace, so an address in another one would silently give a different ticket."""
    if address.namespace and address.namespace.lower() != workspace_of_token.lower():
        raise ForgeError(
            f"The ticket is in the workspace {address.namespace}, but the token is for {workspace_of_token}.",
            "Use a token of that workspace.",
        )
