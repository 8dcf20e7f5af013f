"""What the user's own set-up and checks may do that an agent may not."""

from outrider.guard.policy import Match

# A failed check's output goes to the agent, so a check may load a file of secrets, but not print it.
_LIFTED_FOR_A_CHECK = ("secret-loading",)
# The user has read and confirmed a set-up, which often copies `.env`, allows direnv or installs git hooks.
_LIFTED_FOR_SET_UP = (*_LIFTED_FOR_A_CHECK, "secret-files", "runs-later")


def standing(matches: list[Match], *, is_set_up: bool) -> list[Match]:
    """Return those of a call's matches which hold for a set-up, or else for a check."""
    lifted = _LIFTED_FOR_SET_UP if is_set_up else _LIFTED_FOR_A_CHECK
    return [match for match in matches if match.layer != "built-in" or match.rule not in lifted]
