"""Loads one policy file's rules, through a compiled copy on disk.

While the file is broken, that copy also gives its last good rules.
"""

from __future__ import annotations

import marshal
import os
import stat
from zlib import crc32

from outrider.core import limits
from outrider.core.errors import PolicyError, StoreError
from outrider.core.version import VERSION
from outrider.guard.policy.rule import Rule
from outrider.host import package_files
from outrider.host.files import read_if_there, remove, write_whole
from outrider.host.paths import Home, private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    CompiledRules = list[dict[str, Any]]
# Raise the number when compiler.py's output changes.
_FORMAT = f"{VERSION}/5"
_CHECKSUM_BYTES = 4


class _CompiledCopy:
    """A policy file's bytes and the rules made from them, as they are stored."""

    def __init__(self, version: str, source: bytes, rules: CompiledRules) -> None:
        self.version = version
        self.source = source
        self.rules = rules


def _checksum(body: bytes) -> bytes:
    return crc32(body).to_bytes(_CHECKSUM_BYTES)


class PolicyFile:
    """The rules of one file. `problem` says what is wrong with the file, if anything is."""

    def __init__(self, home: Home, layer: str, path: str) -> None:
        self.layer = layer
        self.path = path
        self.rules: list[Rule] = []
        self.problem = ""
        # Two checksums make a name that is unique enough, and `hashlib` is slow to import.
        encoded = os.fsencode(path)
        name = f"{layer}-{crc32(encoded):08x}{crc32(encoded[::-1]):08x}"
        self._copy_path = os.path.join(home.compiled_policies, name)
        # The file's bytes, or why it has none. Two quick edits can leave the same size and time.
        self._last_read: bytes | str | None = None

    def refresh(self) -> bool:
        """Load the rules if the file has changed, and return whether it has."""
        found = self._read()
        if found == self._last_read:
            return False
        try:
            if isinstance(found, str):
                raise PolicyError(found)
            self._set_rules(self._compile(found))
            self.problem = self._cel_problem()
        except PolicyError as error:
            if not self.rules:
                self._set_rules(self._last_good_rules())
            if self.rules:
                self.problem = f"{error} Its last good rules stay in force."
            else:
                self.problem = f"{error} None of its rules is in force."
        self._last_read = found
        return True

    def _cel_problem(self) -> str:
        """Return a problem if a rule needs CEL and this Python lacks it. Another may have made the compiled copy."""
        conditional = [rule for rule in self.rules if rule.has_condition]
        if conditional:
            try:
                __import__("outrider.guard.policy.cel")
            except PolicyError as error:
                return f"{conditional[0].location}: {error} Until then, calls that need a `when` are refused."
        return ""

    def _set_rules(self, compiled: CompiledRules) -> None:
        self.rules = [Rule(rule, self.layer, self.path) for rule in compiled]

    def _read(self) -> bytes | str:
        """Return the file's bytes, which are empty if it is not there, or a text that says why it cannot be read."""
        if self.layer == "built-in":
            # If it is missing this raises, and the call is refused. No file must not mean no rules.
            return package_files.read(self.path)
        try:
            found = os.stat(self.path)
            # Opening a named pipe would hang.
            if not stat.S_ISREG(found.st_mode):
                return f"{self.path} is not a file."
            return read_if_there(self.path, min(found.st_size, limits.SETTINGS_BYTES) + 1) or b""
        except (FileNotFoundError, NotADirectoryError):
            return f"{self.path} is a broken link." if os.path.islink(self.path) else b""
        except OSError as error:
            return f"Cannot read {self.path}: {error.strerror}."

    def _compile(self, source: bytes) -> CompiledRules:
        """Return the rules in `source`, from the compiled copy if that was made from the same bytes."""
        copy = self._load_copy()
        is_current = source == copy.source and (copy.version == _FORMAT or not source)
        # A condition that is still text was stored by a Python without CEL. This one may have it.
        if is_current and not any(rule["when"] and isinstance(rule["when"], str) for rule in copy.rules):
            return copy.rules
        from outrider.guard.policy.compiler import compile_file

        rules = compile_file(self.path, source)
        if not is_current or rules != copy.rules:
            self._store_copy(source, rules)
        return rules

    def _last_good_rules(self) -> CompiledRules:
        copy = self._load_copy()
        try:
            return self._compile(copy.source)
        except PolicyError:
            # It was good for a Python that could not check its `when`. That rule now fails, and so refuses.
            return copy.rules if copy.version == _FORMAT else []

    def _store_copy(self, source: bytes, rules: CompiledRules) -> None:
        try:
            private_folder(os.path.dirname(self._copy_path))
            if source:
                body = marshal.dumps((_FORMAT, source, rules))
                write_whole(self._copy_path, _checksum(body) + body)
            else:
                remove(self._copy_path)
        except (StoreError, OSError):
            pass  # A full disk costs the next process time, and changes no verdict.

    def _load_copy(self) -> _CompiledCopy:
        try:
            data = read_if_there(self._copy_path) or b""
            body = data[_CHECKSUM_BYTES:]
            if data.startswith(_checksum(body)):
                return _CompiledCopy(*marshal.loads(body))
        except (OSError, ValueError, EOFError, TypeError):
            pass  # A damaged copy is as good as none.
        return _CompiledCopy("", b"", [])
