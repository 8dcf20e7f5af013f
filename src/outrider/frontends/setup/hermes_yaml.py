"""Adds a name to a list under `plugins` in Hermes's config.yaml, or removes it, leaving the other text as it is."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from outrider.core.errors import SettingsError
from outrider.core.json_text import mapping

_BOM = "\ufeff"
_SECTION = "plugins"


class _Entry(NamedTuple):
    """A key of a YAML mapping and its value, as nodes, which know where in the text they are."""

    key: Node
    value: Node


def names(text: str, path: str, key: str) -> list[Any]:
    """Return the list `plugins.KEY`. `path` is only for error messages."""
    listed = mapping(_load(text, path).get(_SECTION)).get(key)
    return listed if isinstance(listed, list) else []


def with_name(text: str, path: str, key: str, name: str, *, present: bool) -> str:
    """Return the text with `name` present in the list `plugins.KEY`, or absent from it.

    The edit is read back, and refused if anything else came out different.
    """
    before = names(text, path, key)
    if (name in before) == present:
        return text
    body = text.removeprefix(_BOM)
    try:
        if present:
            edited = _add(body, key, name)
            expected = [*before, name]
        else:
            edited = _remove(body, key, name)
            expected = [listed for listed in before if listed != name]
        if names(edited, path, key) == expected and _everything_but_list(
            edited, path, key
        ) == _everything_but_list(text, path, key):
            return _BOM + edited if text.startswith(_BOM) else edited
    except SettingsError:
        pass
    verb = "Add" if present else "Remove"
    raise SettingsError(
        f"The layout of {_SECTION}.{key} in {path} is not one that can be edited safely.",
        f"{verb} {name} there yourself, then run this again.",
    )


@lru_cache(maxsize=2)
def _load(text: str, path: str) -> dict[str, Any]:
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


def _everything_but_list(text: str, path: str, key: str) -> object:
    config = dict(_load(text, path))
    section = config.pop(_SECTION, None) or {}
    if isinstance(section, dict):
        section = {name: value for name, value in section.items() if name != key}
    return config, section


def _find(node: Node | None, key: str) -> _Entry | None:
    """Find a key in a mapping. If it is there twice, the last counts."""
    if isinstance(node, MappingNode):
        for key_node, value_node in reversed(node.value):
            if key_node.value == key:
                return _Entry(key_node, value_node)
    return None


def _is_in_brackets(node: Node) -> bool:
    return bool(getattr(node, "flow_style", False))


def _add(text: str, key: str, name: str) -> str:
    """Add the name to its list, and with it the list and the section if they are missing."""
    newline = "\r\n" if "\r\n" in text else "\n"
    section = _find(yaml.compose(text), _SECTION)
    if not section:
        gap = newline if text and not text.endswith("\n") else ""
        return f"{text}{gap}{_SECTION}:{newline}  {key}:{newline}    - {name}{newline}"
    existing_list = _find(section.value, key)
    parent = existing_list or section
    node = parent.value
    if _is_in_brackets(node):
        return _add_in_brackets(text, node, name if existing_list else f"{key}: [{name}]")
    # The new item goes on a line of its own: after a list's last item, or else straight after the key.
    previous = node.value[-1] if isinstance(node, SequenceNode) else parent.key
    if isinstance(node, ScalarNode):  # Empty, `~` or `null`.
        indent = " " * (parent.key.start_mark.column + 2)
        if node.end_mark.index > node.start_mark.index:
            text = text[: node.start_mark.index].rstrip(" ") + text[node.end_mark.index :]
    else:
        indent = " " * node.start_mark.column
    at = _line_end(text, previous.end_mark.index)
    newline = {"\r": "\r\n", "\n": "\n"}.get(text[at : at + 1], newline)  # A file can mix them.
    item = f"- {name}" if existing_list else f"{key}:{newline}{indent}  - {name}"
    return f"{text[:at]}{newline}{indent}{item}{text[at:]}"


def _add_in_brackets(text: str, collection: Node, item: str) -> str:
    """Add a last item to a `[...]` or a `{...}`."""
    if not collection.value:
        closing_bracket = collection.end_mark.index - 1
        return f"{text[:closing_bracket]}{item}{text[closing_bracket:]}"
    last = collection.value[-1]
    if isinstance(collection, MappingNode):
        _, last = last
    at = last.end_mark.index
    return f"{text[:at]}, {item}{text[at:]}"


def _remove(text: str, key: str, name: str) -> str:
    """Remove the name from its list, and with it the list and the section if they are left empty."""
    section = _find(yaml.compose(text), _SECTION)
    if not section:
        return text
    listed = _find(section.value, key)
    if not listed:
        return text
    items = listed.value.value
    for item in reversed(items):  # From the end, so that the earlier positions stay right.
        if item.value != name:
            continue
        if _is_in_brackets(listed.value):
            text = _remove_in_brackets(text, item)
            continue
        text = _without_line(text, item.start_mark.index)
        if len(items) == 1:
            text = _without_line(text, listed.key.start_mark.index)
            if len(section.value.value) == 1:
                text = _without_line(text, section.key.start_mark.index)
    return text


def _remove_in_brackets(text: str, item: Node) -> str:
    """Remove an item with the comma before it or, if it has none there, the comma after it."""
    before, commas_removed = re.subn(r", *\Z", "", text[: item.start_mark.index])
    after = text[item.end_mark.index :]
    if not commas_removed:
        after = re.sub(r"\A *, *", "", after)
    return before + after


def _without_line(text: str, at: int) -> str:
    """Remove the line that holds position `at`. A comment on it stays."""
    start = text.rfind("\n", 0, at) + 1
    end = _line_end(text, at)
    if comment := re.search(r"\s(#.*)", text[at:end]):
        line = text[start:end]
        indent = line.removesuffix(line.lstrip())
        return text[:start] + indent + comment[1] + text[end:]
    return text[:start] + re.sub(r"\A\r?\n", "", text[end:])


def _line_end(text: str, at: int) -> int:
    return at + len(re.split(r"\r?\n", text[at:], maxsplit=1)[0])
