"""The data that forges and trackers give and take. Each type can be stored as JSON with msgspec."""

from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct, field

# A repository's `owner/name`. The name cannot be `.` or `..`.
REPO_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_-]*/(?!\.\.?(?![\w.-]))[A-Za-z0-9_.-]+"

Side = Literal["LEFT", "RIGHT"]  # Of a diff: the old file, or the new one.
TrackerName = Literal["github", "linear", "shortcut"]


class Address(Struct, frozen=True):
    """Identifies a ticket or a pull request."""

    tracker: TrackerName
    id: str  # 12, ENG-123 or 123.
    namespace: str = field(default="", name="place")  # The repository or the workspace, if it was given.
    url: str = ""  # Known for an address that `Tracker.read` or `Tracker.create` gave.

    @property
    def is_on_forge(self) -> bool:
        """Whether it is a forge's issue or pull request, and not a ticket in a separate tracker."""
        return self.tracker == "github"

    @property
    def tag(self) -> str:
        """The part of a branch's name by which Linear and Shortcut link it: `12`, `eng-123` or `sc-123`."""
        return f"sc-{self.id}" if self.tracker == "shortcut" else self.id.lower()

    @property
    def reference(self) -> str:
        """How a commit or a pull request names it: `owner/name#12`, `ENG-123` or `[sc-123]`."""
        if self.is_on_forge:
            return f"{self.namespace}#{self.id}"
        return self.id if self.tracker == "linear" else f"[sc-{self.id}]"

    @property
    def closing_line(self) -> str:
        """The first line of a pull request that closes the ticket. Add it after defusing the rest."""
        verb = {"github": "Closes ", "linear": "Fixes ", "shortcut": ""}[self.tracker]
        return verb + self.reference


class Repository(Struct, frozen=True):
    name: str  # owner/name
    default_branch: str
    clone_url: str
    private: bool


class AuthoredText(Struct, frozen=True, kw_only=True):
    """One person's text: a description, a comment or a review's body."""

    author: str  # Empty for a deleted account. A bot's name ends in `[bot]`.
    body: str
    written_at: datetime  # When it was last edited, else created.
    url: str = ""
    id: str = ""
    ours: bool = False  # Written with the account behind our token. Only a forge knows.
    hidden: bool = False  # Minimised by a maintainer.
    state: str = ""  # Of a review, such as CHANGES_REQUESTED or DISMISSED.
    trusted: bool = False  # May instruct an agent. False until `Tracker.read` or `vet` sets it.


class Pull(Struct, frozen=True):
    """A pull request."""

    number: int
    url: str
    title: str
    body: str
    author: str
    open: bool
    draft: bool
    base: str
    base_sha: str
    head: str
    head_sha: str
    fork: bool  # Its branch is in another repository, or a deleted one, so we cannot push to it.
    labels: tuple[str, ...]
    milestone: int | None
    changed_files: int | None  # GitHub lists 3,000 at most.


class Thread(Struct, frozen=True):
    """A discussion of some lines of a pull request. If it is outdated, they are where they first were."""

    id: str
    path: str
    start_line: int | None  # The first line of a range.
    line: int | None  # The last line. None if the thread is about a whole file.
    original_line: int | None  # The last line, in the commit that was reviewed.
    side: Side
    resolved: bool
    outdated: bool  # Its lines changed, which does not mean that its point was met.
    hunk: str
    comments: tuple[AuthoredText, ...]


class Finding(Struct, frozen=True):
    """One point of our review, about some lines of a file."""

    path: str
    line: int  # The last line of a range: in the new file on the RIGHT, in the old one on the LEFT.
    body: str
    side: Side = "RIGHT"
    start_line: int | None = None
    suggestion: str = ""  # Markdown that follows the body. It plays no part in recognising a repeat.

    @property
    def text(self) -> str:
        return f"{self.body}\n\n{self.suggestion}".rstrip()

    @property
    def is_range(self) -> bool:
        return self.start_line not in (None, self.line)


class ReviewPlan(Struct, frozen=True):
    """Where each finding of a review goes."""

    inline: tuple[Finding, ...] = ()
    # These are outside the diff, past the cap, refused by the forge, or were resolved before.
    in_summary: tuple[Finding, ...] = ()
    # For each of these, an open thread of ours has the same words on the same line.
    repeated: tuple[Finding, ...] = ()


class PostedReview(NamedTuple):
    url: str
    plan: ReviewPlan
