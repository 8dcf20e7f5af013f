"""Finds the secrets that a search through a whole folder would print."""

from __future__ import annotations

import os
import re
import time
from collections import deque
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice

from outrider.core.errors import OutriderError, PastLimit
from outrider.guard.entry import disk
from outrider.guard.entry.secret_lines import SearchPattern, lines_of, text_of
from outrider.guard.shell.taint import seeks_secret

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# Which files a search reads, by what git knows of them.
ALL = "all"
UNIGNORED = "unignored"
TRACKED = "tracked"

# The nearest folders are looked at first. A pattern that asks for a secret is worth a longer look.
_FOLDERS = 200
_FOLDERS_FOR_A_SECRET = 2_000
_SETTLED_NS = 2_000_000_000
_MOST_FILES = 100
_MOST_ALTERNATIVES = 5_000  # More than one list of them can have within the limit on a path.
_TOOLS_FOLDERS = frozenset(
    (".git", "node_modules", "site-packages", "__pycache__", ".venv", "venv", "vendor", "target", ".next")
)
# The names worth opening. The rule `secret-files` has the last word, and a test keeps this in step with it.
_MAY_HOLD_SECRETS = re.compile(
    r"(?i)(?!.*(?:example|sample|template|\.(?:[jt]sx?|py|go|md|pub)$))"
    r"(?:\.env|id_|ssh_host_|credentials|secrets\.|client_secret|service.?account|kubeconfig|wallet\.dat"
    r"|\.(?:dev\.vars|netrc|pgpass|my\.cnf|pypirc|git-credentials|vault-token|htpasswd|s3cfg|boto|\w+_history)"
    r"|.*\.(?:env|tfstate|tfstate\.backup|pem|key|p8|ppk)$)"
)


class FolderSearch:
    """`include` and `exclude` are globs. Without `hidden`, names that begin with a dot are passed over."""

    def __init__(self, pattern: SearchPattern | None, reads: str = ALL, *, hidden: bool = True) -> None:
        self.pattern = pattern  # None if it is only known once the search runs.
        self.reads = reads
        self.hidden = hidden
        self.include: list[str] = []
        self.exclude: list[str] = []
        self.types: list[str] = []  # As ripgrep's -t names them.

    def choose(self, globs: list[str]) -> None:
        """Read only the files that fit, and none that fits a glob which begins with `!`."""
        self.include += (glob for glob in globs if not glob.startswith("!"))
        self.exclude += (glob[1:] for glob in globs if glob.startswith("!"))

    def leaks(self, folders: list[str]) -> list[str]:
        """Return the files under `folders` of which it would print a line that holds a secret."""
        files = islice(self._files(folders), _MOST_FILES)
        return [path for path in files if self._prints_secret(path) and self._reads(path)]

    def _files(self, tops: list[str]) -> Iterator[str]:
        is_after_secret = self.pattern is not None and seeks_secret(" ".join(self.pattern.texts))
        waiting = deque(tops)
        for _ in range(_FOLDERS_FOR_A_SECRET if is_after_secret else _FOLDERS):
            if not waiting:
                return
            folder = waiting.popleft()
            folders, files = _listing(folder)
            waiting += (f"{folder}/{name}" for name in folders if self._visits(folder, name))
            for name in files:
                if self.types and name.rpartition(".")[2].replace("yml", "yaml") not in self.types:
                    continue
                is_included = _fits(self.include, folder, name)
                # To ripgrep, a glob that names a hidden file is reason enough to read it.
                if (is_included or not self.include) and self._visits(folder, name, is_included):
                    yield f"{folder}/{name}"

    def _visits(self, folder: str, name: str, is_included: bool = False) -> bool:
        is_seen = self.hidden or is_included or not name.startswith(".")
        return is_seen and not _fits(self.exclude, folder, name)

    def _prints_secret(self, path: str) -> bool:
        text = text_of(path)
        # Of a binary file a search prints only the name.
        if not text or "\0" in text or self.pattern is None or self.pattern.surely_misses(text):
            return False
        lines = lines_of(text)
        printed = self.pattern.printed(lines)
        if printed is None:
            printed = lines
        return any(line.is_secret for line in printed)

    def _reads(self, path: str) -> bool:
        """Whether the search opens this file, given what git knows of it. When in doubt, it does."""
        folder, name = os.path.split(path)
        if self.reads == ALL or (self.reads == UNIGNORED and self.include):
            return True
        from outrider.guard.entry.agents_git import agents_git

        question = (
            ("check-ignore", "--no-index") if self.reads == UNIGNORED else ("ls-files", "--error-unmatch")
        )
        try:
            status = agents_git(folder).attempt(*question, "--", name, timeout_s=2).returncode
        except OutriderError:
            return True
        return status != 0 if self.reads == UNIGNORED else status != 1


def _fits(globs: list[str], folder: str, name: str) -> bool:
    """Whether any glob fits. One may name a file, a folder, or the end of a path."""
    for glob in globs:
        bare = glob.removeprefix("**/").removeprefix("./").removesuffix("/**").removesuffix("/*").strip("/")
        if fnmatchcase(name, bare) or ("/" in bare and fnmatchcase(f"{folder}/{name}", f"*/{bare}")):
            return True
    return False


def alternatives(glob: str) -> list[str]:
    """Return `*.{js,ts}` as `*.js` and `*.ts`. Raises PastLimit."""
    done: list[str] = []
    waiting = [glob]
    while waiting:
        if len(done) + len(waiting) > _MOST_ALTERNATIVES:
            raise PastLimit(f"A search's glob has more than {_MOST_ALTERNATIVES:,} alternatives.")
        glob = waiting.pop()
        if innermost := re.search(r"\{([^{}]*+)\}", glob):
            start = glob[: innermost.start()]
            end = glob[innermost.end() :]
            waiting += (start + choice + end for choice in reversed(innermost[1].split(",")))
        else:
            done.append(glob)
    return done


def _listing(folder: str) -> tuple[list[str], list[str]]:
    """Return the folders to look in, and the files worth opening."""
    try:
        folder = disk.locate(folder)
        changed_ns = os.stat(folder).st_mtime_ns
        # A folder that has just changed may change again within one tick of its clock.
        is_settled = time.time_ns() - changed_ns > _SETTLED_NS
        return _cached_listing(folder, changed_ns) if is_settled else _read_listing(folder)
    except (OSError, ValueError):
        return [], []


@lru_cache(maxsize=4096)
def _cached_listing(folder: str, changed_ns: int) -> tuple[list[str], list[str]]:
    return _read_listing(folder)


def _read_listing(folder: str) -> tuple[list[str], list[str]]:
    folders = []
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in _TOOLS_FOLDERS:
                    folders.append(entry.name)
            elif _MAY_HOLD_SECRETS.match(entry.name):
                files.append(entry.name)
    return sorted(folders), files
