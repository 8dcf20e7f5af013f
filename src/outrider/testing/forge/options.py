"""Declares the forge's options, tokens and endpoints."""

from typing import TypedDict

from outrider.testing.forge import github, shortcut

TOKENS = {
    "github": "ghs_" + "5eed" * 9,
    "linear": "lin_api_" + "5eed" * 10,
    "shortcut": "5eed5eed-" * 3 + "5eed",
}
SEEDING_HEADER = (
    "X-Stand-In-User"  # With this header, a request meets no faults or limits, and is not recorded.
)
_MUTATIONS = (
    "addPullRequestReviewThreadReply",
    "resolveReviewThread",
    "issueCreate",
    "commentCreate",
    "attachmentCreate",
)
ENDPOINTS = (*github.ROUTES, *shortcut.ROUTES, *_MUTATIONS, "github_query", "linear_query")


class ForgeOptions(TypedDict, total=False):
    """How the forge behaves. docs/testing.md describes each option."""

    repo: str
    former_name: str  # Requests to it are redirected.
    default_branch: str
    bot: str  # The user that the tokens belong to.
    private: bool
    has_issues: bool
    drafts: bool
    may_open_pulls: bool
    may_resolve: bool
    linear_teams: list[str]


DEFAULT_OPTIONS = ForgeOptions(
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
