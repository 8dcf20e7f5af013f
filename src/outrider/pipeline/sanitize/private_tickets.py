"""Keeping a private ticket out of a public repository, and out of the logs of its CI."""

import os
from typing import NamedTuple

from outrider.pipeline.sanitize.markdown import without_code
from outrider.pipeline.sanitize.ticket_quotations import Quotations
from outrider.pipeline.trace.state import State

WITHHELD = "(Withheld, since the ticket is private and this log is public.)"

# How many words in a row make a quotation.
_PROSE_WORDS = 6
# A change may rightly use a phrase from its ticket, as for a message to the user.
_CODE_WORDS = 10
# A spec may give the wording of a docstring or a changelog entry.
_SPEC_WORDS_IN_CODE = 50


class PrivateMaterial(NamedTuple):
    """What a commit may not hold of a private ticket."""

    ticket: Quotations
    spec: Quotations
    screenshots: set[str]  # Their blobs.


def in_ci() -> bool:
    """Whether what we print is kept where those who can read the repository can read it."""
    return any(os.environ.get(name) for name in ("CI", "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"))


def quotations_in_prose(state: State) -> Quotations:
    """What a description, a commit message or a review may not repeat."""
    ticket = _confidential_text(state)
    texts = [ticket]
    if ticket and state.proposal.spec:
        texts.append(state.proposal.spec.spec)
    return Quotations(texts, _PROSE_WORDS)


def kept_out_of_code(state: State) -> PrivateMaterial | None:
    """What a change may not repeat. The code in the ticket and in the spec is there to be used."""
    if state.inputs is None or not state.inputs.confidential:
        return None
    spec = state.proposal.spec.spec if state.proposal.spec else ""
    return PrivateMaterial(
        ticket=Quotations([without_code(_confidential_text(state))], _CODE_WORDS),
        spec=Quotations([without_code(spec)], _SPEC_WORDS_IN_CODE),
        screenshots={screenshot.blob for screenshot in state.inputs.screenshots},
    )


def _confidential_text(state: State) -> str:
    """The ticket's text, if it is confidential."""
    inputs = state.inputs
    if inputs is None or not inputs.confidential:
        return ""
    return inputs.ticket_context or inputs.context
