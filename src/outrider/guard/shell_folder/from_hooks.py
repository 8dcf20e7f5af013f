"""What one hook's delivery tells of its conversation's shell, and what it needs to know of it."""

from __future__ import annotations

import json
from contextlib import suppress

from outrider.guard.cursor.payloads import GATES
from outrider.guard.shell.working_folder import Position, Route
from outrider.guard.shell_folder.storage import TROUBLE, TrailFile
from outrider.guard.shell_folder.tracking import FAILED, REFUSED, SUCCEEDED, UNFINISHED, Trail

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from outrider.guard.decide import HookInput
    from outrider.guard.entry import Entry
    from outrider.guard.run_context import RunContext
    from outrider.host.paths import Home

_RESULTS = ("postToolUse", "postToolUseFailure")
_BETWEEN_PROCESSES = ("sessionStart", "sessionEnd")
_BETWEEN_TURNS = ("beforeSubmitPrompt", "stop")


class Following(Route):
    """`is_cli` says that the shell ends with the process, as that of `cursor-agent` does."""

    def __init__(
        self,
        home: Home,
        delivery: HookInput,
        fields: Mapping[str, Any],
        orders: RunContext | None,
        *,
        is_cli: bool,
    ) -> None:
        super().__init__()
        self.call_name = ""  # The same at each of the call's gates, whether or not Cursor gives it an id.
        self._home = home
        self._delivery = delivery
        self._fields = fields
        self._orders = orders
        self._is_cli = is_cli
        self._file: TrailFile | None = None

    def find(self, entry: Entry, start: str) -> list[Position]:
        self._file = TrailFile(self._home, start, entry.conversation)
        try:
            with self._file.changed() as trail:
                return self._arrive(trail, entry) if entry.event in GATES else self._end(trail, entry)
        except TROUBLE:
            return self._file.last_known()

    def answered(self, *, passes: bool) -> bool:
        """Note whether a gate lets the command run. False if that cannot be stored, though it needs to be."""
        if self._file is None:
            return True
        try:
            with self._file.changed() as trail:
                trail.let_through(self.call_name, self.ends if passes else ())
        except TROUBLE:
            folders = {end.position.folder for end in self.ends if end.position}
            return folders <= {position.folder for position in self._file.last_known()}
        return True

    def note(self, entry: Entry) -> None:
        """For an event that is about no call."""
        if entry.event not in (*_BETWEEN_PROCESSES, *_BETWEEN_TURNS):
            return
        with suppress(*TROUBLE), TrailFile(self._home, entry.cwd, entry.conversation).changed() as trail:
            if entry.event in _BETWEEN_PROCESSES:
                trail.restart(surely=self._is_cli)
            else:
                trail.settle(UNFINISHED)
            trail.hears_results = True
            trail.run = self._orders.run if self._orders else ""

    def _arrive(self, trail: Trail, entry: Entry) -> list[Position]:
        delivery, orders = self._delivery, self._orders
        run = orders.run if orders else ""
        if trail.run != run:
            trail.restart(surely=self._is_cli)
            trail.run = run
        may_overlap = trail.hears_results
        if orders and orders.results_from_stream:
            # A subagent's results are not in the run's stream.
            may_overlap = delivery.is_watched and entry.conversation == orders.conversation
        hook = f"{entry.event}/{delivery.scope}"
        call = trail.arrive(entry.command, entry.call_id, hook, delivery.began, may_overlap=may_overlap)
        self.call_name = call.name
        return call.starts

    def _end(self, trail: Trail, entry: Entry) -> list[Position]:
        if entry.event in _RESULTS:
            call = trail.end(entry.command, entry.call_id, _outcome(entry.event, self._fields))
            return call.starts if call else trail.positions
        return trail.positions


def _outcome(event: str, fields: Mapping[str, Any]) -> str:
    if event == "postToolUseFailure":
        if fields.get("failure_type") == "permission_denied":
            return REFUSED
        return UNFINISHED if fields.get("is_interrupt") or fields.get("failure_type") == "timeout" else FAILED
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        # At its timeout a command is not ended, but goes on in the background.
        if fields.get("duration", 0) < fields["tool_input"].get("timeout", float("inf")):
            return SUCCEEDED if json.loads(fields["tool_output"])["exitCode"] == 0 else FAILED
    return UNFINISHED
