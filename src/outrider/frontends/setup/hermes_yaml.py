"""Adding a name to one of the lists under `plugins` in Hermes's config.yaml, or taking it out, as a text edit."""

import re
from functools import lru_cache
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from outrider.core.errors import SettingsError
from outrider.core.json_text import mapping

_BOM = "\ufeff"
_SECTION = "plugins"


def names(text: str, path: str, key: str) -> list[Any]:
    listed = mapping(_loaded(text, path).get(_SECTION)).get(key)
    return listed if isinstance(listed, list) else []


def with_name(text: str, path: str, key: str, name: str, *, present: bool) -> str:
    """The edit is read back, and refused if anything else came out different."""
    before = names(text, path, key)
    if (name in before) == present:
        return text
    body, newline = text.removeprefix(_BOM), "\r\n" if "\r\n" in text else "\n"
    try:
        edited = _added(body, key, name, newline) if present else _removed(body, key, name)
        expected = [*before, name] if present else [each for each in before if each != name]
        if names(edited, path, key) == expected and _rest(edited, path, key) == _rest(text, path, key):
            return _BOM * text.startswith(_BOM) + edited
    except SettingsError:
        pass
    raise SettingsError(
        f"The layout of {_SECTION}.{key} in {path} is not one that can be edited safely.",
        f"{'Add' if present else 'Remove'} {name} there yourself, then run this again.",
    )


@lru_cache(maxsize=2)
def _loaded(text: str, path: str) -> dict[str, Any]:
    try:
        return mapping(yaml.safe_load(text))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        # Its own message would quote a line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        if isinstance(error, yaml.scanner.ScannerError):
            where += f": {error.problem}"
        raise SettingsError(
            f"{path} is not valid YAML{where}.", "Correct it; it was left as it is."
        ) from None


def _rest(text: str, path: str, key: str) -> object:
    config = dict(_loaded(text, path))
    section = config.pop(_SECTION, None) or {}
    if isinstance(section, dict):
        section = {name: value for name, value in section.items() if name != key}
    return config, section


def _child(node: Node | None, key: str) -> tuple[Node, Node] | None:
    pairs = node.value if isinstance(node, MappingNode) else []
    return next((pair for pair in reversed(pairs) if pair[0].value == key), None)


def _added(text: str, key: str, name: str, newline: str) -> str:
    if not (section := _child(yaml.compose(text), _SECTION)):
        gap = newline if text and not text.endswith("\n") else ""
        return f"{text}{gap}{_SECTION}:{newline}  {key}:{newline}    - {name}{newline}"
    label, node = _child(section[1], key) or section
    start, end = node.start_mark.index, node.end_mark.index
    item, indent = name, " " * (label.start_mark.column + 2)
    if getattr(node, "flow_style", False):
        item = f"{key}: [{name}]" if label is section[0] else name
        last = node.value[-1] if node.value else None
        at = end - 1 if last is None else (last[1] if isinstance(last, tuple) else last).end_mark.index
        return f"{text[:at]}{', ' * bool(last)}{item}{text[at:]}"
    after = label
    if isinstance(node, ScalarNode):  # Empty, `~` or `null`.
        text = text[:start].rstrip(" ") + text[end:] if end > start else text
    elif isinstance(node, SequenceNode):
        after, indent = node.value[-1], " " * node.start_mark.column
    else:
        indent = " " * node.start_mark.column
    at = _line_end(text, after.end_mark.index)
    newline = {"\r": "\r\n", "\n": "\n"}.get(text[at : at + 1], newline)  # A file can mix them.
    item = f"{key}:{newline}{indent}  - {name}" if label is section[0] else f"- {name}"
    return f"{text[:at]}{newline}{indent}{item}{text[at:]}"


def _removed(text: str, key: str, name: str) -> str:
    section = _child(yaml.compose(text), _SECTION)
    if not section or not (pair := _child(section[1], key)):
        return text
    label, node = pair
    for item in [item for item in reversed(node.value) if item.value == name]:
        start, end = item.start_mark.index, item.end_mark.index
        if getattr(node, "flow_style", False):
            left, right = re.sub(r", *\Z", "", text[:start]), text[end:]
            text = left + (re.sub(r"\A *, *", "", right) if len(left) == start else right)
            continue
        text = _without_line(text, start)
        if len(node.value) == 1:
            text = _without_line(text, label.start_mark.index)
            if len(section[1].value) == 1:
                text = _without_line(text, section[0].start_mark.index)
    return text


def _without_line(text: str, at: int) -> str:
    """A comment on it stays."""
    start, end = text.rfind("\n", 0, at) + 1, _line_end(text, at)
    if comment := re.search(r"\s(#.*)", text[at:end]):
        line = text[start:end]
        return text[:start] + line[: len(line) - len(line.lstrip())] + comment[1] + text[end:]
    return text[:start] + re.sub(r"\A\r?\n", "", text[end:])


def _line_end(text: str, at: int) -> int:
    return at + len(re.split(r"\r?\n", text[at:], maxsplit=1)[0])
