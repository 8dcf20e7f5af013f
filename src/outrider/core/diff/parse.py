"""Reading patches, which are unified diffs of any number of files. No I/O.

How much can be assumed about a patch depends on who wrote it, so there are three ways in:

- `split_by_file` and `sections` are for a patch that git or `unified` wrote. Every line of its hunks starts
  with a sign, so they find the files without reading the hunks.
- `parse` is for a patch from any tool or model. It reads every line, and forgives what editors and models
  get wrong.
- `replace_printed_hunks` is for patches amid a command's other output, perhaps in colour.

Each takes time in proportion to its input. The hook and the `pair` commands load this module, so it imports
only `re`, and compiles no pattern until it is used.
"""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import AnyStr

_FILE_START = "diff --git "
_BINARY_DATA_START = "\nGIT binary patch\n"
_HUNK_HEADER = r"@@ -(\d{1,15})(?:,(\d{1,15}))? \+(\d{1,15})(?:,(\d{1,15}))? @@"
# Without git's own first line, a file's header can start with one of these.
_ANY_FILE_START = (_FILE_START, "--- ", "+++ ", "Binary files ")
_SYMLINK_MODE = "120000"
_ESCAPE = rb'\\([0-3][0-7]{2}|[abtnvfr"\\])'
# The byte for which each character stands after a backslash, in a name that git has quoted.
BYTE_OF_ESCAPE = dict(zip(b'abtnvfr"\\', b'\a\b\t\n\v\f\r"\\', strict=True))

_COLOUR = r"(?:\x1b\[[\d;]*+m)*+"
# One file of a printed patch: its first line, up to eight lines that describe the file, and the hunks.
_PRINTED_FILE = (
    rf"(?m)^(?P<header>{_COLOUR}diff --(?:git|cc) (?P<names>.*)\n(?:(?!{_COLOUR}(?:@@|diff --)).*\n){{0,8}}+)"
    rf"(?P<hunks>{_COLOUR}@@.*\n?(?:{_COLOUR}(?:[-+ @\\].*\n?|\n))*+)"
)


class HunkHeader:
    """A hunk's `@@ -1,3 +1,4 @@`. `old_lines` and `new_lines` are the numbers of its lines in each file.

    A side with no lines starts at the line before the change.
    """

    __slots__ = ("new_lines", "old_lines", "text")

    def __init__(self, match: re.Match[str]) -> None:
        old_start, old_count, new_start, new_count = map(int, match.groups("1"))
        self.text = match[0]
        self.old_lines = range(old_start, old_start + old_count)
        self.new_lines = range(new_start, new_start + new_count)


def hunk_header(line: str) -> HunkHeader | None:
    """The hunk header with which this line starts, if it is one."""
    match = re.match(_HUNK_HEADER, line)
    return HunkHeader(match) if match else None


def hunk_headers(patch: str) -> Iterator[HunkHeader]:
    """The header of each hunk in a patch that git wrote."""
    return map(HunkHeader, re.finditer(f"(?m)^{_HUNK_HEADER}", patch))


# A patch that git wrote


def split_by_file(patch: AnyStr) -> list[AnyStr]:
    """Each file's part, from its `diff --git` line to its last newline. Text before the first is dropped.

    A file that changed its kind, such as to a symlink, has two parts with the same first line.
    """
    marker = f"\n{_FILE_START}"
    separator = marker.encode() if isinstance(patch, bytes) else marker
    starts: list[int] = [0] if patch.startswith(separator[1:]) else []
    newline_at = patch.find(separator)
    while newline_at >= 0:
        starts.append(newline_at + 1)
        newline_at = patch.find(separator, newline_at + 1)
    ends = [*starts[1:], len(patch)]
    return [patch[start:end] for start, end in zip(starts, ends, strict=False)]


