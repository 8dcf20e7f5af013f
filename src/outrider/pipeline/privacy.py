"""Keeping a private ticket out of a public repository, and out of the logs of its CI."""

import os

from outrider.pipeline.markup import without_code
from outrider.pipeline.quotations import Quotations
from outrider.pipeline.state import State

WITHHELD = "(Withheld, since the ticket is private and this log is public.)"

_PROSE_WORDS = 6
# A change may rightly use a phrase from its ticket, as for a message to the user.
_CODE_WORDS = 10


def in_ci() -> bool:
    """Whether what we print is kept where those who can read the repository can read it."""
    return any(os.environ.get(name) for name in ("CI", "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"))


def quotations_in_prose(state: State) -> Quotations:
    """What a description, a commit message or a review may not repeat."""
    texts = [_ticket(state)]
    if texts[0] and state.proposal.spec:
        texts.append(state.proposal.spec.spec)
    return Quotations(texts, _PROSE_WORDS)


def quotations_in_code(state: State) -> Quotations:
    """What a change may not repeat. The ticket's own code is there to be used."""
    return Quotations([without_code(_ticket(state))], _CODE_WORDS)


def _ticket(state: State) -> str:
    """The ticket's text, if it is confidential."""
    brief = state.brief
    if brief is None or not brief.confidential:
        return ""
    return brief.ticket_context or brief.context
