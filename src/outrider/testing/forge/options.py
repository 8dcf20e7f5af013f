"""What a caller can ask of the forge."""

from typing import TypedDict

from outrider.testing.forge.github import ROUTES
from outrider.testing.forge.trackers import SHORTCUT_ROUTES

TOKENS = {
    "github": "ghs_" + "5eed" * 9,
    "linear": "lin_api_" + "5eed" * 10,
    "shortcut": "5eed5eed-" * 3 + "5eed",
}
SEEDER = "X-Stand-In-User"  # With this header, a request meets no faults or limits, and is not recorded.
_MUTATIONS = (
    "addPullRequestReviewThreadReply",
    "resolveReviewThread",
    "issueCreate",
    "commentCreate",
    "attachmentCreate",
)
ENDPOINTS = (*ROUTES, *SHORTCUT_ROUTES, *_MUTATIONS, "github_query", "linear_query")


class Habits(TypedDict, total=False):
    repo: str
    former_name: str  # Requests to it are redirected.
    default_branch: str
    bot: str  # Whose the tokens are.
    private: bool
    has_issues: bool
    drafts: bool
    may_open_pulls: bool
    may_resolve: bool
    linear_teams: list[str]


DEFAULT_HABITS = Habits(
    repo="example/calc",
    former_name="",
    default_branch="main",
    bot="outrider[bot]",
    private=False,
    has_issues=True,
    drafts=True,
    may_open_pulls=True,
    may_resolve=True,
    linear_teams=["ENG"],
)
