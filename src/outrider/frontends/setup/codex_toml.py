"""Reads and edits our entry in Codex's config.toml, leaving the rest of its text as it is.

tomlkit is given our own tables alone: in a whole file it can move other keys and comments into them.
"""

import re
from collections.abc import MutableMapping
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from outrider.core import toml_text
from outrider.core.errors import SettingsError
from outrider.core.json_text import mapping
from outrider.frontends.setup.plan import NAME

_BOM = "\ufeff"
_SECTION = "mcp_servers"
# One of our tables, from the blank line above it to its last key. Comments below that are the next table's.
_OUR_TABLE = re.compile(
    rf"""
    (?:^\r?\n)?
    ^[ \t]*\[[ \t]*["']?{_SECTION}["']?[ \t]*\.[ \t]*["']?{NAME}["']?[ \t]*[.\]].*\n?
    (?:(?:[ \t]*(?:\#.*)?\r?\n)*+[ \t]*[^\s\[\#].*\n?)*+
    """,
    re.MULTILINE | re.VERBOSE,
)


def entry(text: str, path: str) -> object:
    """Return our entry, or None if there is none."""
    ours, _ = _split(text, path)
    return ours


def with_entry(text: str, path: str, wanted: dict[str, Any] | None) -> str:
    """Return the text with `wanted` as our entry, or without the entry if that is None.

    The edit is read back, and refused if anything else came out different.
    """
    present, rest = _split(text, path)
    if present == wanted:
        return text
    try:
        edited = _edit(text.removeprefix(_BOM), wanted)
        if _split(edited, path) == (wanted, rest):
            return _BOM + edited if text.startswith(_BOM) else edited
    except (SettingsError, TOMLKitError):
        pass
    raise SettingsError(
        f"The layout of {_SECTION} in {path} is not one that can be edited safely.",
        f"Write each server as a table, [{_SECTION}.NAME], then run this again.",
    )


def _split(text: str, path: str) -> tuple[object, object]:
    """Parse the file, and return our entry and everything else."""
    try:
        config = toml_text.loads(text.removeprefix(_BOM))
    except ValueError as error:
        raise SettingsError(
            f"{path} is not valid TOML: {error}.", "Correct it; it was left as it is."
        ) from None
    servers = config.pop(_SECTION, {})
    return mapping(servers).pop(NAME, None), (config, servers)


def _edit(text: str, wanted: dict[str, Any] | None) -> str:
    before, *after = _OUR_TABLE.split(text)
    if wanted is None:
        return before + "".join(after)
    newline = "\r\n" if "\r\n" in text else "\n"
    tables = "".join(table.rstrip("\r\n") + "\n" for table in _OUR_TABLE.findall(text))
    tables = tables.replace("\r\n", "\n")
    if before and not tables:
        missing_newline = "" if before.endswith("\n") else "\n"
        tables = f"{missing_newline}\n[{_SECTION}.{NAME}]\n"
    document = tomlkit.parse(tables)
    _update(document, {_SECTION: {NAME: wanted}})
    return before + document.as_string().replace("\n", newline) + "".join(after)


def _update(table: MutableMapping[str, Any], wanted: dict[str, Any]) -> None:
    """Set the wanted values, in place where that is possible, so that comments stay."""
    for key, value in wanted.items():
        present = table.get(key)
        if isinstance(present, MutableMapping) and isinstance(value, dict):
            _update(present, value)
        elif isinstance(present, list) and isinstance(value, list) and present == value[: len(present)]:
            present.extend(value[len(present) :])
        elif present != value:
            table[key] = value
