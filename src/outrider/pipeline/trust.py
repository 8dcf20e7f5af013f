"""The user's consent to the hooks, MCP servers, checks, set-up and teardown of the pinned base.

A clone has only the base's, whatever a pull request or an agent did to them. Consent that the user gave in
their own checkout carries over where the files are the same; for the rest they are asked.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

from outrider.core.errors import OutriderError, Untrusted
from outrider.host import trust
from outrider.host.files import read_if_there
from outrider.host.paths import Home
from outrider.host.settings import PROJECT_FILE, project_checks, project_settings
from outrider.host.workspace import setup_commands
from outrider.pipeline.trace.state import PreparedInputs

_FOR_GOOD = "`outrider trust`, in a checkout that has the same, answers for good."


class _Commands(NamedTuple):
    """A repository's commands for setting up or tearing down a workspace."""

    steps: list[str]
    script: bytes | None = None  # The text of the script that the one step names, if it names one.


class Consent:
    """Asks, through `agrees`, before code of the base runs. One command asks about each piece once.

    In its methods, `base` is a folder with the base's settings, and `checkout` is the user's, or empty.
    """

    def __init__(self, home: Home, agrees: Callable[[str], bool]) -> None:
        self._home = home
        self._agrees = agrees
        self._given: set[tuple[str, str]] = set()  # The base's commit, and the name of what was agreed to.

    def extend_to(self, clone: str, base: str, checkout: str, inputs: PreparedInputs) -> None:
        """Get consent for all of the base's code, and trust a clone that no agent has had yet."""
        brought = trust.unconfirmed(self._home, clone, clone)
        new = [name for name in brought if not self._trusts_file(checkout, clone, name)]
        if brought and not trust.trusts_sandbox_allow(self._home, clone):  # Trusting the clone covers it.
            new += self._new_allowances(checkout, clone)
        # Asked with the rest, so that nothing is paid for that could not be checked.
        self._require([*new, *self._new_commands(base, checkout, inputs)], inputs)
        if brought:
            trust.confirm(self._home, clone, clone)

    def require_for_commands(self, base: str, checkout: str, inputs: PreparedInputs) -> None:
        """Get consent before the base's set-up, checks or teardown run."""
        self._require(self._new_commands(base, checkout, inputs), inputs)

    def _require(self, names: list[str], inputs: PreparedInputs) -> None:
        if new := [name for name in names if (inputs.base_commit, name) not in self._given]:
            cause = f"{inputs.base} at {inputs.base_commit[:12]} brings code that would run here: {', '.join(new)}."
            if not self._agrees(f"{cause}\n({_FOR_GOOD}) Run it?"):
                raise Untrusted(cause, f"Read it, then resume with --trust-base. {_FOR_GOOD}")
            self._given.update((inputs.base_commit, name) for name in new)

    def _new_commands(self, base: str, checkout: str, inputs: PreparedInputs) -> list[str]:
        """Name the base's commands that the user has not trusted in their own checkout."""
        new = []
        if inputs.project_checks and not self._trusts_checks(checkout, inputs.checks):
            new.append(f"{PROJECT_FILE} ({'; '.join(inputs.checks)})")
        wanted = _workspace_code(base)
        if wanted and not self._trusts_workspace_code(checkout, wanted):
            new += (f"{source} ({'; '.join(commands.steps)})" for source, commands in wanted.items())
        return new

    def _new_allowances(self, checkout: str, clone: str) -> list[str]:
        """Name the base's `sandbox_allow`, unless the user has trusted the same in their own checkout."""
        wanted = project_settings(clone).sandbox_allow
        is_same = checkout and project_settings(checkout).sandbox_allow == wanted
        if is_same and trust.trusts_sandbox_allow(self._home, checkout):
            return []
        return [f"`sandbox_allow` in {PROJECT_FILE}"]

    def _trusts_workspace_code(self, checkout: str, wanted: dict[str, _Commands]) -> bool:
        if not checkout:
            return False
        try:
            trust.set_up_commands(self._home, checkout)
            return _workspace_code(checkout) == wanted
        except OutriderError:
            return False

    def _trusts_file(self, checkout: str, clone: str, name: str) -> bool:
        users_file = os.path.join(checkout, name)
        if not (checkout and os.path.isfile(users_file)):
            return False
        confirmed = name not in trust.unconfirmed(self._home, checkout, checkout)
        return confirmed and read_if_there(users_file) == read_if_there(os.path.join(clone, name))

    def _trusts_checks(self, checkout: str, checks: list[str]) -> bool:
        if not checkout:
            return False
        try:
            trust.require_checks(self._home, checkout)
            return project_checks(checkout) == checks
        except OutriderError:
            return False


def _workspace_code(top: str) -> dict[str, _Commands]:
    """The repository's commands for a workspace, by where they are set."""
    found: dict[str, _Commands] = {}
    steps, script = setup_commands.from_cursors_file(top)
    if script:
        found[setup_commands.CURSORS_FILE] = _Commands([os.path.relpath(script, top)], read_if_there(script))
    elif steps:
        found[setup_commands.CURSORS_FILE] = _Commands(steps)
    for name in ("setup", "teardown"):
        if configured := setup_commands.of_repository(top, name):
            found[f"`{name}` in {PROJECT_FILE}"] = _Commands(configured)
    return found
