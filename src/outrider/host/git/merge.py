"""The three-way merge of one file."""

import os
import stat

REGULAR, EXECUTABLE, SYMLINK = 0o100644, 0o100755, 0o120000


def git_mode(file_mode: int) -> int:
    """Git's mode for a file or a link that has this `st_mode`."""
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
        return f"File({self.content!r}, {self.mode:#o})"


class Merged:
    """`conflict` is empty after a clean merge. Else it says what clashed, and there the disk wins."""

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
    # Slow to import, and most merges need neither.
    from tempfile import TemporaryDirectory

    from outrider.host.git import NO_USER_SETTINGS, Git

    with TemporaryDirectory(prefix="outrider-merge-") as folder:
        for name, content in sides.items():
            with open(os.path.join(folder, name), "wb") as file:
                file.write(content)
        git = Git(folder, variables={**NO_USER_SETTINGS, "GIT_CEILING_DIRECTORIES": os.path.dirname(folder)})
        # The markers are longer than git's own, which the file may hold.
        done = git.attempt("merge-file", "-p", "--diff3", "--marker-size=12", *sides)
        if not 0 < done.returncode < 128:
            return git.checked(done), ""
        settled = git.run("merge-file", "-p", "--ours", *sides)
    opening, closing = b"<" * 12 + b" disk", b">" * 12 + b" incoming"
    clashes = (opening + part.partition(closing)[0] + closing for part in done.stdout.split(opening)[1:])
    return settled, "both sides changed these lines:\n" + b"\n".join(clashes).decode(errors="replace")
