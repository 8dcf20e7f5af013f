"""Writing one file's change as a patch in git's format, and fingerprints by which to know a text again."""

from hashlib import sha256
from typing import NamedTuple

from outrider.core.diff.hunks import hunks
from outrider.core.diff.parse import BYTE_OF_ESCAPE

# How git writes the unusual bytes of a name: in octal, unless C has a letter for one.
_OCTAL_ESCAPES = {byte: f"\\{byte:03o}" for byte in (*range(32), *range(127, 256))}
_ESCAPES = _OCTAL_ESCAPES | {byte: f"\\{chr(letter)}" for letter, byte in BYTE_OF_ESCAPE.items()}
_SPACES = b" \t\r\n"


class FileChange(NamedTuple):
    """One file's net change. `status` is A, M or D; the line counts are None for a binary file."""

    path: str
    status: str
    added: int | None
    removed: int | None


def unified(path: str, before: str | None, after: str | None) -> tuple[FileChange, str]:
    """The change from `before` to `after`, where None is an absent file. Equal sides give an empty diff."""
    if before == after:
        return FileChange(path, "M", 0, 0), ""
    relative_path = path.lstrip("/")
    old_name = _quoted(f"a/{relative_path}")
    new_name = _quoted(f"b/{relative_path}")
    header = f"diff --git {old_name} {new_name}\n"
    status = "M"
    if before is None:
        status = "A"
        header += "new file mode 100644\n"
    elif after is None:
        status = "D"
        header += "deleted file mode 100644\n"
    body, added, removed = hunks(before or "", after or "")
    if body:
        end = "\t\n" if " " in path else "\n"  # Git marks the end of a name that has spaces.
        header += "--- /dev/null\n" if before is None else f"--- {old_name}{end}"
        header += "+++ /dev/null\n" if after is None else f"+++ {new_name}{end}"
    return FileChange(path, status, added, removed), header + body


def fingerprint(text: str | None) -> str:
    """Enough to know a file's text again, whatever its line endings. None is an absent file."""
    if text is None:
        return "absent"
    return _short_digest(_encoded(text.replace("\r\n", "\n")))


def wording_fingerprint(text: str | None) -> str:
    """As `fingerprint`, but the same after a formatter has changed its spaces and line breaks."""
    if text is None:
        return fingerprint(None)
    return _short_digest(_encoded(text).translate(None, _SPACES))


def _encoded(text: str) -> bytes:
    return text.removeprefix("\ufeff").encode(errors="replace")


def _short_digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:16]


def _quoted(name: str) -> str:
    """The name as git writes it: in quotes, with escapes, if it has unusual characters."""
    try:
        raw = name.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # JSON can carry half of a surrogate pair
        raw = name.encode(errors="surrogatepass")
    escaped = raw.decode("latin-1").translate(_ESCAPES)
    return name if escaped == name else f'"{escaped}"'
