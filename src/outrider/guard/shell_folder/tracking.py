"""Follows the folder of one conversation's shell, from call to call.

Cursor's shell keeps its folder, and hooks are not told which it is. So each command that is let through is noted
with every way in which it can end, and its result, once that arrives, picks among them. Where several folders
remain, the next command is judged in each.
"""

from __future__ import annotations

import json
import os

from outrider.guard.entry import disk
from outrider.guard.record import chain
from outrider.guard.shell.working_folder import UNKNOWN, End, Position

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

# How a call ended. It is UNFINISHED if it was interrupted, or goes on in the background.
SUCCEEDED = "succeeded"
FAILED = "failed"
REFUSED = "refused"
UNFINISHED = "unfinished"

_REMEMBERED_CALLS = 8
_MOST_POSITIONS = 6


class ShellCall:
    """One command. Only a digest of its text is kept."""

    def __init__(self, name: str, digest: str, starts: list[Position]) -> None:
        self.name = name
        self.digest = digest
        self.starts = starts
        self.ends: list[End] = []  # Empty unless it was let through and has not ended.
        self.is_named_by_cursor = False
        self.has_result = False
        self.is_overtaken = False  # A call has ended since this one began.
        self.deliveries: dict[str, float] = {}  # When each of our hooks saw it.

    def owns(self, hook: str, began: float) -> bool:
        """Whether a delivery of the same command is this call's, and not a later one's."""
        if hook in self.deliveries:
            return self.deliveries[hook] == began
        return not self.has_result


class ShellTracker:
    """The positions that one shell may be in, and its latest calls. The attributes' names are stored."""

    def __init__(self, start: str) -> None:
        self.start = start  # Where a new shell begins.
        self.positions = [Position(start)]
        self.calls: list[ShellCall] = []
        self.hears_results = False  # Whether we are told how its commands end.
        self.run = ""

    def is_moving(self) -> bool:
        """Whether a call that has not ended may yet change the folder."""
        folders = {position.folder for position in self.positions}
        return any(position.folder not in folders for position in self._while_calls_run())

    def arrive(self, command: str, name: str, hook: str, began: float, *, may_overlap: bool) -> ShellCall:
        """Return the call that a hook is asked about. `name` is Cursor's id for it, if it gave one.

        Unless calls `may_overlap`, the earlier ones are taken to be over.
        """
        call = self._find(command, name)
        if call is None or not (call.name == name or call.owns(hook, began)):
            if not may_overlap:
                self.settle()
            starts = _distinct([*self._while_calls_run(), *self.positions])
            call = ShellCall(name or os.urandom(8).hex(), _digest(command), starts)
            call.is_named_by_cursor = bool(name)
            self.calls = [*self.calls[1 - _REMEMBERED_CALLS :], call]
        call.deliveries[hook] = began
        return call

    def let_through(self, name: str, ends: Iterable[End]) -> None:
        """Note the ways in which a call may end. With no `ends`, the call was refused."""
        for call in self.calls:
            if call.name == name and not call.has_result:
                call.ends = sorted(ends, key=lambda end: (not end.succeeded, repr(end)))

    def end(self, command: str, name: str, outcome: str) -> ShellCall | None:
        """Take a result. Of calls that overlap, the last to end decides the folder, as it does in Cursor."""
        self.hears_results = True
        call = self._find(command, name, running_first=True)
        if call:
            call.has_result = True
        if call and call.ends and outcome != REFUSED:
            self._apply(call, outcome)
            for other in self.calls:
                other.is_overtaken = True
        elif call:
            call.ends = []
        elif outcome != REFUSED:
            self.settle()  # Another hook has rewritten the command, and the stream has it as it was.
        return call

    def settle(self, outcome: str = "") -> None:
        """Take the calls whose results have not come to be over, in whichever way."""
        for call in self.calls:
            if call.ends:
                self._apply(call, outcome)

    def restart(self, *, surely: bool) -> None:
        """Note that a new shell has taken this one's place, or may have."""
        self.doubt()
        if surely:
            self.positions = [Position(self.start)]
            self.calls = []

    def doubt(self, others: Iterable[Position] = ()) -> None:
        """Note that the shell may have been replaced by a new one, or by one that is in one of the `others`."""
        self.settle()
        self.positions = _distinct([*self.positions, Position(self.start), *others])

    def _find(self, command: str, name: str, *, running_first: bool = False) -> ShellCall | None:
        digest = _digest(command)
        alike = [call for call in self.calls if call.digest == digest]
        named = [call for call in alike if call.name == name]
        unnamed = [call for call in alike if not (name and call.is_named_by_cursor)]
        running = [call for call in unnamed if call.ends] if running_first else []
        return next(iter(named + running + unnamed[::-1]), None)

    def _apply(self, call: ShellCall, outcome: str) -> None:
        fitting = [end for end in call.ends if outcome == (SUCCEEDED if end.succeeded else FAILED)]
        if outcome in (SUCCEEDED, FAILED) and not fitting:
            # It did not go as foreseen, so any of its steps may be the one that went otherwise.
            fitting = [*call.ends, End(None, False), *_unforeseen(outcome)]
        positions = _reached(fitting or call.ends, self.positions)
        if outcome == UNFINISHED:
            positions += self.positions
        self.positions = _distinct(positions)
        call.ends = []

    def _while_calls_run(self) -> list[Position]:
        running = [call for call in self.calls if call.ends and not call.is_overtaken]
        return [position for call in running for position in _reached(call.ends, [])]

    def encoded(self) -> bytes:
        return json.dumps({**vars(self), "calls": [vars(call) for call in self.calls]}).encode()

    @classmethod
    def decoded(cls, data: bytes) -> ShellTracker:
        """Raises ValueError if `data` is not what `encoded` gives."""
        try:
            stored = json.loads(data)
            tracker = cls(stored["start"])
            vars(tracker).update(stored)
            tracker.positions = list(map(_decode_position, stored["positions"]))
            tracker.calls = list(map(_decode_call, stored["calls"]))
        except (KeyError, TypeError) as error:
            raise ValueError(error) from None
        return tracker


