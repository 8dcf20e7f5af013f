"""Git's file modes, and the three-way merge of one file."""

import os
import stat

REGULAR = 0o100644
EXECUTABLE = 0o100755
SYMLINK = 0o120000

# How modes start in git's listings.
REGULAR_PREFIX = b"10"
SUBMODULE_MODE = b"160000"
_SYMLINK_PREFIX = b"12"

_MARKER_CHARS = 12  # Longer than git's own conflict markers, which the file may hold.
_MOST_CONFLICTS = 127  # `git merge-file` exits with the number of conflicts, or with more for an error.


def is_file_entry(entry: bytes) -> bool:
    """Whether an entry that git lists is a file or a link, and not a submodule."""
    return entry.startswith((REGULAR_PREFIX, _SYMLINK_PREFIX))


def without_stage(summary: bytes) -> bytes:
    """Turn the `MODE OBJECT STAGE` of `git ls-files --stage` into `MODE OBJECT`."""
    return summary[:-2]


def git_mode(file_mode: int) -> int:
    """Return git's mode for a file or a link that has this `st_mode`."""
    if stat.S_ISLNK(file_mode):
        return SYMLINK
    return EXECUTABLE if file_mode & stat.S_IXUSR else REGULAR


class Blob:
    """A version of a file, with git's mode. A symlink's content is its target."""

    __slots__ = ("content", "mode")

    def __init__(self, content: bytes, mode: int = REGULAR) -> None:
        self.content = content
        self.mode = mode

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and (self.mode, self.content) == (other.mode, other.content)

    def __repr__(self) -> str:
        return f"Blob({self.content!r}, {self.mode:#o})"


class Merged:
    """The outcome of a merge. `conflict` is empty, or says what clashed. There `file` has the disk's side."""

    def __init__(self, file: Blob | None, conflict: str = "") -> None:
        self.file = file
        self.conflict = conflict


def merge(base: Blob | None, disk: Blob | None, incoming: Blob | None) -> Merged:
    """Make in `disk` the change from `base` to `incoming`. None is an absent file."""
    if incoming in (base, disk):
        return Merged(disk)
    if disk == base:
        return Merged(incoming)
    if base is None:
        return Merged(disk, "another file of that name was created on disk")
    if disk is None:
        return Merged(disk, "it was deleted on disk")
    if incoming is None:
        return Merged(disk, "it is to be deleted, but was edited on disk")
    if SYMLINK in (base.mode, disk.mode, incoming.mode):
        return Merged(disk, "both sides changed a symlink")
    mode = incoming.mode if disk.mode == base.mode else disk.mode
    if incoming.content in (base.content, disk.content):
        return Merged(Blob(disk.content, mode))
    if disk.content == base.content:
        return Merged(Blob(incoming.content, mode))
    if any(b"\0" in file.content for file in (base, disk, incoming)):
        return Merged(disk, "both sides changed a binary file")
    content, conflict = _merge_lines(
        {"disk": disk.content, "base": base.content, "incoming": incoming.content}
    )
    return Merged(Blob(content, mode), conflict)


def _merge_lines(sides: dict[str, bytes]) -> tuple[bytes, str]:
    """Merge three texts with git. Returns the merged text, and a description of any conflicts."""
    # Slow to import, and most merges need neither.
    from tempfile import TemporaryDirectory

    from outrider.host.git.command import NO_USER_SETTINGS, Git

    with TemporaryDirectory(prefix="outrider-merge-") as folder:
        for name, content in sides.items():
            with open(os.path.join(folder, name), "wb") as file:
                file.write(content)
        git = Git(folder, variables={**NO_USER_SETTINGS, "GIT_CEILING_DIRECTORIES": os.path.dirname(folder)})
        done = git.attempt("merge-file", "-p", "--diff3", f"--marker-size={_MARKER_CHARS}", *sides)
        if not 0 < done.returncode <= _MOST_CONFLICTS:
            return git.checked(done), ""
        disk_preferred = git.run("merge-file", "-p", "--ours", *sides)
    start_marker = b"<" * _MARKER_CHARS + b" disk"
    end_marker = b">" * _MARKER_CHARS + b" incoming"
    clashes = (
        start_marker + part.partition(end_marker)[0] + end_marker
        for part in done.stdout.split(start_marker)[1:]
    )
    return disk_preferred, "both sides changed these lines:\n" + b"\n".join(clashes).decode(errors="replace")
