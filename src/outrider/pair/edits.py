"""One file's edit: carried over to what the file has become, and written as a patch."""

from __future__ import annotations

from outrider.host.git.merge import EXECUTABLE, REGULAR, Blob, Merged, merge
from outrider.pair import project

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BOM = "\ufeff".encode()


class Edit:
    """Turns `before`, at the path `source`, into `after`, at `path`. None is an absent file."""

    def __init__(self, source: str, path: str, before: Blob | None, after: Blob | None) -> None:
        self.source = source
        self.path = path
        self.before = before
        self.after = after

    def pack(self) -> list[Any]:
        files = (file and [file.content.decode(), file.mode] for file in (self.before, self.after))
        return [self.source, self.path, *files]

    @classmethod
    def unpack(cls, packed: list[Any]) -> Edit:
        before, after = (file and Blob(file[0].encode(), file[1]) for file in packed[2:])
        return cls(packed[0], packed[1], before, after)

    def onto(self, current: Blob | None, *, verbatim: bool = False) -> Merged:
        """The edit made in `current`. Unless `verbatim`, that file keeps its line endings and BOM."""
        if verbatim or current is None:
            return merge(self.before, current, self.after)
        return merge(_saved_like(self.before, current), current, _saved_like(self.after, current))

    def patch(self) -> str:
        from outrider.core.diff.hunks import hunks  # `draft` has no need to load it, nor hashlib.

        before, after = self.before, self.after
        lines = [f"diff --git a/{self.source} b/{self.path}"]
        same_mode = ""
        if before is None and after:
            lines.append(f"new file mode {after.mode:o}")
        elif after is None and before:
            lines.append(f"deleted file mode {before.mode:o}")
        elif before and after and before.mode != after.mode:
            lines += [f"old mode {before.mode:o}", f"new mode {after.mode:o}"]
        elif after:
            same_mode = f" {after.mode:o}"
        if self.source != self.path:
            lines += [f"rename from {self.source}", f"rename to {self.path}"]
        if _blob(before) != _blob(after):
            lines.append(f"index {_blob(before)}..{_blob(after)}{same_mode}")
        body, _, _ = hunks(*(file.content.decode() if file else "" for file in (before, after)))
        if body:
            lines.append(f"--- a/{self.source}" if before else "--- /dev/null")
            lines.append(f"+++ b/{self.path}" if after else "+++ /dev/null")
        return "\n".join(lines) + "\n" + body


def read_file(folder: str, path: str, what: str = "") -> Blob | None:
    found = project.read(folder, path, what)
    return found and Blob(found[0].encode(), EXECUTABLE if found[1] & 0o100 else REGULAR)


def line_ending(file: Blob) -> bytes | None:
    """The one kind that the file has; None if it has both, or no line ends."""
    crlf, either = file.content.count(b"\r\n"), file.content.count(b"\n")
    return None if not either or 0 < crlf < either else b"\r\n" if crlf else b"\n"


def _saved_like(file: Blob | None, model: Blob) -> Blob | None:
    if file is None or not model.content:
        return file
    content = file.content.removeprefix(_BOM)
    if (ending := line_ending(model)) and line_ending(file) != ending:
        content = content.replace(b"\r\n", b"\n").replace(b"\n", ending)
    return Blob(_BOM * model.content.startswith(_BOM) + content, file.mode)


def _blob(file: Blob | None) -> str:
    if file is None:
        return "0" * 7
    from hashlib import sha1

    return sha1(b"blob %d\0%b" % (len(file.content), file.content), usedforsecurity=False).hexdigest()[:7]
