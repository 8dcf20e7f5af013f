"""One policy file: its rules, kept compiled on disk, and its last good ones while it is broken."""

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

# Raise the number when compiler.py's output changes.
_FORMAT = f"{VERSION}/5"


class PolicyFile:
    def __init__(self, home: Home, layer: str, path: str) -> None:
        self.layer = layer
        self.path = path
        self.rules: list[Rule] = []
        self.problem = ""
        name = f"{layer}-{crc32(os.fsencode(path)):08x}{crc32(os.fsencode(path)[::-1]):08x}"
        self._copy = os.path.join(home.compiled_policies, name)
        # The file's bytes, or why it has none. Two quick edits can leave the same size and time.
        self._seen: bytes | str | None = None

    def refresh(self) -> bool:
        """Whether the file has changed."""
        found = self._read()
        if found == self._seen:
            return False
        try:
            if isinstance(found, str):
                raise PolicyError(found)
            self._use(self._compiled(found))
            self.problem = self._lack_of_cel()
        except PolicyError as error:
            if not self.rules:
                self._use(self._last_good())
            meanwhile = (
                "Its last good rules stay in force." if self.rules else "None of its rules is in force."
            )
            self.problem = f"{error} {meanwhile}"
        self._seen = found
        return True

    def _lack_of_cel(self) -> str:
        """Asked of this Python, since another may have made the compiled copy."""
        if rule := next((rule for rule in self.rules if rule.has_condition), None):
            try:
                __import__("outrider.guard.policy.cel")
            except PolicyError as error:
                return f"{rule.place}: {error} Until then, calls that need a `when` are refused."
        return ""

    def _use(self, compiled: list[dict[str, Any]]) -> None:
        self.rules = [Rule(rule, self.layer, self.path) for rule in compiled]

    def _read(self) -> bytes | str:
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

    def _compiled(self, data: bytes) -> list[dict[str, Any]]:
        version, source, stored = self._stored()
        current = data == source and (version == _FORMAT or not data)
        # Another Python may have the library that the writer of this copy lacked.
        if current and not any(rule["when"] and isinstance(rule["when"], str) for rule in stored):
            return stored
        from outrider.guard.policy.compiler import compile_file

        rules = compile_file(self.path, data)
        if current and rules == stored:
            return rules
        try:
            private_folder(os.path.dirname(self._copy))
            if data:
                body = marshal.dumps((_FORMAT, data, rules))
                write_whole(self._copy, crc32(body).to_bytes(4) + body)
            else:
                remove(self._copy)
        except (StoreError, OSError):
            pass  # A full disk costs the next process time, and changes no verdict.
        return rules

    def _last_good(self) -> list[dict[str, Any]]:
        version, source, stored = self._stored()
        try:
            return self._compiled(source)
        except PolicyError:
            # It was good for a Python that could not check its `when`. That rule now fails, and so refuses.
            return stored if version == _FORMAT else []

    def _stored(self) -> tuple[str, bytes, list[dict[str, Any]]]:
        try:
            data = read_if_there(self._copy) or b""
            if crc32(data[4:]).to_bytes(4) == data[:4]:
                version, source, rules = marshal.loads(data[4:])
                return version, source, rules
        except (OSError, ValueError, EOFError, TypeError):
            pass  # A damaged copy is as good as none.
        return "", b"", []
