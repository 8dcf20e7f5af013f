"""The bare repository behind the GitHub stand-in. Branches and diffs are whatever git says."""

import re
from collections.abc import Mapping
from pathlib import Path

from outrider.host.git.command import NO_USER_SETTINGS, Git, readable
from outrider.testing.forge.common import Json

_STATUSES = {"A": "added", "D": "removed", "R": "renamed"}
_HUNK = r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@"


class Remote:
    """The repository that clients clone and push to."""

    def __init__(self, path: Path, default_branch: str) -> None:
        path.mkdir()
        self.path = path
        self._default = default_branch
        self.git = Git(str(path), variables=NO_USER_SETTINGS)
        self.git.run("init", "-q", "--bare", "--template=", "-b", default_branch)
        self._diffs: dict[tuple[str, int], dict[str, Json]] = {}

    def branches(self) -> dict[str, str]:
        listed = self.git.run("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads")
        return dict(line.split() for line in readable(listed).splitlines())

    def is_ancestor(self, commit: str, descendant: str) -> bool:
        return self.git.ask("merge-base", "--is-ancestor", "--end-of-options", commit, descendant) is not None

    def commit(self, branch: str, files: Mapping[str, str | None], message: str) -> str:
        """Commit these files to a branch, and return the commit's id. A new branch starts from the default one."""
        tips = self.branches()
        script = f"commit refs/heads/{branch}\ncommitter Seed <seed@example.com> now\n{_data(message)}"
        if parent := tips.get(branch) or tips.get(self._default):
            script += f"from {parent}\n"
        for path, text in files.items():
            script += f"D {path}\n" if text is None else f"M 644 inline {path}\n{_data(text)}"
        self.git.run("fast-import", "--quiet", "--date-format=now", stdin=script.encode())
        return self.branches()[branch]

    def diff(self, revisions: str, context: int = 3) -> dict[str, Json]:
        """The changed files by name, as GitHub lists them. `revisions` names commits by their ids."""
        if (revisions, context) not in self._diffs:
            self._diffs[revisions, context] = self._read_diff(revisions, context)
        return self._diffs[revisions, context]

    def _read_diff(self, revisions: str, context: int) -> dict[str, Json]:
        listing = readable(self.git.run("diff", "--name-status", "-z", revisions))
        whole_patch = readable(self.git.run("diff", f"-U{context}", revisions))
        words = iter(listing.split("\0")[:-1])
        patches = iter(re.split("(?m)^diff --git ", whole_patch)[1:])
        files = {}
        for status in words:
            file = {"previous_filename": next(words)} if status[0] == "R" else {}
            file["filename"] = next(words)
            file["status"] = _STATUSES.get(status[0], "modified")
            if status == "T":  # A file that changed its type has two patches. The first deletes it.
                next(patches)
            _, has_hunks, hunks = next(patches).partition("\n@@")
            if has_hunks:
                file["patch"] = "@@" + hunks.removesuffix("\n")
            files[file["filename"]] = file
        return files

    def moved(self, path: str, line: int, old: str, new: str) -> int | None:
        """Return where a line of one commit is in another, or None if it was changed."""
        shift = 0
        patch = self.diff(f"{old}..{new}", 0).get(path, {}).get("patch", "")
        for start, removed, _, added in re.findall(_HUNK, patch):
            first = int(start)
            gone = int(removed or 1)
            if first <= line < first + gone:
                return None
            if first < line:
                shift += int(added or 1) - gone
        return line + shift


def hunk_at(patch: str, side: str, first: int, last: int) -> str | None:
    """The hunk that shows both these lines, up to the last, found by walking it as a reader would."""
    own_mark = "-" if side == "LEFT" else "+"
    for hunk in re.split("(?m)^(?=@@)", patch)[1:]:
        old_start, _, new_start, _ = re.findall(_HUNK, hunk)[0]
        start = int(old_start if side == "LEFT" else new_start)
        number = start
        lines = hunk.split("\n")
        for index, line in enumerate(lines):
            if line[:1] in (" ", own_mark):
                if start <= first <= number == last:
                    return "\n".join(lines[: index + 1])
                number += 1
    return None


def _data(text: str) -> str:
    """Return `text` as a data block of `git fast-import`."""
    return f"data {len(text.encode())}\n{text}\n"
