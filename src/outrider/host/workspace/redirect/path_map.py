"""Turning the paths of the user's checkout and environments into those of a workspace."""

import functools
import os
import re
import shlex
from collections.abc import Callable, Mapping
from urllib.parse import quote

_START = r"(?:(?<![\w.])|(?<=-[IL]))"
_END = r"(?![\w.@+-])"
_REST = r"[^\s:'\"`;|&<>(),=$\\]"


def is_inside(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it. Links are not followed."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Redirects:
    """Maps the user's paths to a workspace's.

    `folders` gives the counterpart of each folder, by its real path. The deepest that holds a path counts.
    """

    def __init__(self, folders: Mapping[str, str]) -> None:
        self.folders = {source: folders[source] for source in sorted(folders, key=len, reverse=True)}
        self._resolved: dict[str, str] = {}
        self._real_folder = functools.cache(os.path.realpath)  # Hundreds of programs may share one.
        # A folder is named in full here, since its name may hold a space. Any other path may be a link to one.
        named = "|".join(map(re.escape, self.folders))
        self._path = re.compile(rf"{_START}(?:(?:{named}){_END}{_REST}*|/(?!/){_REST}+)")

    def path(self, path: str) -> str:
        """The counterpart of an absolute path, even if it leads to the user's files through a link."""
        if path not in self._resolved:
            self._resolved[path] = self._resolve(path)
        return self._resolved[path]

    def text(self, text: str) -> str:
        """`text` with each absolute path replaced by its counterpart."""
        for source, target in self.folders.items():
            if quote(source) != source or quote(target) != target:
                text = re.sub(f"file://{re.escape(quote(source))}{_END}", f"file://{quote(target)}", text)
        return self._path.sub(lambda found: self.path(found[0]), text)

    def shell(self, text: str, keeps: Callable[[str], bool] = lambda path: False) -> str:
        """The same for shell code, in which a path may need quotes. A path that `keeps` accepts stays."""

        def replace(found: re.Match[str]) -> str:
            old = found[0]
            new = self.path(old)
            if new == old or keeps(old):
                return old
            # What follows the folder may be a pattern, which quotes would disable.
            folder = next(target for target in self.folders.values() if is_inside(new, target))
            line_so_far = found.string[found.string.rfind("\n", 0, found.start()) + 1 : found.start()]
            return _quoted(folder, _open_quote(line_so_far)) + new.removeprefix(folder)

        return self._path.sub(replace, text)

    def _resolve(self, path: str) -> str:
        if not os.path.isabs(path) or "\0" in path:
            return path
        plain = os.path.normpath(path)
        parent, name = os.path.split(plain)
        in_real_folder = os.path.join(self._real_folder(parent), name)
        real = os.path.realpath(in_real_folder) if os.path.islink(in_real_folder) else in_real_folder
        for spelling in dict.fromkeys((plain, in_real_folder, real)):
            for source, target in self.folders.items():
                if is_inside(spelling, source):
                    ending = "/" if path.endswith("/") else ""
                    return path if source == target else target + spelling.removeprefix(source) + ending
        return path


def _open_quote(code: str) -> str:
    """The quotation mark that is still open at the end of `code`, if any."""
    mark = ""
    for character in re.sub(r"\\.", "", code):
        if character == mark:
            mark = ""
        elif character in "'\"" and not mark:
            mark = character
    return mark


def _quoted(folder: str, open_quote: str) -> str:
    if open_quote == "'":
        return folder.replace("'", "'\\''")
    if open_quote == '"':
        return re.sub(r'["$`\\]', r"\\\g<0>", folder)
    return shlex.quote(folder)
