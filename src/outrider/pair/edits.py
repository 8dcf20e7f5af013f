"""One file's edit: merging it into what the file has become, and writing it as a patch."""

from __future__ import annotations

import stat

from outrider.host.git.merge import EXECUTABLE, REGULAR, Blob, Merged, merge
from outrider.pair import project

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BOM = "\ufeff".encode()
_SHORT_ID_CHARS = 7


class FileEdit:
    """Turns `before`, at the path `source`, into `after`, at `path`. None is an absent file."""

    def __init__(self, source: str, path: str, before: Blob | None, after: Blob | None) -> None:
        self.source = source
        self.path = path
        self.before = before
        self.after = after

    def pack(self) -> list[Any]:
        """The edit as it is stored in JSON."""
        return [self.source, self.path, _pack_file(self.before), _pack_file(self.after)]

    @classmethod
    def unpack(cls, packed: list[Any]) -> FileEdit:
        source, path, before, after = packed
        return cls(source, path, _unpack_file(before), _unpack_file(after))

    def merge_into(self, current: Blob | None, *, verbatim: bool = False) -> Merged:
        """Make the edit in `current`. Unless `verbatim`, that file keeps its line endings and BOM."""
        if verbatim or current is None:
            return merge(self.before, current, self.after)
        return merge(_saved_like(self.before, current), current, _saved_like(self.after, current))

    def patch(self) -> str:
        """The edit as git would write it."""
        from outrider.core.diff.hunks import hunks  # `draft` has no need to load it.

        lines = self._header()
        body, _, _ = hunks(_text(self.before), _text(self.after))
        if body:
            lines.append(f"--- a/{self.source}" if self.before else "--- /dev/null")
            lines.append(f"+++ b/{self.path}" if self.after else "+++ /dev/null")
        return "\n".join(lines) + "\n" + body

    def _header(self) -> list[str]:
        before = self.before
        after = self.after
        lines = [f"diff --git a/{self.source} b/{self.path}"]
        unchanged_mode = ""
        if before is None and after:
            lines.append(f"new file mode {after.mode:o}")
        elif after is None and before:
            lines.append(f"deleted file mode {before.mode:o}")
        elif before and after and before.mode != after.mode:
            lines += [f"old mode {before.mode:o}", f"new mode {after.mode:o}"]
        elif after:
            unchanged_mode = f" {after.mode:o}"
        if self.source != self.path:
            lines += [f"rename from {self.source}", f"rename to {self.path}"]
        old_id = _short_id(before)
        new_id = _short_id(after)
        if old_id != new_id:
            lines.append(f"index {old_id}..{new_id}{unchanged_mode}")
        return lines


def read_file(folder: str, path: str, what: str = "") -> Blob | None:
    """A text file with git's mode for it, or None if it is absent. Errors call it `what`."""
    found = project.read(folder, path, what)
    if found is None:
        return None
    text, mode = found
    return Blob(text.encode(), EXECUTABLE if mode & stat.S_IXUSR else REGULAR)


def line_ending(file: Blob) -> bytes | None:
    """The one kind of line ending that the file has. None if it has both kinds, or neither."""
    all_endings = file.content.count(b"\n")
    crlf_endings = file.content.count(b"\r\n")
    if all_endings == 0:
        return None
    if crlf_endings == 0:
        return b"\n"
    return b"\r\n" if crlf_endings == all_endings else None


def _pack_file(file: Blob | None) -> list[Any] | None:
    return None if file is None else [file.content.decode(), file.mode]


def _unpack_file(packed: list[Any] | None) -> Blob | None:
    if packed is None:
        return None
    text, mode = packed
    return Blob(text.encode(), mode)


def _text(file: Blob | None) -> str:
    return file.content.decode() if file else ""


def _saved_like(file: Blob | None, model: Blob) -> Blob | None:
    """The file with the line endings and the BOM of `model`."""
    if file is None or not model.content:
        return file
    content = file.content.removeprefix(_BOM)
    ending = line_ending(model)
    if ending and line_ending(file) != ending:
        content = content.replace(b"\r\n", b"\n").replace(b"\n", ending)
    if model.content.startswith(_BOM):
        content = _BOM + content
    return Blob(content, file.mode)


def _short_id(file: Blob | None) -> str:
    """The start of the id that git gives the file."""
    if file is None:
        return "0" * _SHORT_ID_CHARS
    from hashlib import sha1  # Slow to load, and `draft` has no need of it.

    as_object = b"blob %d\0%b" % (len(file.content), file.content)
    return sha1(as_object, usedforsecurity=False).hexdigest()[:_SHORT_ID_CHARS]
