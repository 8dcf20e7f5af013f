"""Reads the body of a heredoc: the lines between `<<END` and `END`."""

from __future__ import annotations

from outrider.guard.shell.syntax.tree import Quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.syntax.tree import Redirect
    from outrider.guard.shell.syntax.words import WordReader

# How far back from the end of a line its backslashes are counted.
_LOOK_BACK_CHARS = 200


def is_literal(heredoc: Redirect) -> bool:
    """Whether the delimiter is quoted, so that nothing in the body is expanded."""
    return any(isinstance(part, Quoted) for part in heredoc.target)


def read_body(reader: WordReader, heredoc: Redirect) -> str:
    """Return the body, which begins at the reader's position, and move the reader past the delimiter.

    A body can be megabytes long, so this searches for the delimiter and does not go line by line.
    """
    text = reader.text
    start = reader.position
    delimiter = "".join(map(str, heredoc.target))
    # After `<<-` the delimiter may be indented with tabs. Otherwise it comes right after a newline.
    lead = "" if heredoc.operator == "<<-" else "\n"
    joins_lines = not is_literal(heredoc)
    next_line = start
    while True:
        found = text.find(lead + delimiter, next_line - len(lead))
        delimiter_start = found + len(lead)
        if found < 0 or delimiter_start >= len(text):
            reader.position = len(text)
            return text[start:]
        reader.budget.spend()
        line_start = max(start, text.rfind("\n", start, delimiter_start) + 1)
        end = delimiter_start + len(delimiter)
        begins_line = not text[line_start:delimiter_start].lstrip("\t")
        # In `$(...)`, bash also lets the closing bracket share the delimiter's line.
        ends_line = end == len(text) or text.startswith(("\n", "\r\n", ")"), end)
        is_joined = joins_lines and _continues_previous_line(text, start, line_start)
        if begins_line and ends_line and not is_joined:
            reader.position = end
            for line_end in "\r\n":
                if reader.is_at(line_end):
                    reader.position += 1
            return text[start:line_start]
        newline = text.find("\n", delimiter_start)
        next_line = newline + 1 if newline >= 0 else len(text)


def _continues_previous_line(text: str, body_start: int, line_start: int) -> bool:
    """Whether the line before ends in an odd number of backslashes."""
    if line_start == body_start:
        return False
    before = text[max(body_start, line_start - _LOOK_BACK_CHARS) : line_start - 1]
    backslashes = len(before) - len(before.rstrip("\\"))
    return backslashes % 2 == 1
