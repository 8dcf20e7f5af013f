"""The three-way merge of a file's raw bytes, which may differ from what git stores by line endings or a filter."""

from collections.abc import Callable
from typing import NamedTuple

from outrider.core.diff.hunks import line_edits
from outrider.host.git.merge import SYMLINK, Blob, Merged, merge

LF = b"\n"
CRLF = b"\r\n"

# Gives what git would store for a file's content.
Clean = Callable[[bytes], bytes]


class _Replacement(NamedTuple):
    """The lines that take the place of the base's lines from `start` up to `end`."""

    start: int
    end: int
    lines: list[bytes]


def merge_raw(
    base: Blob | None, disk: Blob | None, incoming: Blob | None, *, keep_line_ends: bool, clean: Clean | None
) -> Merged:
    """Merge as `merge` does, where the sides may differ in their line endings or in what a filter strips.

    With `keep_line_ends`, the disk's kind of line ending stays even if `incoming` has changed it.
    """
    ends = [_line_end(file) for file in (base, disk, incoming)]
    has_both_kinds = LF in ends and CRLF in ends
    if None in ends or not has_both_kinds:
        return _merge_filtered(base, disk, incoming, clean)
    base_end, disk_end, incoming_end = ends
    base, disk, incoming = (_with_line_end(file, LF) for file in (base, disk, incoming))
    merged = _merge_filtered(base, disk, incoming, clean)
    disk_decides = disk_end and (keep_line_ends or disk_end != base_end or not incoming_end)
    line_end = disk_end if disk_decides else incoming_end
    return Merged(_with_line_end(merged.file, line_end or LF), merged.conflict)


def _line_end(file: Blob | None) -> bytes | None:
    """Return the ending that all of a file's lines have: empty if it has no lines, None if it is mixed or no text."""
    if file is None:
        return b""
    if file.mode == SYMLINK or b"\0" in file.content or b"\r\r\n" in file.content:
        return None
    lines = file.content.count(LF)
    crlf_lines = file.content.count(CRLF)
    if not lines:
        return b""
    if not crlf_lines:
        return LF
    return CRLF if crlf_lines == lines else None


def _with_line_end(file: Blob | None, line_end: bytes) -> Blob | None:
    if file is None:
        return None
    return Blob(file.content.replace(CRLF, LF).replace(LF, line_end), file.mode)


def _merge_filtered(
    base: Blob | None, disk: Blob | None, incoming: Blob | None, clean: Clean | None
) -> Merged:
    """Merge, and settle the conflicts that come only from what a filter strips.

    Stripped text, such as a notebook's output, often touches an edited line, which git calls a conflict. Then both
    sides' edits are interleaved. The result is accepted only if it filters to the merge of the filtered sides.
    """
    merged = merge(base, disk, incoming)
    if not (merged.conflict and clean and base and disk and incoming and merged.file):
        return merged
    if any(file.mode == SYMLINK or b"\0" in file.content for file in (base, disk, incoming)):
        return merged
    content = _interleaved(base.content, disk.content, incoming.content)
    if content is None:
        return merged
    stored = merge(*(Blob(clean(file.content)) for file in (base, disk, incoming)))
    if stored.conflict or stored.file != Blob(clean(content)):
        return merged
    return Merged(Blob(content, merged.file.mode))


def _interleaved(base: bytes, disk: bytes, incoming: bytes) -> bytes | None:
    """Make both sides' edits, the disk's first where they are at one place. None if they edit the same line."""
    base_lines = base.splitlines(keepends=True)
    replacements: list[_Replacement] = []
    for side in (disk, incoming):
        side_lines = side.splitlines(keepends=True)
        for edit in line_edits(base_lines, side_lines):
            replacement = _Replacement(
                edit.old_start, edit.old_end, side_lines[edit.new_start : edit.new_end]
            )
            if side is disk or replacement not in replacements:
                replacements.append(replacement)
    replacements.sort(key=lambda replacement: (replacement.start, replacement.end))
    merged: list[bytes] = []
    position = 0
    for replacement in replacements:
        if replacement.start < position:
            return None
        merged += base_lines[position : replacement.start] + replacement.lines
        position = replacement.end
    return b"".join(merged + base_lines[position:])
