"""Editing one entry of another program's JSON file, which may have comments and trailing commas.

A `Document` is a value: each edit returns a new one, in which every other byte is as it was.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from outrider.core.errors import SettingsError
from outrider.core.limits import FOREIGN_SETTINGS_NESTING
from outrider.host.config_edit.text_files import read_text, write_text

Path = Sequence[str | int]

_BOM = "\ufeff"
_GAP = re.compile(r"(?:[ \t\r\n]+|//[^\r\n]*|/\*.*?\*/)*+", re.DOTALL)
_INDENT = re.compile(r"[ \t]*")
_DECODE = json.JSONDecoder().raw_decode


@dataclass(slots=True)
class _Node:
    """A JSON value, and where it is in the text. An object or an array has `entries`."""

    start: int
    end: int = 0
    value: Any = None
    entries: list["_Entry"] = field(default_factory=list)
    skimmed: bool = False  # Its entries are read once a path leads here.


@dataclass(slots=True)
class _Entry:
    """A key of an object or an item of an array. `comma` is the position of the comma after it, if there is one."""

    key: str | int
    start: int
    node: _Node
    comma: int | None


class _Splice(NamedTuple):
    """The text that replaces the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


class Document:
    """The text of a JSON file. `name` is what errors call it. A text with no value stands for an empty object."""

    def __init__(self, text: str, name: str = "The file") -> None:
        self.text = text
        self.name = name
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._may_be_plain_json = True
        start = self._skip_gap(len(_BOM) if text.startswith(_BOM) else 0)
        self._root = self._parse(start, 0) if start < len(text) else None
        if self._root:
            end = self._skip_gap(self._root.end)
            if end < len(text):
                self._fail(end, "there is more after the value")

    @classmethod
    def read(cls, path: str) -> "Document":
        return cls(read_text(path), path)

    def write(self, path: str) -> None:
        write_text(path, self.text)

    def get(self, path: Path = ()) -> Any:
        """Return the value at `path`, or None if there is none."""
        if self._root is None:
            return None if path else {}
        node, missing = self._follow(path)
        return None if missing else node.value

    def put(self, path: Path, value: object) -> "Document":
        """Set a key, making the objects above it, or replace an item of an array."""
        if self._root is None:
            gap = self._newline if self.text.lstrip(_BOM) and not self.text.endswith("\n") else ""
            return Document(f"{self.text}{gap}{{}}{self._newline}", self.name).put(path, value)
        node, missing = self._follow(path)
        if not missing:
            if json.dumps(node.value) == json.dumps(value):
                return self
            is_one_line = bool(node.entries) and "\n" not in self.text[node.start : node.end]
            formatted = self._format(value, None if is_one_line else self._margin(node.start))
            return self._splice(_Splice(node.start, node.end, formatted))
        if not isinstance(node.value, dict) or any(isinstance(key, int) for key in missing):
            raise self._wrong_shape_error(path[: len(path) - len(missing)], "an object")
        for key in reversed(missing[1:]):
            value = {key: value}
        return self._add_entry(node, f"{json.dumps(missing[0], ensure_ascii=False)}: ", value)

    def append(self, path: Path, value: object) -> "Document":
        """Add an item to an array, which is made if it is missing."""
        if self.get(path) is None:
            return self.put(path, [value])
        node, _ = self._follow(path)
        if not isinstance(node.value, list):
            raise self._wrong_shape_error(path, "an array")
        return self._add_entry(node, "", value)

    def remove(self, path: Path) -> "Document":
        """Take out a key or an item, if it is there. Comments beside it stay."""
        if self._root is None:
            return self
        _, missing = self._follow(path)
        if missing:
            return self
        text = self.text
        parent, _ = self._follow(path[:-1])
        index = max(index for index, entry in enumerate(parent.entries) if entry.key == path[-1])
        entry = parent.entries[index]
        start = entry.start
        end = entry.node.end

        # One comma goes too: the entry's own, or else the one before it.
        comma = entry.comma
        if comma is None and index > 0:
            comma = parent.entries[index - 1].comma
        comma_cuts = []
        if comma == end:
            end += 1
        elif comma is not None:
            comma_cuts.append(_Splice(comma, comma + 1, ""))

        remainder = text[parent.start + 1 : start] + text[end : parent.end - 1]
        if not remainder.strip():
            return self._splice(_Splice(parent.start + 1, parent.end - 1, ""))
        edited = self._splice(*comma_cuts, self._cut_with_spaces(start, end, is_first=index == 0))
        return edited.remove(path) if isinstance(path[-1], str) else edited  # A key can be there twice.

    def _cut_with_spaces(self, start: int, end: int, *, is_first: bool) -> _Splice:
        """Cut an entry together with the white space on one side of it, so that no gap or empty line is left."""
        previous_end = len(self.text[:start].rstrip())
        next_start = end + len(self._spaces_at(end))
        starts_line = "\n" in self.text[previous_end:start]
        ends_line = self.text[next_start] in "\r\n"
        if starts_line and ends_line:
            # The line above keeps its trailing spaces.
            return _Splice(previous_end + len(self._spaces_at(previous_end)), end, "")
        if not starts_line and (ends_line or not is_first):
            return _Splice(previous_end, end, "")
        return _Splice(start, next_start, "")

    def _follow(self, path: Path) -> tuple[_Node, Path]:
        """Follow `path` as far as it exists. Returns the deepest node, and what is left of the path."""
        node = self._root
        assert node
        for depth, key in enumerate(path):
            found = next((entry.node for entry in reversed(node.entries) if entry.key == key), None)
            if found is None:
                return node, path[depth:]
            node = found
            if node.skimmed:
                node.entries = self._parse(node.start, 0).entries
                node.skimmed = False
        return node, ()

    def _add_entry(self, node: _Node, label: str, value: object) -> "Document":
        """Add a last entry, laid out like the others. `label` is its key and colon, or empty in an array."""
        text = self.text
        last = node.entries[-1] if node.entries else None
        new_comma = []
        trailing_comma = ""
        if last and last.comma is None:
            new_comma.append(_Splice(last.node.end, last.node.end, ","))
        elif last:
            trailing_comma = ","

        if last and "\n" not in text[node.start : last.start]:  # All entries are on one line.
            at = last.node.end if last.comma is None else last.comma + 1
            entry = f" {label}{self._format(value, None)}{trailing_comma}"
            return self._splice(*new_comma, _Splice(at, at, entry))

        outer_margin = self._margin(node.start)
        margin = self._margin(last.start) if last else outer_margin + self._indent_step()
        entry = f"{self._newline}{margin}{label}{self._format(value, margin)}{trailing_comma}"
        at = len(text[: node.end - 1].rstrip())
        if "\n" in text[at : node.end]:  # The closing bracket has a line of its own.
            at += len(self._spaces_at(at))
        elif not last:
            return self._splice(_Splice(at, node.end - 1, entry + self._newline + outer_margin))
        return self._splice(*new_comma, _Splice(at, at, entry))

    def _format(self, value: object, margin: str | None) -> str:
        """Write a value as JSON: on one line if `margin` is None, and else indented from that margin."""
        if margin is None:
            return json.dumps(value, ensure_ascii=False)
        formatted = json.dumps(value, ensure_ascii=False, indent=self._indent_step())
        return formatted.replace("\n", self._newline + margin)

    def _indent_step(self) -> str:
        """Return one level of the file's indentation."""
        first = self._root.entries[0].start if self._root and self._root.entries else 0
        return self._margin(first) or "  "

    def _margin(self, at: int) -> str:
        """Return the indentation of the line that holds the position `at`."""
        return self._spaces_at(self.text.rfind("\n", 0, at) + 1)

    def _spaces_at(self, at: int) -> str:
        match = _INDENT.match(self.text, at)
        return match[0] if match else ""

    def _splice(self, *splices: _Splice) -> "Document":
        """Make these replacements, from the last to the first so that no position shifts."""
        text = self.text
        in_order = sorted(splices, key=lambda splice: splice.start)
        for splice in reversed(in_order):
            text = text[: splice.start] + splice.text + text[splice.end :]
        return Document(text, self.name)

    def _parse(self, start: int, depth: int) -> _Node:
        text = self.text
        closer = {"{": "}", "[": "]"}.get(text[start : start + 1])
        if closer is None:
            try:
                value, end = _DECODE(text, start)
            except ValueError:
                self._fail(start, "a value is missing or spoilt")
            return _Node(start, end, value)
        if depth >= FOREIGN_SETTINGS_NESTING:
            self._fail(start, f"it nests deeper than {FOREIGN_SETTINGS_NESTING} levels")
        skimmed = self._skim(start, depth) if depth else None
        if skimmed:
            return skimmed
        entries: list[_Entry] = []
        at = self._skip_gap(start + 1)
        while not text.startswith(closer, at):
            if entries and entries[-1].comma is None:
                self._fail(at, f"a comma or {closer} is missing")
            key, value_at = self._key(at) if closer == "}" else (len(entries), at)
            node = self._parse(value_at, depth + 1)
            after = self._skip_gap(node.end)
            has_comma = text.startswith(",", after)
            entries.append(_Entry(key, at, node, after if has_comma else None))
            at = self._skip_gap(after + 1) if has_comma else after
        values = {entry.key: entry.node.value for entry in entries}
        return _Node(start, at + 1, values if closer == "}" else list(values.values()), entries)

    def _skim(self, start: int, depth: int) -> _Node | None:
        """Parse a value with the fast `json` module, if it is plain JSON.

        A failure costs a pass over the text, so after the first one this is not tried again.
        """
        if self._may_be_plain_json:
            with suppress(ValueError, RecursionError):
                value, end = _DECODE(self.text, start)
                if depth + _nesting(value) <= FOREIGN_SETTINGS_NESTING:
                    return _Node(start, end, value, skimmed=True)
        self._may_be_plain_json = False
        return None

    def _key(self, at: int) -> tuple[str, int]:
        """Parse a key and its colon. Returns the key, and the position of its value."""
        if not self.text.startswith('"', at):
            self._fail(at, "a key in double quotes is missing")
        key = self._parse(at, 0)
        colon = self._skip_gap(key.end)
        if not self.text.startswith(":", colon):
            self._fail(colon, "a colon is missing")
        return key.value, self._skip_gap(colon + 1)

    def _skip_gap(self, at: int) -> int:
        """Return the first position from `at` that is neither white space nor a comment."""
        match = _GAP.match(self.text, at)
        return match.end() if match else at

    def _fail(self, at: int, problem: str) -> NoReturn:
        line = self.text.count("\n", 0, at) + 1
        raise SettingsError(
            f"{self.name} is not valid JSON: at line {line}, {problem}.", "Correct it; it was left as it is."
        ) from None

    def _wrong_shape_error(self, path: Path, shape: str) -> SettingsError:
        location = repr(".".join(map(str, path))) if path else "the top level"
        return SettingsError(
            f"In {self.name}, {location} is not {shape}.", "Correct it; it was left as it is."
        )


def _nesting(value: Any) -> int:
    """Count how many levels deep an object or an array goes."""
    depth = 0
    containers = [value]
    while containers:
        depth += 1
        items: list[Any] = []
        for container in containers:
            items += container.values() if isinstance(container, dict) else container
        containers = [item for item in items if isinstance(item, (dict, list))]
    return depth