class Section:
    """One file's part of a patch that git wrote without looking for renames."""

    __slots__ = ("header", "hunks", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        newline_at = text.find("\n@@ ")
        header_end = len(text) if newline_at < 0 else newline_at + 1
        self.header = text[:header_end]  # A binary file's data is part of its header.
        self.hunks = text[header_end:]

    @property
    def first_line(self) -> str:
        return self.header.partition("\n")[0]

    @property
    def path(self) -> str:
        old_name, _ = _halves(self.first_line.removeprefix(_FILE_START))
        return _unquoted(old_name).removeprefix("a/")

    @property
    def status(self) -> str:
        """A for a file that was added, D for one that was deleted, and otherwise M."""
        if "\nnew file mode" in self.header:
            return "A"
        if "\ndeleted file mode" in self.header:
            return "D"
        return "M"

    @property
    def is_binary(self) -> bool:
        return _BINARY_DATA_START in self.header or "\nBinary files " in self.header

    @property
    def mode_change(self) -> tuple[str, str] | None:
        """The file's old and new mode, in octal, if they differ."""
        modes = re.search(r"\nold mode (\d+)\nnew mode (\d+)", self.header)
        return (modes[1], modes[2]) if modes else None

    def with_binary_data_as(self, note: str) -> str:
        """The text, with the line `note` in place of a binary file's encoded content."""
        description, has_data, _ = self.header.partition(_BINARY_DATA_START)
        return f"{description}\n{note}\n" if has_data else self.text


def sections(patch: str) -> list[Section]:
    return [Section(text) for text in split_by_file(patch)]


# A patch from any tool or model


class Hunk:
    """One hunk. `old` and `new` are its lines before and after the change, with their endings."""

    def __init__(self, header: HunkHeader, signed_lines: list[str]) -> None:
        self.heading = header.text
        self.old = [line[1:] for line in signed_lines if line[0] != "+"]
        self.new = [line[1:] for line in signed_lines if line[0] != "-"]
        # How many lines of the old file come before the hunk.
        self.old_index = header.old_lines.start - 1 if self.old else header.old_lines.start
        signs = "".join(line[0] for line in signed_lines)
        # How many unchanged lines there are at either end.
        self.context_before = len(signs) - len(signs.lstrip(" "))
        self.context_after = len(signs) - len(signs.rstrip(" "))


class FilePatch:
    """What a patch does to one file."""

    def __init__(self) -> None:
        self.old_path = ""  # Empty for a new file.
        self.new_path = ""  # Empty for a deleted file.
        self.named_paths: set[str] = set()  # Each path in any line of the header, even if they disagree.
        self.hunks: list[Hunk] = []
        self.binary = False
        self.symlink = False
        self.executable: bool | None = None  # None unless the mode changes.


def parse(patch: str) -> list[FilePatch]:
    """All that can be made out of a patch. Text that is no patch gives no files."""
    lines = patch.removesuffix("\n").split("\n")
    files: list[FilePatch] = []
    index = 0
    while index < len(lines):
        line = lines[index].rstrip(" \r")
        index += 1
        is_in_header = bool(files) and not files[-1].hunks
        if line.startswith(_FILE_START if is_in_header else _ANY_FILE_START):
            files.append(FilePatch())
        if not files:
            continue
        if header := hunk_header(line):
            signed_lines, index = _read_hunk(lines, index, header)
            files[-1].hunks.append(Hunk(header, signed_lines))
        else:
            _read_header_line(files[-1], line)
    return files


def _read_hunk(lines: list[str], index: int, header: HunkHeader) -> tuple[list[str], int]:
    """The lines of the hunk that starts at `index`, each with its sign, and the index after them."""
    old_left = len(header.old_lines)
    new_left = len(header.new_lines)
    signed_lines: list[str] = []
    while index < len(lines):
        line = lines[index]
        if not line.strip("\r"):
            line = " " + line  # Editors trim the space from an empty line of context.
        sign = line[0]
        if sign == "\\" and signed_lines:  # "\ No newline at end of file"
            signed_lines[-1] = signed_lines[-1].removesuffix("\n")
        elif sign not in " +-" or (old_left <= 0 and new_left <= 0):
            break
        elif sign == "-" and _starts_file(lines, index):
            break  # A hunk whose counts are too high must not swallow the next file's paths.
        else:
            if sign != "+":
                old_left -= 1
            if sign != "-":
                new_left -= 1
            signed_lines.append(line + "\n")
        index += 1
    return signed_lines, index


def _starts_file(lines: list[str], index: int) -> bool:
    return (
        lines[index].startswith("--- ")
        and index + 2 < len(lines)
        and lines[index + 1].startswith("+++ ")
        and lines[index + 2].startswith("@@ ")
    )


def _read_header_line(file: FilePatch, line: str) -> None:
    if line.startswith(_FILE_START):
        file.old_path, file.new_path = _old_and_new_path(line.removeprefix(_FILE_START))
    elif line.startswith("--- "):
        file.old_path = _path(line.removeprefix("--- "))
    elif line.startswith("+++ "):
        file.new_path = _path(line.removeprefix("+++ "))
    elif line.startswith(("rename from ", "copy from ")):
        file.old_path = _unquoted(line.partition(" from ")[2])
    elif line.startswith(("rename to ", "copy to ")):
        file.new_path = _unquoted(line.partition(" to ")[2])
    elif line.startswith(("new file mode ", "deleted file mode ", "new mode ", "index ")):
        _read_mode_line(file, line)
    elif line.startswith(("Binary files ", "GIT binary patch")):
        file.binary = True
    file.named_paths.update(path for path in (file.old_path, file.new_path) if path)


def _read_mode_line(file: FilePatch, line: str) -> None:
    if line.endswith(f" {_SYMLINK_MODE}"):
        file.symlink = True
    if line.startswith("new file"):
        file.old_path = ""
    elif line.startswith("deleted file"):
        file.new_path = ""
    elif line.startswith("new mode"):
        file.executable = line.endswith("755")


# Patches in a command's output


def replace_printed_hunks(output: str, is_chosen: Callable[[str], bool], note: str) -> str:
    """Put the line `note` in place of the hunks of each file for whose path `is_chosen` is true.

    Git's settings change how paths are printed, so `is_chosen` gets each path that a header could mean.
    """

    def replacement(file: re.Match[str]) -> str:
        names = re.sub(_COLOUR, "", file["names"])
        if any(map(is_chosen, _possible_paths(names))):
            return f"{file['header']}{note}\n"
        return file[0]

    return re.sub(_PRINTED_FILE, replacement, output) if "diff --" in output else output


def _possible_paths(names: str) -> list[str]:
    candidates = [
        *_old_and_new_path(names),
        _unquoted(names),  # `diff --cc` names it once.
        *names.replace('"', "").split(),  # In case the two cannot be told apart.
    ]
    # With `diff.mnemonicPrefix`, git puts other letters than `a` and `b` before the paths.
    return [re.sub(r"^[abciwo]/", "", name) for name in candidates]


# Paths


def _halves(names: str) -> tuple[str, str]:
    """The two names after `diff --git`, if they are of one path. They can hold spaces."""
    middle = len(names) // 2
    return names[:middle], names[middle + 1 :]


def _old_and_new_path(names: str) -> tuple[str, str]:
    old_name, new_name = _halves(names)
    if _path(old_name) != _path(new_name):
        renamed = re.fullmatch(r'(.*?) ("?b/.*)', names)
        if renamed:
            old_name, new_name = renamed.groups()
    return _path(old_name), _path(new_name)


def _path(name: str) -> str:
    """The path in a name such as `a/PATH`, which a tab and a date may follow. Empty for an absent file."""
    name = _unquoted(name.partition("\t")[0])
    if name == "/dev/null":
        return ""
    return name[2:] if name.startswith(("a/", "b/")) else name


def _unquoted(name: str) -> str:
    """Undo git's quoting of a name that has unusual characters."""
    if not (name.startswith('"') and name.endswith('"')):
        return name
    escaped = name[1:-1].encode(errors="replace")
    return re.sub(_ESCAPE, _unescaped, escaped).decode(errors="replace")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code, 8) if code.isdigit() else BYTE_OF_ESCAPE[code[0]]])
