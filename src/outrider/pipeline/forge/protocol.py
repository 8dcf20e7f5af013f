"""What every forge can do. Stages and the runner know a forge only by this protocol."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Protocol

from msgspec.structs import replace

from outrider.pipeline.forge.git_remote import Remote
from outrider.pipeline.forge.http import RetryPolicy
from outrider.pipeline.forge.tracker import Tracker
from outrider.pipeline.forge.types import (
    Address,
    AuthoredText,
    Finding,
    PostedReview,
    Pull,
    Repository,
    Thread,
)


class Forge(Protocol):
    """One repository on a forge. Nothing is requested until a method is called.

    Every write is safe to repeat after a lost reply or a kill. A `key` is any text that names one write and
    is the same when the write is repeated, such as a trace's id and a stage.

    Failures are `ForgeError`s, of which only `ForgeUnavailable` is worth another try.
    """

    name: str  # As users know the service, such as "GitHub".
    retry_policy: RetryPolicy

    # The repository

    @property
    def repository(self) -> Repository: ...

    def git_remote(self) -> Remote:
        """The repository as git fetches from it and pushes to it."""

    def issues(self, bots: Collection[str] = ()) -> Tracker:
        """The repository's issues, as a tracker. The `bots` count as writers."""

    def address(self, number: int) -> Address:
        """The address of this repository's issue or pull request."""

    def can_write(self, login: str) -> bool:
        """Whether this person has write access."""

    def run_is_approved(self, run: int, environment: str) -> bool:
        """Whether a required reviewer of this environment has approved this run of a workflow."""

    # Pull requests

    def pull(self, number: int) -> Pull: ...

    def find_open_pull(self, key: str) -> Pull | None:
        """The open pull request that a writer or an installed app made with this key."""

    def create_pull(self, branch: str, base: str, title: str, body: str, *keys: str) -> Pull:
        """Open a draft, or give the pull request that the branch already has, even a closed one.

        If the forge refuses, the error gives the page on which a person can open it.
        """

    def edit_pull(self, number: int, changes: Mapping[str, str]) -> None:
        """Set the `title`, the `body` or both."""

    # The conversation of an issue or a pull request

    def title_and_description(self, number: int) -> tuple[str, AuthoredText]: ...

    def comments(self, number: int) -> list[AuthoredText]:
        """The comments outside threads, oldest first."""

    def comment(self, number: int, body: str, *, key: str) -> str:
        """Post a comment, unless ours with this key is there, and give its address."""

    # Reviews and their threads

    def reviews(self, number: int) -> list[AuthoredText]:
        """The bodies of a pull request's submitted reviews, oldest first. Many are empty."""

    def publish_review(
        self, number: int, commit: str, summary: str, findings: Sequence[Finding], max_inline: int = 10
    ) -> PostedReview:
        """Review `commit`, or bring our review up to date.

        The review is always a comment, since nobody may judge their own pull request, so put the verdict in
        `summary`. Give the gravest findings first. Repeated ones count towards `max_inline`, so that the
        same call again posts nothing.
        """

    def threads(self, number: int) -> list[Thread]:
        """Every thread, resolved or not, with its submitted comments."""

    def reply_in_thread(self, thread_id: str, body: str, *, key: str) -> None:
        """Reply, unless the thread has our reply with this key already."""

    def resolve_thread(self, thread_id: str) -> bool:
        """Resolve a thread. The result is false if the token may not."""

    # Labels, milestones and reviewers

    def labels(self) -> list[str]:
        """The names of the repository's labels."""

    def add_labels(self, number: int, names: Iterable[str]) -> None:
        """Add labels. Give only names from `labels`, since a forge may make any that it lacks."""

    def latest_milestone(self) -> int | None:
        """The open milestone that was made last. Due dates are optional, so they play no part."""

    def set_milestone(self, number: int, milestone: int) -> None: ...

    def request_reviewers(self, number: int, owners: Iterable[str]) -> list[str]:
        """Ask these `@user`s and `@org/team`s for a review, and give those whom the forge accepted."""


def vet(
    forge: Forge, texts: Iterable[AuthoredText], as_of: datetime | None, bots: Collection[str]
) -> tuple[AuthoredText, ...]:
    """The same texts, with `trusted` set on those by us, by a writer or by one of `bots` (`name[bot]`).

    A text that is hidden, or was written or edited after the trigger at `as_of`, is not trusted.
    """
    allowed_bots = {bot.lower() for bot in bots}

    def is_trusted(text: AuthoredText) -> bool:
        if text.hidden or (as_of and text.written_at > as_of):
            return False
        return text.ours or text.author.lower() in allowed_bots or forge.can_write(text.author)

    return tuple(replace(text, trusted=is_trusted(text)) for text in texts)
