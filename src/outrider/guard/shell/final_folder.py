"""Where a command may leave the agent's shell.

The walk takes every branch at once, to find all that a command might do. This takes them one by one, since
`make && cd build` ends in one folder if `make` succeeds, and in another if it fails.
"""

from __future__ import annotations

import os
import re

from outrider.guard.shell.working_folder import MOVES, UNKNOWN, End, Position, is_unknown, joined, moved

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.interpreter import SharedState
    from outrider.guard.shell.parser import Node

    Ends = set[End]

_MOST_ENDS = 16
_PREFIXES = ("builtin", "command", "time", "noglob", "nocorrect", "-p", "--")
_SOURCES = ("source", ".")
_NEVER_FAIL = (":", "true", "echo", "printf", "pwd", "export", "unset", "set", "mkdir", "alias")
_MOVE = rf"(?<![\w./-])(?:{'|'.join(MOVES)})(?![\w./-])"


def ends_of(tree: Node | None, start: Position, line: SharedState) -> Ends:
    """`line` has been walked. `tree` is None if the command could not be read."""
    entry = line.places.entry
    programs = {command.program for command in entry.commands}
    if tree is None:
        return _either(_lost(start)) if re.search(_MOVE, entry.command) else _either(start)
    if programs.isdisjoint((*MOVES, *_SOURCES, *start.movers)):
        return _either(start)
    branches = _Branches(line)
    ends = branches.node(tree, {End(start, succeeded=True)}) | branches.exits
    # After `cd new || mkdir new`, that the folder is there says nothing.
    return {end._replace(unless="") if end.unless in branches.made else end for end in ends}


def _either(position: Position | None, unless: str = "") -> Ends:
    return {End(position, True, unless), End(position, False, unless)}


def _lost(position: Position) -> Position:
    return Position(UNKNOWN, movers=position.movers)


def _split(ends: Ends) -> tuple[Ends, Ends]:
    """Those that succeeded, and those that failed."""
    succeeded = {end for end in ends if end.succeeded}
    return succeeded, ends - succeeded


def _with_status(ends: Ends, *statuses: bool) -> Ends:
    return {end._replace(succeeded=status) for end in ends for status in statuses}


