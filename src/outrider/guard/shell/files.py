"""The files that a command's words name, and what the command itself has put in them."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase

from outrider.core import limits
from outrider.guard.entry.dangers import COPY, DELETE, OVERWRITE, UNLINK, Danger, Search
from outrider.guard.entry.paths import SCRATCH, SYSTEM, within
from outrider.guard.shell import taint
from outrider.guard.shell.find_arguments import Find

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.interpreter import Shell

STDIN = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
SOCKETS = ("/dev/tcp/", "/dev/udp/")
# A glob may mean these even if they are made only later in the command.
_TELLING = (".env", ".git", ".ssh", ".aws", ".cursor", ".outrider", "id_rsa", "credentials", "shadow")
_INSIDE = {".outrider": ["policy.toml"], ".cursor": ["hooks.json"], ".aws": ["credentials"]}
_GLOB_ENTRIES = 5_000
_HAND_ON = ("find", "xargs", "parallel")
_RUNS_SEARCHED = 200


class ShellFiles:
    """As one shell sees them. On another machine, only the system's own folders count."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._places = shell.places

    def path(self, word: str) -> str:
        return self._places.absolute(taint.shown(word), self._shell.cwd)

    def link(self, word: str, target: str) -> None:
        """Remember a symlink that the command makes."""
        path = os.path.normpath(self.path(word))
        self._shell.line.links[path] = self._places.absolute(taint.shown(target), os.path.dirname(path))

    def _followed(self, path: str, to_the_end: bool) -> str:
        self._shell.budget.spend(len(self._shell.line.links) // 8)
        for link, target in self._shell.line.links.items():
            if path.startswith(link + "/") or (to_the_end and path == link):
                return target + path[len(link) :]
        return path

    def zone(self, word: str) -> str:
        return self._places.zone(self._places.real(self.path(word)))

    def content(self, word: str) -> str:
        """What reading `word` would give, with no note made of it."""
        if word.startswith(SOCKETS):
            return taint.SOCKET
        if word == "/dev/null" or len(word) > limits.PATH_CHARS:
            return ""
        content = self._shell.line.written.get(os.path.normpath(self.path(word)), taint.FILE)
        self._shell.budget.spend(len(content) // 256)
        return content

    def read(self, word: str, *, deep: bool = False) -> str:
        """`deep` is for a program that takes a folder with all that is in it."""
        content = self.content(word)
        for path in self.paths(word):
            # A scratch file that this same command has dictated holds nothing that the agent does not know.
            if not taint.among(content) and not _is_glob(word) and self.zone(word) == SCRATCH:
                self._places.harmless_reads.add(len(self._places.reads))
            self._places.read(path)
            if deep and within(self._places.home, os.path.normpath(path)):
                self._places.read(self._places.home + "/.ssh")
            elif deep and os.path.normpath(path) == f"{self._places.home}/.local":
                self._places.read(f"{path}/state")  # Rescue copies lie there.
        return content

    def write(
        self, word: str, content: str = taint.OUTPUT, *, adds: bool = False, keeps: bool = False
    ) -> None:
        """`keeps` is for a write that leaves the file's content there, or whose danger the caller notes."""
        if not word or word == "-":
            return
        if not keeps:
            self.endanger(OVERWRITE, word)
        if word.startswith(SOCKETS) and taint.among(content, taint.SECRETS):
            self._places.effect("send-secret", word)
        self._shell.line.written[os.path.normpath(self.path(word))] = content
        for path in self.paths(word):
            if not self._shell.remote or (
                self._shell.remote == "host" and path.startswith(("/dev/", "/etc/"))
            ):
                self._places.write(path, adds=adds)
        text = content.removeprefix(taint.FILE)
        if text and not taint.among(text) and not self._shell.remote:
            self._places.entry.dictated[self._places.real(self.path(word))] = (text, text != content)

    def create(self, word: str) -> None:
        for path in self.paths(word) if not self._shell.remote else ():
            self._places.create(path)

    def delete(self, word: str, *, whole: bool = True, keeps: bool = False) -> None:
        """`keeps` is for a file that lives on elsewhere."""
        if not keeps:
            self.endanger(DELETE if whole else UNLINK, word)
        bare = word.replace(taint.UNSET, "")
        # With its variable empty, `$DIR/*` is the whole disk.
        if (
            word.startswith(taint.UNSET)
            and bare.startswith("/")
            and bare.strip("/") in ("", "*", "home", *SYSTEM)
        ):
            word = bare
        for path in self.paths(word, to_the_end=False):
            if not self._shell.remote or self._is_remote_data(os.path.normpath(path)):
                self._places.delete(path, whole=whole)

    def endanger(self, kind: str, word: str, other: str = "") -> None:
        """Note how the command may destroy what `word` names."""
        if self._shell.remote or not 0 < len(word) <= limits.PATH_CHARS:
            return
        path = self._followed(self.path(word), to_the_end=kind == OVERWRITE)
        folder, name = os.path.split(path)
        # A link is itself deleted or replaced, unless it is written through or named as a folder.
        follows = kind == OVERWRITE or name in ("", ".", "..") or (kind == COPY and os.path.isfile(path))
        real = self._places.real(path) if follows else os.path.join(self._places.real(folder), name)
        other = other and self._places.real(self.path(other))
        self._places.endanger(Danger(kind, real, other, search=self._search_behind(word)))

    def _search_behind(self, word: str) -> Search | None:
        """The latest `find`, if `word` stands for what it found."""
        line = self._shell.line
        # `docs/*` may as well be a glob that was typed.
        is_handed_on = word.endswith("/*") and any(each.program in _HAND_ON for each in line.running)
        if not (is_handed_on or taint.OUTPUT in word) or len(line.runs) > _RUNS_SEARCHED:
            return None
        run = next((run for run in reversed(line.runs) if run.program == "find"), None)
        if run is None:
            return None
        self._shell.budget.spend(len(run.args))
        find = Find(run.args)
        for start in find.starts:
            if word.startswith(f"{start}/") and word in find.stand_ins(start):
                expression = [taint.shown(arg) for arg in (*find.options, *find.expression)]
                return Search(run.shell.cwd, start, self._places.real(run.files.path(start)), expression)
        return None

    def _is_remote_data(self, path: str) -> bool:
        parts = path.removesuffix("/*").split("/")[1:]
        if self._shell.remote == "host":
            is_backup = "backup" in path.lower() and not path.startswith("/tmp/")
            return len(parts) <= 3 or path.startswith("/var/lib/") or is_backup
        databases = ("/var/lib/postgres", "/var/lib/mysql", "/var/lib/mongo", "/var/lib/redis", "/data/db")
        return parts in ([], [""], ["data"]) or path.startswith(databases)

    def paths(self, word: str, *, to_the_end: bool = True) -> list[str]:
        """The word as a path, and each path that it fits as a glob."""
        if not word or (len(word) > 255 and "\n" in word):
            return []
        path = self._followed(self.path(word), to_the_end)
        self._shell.budget.spend(1 + path.count("/") // 2)
        return [path, *self._matches(path)] if _is_glob(word) else [path]

    def _matches(self, path: str) -> list[str]:
        found = [""]
        for part in path.split("/")[1:]:
            if not _is_glob(part):
                found = [f"{folder}/{part}" for folder in found]
                continue
            telling = [name for name in _TELLING if part[0] == name[0]]
            found = [
                f"{folder}/{name}"
                for folder in found
                for name in (*self._listing(folder), *telling, *_INSIDE.get(os.path.basename(folder), ()))
                if fnmatchcase(name, part.replace("[^", "[!")) and (name[0] != "." or part[0] == ".")
            ][:_GLOB_ENTRIES]
        return found

    def _listing(self, folder: str) -> list[str]:
        line = self._shell.line
        if self._shell.remote or line.listed > _GLOB_ENTRIES:
            return []
        try:
            names = sorted(os.listdir(folder or "/"))[:_GLOB_ENTRIES]
        except (OSError, UnicodeEncodeError):
            names = []
        line.listed += 1 + len(names)
        return names


def _is_glob(word: str) -> bool:
    return "*" in word or "?" in word or "[" in word
