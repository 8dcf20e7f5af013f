"""How git converts a work tree's files between the disk and its objects: filters, encodings and line endings."""

import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from outrider.host import files
from outrider.host.content_store.store import ContentStore
from outrider.host.git import Git
from outrider.host.snapshots.file_id_cache import signature

_FILTERING = ("filter", "ident", "working-tree-encoding")
_LINE_ENDING = ("text", "eol", "crlf")
_FALSE = ("false", "no", "off", "0", "")
_INDEX_ENTRY = re.compile(rb"10\d+ (\w+) 0\t([^\0]*)\0(?:[^\n]*\n){4}  size: (\d+)")


class Conversion(NamedTuple):
    """`filter` is the attribute that rewrites the file's content, if one does."""

    filter: str
    line_ends: bool


class Conversions:
    def __init__(self, top: str) -> None:
        self._git = Git(top)
        listed = self._git.attempt("config", "-z", "--get-regexp", r"^core\.(autocrlf|filemode|symlinks)$")
        settings = {}
        for item in listed.stdout.decode(errors="replace").lower().split("\0")[:-1]:
            name, has_value, value = item.partition("\n")
            settings[name] = not has_value or value not in _FALSE
        self._autocrlf = settings.get("core.autocrlf", False)
        self.trusts_modes = settings.get("core.filemode", True)
        self.has_links = settings.get("core.symlinks", True)

    def of(self, paths: Collection[bytes]) -> dict[bytes, Conversion]:
        """The conversion of each of these paths that has one."""
        if not paths:
            return {}
        asked = b"".join(path + b"\0" for path in paths)
        fields = self._git.run("check-attr", "-z", "--all", "--stdin", stdin=asked).split(b"\0")
        attributes: dict[bytes, dict[str, str]] = {path: {} for path in paths}
        for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
            attributes[path][os.fsdecode(name)] = os.fsdecode(value)
        found = {path: self._conversion(given) for path, given in attributes.items()}
        return {path: conversion for path, conversion in found.items() if any(conversion)}

    def tracked(self, store: ContentStore, index: str, cache: str) -> dict[bytes, bytes]:
        """The tracked files whose bytes on disk may not be the stored ones, each with its entry in the index.

        `git status` calls such a file unchanged. `index` is the repository's file, and `cache` one of ours.
        """
        with_attributes = self._entries(_any_of(*_FILTERING, *_LINE_ENDING))
        filtered = self._entries(_any_of(*_FILTERING)) if with_attributes else {}
        if self._autocrlf or len(with_attributes) > len(filtered):
            return self._resized(store, index, cache) | filtered
        return filtered

    def _conversion(self, attributes: Mapping[str, str]) -> Conversion:
        filters = (
            f"{name}={attributes[name]}" for name in _FILTERING if attributes.get(name, "unset") != "unset"
        )
        is_binary = attributes.get("text") == "unset"
        is_text = self._autocrlf or any(name in attributes for name in _LINE_ENDING)
        return Conversion(" ".join(filters), is_text and not is_binary)

    def _entries(self, pathspec: str) -> dict[bytes, bytes]:
        lines = self._git.run("ls-files", "-z", "--stage", "--", pathspec).split(b"\0")
        parted = (line.partition(b"\t") for line in lines if line.startswith(b"10"))
        return {path: summary[:-2] for summary, _, path in parted}

    def _resized(self, store: ContentStore, index: str, cache: str) -> dict[bytes, bytes]:
        """Converting line endings changes a file's size, and the index has the size that it had on disk."""
        if not os.path.exists(index):
            return {}
        version = repr(signature(os.stat(index))).encode()
        cached_version, *fields = (files.read_if_there(cache) or b"").split(b"\0")
        if cached_version == version:
            return dict(zip(fields[::2], fields[1::2], strict=True))
        listing = self._git.run("ls-files", "-z", "--stage", "--debug")
        entries = list(_INDEX_ENTRY.finditer(listing))
        ids = b"".join(entry[1] + b"\n" for entry in entries)
        sizes = self._git.run("cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=ids).splitlines()
        resized = {
            entry[2]: entry[0][: 7 + len(entry[1])]
            for entry, size in zip(entries, sizes, strict=True)
            if size != entry[3]
        }
        store.publish(cache, b"\0".join([version, *(field for pair in resized.items() for field in pair)]))
        return resized


def _any_of(*attributes: str) -> str:
    """A pathspec for the files that have any of these attributes."""
    return f":(exclude,attr:{' '.join(f'!{name}' for name in attributes)})"
