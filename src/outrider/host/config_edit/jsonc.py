"""Editing one entry of another program's JSON file, which may have comments and trailing commas.

A `Document` is a value: each edit returns a new one, in which every other byte is as it was.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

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
    start: int
    end: int = 0
    value: Any = None
    entries: list["_Entry"] = field(default_factory=list)
    skimmed: bool = False  # Its entries are read once a path leads here.


@dataclass(slots=True)
class _Entry:
    key: str | int
    start: int
    node: _Node
    comma: int | None


class Document:
    def __init__(self, text: str, name: str = "The file") -> None:
        """Text that holds no value, as a new file's, stands for an empty object."""
        self.text = text
        self.name = name
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._plain = True
        start = self._skip(text.startswith(_BOM))
        self._root = self._parse(start, 0) if start < len(text) else None
        if self._root and (end := self._skip(self._root.end)) < len(text):
            self._fail(end, "there is more after the value")

    @classmethod
    def read(cls, path: str) -> "Document":
        return cls(read_text(path), path)

    def write(self, path: str) -> None:
        write_text(path, self.text)

    def get(self, path: Path = ()) -> Any:
        """The value there, or None."""
        if self._root is None:
            return None if path else {}
        node, rest = self._reach(path)
        return None if rest else node.value

    def put(self, path: Path, value: object) -> "Document":
        """Set a key, making the objects above it, or replace an item of an array."""
        if self._root is None:
            gap = self._newline if self.text.lstrip(_BOM) and not self.text.endswith("\n") else ""
            return Document(f"{self.text}{gap}{{}}{self._newline}", self.name).put(path, value)
        node, rest = self._reach(path)
        if not rest:
            if json.dumps(node.value) == json.dumps(value):
                return self
            flat = bool(node.entries) and "\n" not in self.text[node.start : node.end]
            shown = self._shown(value, None if flat else self._margin(node.start))
            return self._spliced((node.start, node.end, shown))
        if not isinstance(node.value, dict) or any(isinstance(key, int) for key in rest):
            raise self._misshapen(path[: len(path) - len(rest)], "an object")
        for key in reversed(rest[1:]):
            value = {key: value}
        return self._added(node, f"{json.dumps(rest[0], ensure_ascii=False)}: ", value)

    def append(self, path: Path, value: object) -> "Document":
        """Add an item to an array, which is made if it is missing."""
        if self.get(path) is None:
            return self.put(path, [value])
        node, _ = self._reach(path)
        if not isinstance(node.value, list):
            raise self._misshapen(path, "an array")
        return self._added(node, "", value)

    def remove(self, path: Path) -> "Document":
        """Take out a key or an item, if it is there. Comments beside it stay."""
        if self._root is None or self._reach(path)[1]:
            return self
        node, text = self._reach(path[:-1])[0], self.text
        place = max(place for place, entry in enumerate(node.entries) if entry.key == path[-1])
        entry = node.entries[place]
        start, end = entry.start, entry.node.end
        cuts = []
        if entry.comma == end:
            end += 1
        elif comma := entry.comma or (place and node.entries[place - 1].comma):
            cuts.append((comma, comma + 1, ""))
        if not (text[node.start + 1 : start] + text[end : node.end - 1]).strip():
            return self._spliced((node.start + 1, node.end - 1, ""))
        before, after = len(text[:start].rstrip()), end + len(self._spaces(end))
        if text[after] in "\r\n" or (place and "\n" not in text[before:start]):
            start = before + ("\n" in text[before:start]) * len(self._spaces(before))
        else:
            end = after
        edited = self._spliced(*cuts, (start, end, ""))
        return edited.remove(path) if isinstance(path[-1], str) else edited  # A key can be there twice.

    def _reach(self, path: Path) -> tuple[_Node, Path]:
        """The deepest node on `path`, and what is left of the path."""
        node = self._root
        assert node
        for depth, key in enumerate(path):
            found = next((entry.node for entry in reversed(node.entries) if entry.key == key), None)
            if found is None:
                return node, path[depth:]
            node = found
            if node.skimmed:
                node.entries, node.skimmed = self._parse(node.start, 0).entries, False
        return node, ()

    def _added(self, node: _Node, label: str, value: object) -> "Document":
        text, last = self.text, node.entries[-1] if node.entries else None
        comma = [(last.node.end, last.node.end, ",")] if last and last.comma is None else []
        trailing = "," if last and last.comma is not None else ""
        if last and "\n" not in text[node.start : last.start]:
            at = last.node.end if last.comma is None else last.comma + 1
            return self._spliced(*comma, (at, at, f" {label}{self._shown(value, None)}{trailing}"))
        outer = self._margin(node.start)
        margin = self._margin(last.start) if last else outer + self._step()
        new = f"{self._newline}{margin}{label}{self._shown(value, margin)}{trailing}"
        at = len(text[: node.end - 1].rstrip())
        if not last and "\n" not in text[at : node.end]:
            return self._spliced((at, node.end - 1, new + self._newline + outer))
        if "\n" in text[at : node.end]:
            at += len(self._spaces(at))
        return self._spliced(*comma, (at, at, new))

    def _shown(self, value: object, margin: str | None) -> str:
        if margin is None:
            return json.dumps(value, ensure_ascii=False)
        shown = json.dumps(value, ensure_ascii=False, indent=self._step())
        return shown.replace("\n", self._newline + margin)

    def _step(self) -> str:
        first = self._root.entries[0].start if self._root and self._root.entries else 0
        return self._margin(first) or "  "

    def _margin(self, at: int) -> str:
        return self._spaces(self.text.rfind("\n", 0, at) + 1)

    def _spaces(self, at: int) -> str:
        return match[0] if (match := _INDENT.match(self.text, at)) else ""

    def _spliced(self, *edits: tuple[int, int, str]) -> "Document":
        text = self.text
        for start, end, new in sorted(edits, key=lambda edit: edit[0])[::-1]:
            text = text[:start] + new + text[end:]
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
        if depth and (skimmed := self._skim(start, depth)):
            return skimmed
        entries: list[_Entry] = []
        at = self._skip(start + 1)
        while not text.startswith(closer, at):
            if entries and entries[-1].comma is None:
                self._fail(at, f"a comma or {closer} is missing")
            key, value_at = self._key(at) if closer == "}" else (len(entries), at)
            node = self._parse(value_at, depth + 1)
            after = self._skip(node.end)
            comma = text.startswith(",", after)
            entries.append(_Entry(key, at, node, after if comma else None))
            at = self._skip(after + comma)
        values = {entry.key: entry.node.value for entry in entries}
        return _Node(start, at + 1, values if closer == "}" else list(values.values()), entries)

    def _skim(self, start: int, depth: int) -> _Node | None:
        """Plain JSON, at the library's speed. A failure costs a pass over the text, so there is only one."""
        if self._plain:
            with suppress(ValueError, RecursionError):
                value, end = _DECODE(self.text, start)
                if depth + _nesting(value) <= FOREIGN_SETTINGS_NESTING:
                    return _Node(start, end, value, skimmed=True)
        self._plain = False
        return None

    def _key(self, at: int) -> tuple[str, int]:
        if not self.text.startswith('"', at):
            self._fail(at, "a key in double quotes is missing")
        key = self._parse(at, 0)
        if not self.text.startswith(":", colon := self._skip(key.end)):
            self._fail(colon, "a colon is missing")
        return key.value, self._skip(colon + 1)

    def _skip(self, at: int) -> int:
        return match.end() if (match := _GAP.match(self.text, at)) else at

    def _fail(self, at: int, problem: str) -> NoReturn:
        line = self.text.count("\n", 0, at) + 1
        raise SettingsError(
            f"{self.name} is not valid JSON: at line {line}, {problem}.", "Correct it; it was left as it is."
        ) from None

    def _misshapen(self, path: Path, shape: str) -> SettingsError:
        place = repr(".".join(map(str, path))) if path else "the top level"
        return SettingsError(f"In {self.name}, {place} is not {shape}.", "Correct it; it was left as it is.")


def _nesting(container: Any) -> int:
    depth, level = 0, [container]
    while level:
        inside = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        depth, level = depth + 1, [item for item in inside if isinstance(item, (dict, list))]
    return depth