class _Branches:
    """Each method takes the ways in which the shell can reach a node, and returns those in which it leaves it."""

    def __init__(self, line: SharedState) -> None:
        self.exits: Ends = set()
        self._line = line
        self.made = set(line.temporary)  # The folders that the command has made so far.
        self._jumps: Ends = set()  # Where a round of a loop was left early.
        self._may_have_made_others = False
        self._exits_on_error = False
        entry = line.places.entry
        self._sees_the_disk = not entry.elsewhere and os.path.isdir(entry.workspace)

    def node(self, node: Node, ends: Ends) -> Ends:
        self._line.budget.spend(1 + len(ends))
        ends = self._unnegated(node, ends) if ends else ends
        if node.is_negated:
            ends = {end._replace(succeeded=not end.succeeded) for end in ends}
        if len(ends) > _MOST_ENDS:
            return _either(_lost(next(iter(ends)).position))
        return ends

    def _unnegated(self, node: Node, ends: Ends) -> Ends:
        match node.kind, node.name:
            case "command", _:
                spellings = {tuple(words) for words in self._line.expanded.get(node, [[]])}
                return {left for words in spellings for end in ends for left in self._command([*words], end)}
            case "list", "if":
                return self._if(node.children, ends)
            case "list", "case":
                return ends.union(*(self.node(branch, ends) for branch in node.children))
            case "list", "":
                return self._sequence(node.children, ends)
            case ("loop" | "for", _) | ("list", "for"):
                return self._loop(node.children, ends)
            case "function", name if self._moves(node, {name}, ends):
                return {_with_movers(end, name) for end in ends}
        self._may_have_made_others = True
        if node.kind == "pipeline":
            ends = ends | self.node(node.children[-1], ends)  # Zsh runs the last stage in the shell itself.
        return _with_status(ends, True, False)

    def _sequence(self, nodes: list[Node], ends: Ends) -> Ends:
        operator = ""
        for node in nodes:
            succeeded, failed = _split(ends)
            skipping = {"&&": failed, "||": succeeded, "": set()}[operator]
            ends = self.node(node, ends - skipping) | skipping
            operator = node.followed_by
            if self._exits_on_error and not operator and _split(ends)[1]:
                self.exits.add(End(None, succeeded=False))
        return ends

    def _if(self, parts: list[Node], ends: Ends) -> Ends:
        """`parts` are each test and its branch, and then the `else` if there is one."""
        taken: Ends = set()
        for test, branch in zip(parts[::2], parts[1::2], strict=False):
            succeeded, ends = _split(self.node(test, ends))
            taken |= self.node(branch, succeeded)
        return taken | (self.node(parts[-1], ends) if len(parts) % 2 else _with_status(ends, True))

    def _loop(self, parts: list[Node], ends: Ends) -> Ends:
        """Any number of rounds, each of which may be left early."""
        reached, fresh = set(ends), ends
        while fresh and len(reached) <= _MOST_ENDS:
            before = set(reached)
            for part in parts:
                fresh = self.node(part, fresh) | self._jumps
                reached |= fresh
            fresh -= before
        return _with_status(reached, True, False)

    def _command(self, words: list[str], end: End) -> Ends:
        while len(words) > 1 and words[0] in _PREFIXES:
            del words[0]
        program, *args = words or [":"]
        position = end.position
        if program in MOVES:
            return self._move(program, args, end)
        if program in position.movers or (program == "eval" and re.search(_MOVE, " ".join(args))):
            return _either(_lost(position))
        if program in _SOURCES and args:
            return self._source(args[0], end)
        if program in ("exit", "return", "exec"):
            self.exits |= _either(None) | _either(position, end.unless)
            return set() if program == "exit" else {end}  # The others may go on.
        if program in ("break", "continue"):
            self._jumps.add(end)
        return self._other(program, args, end)

    def _other(self, program: str, args: list[str], end: End) -> Ends:
        if program == "mkdir":
            self.made.update(os.path.normpath(joined(end.position.folder, arg)) for arg in args)
        elif program == "set":
            self._exits_on_error |= any(re.fullmatch(r"-\w*e\w*|errexit", arg) for arg in args)
        elif program == "alias":
            for name, _, code in (arg.partition("=") for arg in args):
                end = _with_movers(end, name) if re.search(_MOVE, code) else end
        if program in _NEVER_FAIL or program == "false":
            return _with_status({end}, program != "false")
        self._may_have_made_others = True
        return _either(end.position, end.unless)

    def _move(self, program: str, args: list[str], end: End) -> Ends:
        failed = end._replace(succeeded=False)
        position = moved(end.position, program, args, self._line.places.home)
        if position is None:
            return {failed}
        folder = position.folder
        if is_unknown(folder) or not self._sees_the_disk:
            return {End(position, True, end.unless), failed}
        if "-P" in args:
            target = joined(end.position.folder, args[-1])
            position = position._replace(folder=self._line.places.real(target))
        if self._can_enter(position.folder):
            return {End(position, True, end.unless)}
        if re.search(r"[*?[]", folder):
            return {End(_lost(position), True, end.unless), failed}
        if self._may_have_made_others:
            return {End(position, True, end.unless), End(end.position, False, folder)}
        return {failed}

    def _can_enter(self, folder: str) -> bool:
        if any((path + "/").startswith(folder + "/") for path in self.made):
            return True
        return os.path.isdir(folder) and os.access(folder, os.X_OK)

    def _source(self, path: str, end: End) -> Ends:
        from outrider.guard.shell.sourced_scripts import Sourced

        folder = end.position.folder
        script = Sourced(joined(folder, path), folder, self._line.written)
        end = _with_movers(end, *script.movers)
        return _either(_lost(end.position)) if script.moves else self._other("source", [path], end)

    def _moves(self, node: Node, seen: set[str], ends: Ends) -> bool:
        """Whether a function's body changes the folder of the shell that calls it.

        `seen` are the functions that have been looked into, and `ends` know those of earlier commands.
        """
        self._line.budget.spend()
        inner = [] if node.kind == "subshell" else list(node.children)
        for program in {words[0] for words in self._line.expanded.get(node, ()) if words}:
            if program in MOVES or any(program in end.position.movers for end in ends):
                return True
            if program in self._line.functions and program not in seen:
                seen.add(program)
                inner.append(self._line.functions[program])
        return any(self._moves(each, seen, ends) for each in inner)


def _with_movers(end: End, *names: str) -> End:
    movers = tuple(sorted({*end.position.movers, *names}))
    return end._replace(position=end.position._replace(movers=movers))
