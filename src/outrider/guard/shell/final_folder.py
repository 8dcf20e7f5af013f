"""Finds the folders in which a command may leave the agent's shell.

The interpreter takes every branch at once, to find all that a command might do. This module takes them one by
one, since `make && cd build` ends in one folder if `make` succeeds, and in another if it fails.
"""

from __future__ import annotations

import os
import re

from outrider.guard.entry import disk
from outrider.guard.shell.files import is_glob
from outrider.guard.shell.working_folder import (
    CD_PROGRAMS,
    UNKNOWN,
    End,
    Position,
    is_unknown,
    joined,
    position_after,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.shared_state import SharedState
    from outrider.guard.shell.syntax.tree import Node

    Ends = set[End]

# With more possible ends than this, the folder counts as unknown.
_MOST_ENDS = 16
# Words that may stand before a builtin without changing what it does.
_PREFIXES = ("builtin", "command", "time", "noglob", "nocorrect", "-p", "--")
_SOURCES = ("source", ".")
_NEVER_FAIL = (":", "true", "echo", "printf", "pwd", "export", "unset", "set", "mkdir", "alias")
_CD_WORD = rf"(?<![\w./-])(?:{'|'.join(CD_PROGRAMS)})(?![\w./-])"


def find_ends(shared: SharedState, start: Position) -> Ends:
    """Return the ways in which the command may end. The interpreter must have followed it from `start`."""
    entry = shared.call_paths.entry
    if shared.tree is None:
        may_move = re.search(_CD_WORD, entry.command)
        return _with_either_status(_unknown_position(start) if may_move else start)
    programs = {command.program for command in entry.commands}
    if programs.isdisjoint((*CD_PROGRAMS, *_SOURCES, *start.movers)):
        return _with_either_status(start)
    branches = _Branches(shared)
    ends = branches.follow(shared.tree, {End(start, succeeded=True)}) | branches.exits
    # After `cd new || mkdir new`, the folder is there whether the `cd` failed or not.
    return {end._replace(unless="") if end.unless in branches.made_folders else end for end in ends}


def _with_either_status(position: Position | None, unless: str = "") -> Ends:
    """Return two ends at the position: one that succeeded, and one that failed."""
    return {End(position, True, unless), End(position, False, unless)}


def _unknown_position(position: Position) -> Position:
    """Return a position of which nothing is known but the functions and aliases that change the folder."""
    return Position(UNKNOWN, movers=position.movers)


def _split_by_status(ends: Ends) -> tuple[Ends, Ends]:
    """Return the ends that succeeded, and those that failed."""
    succeeded = {end for end in ends if end.succeeded}
    return succeeded, ends - succeeded


def _with_status(ends: Ends, *statuses: bool) -> Ends:
    return {end._replace(succeeded=status) for end in ends for status in statuses}


def _with_movers(end: End, *names: str) -> End:
    """Add functions or aliases that change the folder to those that the shell knows."""
    movers = tuple(sorted({*end.position.movers, *names}))
    return end._replace(position=end.position._replace(movers=movers))


class _Branches:
    """Follows a tree branch by branch.

    Each method takes the ways in which the shell can reach a node, and returns those in which it leaves the node.
    """

    def __init__(self, shared: SharedState) -> None:
        self.exits: Ends = set()  # The ways in which the command stops before its last line.
        self.made_folders = set(shared.temporary_paths)
        self._shared = shared
        self._loop_exits: Ends = set()  # Where `break` or `continue` left a round of a loop.
        self._may_have_made_others = False  # Whether a program has run that could make any folder.
        self._exits_on_error = False  # `set -e`
        entry = shared.call_paths.entry
        self._sees_the_disk = not entry.elsewhere and disk.isdir(entry.workspace)

    def follow(self, node: Node, ends: Ends) -> Ends:
        self._shared.budget.spend(1 + len(ends))
        if not ends:
            return ends
        ends = self._follow_by_kind(node, ends)
        if node.is_negated:
            ends = {end._replace(succeeded=not end.succeeded) for end in ends}
        if len(ends) > _MOST_ENDS:
            return _with_either_status(_unknown_position(next(iter(ends)).position))
        return ends

    def _follow_by_kind(self, node: Node, ends: Ends) -> Ends:
        match node.kind:
            case "command":
                return self._follow_expansions(node, ends)
            case "if":
                return self._follow_if(node.children, ends)
            case "case":
                return ends.union(*(self.follow(branch, ends) for branch in node.children))
            case "list":
                return self._follow_sequence(node.children, ends)
            case "while" | "for" | "counting-for":
                return self._follow_loop(node.children, ends)
            case "function" if self._changes_folder(node, {node.name}, ends):
                return {_with_movers(end, node.name) for end in ends}
        self._may_have_made_others = True
        if node.kind == "pipeline":
            # Zsh runs the last stage in the shell itself.
            ends = ends | self.follow(node.children[-1], ends)
        return _with_status(ends, True, False)

    def _follow_expansions(self, node: Node, ends: Ends) -> Ends:
        """Follow a command with each set of words that it had. In a loop, it may have had several."""
        after: Ends = set()
        for words in set(map(tuple, self._shared.expanded.get(node, [[]]))):
            for end in ends:
                after.update(self._follow_command(list(words), end))
        return after

    def _follow_sequence(self, nodes: list[Node], ends: Ends) -> Ends:
        operator = ""
        for node in nodes:
            succeeded, failed = _split_by_status(ends)
            skipping = {"&&": failed, "||": succeeded, "": set()}[operator]
            ends = self.follow(node, ends - skipping) | skipping
            operator = node.followed_by
            if self._exits_on_error and not operator and not all(end.succeeded for end in ends):
                self.exits.add(End(None, succeeded=False))
        return ends

    def _follow_if(self, parts: list[Node], ends: Ends) -> Ends:
        after: Ends = set()
        untaken = ends
        for test, branch in zip(parts[::2], parts[1::2], strict=False):
            succeeded, untaken = _split_by_status(self.follow(test, untaken))
            after |= self.follow(branch, succeeded)
        has_else = len(parts) % 2 == 1
        if has_else:
            return after | self.follow(parts[-1], untaken)
        return after | _with_status(untaken, True)

    def _follow_loop(self, parts: list[Node], ends: Ends) -> Ends:
        """Follow rounds, each of which may be left early, until one leads nowhere new."""
        reached = set(ends)
        new = ends
        while new and len(reached) <= _MOST_ENDS:
            before = set(reached)
            for part in parts:
                new = self.follow(part, new) | self._loop_exits
                reached |= new
            new -= before
        return _with_status(reached, True, False)

    def _follow_command(self, words: list[str], end: End) -> Ends:
        while len(words) > 1 and words[0] in _PREFIXES:
            del words[0]
        program, *args = words or [":"]
        position = end.position
        if program in CD_PROGRAMS:
            return self._follow_cd(program, args, end)
        evaluates_cd = program == "eval" and re.search(_CD_WORD, " ".join(args))
        if program in position.movers or evaluates_cd:
            return _with_either_status(_unknown_position(position))
        if program in _SOURCES and args:
            return self._follow_source(args[0], end)
        if program in ("exit", "return", "exec"):
            self.exits |= _with_either_status(None) | _with_either_status(position, end.unless)
            # After `return` and `exec` the shell may go on.
            return set() if program == "exit" else {end}
        if program in ("break", "continue"):
            self._loop_exits.add(end)
        return self._follow_other(program, args, end)

    def _follow_other(self, program: str, args: list[str], end: End) -> Ends:
        """Follow a program that leaves the shell in its folder."""
        if program == "mkdir":
            self.made_folders.update(os.path.normpath(joined(end.position.folder, arg)) for arg in args)
        elif program == "set":
            self._exits_on_error |= any(re.fullmatch(r"-\w*e\w*|errexit", arg) for arg in args)
        elif program == "alias":
            for arg in args:
                name, _, code = arg.partition("=")
                if re.search(_CD_WORD, code):
                    end = _with_movers(end, name)
        if program in _NEVER_FAIL:
            return {end._replace(succeeded=True)}
        if program == "false":
            return {end._replace(succeeded=False)}
        self._may_have_made_others = True
        return _with_either_status(end.position, end.unless)

    def _follow_cd(self, program: str, args: list[str], end: End) -> Ends:
        failed = end._replace(succeeded=False)
        position = position_after(end.position, program, args, self._shared.call_paths.home)
        if position is None:
            return {failed}
        folder = position.folder
        if is_unknown(folder) or not self._sees_the_disk:
            return {End(position, True, end.unless), failed}
        if "-P" in args:
            target = joined(end.position.folder, args[-1])
            position = position._replace(folder=self._shared.call_paths.real(target))
        arrived = End(position, True, end.unless)
        if self._can_enter(position.folder):
            return {arrived}
        if is_glob(folder):
            return {End(_unknown_position(position), True, end.unless), failed}
        if self._may_have_made_others:
            return {arrived, End(end.position, False, unless=folder)}
        return {failed}

    def _can_enter(self, folder: str) -> bool:
        if any((path + "/").startswith(folder + "/") for path in self.made_folders):
            return True
        return disk.isdir(folder) and os.access(disk.locate(folder), os.X_OK)

    def _follow_source(self, path: str, end: End) -> Ends:
        from outrider.guard.shell.sourced_scripts import SourcedScript

        folder = end.position.folder
        script = SourcedScript(joined(folder, path), folder, self._shared.written)
        end = _with_movers(end, *script.movers)
        if script.changes_folder:
            return _with_either_status(_unknown_position(end.position))
        return self._follow_other("source", [path], end)

    def _changes_folder(self, node: Node, seen: set[str], ends: Ends) -> bool:
        """Whether a function's body changes the folder of the shell that calls it.

        `seen` are the functions that have been looked into. `ends` know the functions of earlier commands.
        """
        self._shared.budget.spend()
        inner = [] if node.kind == "subshell" else list(node.children)
        programs = {words[0] for words in self._shared.expanded.get(node, ()) if words}
        for program in programs:
            if program in CD_PROGRAMS or any(program in end.position.movers for end in ends):
                return True
            if program in self._shared.functions and program not in seen:
                seen.add(program)
                inner.append(self._shared.functions[program])
        return any(self._changes_folder(child, seen, ends) for child in inner)
