"""Follows a file such as `.env` down a pipeline, to see whether only names and plain settings come out."""

from __future__ import annotations

import os
import re

from outrider.guard.shell import grep_arguments, taint
from outrider.guard.shell.disk_state import is_unchanged

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation
    from outrider.guard.shell.parser import Node
    from outrider.guard.shell.text_filters import Lines

    # What is left so far of each file, by the number of its read among the command's reads.
    View = dict[int, Lines]

_FILTERS = (*grep_arguments.PROGRAMS, "cut", "sed", "awk", "wc", "outrider")
_KEEP_LINES = ("cat", "sort", "uniq", "head", "tail")
_MOST_FILES = 20


def follow(node: Node, runs: list[Invocation], first_read: int, piped: View) -> View:
    """What a command passes on. `runs` are the programs that it started, and `piped` what it was given."""
    if node.kind != "command" or len(runs) != 1:
        return {}
    run, places = runs[0], runs[0].shell.places
    reads = [at for at in range(first_read, len(places.reads)) if holds_settings(places.reads[at])]
    if not (reads or piped) or len(reads) > _MOST_FILES or not _is_followed(run):
        return {}
    from outrider.guard.shell import text_filters

    view = piped | {at: _lines(run, places.reads[at]) for at in reads}
    passed = {}
    for at, lines in view.items():
        run.shell.budget.spend(100)
        left = (
            []
            if run.program in grep_arguments.PROGRAMS and _is_silenced(node)
            else text_filters.applied(run, lines)
        )
        if run.program in _FILTERS and left is not lines and text_filters.shows_no_secret(left):
            places.harmless_reads.add(at)
        elif _reaches_next(node, run):
            passed[at] = _labelled(run, places.reads[at], left) if at in reads else left
    return passed


def holds_settings(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name.startswith((".env", ".dev.vars")) or name.endswith(".env")


def _is_followed(run: Invocation) -> bool:
    if run.program in _KEEP_LINES:
        # Other options, such as `head -c` and `sort -o`, cut lines or send them elsewhere.
        return all(re.fullmatch(r"-[nru]*\d*", arg) for arg in run.args if arg.startswith("-"))
    return run.program in _FILTERS


def _is_silenced(node: Node) -> bool:
    """Whether what the command prints is thrown away."""
    sinks = [each for each in node.redirects if each.operator != "<" and each.descriptor != "2"]
    return [(each.descriptor, each.target) for each in sinks] == [("", ["/dev/null"])]


def is_diverted(node: Node) -> bool:
    """Whether some of what it prints goes elsewhere than down the pipe."""
    is_redirected = any(each.operator != "<" and each.descriptor != "2" for each in node.redirects)
    return is_redirected or any(map(is_diverted, node.children))


def _reaches_next(node: Node, run: Invocation) -> bool:
    """Whether all that the command prints goes down the pipe, in lines as they were."""
    is_numbered = run.program == "cat" and "-n" in run.args
    only_drops = run.program == "sed" and re.fullmatch(r"(?:/[^/]*/d;? *)+", "".join(run.args[:1]))
    keeps_lines = bool(only_drops) or run.program in (*_KEEP_LINES, *grep_arguments.PROGRAMS)
    return keeps_lines and not (is_diverted(node) or is_numbered)


def _lines(run: Invocation, path: str) -> Lines:
    from outrider.guard.entry.secret_lines import lines_of, text_of

    if not is_unchanged(run) or taint.shown(taint.OUTPUT) in path:
        return None
    # A glob is read both as itself and as each file that it fits.
    if "*" in os.path.basename(path) and os.path.isdir(os.path.dirname(path)):
        return []
    text = text_of(path)
    return None if text is None else lines_of(text)


def _labelled(run: Invocation, path: str, lines: Lines) -> Lines:
    """With the file's name and a line's number, where a grep puts them before each line."""
    from outrider.guard.entry.secret_lines import SecretLine

    if lines is None or run.program not in grep_arguments.PROGRAMS:
        return lines
    call = grep_arguments.Grep(run.program, run.args)
    has_several = call.is_recursive or len(call.paths) > 1 or "*" in "".join(call.paths)
    label = f"./{os.path.relpath(path, run.shell.cwd)}:" if has_several and not call.options.has("-h") else ""
    label += "1:" if call.options.has("-n --line-number") else ""
    return [SecretLine(label + each.text, each.name and label + each.name, each.is_secret) for each in lines]
