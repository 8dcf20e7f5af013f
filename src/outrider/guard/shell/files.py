"""Turns the words that name files into paths, and notes in the entry what a command does to them."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase

from outrider.core import limits
from outrider.guard.entry import disk
from outrider.guard.entry.dangers import COPY, DELETE, OVERWRITE, UNLINK, Danger, FindCommand
from outrider.guard.entry.paths import SCRATCH, SYSTEM, within
from outrider.guard.shell import taint
from outrider.guard.shell.budget import CHARS_PER_STEP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.interpreter import Shell

STDIN = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
SOCKETS = ("/dev/tcp/", "/dev/udp/")
# A glob may match these even if they are made only later in the command.
_SENSITIVE_NAMES = (".env", ".git", ".ssh", ".aws", ".cursor", ".outrider", "id_rsa", "credentials", "shadow")
_SENSITIVE_NAMES_IN = {".outrider": ["policy.toml"], ".cursor": ["hooks.json"], ".aws": ["credentials"]}
_MOST_GLOB_NAMES = 5_000
_FILE_NAME_CHARS = 255
# These programs pass what `find` has found to another program.
_PASS_ON_PATHS = ("find", "xargs", "parallel")
_MOST_INVOCATIONS_SEARCHED = 200
_DATABASE_FOLDERS = ("/var/lib/postgres", "/var/lib/mysql", "/var/lib/mongo", "/var/lib/redis", "/data/db")
# On another host, a path with no more parts than `/srv/app/data` is taken to hold much.
_TOP_FOLDER_DEPTH = 3


class ShellFiles:
    """The files as one shell sees them. On another machine, only the system's own folders count."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._shared = shell.shared
        self._call_paths = shell.call_paths

    def path(self, word: str) -> str:
        """Return the absolute path that the word names."""
        return self._call_paths.absolute(taint.shown(word), self._shell.cwd)

    def normal_path(self, word: str) -> str:
        """Return the absolute path, without `.` and `..`."""
        return os.path.normpath(self.path(word))

    def real_path(self, word: str) -> str:
        """Return the absolute path, with the links that are on disk resolved."""
        return self._call_paths.real(self.path(word))

    def zone(self, word: str) -> str:
        """Return where the file lies: in the workspace, in a scratch folder, outside, and so on."""
        return self._call_paths.zone(self.real_path(word))

    def paths(self, word: str, *, follows_last_link: bool = True) -> list[str]:
        """Return the word as a path and, if it is a glob, each path that it matches."""
        is_prose = len(word) > _FILE_NAME_CHARS and "\n" in word
        if not word or is_prose:
            return []
        path = self._resolve_new_link(self.path(word), follows_last_link)
        self._shell.budget.spend(1 + path.count("/") // 2)
        return [path, *self._expand_glob(path)] if is_glob(word) else [path]

    def link(self, word: str, target: str) -> None:
        """Remember a link that the command makes."""
        path = self.normal_path(word)
        self._shared.links[path] = self._call_paths.absolute(taint.shown(target), os.path.dirname(path))

    def content(self, word: str) -> str:
        """Return what reading the file would give, without noting a read."""
        if word.startswith(SOCKETS):
            return taint.SOCKET
        if word == "/dev/null" or len(word) > limits.PATH_CHARS:
            return ""
        content = self._shared.written.get(self.normal_path(word), taint.FILE)
        self._shell.budget.spend(len(content) // CHARS_PER_STEP)
        return content

    def read(self, word: str, *, deep: bool = False) -> str:
        """Note a read, and return the content. `deep` is for a program that takes all that a folder holds."""
        content = self.content(word)
        for path in self.paths(word):
            # A scratch file that this same command has dictated holds nothing that the agent does not know.
            if not taint.marks_in(content) and not is_glob(word) and self.zone(word) == SCRATCH:
                self._call_paths.harmless_reads.add(len(self._call_paths.reads))
            self._call_paths.read(path)
            if deep:
                self._read_secret_folders_under(path)
        return content

    def _read_secret_folders_under(self, path: str) -> None:
        home = self._call_paths.home
        folder = os.path.normpath(path)
        if within(home, folder):
            self._call_paths.read(f"{home}/.ssh")
        elif folder == f"{home}/.local":
            self._call_paths.read(f"{path}/state")  # Rescue copies lie there.

    def write(
        self, word: str, content: str = taint.OUTPUT, *, adds: bool = False, loses_nothing: bool = False
    ) -> None:
        """Note a write, and remember the content for the rest of the command.

        `adds` says that the write is not meant to replace a file. With `loses_nothing`, no rescue copy is asked
        for: the old content stays, or the caller notes the danger itself.
        """
        if not word or word == "-":
            return
        if not loses_nothing:
            self.endanger(OVERWRITE, word)
        if word.startswith(SOCKETS) and taint.marks_in(content, taint.SECRETS):
            self._call_paths.effect("send-secret", word)
        self._shared.written[self.normal_path(word)] = content
        remote = self._shell.remote
        for path in self.paths(word):
            if not remote or (remote == "host" and path.startswith(("/dev/", "/etc/"))):
                self._call_paths.write(path, adds=adds)
        text = content.removeprefix(taint.FILE)
        if text and not taint.marks_in(text) and not remote:
            is_appended = text != content
            self._call_paths.entry.dictated[self.real_path(word)] = (text, is_appended)

    def create(self, word: str) -> None:
        """Note that an empty file or folder is made."""
        if not self._shell.remote:
            for path in self.paths(word):
                self._call_paths.create(path)

    def delete(self, word: str, *, whole: bool = True, loses_nothing: bool = False) -> None:
        """Note a deletion. `whole` includes folders, and `loses_nothing` is for a file that lives on elsewhere."""
        if not loses_nothing:
            self.endanger(DELETE if whole else UNLINK, word)
        for path in self.paths(_worst_reading(word), follows_last_link=False):
            if not self._shell.remote or self._is_remote_data(os.path.normpath(path)):
                self._call_paths.delete(path, whole=whole)

    def endanger(self, kind: str, word: str, other: str = "") -> None:
        """Note how the command may destroy what the word names, so that a rescue copy is made first."""
        if self._shell.remote or not 0 < len(word) <= limits.PATH_CHARS:
            return
        path = self._resolve_new_link(self.path(word), follows_last_link=kind == OVERWRITE)
        folder, name = os.path.split(path)
        # A link is itself deleted or replaced, unless it is written through or named as a folder.
        is_written_through = kind == OVERWRITE or (kind == COPY and disk.isfile(path))
        if is_written_through or name in ("", ".", ".."):
            real_path = self._call_paths.real(path)
        else:
            real_path = os.path.join(self._call_paths.real(folder), name)
        other_path = self.real_path(other) if other else ""
        self._call_paths.endanger(Danger(kind, real_path, other_path, search=self._search_behind(word)))

    def _resolve_new_link(self, path: str, follows_last_link: bool) -> str:
        """Return where the path leads, if it goes through a link that this command has made."""
        self._shell.budget.spend(len(self._shared.links) // 8)
        for link, target in self._shared.links.items():
            if path.startswith(link + "/") or (follows_last_link and path == link):
                return target + path[len(link) :]
        return path

    def _search_behind(self, word: str) -> FindCommand | None:
        """Return the latest `find`, if the word stands for what it found."""
        shared = self._shared
        # `docs/*` may as well be a glob that was typed.
        is_passed_on = word.endswith("/*") and any(
            command.program in _PASS_ON_PATHS for command in shared.running
        )
        if not (is_passed_on or taint.OUTPUT in word) or len(shared.invocations) > _MOST_INVOCATIONS_SEARCHED:
            return None
        finds = [invocation for invocation in shared.invocations if invocation.program == "find"]
        if not finds:
            return None
        from outrider.guard.shell.arguments.find import Find

        latest = finds[-1]
        self._shell.budget.spend(len(latest.args))
        find = Find(latest.args)
        for start in find.starts:
            if word.startswith(f"{start}/") and word in find.placeholder_paths(start):
                expression = [taint.shown(arg) for arg in (*find.options, *find.expression)]
                return FindCommand(latest.shell.cwd, start, latest.files.real_path(start), expression)
        return None

    def _is_remote_data(self, path: str) -> bool:
        """Whether deleting the path on another host, or in a container, is likely to lose data."""
        parts = path.removesuffix("/*").split("/")[1:]
        if self._shell.remote == "host":
            is_backup = "backup" in path.lower() and not path.startswith("/tmp/")
            return len(parts) <= _TOP_FOLDER_DEPTH or path.startswith("/var/lib/") or is_backup
        return parts in ([], [""], ["data"]) or path.startswith(_DATABASE_FOLDERS)

    def _expand_glob(self, path: str) -> list[str]:
        found = [""]
        for part in path.split("/")[1:]:
            if not is_glob(part):
                found = [f"{folder}/{part}" for folder in found]
                continue
            matches = []
            for folder in found:
                matches += [f"{folder}/{name}" for name in self._matching_names(folder, part)]
            found = matches[:_MOST_GLOB_NAMES]
        return found

    def _matching_names(self, folder: str, glob: str) -> list[str]:
        """Return the names in the folder that match, and the sensitive names that would match if they were there."""
        names = self._list_folder(folder)
        names += [name for name in _SENSITIVE_NAMES if name[0] == glob[0]]
        names += _SENSITIVE_NAMES_IN.get(os.path.basename(folder), ())
        if not glob.startswith("."):
            names = [name for name in names if not name.startswith(".")]
        pattern = glob.replace("[^", "[!")
        return [name for name in names if fnmatchcase(name, pattern)]

    def _list_folder(self, folder: str) -> list[str]:
        if self._shell.remote or self._shared.names_listed > _MOST_GLOB_NAMES:
            return []
        try:
            names = sorted(disk.listdir(folder or "/"))[:_MOST_GLOB_NAMES]
        except (OSError, UnicodeEncodeError):
            names = []
        self._shared.names_listed += 1 + len(names)
        return names


def is_glob(word: str) -> bool:
    return "*" in word or "?" in word or "[" in word


def _worst_reading(word: str) -> str:
    """Return the word with its unknown variables empty, if it then names a system folder, as `$DIR/*` does."""
    if not word.startswith(taint.UNSET):
        return word
    emptied = word.replace(taint.UNSET, "")
    is_system_folder = emptied.startswith("/") and emptied.strip("/") in ("", "*", "home", *SYSTEM)
    return emptied if is_system_folder else word
