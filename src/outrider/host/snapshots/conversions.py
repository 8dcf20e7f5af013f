"""How git converts a work tree's files between the disk and its objects: filters, encodings and line endings."""

import os
import re
from collections.abc import Collection, Mapping
from itertools import chain
from typing import NamedTuple

from outrider.host import files
from outrider.host.content_store.store import ContentStore
from outrider.host.git.command import Git
from outrider.host.git.merge import REGULAR_PREFIX, without_stage
from outrider.host.snapshots.file_id_cache import signature

_FILTER_ATTRIBUTES = ("filter", "ident", "working-tree-encoding")
_LINE_END_ATTRIBUTES = ("text", "eol", "crlf")
_FALSE_VALUES = ("false", "no", "off", "0", "")
# A regular file in `git ls-files --stage --debug`, with the size that it had on disk.
_INDEX_ENTRY = re.compile(
    rb"(?P<entry>10\d+ (?P<id>\w+)) 0\t(?P<path>[^\0]*)\0(?:[^\n]*\n){4}  size: (?P<size>\d+)"
)


class Conversion(NamedTuple):
    """What git does to one file when it stores it."""

    filter: str  # The attributes that rewrite its content. Empty if none does.
    line_ends: bool  # Whether its line endings are converted.


class Conversions:
    """The conversions that git's settings and attributes ask for in the work tree at `top`."""

    def __init__(self, top: str) -> None:
        self._git = Git(top)
        listed = self._git.attempt("config", "-z", "--get-regexp", r"^core\.(autocrlf|filemode|symlinks)$")
        settings = {}
        for item in listed.stdout.decode(errors="replace").lower().split("\0")[:-1]:
            name, has_value, value = item.partition("\n")
            settings[name] = not has_value or value not in _FALSE_VALUES
        self._autocrlf = settings.get("core.autocrlf", False)
        self.trusts_modes = settings.get("core.filemode", True)
        self.has_links = settings.get("core.symlinks", True)

    def of(self, paths: Collection[bytes]) -> dict[bytes, Conversion]:
        """Return the conversion of each of these paths that has one."""
        if not paths:
            return {}
        path_list = b"".join(path + b"\0" for path in paths)
        fields = self._git.run("check-attr", "-z", "--all", "--stdin", stdin=path_list).split(b"\0")
        attributes: dict[bytes, dict[str, str]] = {path: {} for path in paths}
        for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
            attributes[path][os.fsdecode(name)] = os.fsdecode(value)
        conversions = {path: self._conversion(values) for path, values in attributes.items()}
        return {
            path: conversion
            for path, conversion in conversions.items()
            if conversion.filter or conversion.line_ends
        }

    def possibly_converted(self, store: ContentStore, index: str, cache: str) -> dict[bytes, bytes]:
        """Return the index entry of each tracked file whose bytes on disk may differ from the stored ones.

        `git status` calls such a file unchanged. `index` is the repository's index file, and `cache` a file of ours.
        """
        with_attributes = self._entries(_with_any_attribute(*_FILTER_ATTRIBUTES, *_LINE_END_ATTRIBUTES))
        filtered = self._entries(_with_any_attribute(*_FILTER_ATTRIBUTES)) if with_attributes else {}
        if self._autocrlf or len(with_attributes) > len(filtered):
            return self._resized(store, index, cache) | filtered
        return filtered

    def _conversion(self, attributes: Mapping[str, str]) -> Conversion:
        filters = (
            f"{name}={attributes[name]}"
            for name in _FILTER_ATTRIBUTES
            if attributes.get(name, "unset") != "unset"
        )
        is_binary = attributes.get("text") == "unset"
        is_text = self._autocrlf or any(name in attributes for name in _LINE_END_ATTRIBUTES)
        return Conversion(" ".join(filters), is_text and not is_binary)

    def _entries(self, pathspec: str) -> dict[bytes, bytes]:
        """Return the index entry of each regular file that matches."""
        entries = {}
        for line in self._git.run("ls-files", "-z", "--stage", "--", pathspec).split(b"\0"):
            if line.startswith(REGULAR_PREFIX):
                summary, _, path = line.partition(b"\t")
                entries[path] = without_stage(summary)
        return entries

    def _resized(self, store: ContentStore, index: str, cache: str) -> dict[bytes, bytes]:
        """Return the index entry of each file whose size on disk differs from that of its stored object.

        Converting line endings changes a file's size, and the index has the size that the file had on disk.
        """
        if not os.path.exists(index):
            return {}
        version = repr(signature(os.stat(index))).encode()
        cached_version, *fields = (files.read_if_there(cache) or b"").split(b"\0")
        if cached_version == version:
            return dict(zip(fields[::2], fields[1::2], strict=True))
        listing = self._git.run("ls-files", "-z", "--stage", "--debug")
        entries = list(_INDEX_ENTRY.finditer(listing))
        ids = b"".join(entry["id"] + b"\n" for entry in entries)
        sizes = self._git.run("cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=ids).splitlines()
        resized = {
            entry["path"]: entry["entry"]
            for entry, size in zip(entries, sizes, strict=True)
            if size != entry["size"]
        }
        store.publish(cache, b"\0".join([version, *chain.from_iterable(resized.items())]))
        return resized


def _with_any_attribute(*attributes: str) -> str:
    """Return a pathspec for the files that have any of these attributes."""
    has_none = " ".join(f"!{name}" for name in attributes)
    return f":(exclude,attr:{has_none})"
