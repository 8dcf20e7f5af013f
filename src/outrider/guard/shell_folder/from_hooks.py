"""Connects one hook to its conversation's `ShellTracker`: where a command starts, and how it has ended."""

from __future__ import annotations

from contextlib import suppress

from outrider.guard import dialects, hook_events
from outrider.guard.shell.working_folder import Position, Route
from outrider.guard.shell_folder.storage import STORAGE_ERRORS, TrackerFile
from outrider.guard.shell_folder.tracking import UNFINISHED, ShellTracker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry import Entry
    from outrider.guard.hook_dialect import HookPayload
    from outrider.guard.hook_events import HookInput
    from outrider.guard.run_context import RunContext
    from outrider.host.paths import Home

_RESULTS = (hook_events.TOOL_RESULT, hook_events.TOOL_FAILURE)
_BETWEEN_PROCESSES = (hook_events.SESSION_START, hook_events.SESSION_END)
_BETWEEN_TURNS = (hook_events.PROMPT, hook_events.TURN_END)


class HookRoute(Route):
    """The route of a command that a hook sees. With `is_cli`, the shell ends with the agent's process."""

    def __init__(
        self, home: Home, hook: HookInput, payload: HookPayload, context: RunContext | None, *, is_cli: bool
    ) -> None:
        super().__init__()
        self.call_name = ""  # The same at each of the call's gates, whether or not the agent gives it an id.
        self._home = home
        self._hook = hook
        self._payload = payload
        self._context = context
        self._run = context.run if context else ""
        self._is_cli = is_cli
        self._file: TrackerFile | None = None

    def find(self, entry: Entry, start: str) -> list[Position]:
        self._file = TrackerFile(self._home, start, entry.conversation)
        kind = dialects.kind_of(entry.event)
        try:
            with self._file.editing() as tracker:
                if kind in hook_events.GATES:
                    return self._arrive(tracker, entry)
                if kind in _RESULTS:
                    return self._end(tracker, entry, failed=kind == hook_events.TOOL_FAILURE)
                return tracker.positions
        except STORAGE_ERRORS:
            return self._file.last_known()

    def store_answer(self, *, passes: bool) -> bool:
        """Store whether a gate lets the command run. Returns False if that fails, and the folder may change."""
        if self._file is None:
            return True
        try:
            with self._file.editing() as tracker:
                tracker.let_through(self.call_name, self.ends if passes else ())
        except STORAGE_ERRORS:
            folders = {end.position.folder for end in self.ends if end.position}
            return folders <= {position.folder for position in self._file.last_known()}
        return True

    def note_pause(self, entry: Entry) -> None:
        """If the event comes between two turns or two processes, store that no command is running."""
        kind = dialects.kind_of(entry.event)
        if kind not in _BETWEEN_PROCESSES and kind not in _BETWEEN_TURNS:
            return
        file = TrackerFile(self._home, entry.cwd, entry.conversation)
        with suppress(*STORAGE_ERRORS), file.editing() as tracker:
            if kind in _BETWEEN_PROCESSES:
                tracker.restart(surely=self._is_cli)
            else:
                tracker.settle(UNFINISHED)
            tracker.hears_results = True
            tracker.run = self._run

    def _arrive(self, tracker: ShellTracker, entry: Entry) -> list[Position]:
        hook = self._hook
        if tracker.run != self._run:
            tracker.restart(surely=self._is_cli)
            tracker.run = self._run
        may_overlap = tracker.hears_results
        if self._context and self._context.results_from_stream:
            # A subagent's results are not in the run's stream.
            may_overlap = hook.is_watched and entry.conversation == self._context.conversation
        gate = f"{entry.event}/{hook.scope}"
        call = tracker.arrive(entry.command, entry.call_id, gate, hook.began, may_overlap=may_overlap)
        self.call_name = call.name
        return call.starts

    def _end(self, tracker: ShellTracker, entry: Entry, *, failed: bool) -> list[Position]:
        call = tracker.end(entry.command, entry.call_id, self._payload.shell_outcome(failed=failed))
        return call.starts if call else tracker.positions
