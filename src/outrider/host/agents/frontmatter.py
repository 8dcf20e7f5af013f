"""Markdown under a flat front matter: each key has a text or a list of texts, and knows its line."""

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
_FLAT = "Write `key: text` or `key: [a, b]`."


class Field(NamedTuple):
    """`written` is all that follows the colon, up to the next key."""

    key: str
    line: int
    written: str


class FrontMatter:
    """Fields are read one at a time, so that a fault in one names its line and hides no other."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        text = re.sub(r"\r\n?", "\n", text)
        opening = _FENCE.match(text, len(text) - len(text.lstrip()))
        if opening is None:
            raise self.fault(1, "The file has no front matter.", "Start it with a `---` line.")
        self.line = text.count("\n", 0, opening.start()) + 1
        closing = _FENCE.search(text, opening.end())
        if closing is None:
            raise self.fault(self.line, "The front matter never ends.", "Close it with a `---` line.")
        head = text[opening.end() : closing.start()]
        if len(head) > limits.FRONT_MATTER_CHARS:
            cause = f"The front matter is longer than {limits.FRONT_MATTER_CHARS:,} characters."
            raise self.fault(self.line, cause, "Put the instructions below it.")
        self.fields = self._split(head)
        self.body = text[closing.end() :].strip()

    def fault(self, line: int, cause: str, cure: str) -> DefinitionError:
        return DefinitionError(f"{self.path}:{line}: {cause}", cure)

    def prose(self, field: Field) -> str:
        """Unquoted, it may hold `: ` and `#`, which Rho's files do and YAML would not allow."""
        written = field.written.strip()
        if written[:1] in ("'", '"', "|", ">"):
            with suppress(DefinitionError):
                written = self.text(field)
        return " ".join(written.split())

    def text(self, field: Field) -> str:
        node = self._node(field)
        if not isinstance(node, yaml.ScalarNode):
            raise self.fault(field.line, f"`{field.key}` takes one value.", f"Write `{field.key}: VALUE`.")
        return str(node.value).strip()

    def items(self, field: Field) -> list[tuple[int, str]]:
        """Each item with its line."""
        node = self._node(field)
        if isinstance(node, yaml.ScalarNode):
            return [(field.line, item) for item in node.value.split(",") if item.strip()]
        if not all(isinstance(item, yaml.ScalarNode) for item in node.value):
            raise self.fault(field.line, f"`{field.key}` holds nested values.", _FLAT)
        return [(field.line + item.start_mark.line, item.value) for item in node.value]

    def _node(self, field: Field) -> yaml.Node:
        if sum(map(field.written.count, ("[", "{", "- - ", "? "))) > _MOST_BRACKETS:
            raise self.fault(field.line, f"`{field.key}` holds nested values.", _FLAT)
        source = f"key: {field.written}".expandtabs(2)
        try:
            # Composing builds no objects and expands no aliases.
            root = yaml.compose(source, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
            problem = getattr(error, "problem", None) or "it is not YAML"
            raise self.fault(field.line, f"`{field.key}` cannot be read: {problem}.", _FLAT) from None
        assert root
        node: yaml.Node = root.value[0][1]
        return node

    def _split(self, head: str) -> dict[str, Field]:
        fields: dict[str, Field] = {}
        key = None
        for number, line in enumerate(head.split("\n"), self.line):
            if match := _KEY.fullmatch(line):
                key = match[2].lower().replace("_", "-")
                if key in fields:
                    raise self.fault(number, f"`{key}` is set twice.", "Keep one.")
                fields[key] = Field(key, number, match[3])
            elif line.startswith("#") or not line.strip():
                line = ""
            elif key is None or line[0] not in " \t-]":
                raise self.fault(number, f"{one_line(line, 60)!r} is not a key with its value.", _FLAT)
            if key and not match:
                fields[key] = fields[key]._replace(written=f"{fields[key].written}\n{line}")
        return fields