def _unforeseen(outcome: str) -> list[End]:
    """A command that could only fail has succeeded: it has found a folder that we did not."""
    return [End(Position(UNKNOWN), True)] if outcome == SUCCEEDED else []


def _reached(ends: list[End], unchanged: list[Position]) -> list[Position]:
    """Return the positions of those ends that the disk does not rule out."""
    possible = [end for end in ends if not (end.unless and disk.isdir(end.unless))]
    never_made = {end.unless for end in possible if end.unless}
    possible = [end for end in possible if not (end.position and end.position.folder in never_made)]
    positions: list[Position] = []
    for end in possible or ends:
        positions += [end.position] if end.position else unchanged
    # What `pushd` saved is lost between calls where Cursor starts a process for each.
    return positions + [position._replace(stack=()) for position in positions]


def _distinct(positions: list[Position]) -> list[Position]:
    """Return each position once. Of too many, keep only the folders, or else give up knowing."""
    distinct = list(dict.fromkeys(positions))
    if len(distinct) > _MOST_POSITIONS:
        folders_only = (Position(position.folder, movers=position.movers) for position in distinct)
        distinct = list(dict.fromkeys(folders_only))
    return distinct if len(distinct) <= _MOST_POSITIONS else [Position(UNKNOWN, movers=distinct[0].movers)]


def _digest(command: str) -> str:
    return chain.digest(command.encode())[:16]


def _decode_position(stored: list[Any]) -> Position:
    folder, previous, stack, movers = stored
    return Position(folder, previous, tuple(stack), tuple(movers))


def _decode_call(stored: dict[str, Any]) -> ShellCall:
    call = ShellCall(stored["name"], stored["digest"], [])
    vars(call).update(stored)
    call.starts = list(map(_decode_position, stored["starts"]))
    call.ends = [
        End(_decode_position(position) if position else None, *rest) for position, *rest in stored["ends"]
    ]
    return call
