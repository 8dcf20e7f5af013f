"""The user's consent to the hooks, MCP servers, checks, set-up and teardown of the pinned base.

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
from outrider.host.workspace import setup_commands
from outrider.pipeline.trace.state import PreparedInputs

_FOR_GOOD = "`outrider trust`, in a checkout that has the same, answers for good."

# By where they are set: a repository's commands for a workspace, and the text of the script that they name.
_Code = dict[str, tuple[list[str], bytes | None]]


class Consent:
    def __init__(self, home: Home, agrees: Callable[[str], bool]) -> None:
        self._home, self._agrees = home, agrees
        self._given: set[tuple[str, str]] = set()

    def extend_to(self, clone: str, base: str, checkout: str, inputs: PreparedInputs) -> None:
        """For a clone that no agent has had yet. `base` is a folder with the base's settings."""
        brought = trust.unconfirmed(self._home, clone, clone)
        new = [name for name in brought if not self._has_file(checkout, clone, name)]
        # Asked with the rest, so that nothing is paid for that could not be checked.
        self._require([*new, *self._new_commands(base, checkout, inputs)], inputs)
        if brought:
            trust.confirm(self._home, clone, clone)

    def require_for_commands(self, base: str, checkout: str, inputs: PreparedInputs) -> None:
        """Before the base's set-up, checks or teardown run."""
        self._require(self._new_commands(base, checkout, inputs), inputs)

    def _require(self, names: list[str], inputs: PreparedInputs) -> None:
        if new := [name for name in names if (inputs.base_commit, name) not in self._given]:
            cause = f"{inputs.base} at {inputs.base_commit[:12]} brings code that would run here: {', '.join(new)}."
            if not self._agrees(f"{cause}\n({_FOR_GOOD}) Run it?"):
                raise Untrusted(cause, f"Read it, then resume with --trust-base. {_FOR_GOOD}")
            self._given.update((inputs.base_commit, name) for name in new)

    def _new_commands(self, base: str, checkout: str, inputs: PreparedInputs) -> list[str]:
        new = []
        if inputs.project_checks and not self._has_checks(checkout, inputs.checks):
            new.append(f"{PROJECT_FILE} ({'; '.join(inputs.checks)})")
        wanted = _workspace_code(base)
        if wanted and not self._has_workspace_code(checkout, wanted):
            new += (f"{name} ({'; '.join(steps)})" for name, (steps, _) in wanted.items())
        return new

    def _has_workspace_code(self, checkout: str, wanted: _Code) -> bool:
        if not checkout:
            return False
        try:
            trust.set_up_commands(self._home, checkout)
            return _workspace_code(checkout) == wanted
        except OutriderError:
            return False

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


def _workspace_code(top: str) -> _Code:
    found: _Code = {}
    steps, script = setup_commands.from_cursors_file(top)
    if script:
        found[setup_commands.CURSORS_FILE] = [os.path.relpath(script, top)], read_if_there(script)
    elif steps:
        found[setup_commands.CURSORS_FILE] = steps, None
    for name in ("setup", "teardown"):
        if configured := setup_commands.of_repository(top, name):
            found[f"`{name}` in {PROJECT_FILE}"] = configured, None
    return found
