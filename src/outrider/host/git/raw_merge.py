"""The three-way merge of a file's raw bytes, which may differ from what git stores by line endings or a filter."""

from collections.abc import Callable

from outrider.core.diff.hunks import line_edits
from outrider.host.git.merge import SYMLINK, Blob, Merged, merge

LF, CRLF = b"\n", b"\r\n"

# Gives what git would store for a file's content.
Clean = Callable[[bytes], bytes]


def merge_raw(
    base: Blob | None, disk: Blob | None, incoming: Blob | None, *, keep_line_ends: bool, clean: Clean | None
) -> Merged:
    """As `merge`. With `keep_line_ends`, the disk's kind stays even if `incoming` has changed it."""
    ends = [_line_end(file) for file in (base, disk, incoming)]
    if None in ends or len({LF, CRLF}.intersection(ends)) < 2:
        return _merge_filtered(base, disk, incoming, clean)
    base_end, disk_end, incoming_end = ends
    base, disk, incoming = (_with_line_end(file, LF) for file in (base, disk, incoming))
    merged = _merge_filtered(base, disk, incoming, clean)
    disk_decides = disk_end and (keep_line_ends or disk_end != base_end or not incoming_end)
    line_end = disk_end if disk_decides else incoming_end
    return Merged(_with_line_end(merged.file, line_end or LF), merged.conflict)


def _line_end(file: Blob | None) -> bytes | None:
    """The kind that all of a file's lines have: empty if it has no lines, and None if it mixes them or is no text."""
    if file is None:
        return b""
    if file.mode == SYMLINK or b"\0" in file.content or b"\r\r\n" in file.content:
        return None
    lines, crlf_lines = file.content.count(LF), file.content.count(CRLF)
    if not lines:
        return b""
    return {0: LF, lines: CRLF}.get(crlf_lines)


def _with_line_end(file: Blob | None, line_end: bytes) -> Blob | None:
    return file and Blob(file.content.replace(CRLF, LF).replace(LF, line_end), file.mode)


def _merge_filtered(
    base: Blob | None, disk: Blob | None, incoming: Blob | None, clean: Clean | None
) -> Merged:
    """What a filter strips, such as a notebook's output, often touches an edited line, which git calls a conflict.

    So the edits are interleaved. That is accepted only if git would store the same as from merging what it stores.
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
    """Both sides' edits, the disk's first where they are at one place. None if they edit the same line."""
    lines = base.splitlines(keepends=True)
    edits: list[tuple[int, int, list[bytes]]] = []
    for side in (disk, incoming):
        new = side.splitlines(keepends=True)
        for edit in line_edits(lines, new):
            made = (edit.old_start, edit.old_end, new[edit.new_start : edit.new_end])
            if side is disk or made not in edits:
                edits.append(made)
    result, at = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        if start < at:
            return None
        result += lines[at:start] + replacement
        at = end
    return b"".join(result + lines[at:])
