"""Reading a patch, whichever tool or model wrote it. Nothing here does I/O."""

from __future__ import annotations

import re

_HUNK = r"@@ -(\d{1,15})(?:,(\d{1,15}))? \+(\d{1,15})(?:,(\d{1,15}))? @@"
_OPENERS = ("diff --git ", "--- ", "+++ ", "Binary files ")
_MOVES = ("rename from ", "rename to ", "copy from ", "copy to ")


class Hunk:
    """Lines keep their endings. `lead` and `trail` count the context at either end."""

    def __init__(self, heading: str, old_start: int, new_start: int, lines: list[str]) -> None:
        self.heading = heading
        self.old = [line[1:] for line in lines if line[0] != "+"]
        self.new = [line[1:] for line in lines if line[0] != "-"]
        self.old_at = old_start - bool(self.old)
        self.new_at = new_start - bool(self.new)
        signs = "".join(line[0] for line in lines)
        self.lead = len(signs) - len(signs.lstrip(" "))
        self.trail = len(signs) - len(signs.rstrip(" "))


class FilePatch:
    """`old` and `new` are paths, empty where there is no file. `named` has each path in any header."""

    def __init__(self) -> None:
        self.old = self.new = ""
        self.named: set[str] = set()
        self.hunks: list[Hunk] = []
        self.binary = self.symlink = False
        self.executable: bool | None = None


def parse(patch: str) -> list[FilePatch]:
    """What can be made out. Text that is no patch gives no files."""
    lines = patch.removesuffix("\n").split("\n")
    files: list[FilePatch] = []
    at = 0
    while at < len(lines):
        line = lines[at].rstrip(" \r")
        past_headers = not files or files[-1].hunks
        if line.startswith(_OPENERS if past_headers else _OPENERS[0]):
            files.append(FilePatch())
        at += 1
        if files and (match := re.match(_HUNK, line)):
            body, at = _body(lines, at, int(match[2] or 1), int(match[4] or 1))
            files[-1].hunks.append(Hunk(match[0], int(match[1]), int(match[3]), body))
        elif files:
            _header(files[-1], line)
    return files


def outline(patch: str) -> str:
    """The line that opens each file's part of a patch that we wrote."""
    return "".join(re.findall(r"^diff --git .*\n", patch, re.MULTILINE))


def _body(lines: list[str], at: int, old: int, new: int) -> tuple[list[str], int]:
    body: list[str] = []
    while at < len(lines):
        line = lines[at] if lines[at].strip("\r") else " " + lines[at]  # editors trim the blank context line
        if line[0] == "\\" and body:
            body[-1] = body[-1].removesuffix("\n")
        elif (old > 0 or new > 0) and line[0] in " +-" and not _opens_file(lines[at : at + 3]):
            old -= line[0] != "+"
            new -= line[0] != "-"
            body.append(line + "\n")
        else:
            break
        at += 1
    return body, at


def _opens_file(lines: list[str]) -> bool:
    """A hunk whose counts are too high must not swallow the next file's paths."""
    return len(lines) == 3 and all(map(str.startswith, lines, ("--- ", "+++ ", "@@ ")))


def _header(file: FilePatch, line: str) -> None:
    if line.startswith("diff --git "):
        names = line.removeprefix("diff --git ")
        half = len(names) // 2
        old, new = names[:half], names[half + 1 :]
        if _path(old) != _path(new) and (match := re.fullmatch(r'(.*?) ("?b/.*)', names)):
            old, new = match.groups()
        file.old, file.new = _path(old), _path(new)
    elif line.startswith("--- "):
        file.old = _path(line[4:])
    elif line.startswith("+++ "):
        file.new = _path(line[4:])
    elif line.startswith(_MOVES):
        _, direction, name = line.split(" ", 2)
        if direction == "to":
            file.new = _unquoted(name)
        else:
            file.old = _unquoted(name)
    elif line.startswith(("new file mode ", "deleted file mode ", "new mode ", "index ")):
        file.symlink |= line.endswith(" 120000")
        file.old = "" if line.startswith("new file") else file.old
        file.new = "" if line.startswith("deleted") else file.new
        if line.startswith("new mode"):
            file.executable = line.endswith("755")
    elif line.startswith(("Binary files ", "GIT binary patch")):
        file.binary = True
    file.named.update(path for path in (file.old, file.new) if path)


def _path(name: str) -> str:
    name = _unquoted(name.partition("\t")[0])
    return "" if name == "/dev/null" else name[2:] if name.startswith(("a/", "b/")) else name


def _unquoted(name: str) -> str:
    if not (name.startswith('"') and name.endswith('"')):
        return name
    # Other escapes stand for characters that no path may have; their backslash stays, and is refused.
    raw = name[1:-1].replace('\\"', '"').encode(errors="replace")
    return re.sub(rb"\\([0-3][0-7]{2})", lambda m: bytes([int(m[1], 8)]), raw).decode(errors="replace")
