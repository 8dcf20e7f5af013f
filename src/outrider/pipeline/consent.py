"""The user's consent to the hooks, MCP servers and checks of the pinned base.

A clone has only the base's, whatever a pull request or an agent did to them. Consent that the user gave in
their own checkout carries over where the files are the same; for the rest they are asked.
"""

import os
from collections.abc import Callable

from outrider.core.errors import OutriderError, Untrusted
from outrider.host import trust
from outrider.host.files import read_if_there
from outrider.host.paths import Home
from outrider.host.settings import PROJECT_FILE, project_checks
from outrider.pipeline.state import Brief

_FOR_GOOD = "`outrider trust`, in a checkout that has the same, answers for good."


class Consent:
    def __init__(self, home: Home, agrees: Callable[[str], bool]) -> None:
        self._home, self._agrees = home, agrees
        self._given: set[tuple[str, str]] = set()

    def extend_to(self, clone: str, checkout: str, brief: Brief) -> None:
        """For a clone that no agent has had yet."""
        brought = trust.unconfirmed(self._home, clone, clone)
        new = [name for name in brought if not self._has_file(checkout, clone, name)]
        if brief.project_checks and not self._has_checks(checkout, brief.checks):
            new.append(f"{PROJECT_FILE} ({'; '.join(brief.checks)})")
        if new := [name for name in new if (brief.base_commit, name) not in self._given]:
            cause = (
                f"{brief.base} at {brief.base_commit[:12]} brings code that would run here: {', '.join(new)}."
            )
            if not self._agrees(f"{cause}\n({_FOR_GOOD}) Run it?"):
                raise Untrusted(cause, f"Read it, then resume with --trust-base. {_FOR_GOOD}")
            self._given.update((brief.base_commit, name) for name in new)
        if brought:
            trust.confirm(self._home, clone, clone)

    def _has_file(self, checkout: str, clone: str, name: str) -> bool:
        if not (checkout and os.path.isfile(theirs := os.path.join(checkout, name))):
            return False
        confirmed = name not in trust.unconfirmed(self._home, checkout, checkout)
        return confirmed and read_if_there(theirs) == read_if_there(os.path.join(clone, name))

    def _has_checks(self, checkout: str, checks: list[str]) -> bool:
        if not checkout:
            return False
        try:
            trust.require_checks(self._home, checkout)
            return project_checks(checkout) == checks
        except OutriderError:
            return False
