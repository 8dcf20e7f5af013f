"""Parses Markdown with a flat front matter, in which each key has a text or a list of texts."""

import re
from contextlib import suppress
from typing import NamedTuple

import yaml

from outrider.core import limits
from outrider.core.errors import DefinitionError
from outrider.core.wording import one_line

_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""(["']?)(\w[\w-]*)\1[ \t]*:(.*)""")
_MOST_BRACKETS = 32
_FLAT_CURE = "Write `key: text` or `key: [a, b]`."


class Field(NamedTuple):
    """One key of a front matter, and its line. `written` is all that follows the colon, up to the next key."""

    key: str
    line: int
    written: str


class FrontMatter:
    """A file's fields and body. Fields are parsed one at a time, so an error names its line and hides no other."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        text = re.sub(r"\r\n?", "\n", text)
        start_fence = _FENCE.match(text, len(text) - len(text.lstrip()))
        if start_fence is None:
            raise self.error_at(1, "The file has no front matter.", "Start it with a `---` line.")
        self.line = text.count("\n", 0, start_fence.start()) + 1
        end_fence = _FENCE.search(text, start_fence.end())
        if end_fence is None:
            raise self.error_at(self.line, "The front matter never ends.", "Close it with a `---` line.")
        head = text[start_fence.end() : end_fence.start()]
        if len(head) > limits.FRONT_MATTER_CHARS:
            cause = f"The front matter is longer than {limits.FRONT_MATTER_CHARS:,} characters."
            raise self.error_at(self.line, cause, "Put the instructions below it.")
        self.fields = self._split_fields(head)
        self.body = text[end_fence.end() :].strip()

    def error_at(self, line: int, cause: str, cure: str) -> DefinitionError:
        return DefinitionError(f"{self.path}:{line}: {cause}", cure)

    def prose(self, field: Field) -> str:
        """Read a field as free text. Unquoted, it may hold `: ` and `#`, which Rho's files do and YAML forbids."""
        written = field.written.strip()
        if written[:1] in ("'", '"', "|", ">"):
            with suppress(DefinitionError):
                written = self.text(field)
        return " ".join(written.split())

    def text(self, field: Field) -> str:
        """Read a field that has one value."""
        node = self._parse_yaml(field)
        if not isinstance(node, yaml.ScalarNode):
            raise self.error_at(field.line, f"`{field.key}` takes one value.", f"Write `{field.key}: VALUE`.")
        return str(node.value).strip()

    def items(self, field: Field) -> list[tuple[int, str]]:
        """Read a field that is a list, and return each item after its line number."""
        node = self._parse_yaml(field)
        if isinstance(node, yaml.ScalarNode):
            return [(field.line, item) for item in node.value.split(",") if item.strip()]
        if not all(isinstance(item, yaml.ScalarNode) for item in node.value):
            raise self.error_at(field.line, f"`{field.key}` holds nested values.", _FLAT_CURE)
        return [(field.line + item.start_mark.line, item.value) for item in node.value]

    def _parse_yaml(self, field: Field) -> yaml.Node:
        if sum(map(field.written.count, ("[", "{", "- - ", "? "))) > _MOST_BRACKETS:
            raise self.error_at(field.line, f"`{field.key}` holds nested values.", _FLAT_CURE)
        source = f"key: {field.written}".expandtabs(2)
        try:
            # Composing builds no objects and expands no aliases.
            root = yaml.compose(source, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
            problem = getattr(error, "problem", None) or "it is not YAML"
            raise self.error_at(field.line, f"`{field.key}` cannot be read: {problem}.", _FLAT_CURE) from None
        assert root
        pairs: list[tuple[yaml.Node, yaml.Node]] = root.value
        _, node = pairs[0]
        return node

    def _split_fields(self, head: str) -> dict[str, Field]:
        fields: dict[str, Field] = {}
        key = None
        for number, line in enumerate(head.split("\n"), self.line):
            if match := _KEY.fullmatch(line):
                key = match[2].lower().replace("_", "-")
                if key in fields:
                    raise self.error_at(number, f"`{key}` is set twice.", "Keep one.")
                fields[key] = Field(key, number, match[3])
            elif line.startswith("#") or not line.strip():
                line = ""
            elif key is None or line[0] not in " \t-]":
                raise self.error_at(
                    number, f"{one_line(line, 60)!r} is not a key with its value.", _FLAT_CURE
                )
            if key and not match:
                fields[key] = fields[key]._replace(written=f"{fields[key].written}\n{line}")
        return fields
