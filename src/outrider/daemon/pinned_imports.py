"""Makes the daemon's late imports load the version that it started with, whatever is on the disk by then."""

import os
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType

from outrider.host import package_files


class _PinnedLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        """Use the file and its cached bytecode if they are still ours, and else the remembered source."""
        with suppress(OSError, SyntaxError):  # An installer may be halfway through the file.
            code = super().get_code(fullname)
            if not package_files.has_changed(self.path):
                return code
        return compile(package_files.read(self.path), self.path, "exec", dont_inherit=True)


class _PinnedFinder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, *below = name.split(".")
        if package != "outrider":
            return None
        stem = os.path.join(package_files.ROOT, *below)
        for path in (f"{stem}/__init__.py", f"{stem}.py"):
            if package_files.is_remembered(path):
                return spec_from_file_location(name, path, loader=_PinnedLoader(name, path))
        return None


def pin() -> None:
    """Remember the package's files, and import from them for the rest of this process."""
    package_files.remember()
    sys.meta_path.insert(0, _PinnedFinder())
