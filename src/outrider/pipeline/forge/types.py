"""What GitHub and the trackers tell us. Each can be stored as JSON with msgspec."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

Side = Literal["LEFT", "RIGHT"]
TrackerName = Literal["github", "linear", "shortcut"]


class Address(Struct, frozen=True):
    tracker: TrackerName
    id: str  # 12, ENG-123 or 123.
    place: str = ""  # The repository or the workspace, where that was given.
    url: str = ""  # Known for each that `read` or `create` gives.

    @property
    def tag(self) -> str:
        """For a branch's name, by which Linear and Shortcut link it: `12`, `eng-123` or `sc-123`."""
        return f"sc-{self.id}" if self.tracker == "shortcut" else self.id.lower()

    @property
    def reference(self) -> str:
        """How a commit or a pull request names it: `owner/name#12`, `ENG-123` or `[sc-123]`."""
        if self.tracker == "github":
            return f"{self.place}#{self.id}"
        return self.id if self.tracker == "linear" else f"[sc-{self.id}]"

    @property
    def closing_line(self) -> str:
        """For the top of the pull request's body. Add it after defusing the rest."""
        verb = {"github": "Closes ", "linear": "Fixes ", "shortcut": ""}[self.tracker]
        return verb + self.reference


class Repository(Struct, frozen=True):
    name: str  # owner/name
    default_branch: str
    clone_url: str
    private: bool


class AuthoredText(Struct, frozen=True, kw_only=True):
    """One person's text: a description, a comment or a review's body."""

    author: str  # Empty for a deleted account. GitHub's bots end in `[bot]`.
    body: str
    written_at: datetime  # When it was last edited, else created.
    url: str = ""
    id: str = ""
    ours: bool = False  # Written with the account behind our token; known on GitHub only.
    hidden: bool = False  # Minimised by a maintainer.
    state: str = ""  # Of a review, such as CHANGES_REQUESTED or DISMISSED.
    trusted: bool = False  # May instruct. Set by `Tracker.read` and `GitHub.vet`, and false until then.


class Pull(Struct, frozen=True):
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
    id: str
    path: str
    start_line: int | None  # The first line of a range.
    line: (
        int | None
    )  # The last line. Both are where they first were, if it is outdated. None on a whole file.
    original_line: int | None  # The last line, in the commit that was reviewed.
    side: Side
    resolved: bool
    outdated: bool  # Its lines changed, which does not mean that its point was met.
    hunk: str
    comments: tuple[AuthoredText, ...]


class Finding(Struct, frozen=True):
    path: str
    line: int  # The last line of a range: in the new file on the RIGHT, in the old one on the LEFT.
    body: str
    side: Side = "RIGHT"
    start_line: int | None = None
    suggestion: str = ""  # Markdown that follows the body. It plays no part in telling a repeat.

    @property
    def text(self) -> str:
        return f"{self.body}\n\n{self.suggestion}".rstrip()
