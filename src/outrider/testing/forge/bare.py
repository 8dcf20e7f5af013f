"""The bare repository behind the GitHub stand-in. Branches and diffs are whatever git says."""

import re
from collections.abc import Mapping
from pathlib import Path

from outrider.host.git import NO_USER_SETTINGS, Git, readable
from outrider.testing.forge.wire import Json

_STATUSES = {"A": "added", "D": "removed", "R": "renamed"}
_HUNK = r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@"


class Bare:
    def __init__(self, path: Path, default_branch: str) -> None:
        path.mkdir()
        self.path, self._default = path, default_branch
        self.git = Git(str(path), variables=NO_USER_SETTINGS)
        self.git.run("init", "-q", "--bare", "--template=", "-b", default_branch)
        self._diffs: dict[tuple[str, int], dict[str, Json]] = {}

    def branches(self) -> dict[str, str]:
        listed = self.git.run("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads")
        return dict(line.split() for line in readable(listed).splitlines())

    def commit(self, branch: str, files: Mapping[str, str | None], message: str) -> str:
        """A new branch starts from the default one."""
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
            names = iter(readable(self.git.run("diff", "--name-status", "-z", revisions)).split("\0")[:-1])
            patches = iter(
                re.split("(?m)^diff --git ", readable(self.git.run("diff", f"-U{context}", revisions)))[1:]
            )
            files = self._diffs[revisions, context] = {}
            for status in names:
                file = {"previous_filename": next(names)} if status[0] == "R" else {}
                file |= {"filename": next(names), "status": _STATUSES.get(status[0], "modified")}
                for _ in range(2 if status == "T" else 1):
                    _, at, hunks = next(patches).partition("\n@@")
                files[file["filename"]] = file | ({"patch": "@@" + hunks.removesuffix("\n")} if at else {})
        return self._diffs[revisions, context]

    def moved(self, path: str, line: int, old: str, new: str) -> int | None:
        """Where a line of one commit is in another; None if it was changed."""
        shift = 0
        patch = self.diff(f"{old}..{new}", 0).get(path, {}).get("patch", "")
        for start, removed, _, added in re.findall(_HUNK, patch):
            first, gone = int(start), int(removed or 1)
            if first <= line < first + gone:
                return None
            shift += int(added or 1) - gone if first < line else 0
        return line + shift


def hunk_at(patch: str, side: str, first: int, last: int) -> str | None:
    """The hunk that shows both these lines, up to the last, found by walking it as a reader would."""
    for hunk in re.split("(?m)^(?=@@)", patch)[1:]:
        start = number = int(re.findall(_HUNK, hunk)[0][0 if side == "LEFT" else 2])
        lines = hunk.split("\n")
        for index, line in enumerate(lines):
            if line[:1] in (" ", "-" if side == "LEFT" else "+"):
                if start <= first <= number == last:
                    return "\n".join(lines[: index + 1])
                number += 1
    return None


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"
