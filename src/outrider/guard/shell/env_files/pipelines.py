"""Follows a file such as `.env` down a pipeline, to see whether only names and plain settings come out."""

from __future__ import annotations

import os
import re

from outrider.guard.entry import disk
from outrider.guard.shell import taint
from outrider.guard.shell.arguments import grep
from outrider.guard.shell.budget import DISK_STEPS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.env_files.filters import Lines
    from outrider.guard.shell.invocation import Invocation
    from outrider.guard.shell.syntax.tree import Node, Redirect

    # What is left so far of each file, by the number of its read among the command's reads.
    EnvLines = dict[int, Lines]

# These may take the secrets out.
_FILTERS = (*grep.PROGRAMS, "cut", "sed", "awk", "wc", "outrider")
# These may drop or reorder lines, but change none.
_KEEP_LINES = ("cat", "sort", "uniq", "head", "tail")
_MOST_FILES = 20


def follow_stage(node: Node, started: list[Invocation], first_read: int, piped: EnvLines) -> EnvLines:
    """Return the lines that a command passes on. Where it has taken out every secret, note the read as harmless.

    `started` are the command's programs, `first_read` is the number of its first read, and `piped` its input.
    """
    if node.kind != "command" or len(started) != 1:
        return {}
    invocation = started[0]
    reads = invocation.call_paths.reads
    own_reads = [number for number in range(first_read, len(reads)) if is_env_file(reads[number])]
    if not (own_reads or piped) or len(own_reads) > _MOST_FILES or not _is_understood(invocation):
        return {}
    from outrider.guard.shell.env_files import filters

    incoming = piped | {number: _read_lines(invocation, reads[number]) for number in own_reads}
    passed_on = {}
    for number, lines in incoming.items():
        invocation.budget.spend(DISK_STEPS)
        is_silent = invocation.program in grep.PROGRAMS and _is_silenced(node)
        printed = [] if is_silent else filters.printed_lines(invocation, lines)
        was_filtered = invocation.program in _FILTERS and printed is not lines
        if was_filtered and filters.shows_no_secret(printed):
            invocation.call_paths.harmless_reads.add(number)
        elif _reaches_next_stage(node, invocation):
            passed_on[number] = (
                _add_labels(invocation, reads[number], printed) if number in own_reads else printed
            )
    return passed_on


def is_env_file(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name.startswith((".env", ".dev.vars")) or name.endswith(".env")


def _is_understood(invocation: Invocation) -> bool:
    if invocation.program in _KEEP_LINES:
        # Other options, such as `head -c` and `sort -o`, cut lines or send them elsewhere.
        return all(re.fullmatch(r"-[nru]*\d*", arg) for arg in invocation.args if arg.startswith("-"))
    return invocation.program in _FILTERS


def _output_redirects(node: Node) -> list[Redirect]:
    return [
        redirect for redirect in node.redirects if redirect.operator != "<" and redirect.descriptor != "2"
    ]


def _is_silenced(node: Node) -> bool:
    """Whether what the command prints is thrown away."""
    redirects = _output_redirects(node)
    return len(redirects) == 1 and not redirects[0].descriptor and redirects[0].target == ["/dev/null"]


def is_diverted(node: Node) -> bool:
    """Whether some of what the node prints goes elsewhere than down the pipe."""
    return bool(_output_redirects(node)) or any(map(is_diverted, node.children))


def _reaches_next_stage(node: Node, invocation: Invocation) -> bool:
    """Whether all that the command prints goes down the pipe, in lines as they were."""
    if is_diverted(node):
        return False
    if invocation.program == "cat":
        return "-n" not in invocation.args
    if invocation.program == "sed":
        only_deletes_lines = r"(?:/[^/]*/d;? *)+"
        return bool(invocation.args and re.fullmatch(only_deletes_lines, invocation.args[0]))
    return invocation.program in _KEEP_LINES or invocation.program in grep.PROGRAMS


def _read_lines(invocation: Invocation, path: str) -> Lines:
    """Return the file's lines as the program will find them, or None if those cannot be known."""
    from outrider.guard.entry.secret_lines import lines_of, text_of
    from outrider.guard.shell.earlier_disk_changes import is_unchanged

    if not is_unchanged(invocation) or taint.ELLIPSIS in path:
        return None
    # A glob is read both as itself and as each file that it matches.
    if "*" in os.path.basename(path) and disk.isdir(os.path.dirname(path)):
        return []
    text = text_of(path)
    return None if text is None else lines_of(text)


def _add_labels(invocation: Invocation, path: str, lines: Lines) -> Lines:
    """Put the file's name and a line number before each line, where a grep does so."""
    from outrider.guard.entry.secret_lines import SecretLine

    if lines is None or invocation.program not in grep.PROGRAMS:
        return lines
    search = grep.Grep(invocation.program, invocation.args)
    has_several_files = search.is_recursive or len(search.paths) > 1 or "*" in "".join(search.paths)
    label = ""
    if has_several_files and not search.options.has("-h"):
        label += f"./{os.path.relpath(path, invocation.shell.cwd)}:"
    if search.options.has("-n --line-number"):
        label += "1:"
    labelled = []
    for line in lines:
        name = label + line.name if line.name else ""
        labelled.append(SecretLine(label + line.text, name, line.is_secret))
    return labelled
