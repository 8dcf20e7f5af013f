"""The clones in which agents and checks work. Each borrows the vault's objects, and has no remote.

A clone that is done with gives its tracked files to the next. We keep our own copy of its index, by which git
knows which of those are still as it wrote them.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress

from outrider.core.errors import RepositoryError
from outrider.host.git import NO_USER_SETTINGS, Git
from outrider.host.paths import Home
from outrider.pipeline.settings import Settings
from outrider.pipeline.trace.bare_repo import BareRepo
from outrider.pipeline.workspace.cache import Cache, throw_away

# What instructs an agent or runs by itself, at any depth and in any letter case.
_AGENT_FILE = re.compile(
    rb'(?i)(?:^|/)"?(?:\.cursor(?:rules|ignore|indexingignore)?|\.outrider|\.claude|\.codex|\.agents|\.mcp\.json'
    rb'|\.envrc|AGENTS\.md|CLAUDE\.md)(?:/|"?$)'
)


class Clones:
    """`bot` gives the name under which an agent can commit, though its commits are not the ones published."""

    def __init__(self, home: Home, bare_repo: BareRepo, cache: Cache, bot: Settings) -> None:
        self._home, self._bare_repo, self._cache, self._bot = home, bare_repo, cache, bot

    def for_an_agent(self, folder: str, commit: str, base: str, support: Mapping[str, bytes]) -> None:
        """Check `commit` out under one more commit, which is never published.

        That one holds the `support` files, and `base`'s agent files in place of `commit`'s.
        """
        script = [
            b"commit refs/heads/work\ncommitter Outrider <> now\n",
            _data(b"Add the run's support files"),
        ]
        script.append(f"from {commit}\n".encode())
        for mode, blob, path in self._bare_repo.differences(commit, base):
            if _AGENT_FILE.search(path):
                script.append(b"M %b %b %b\n" % (mode, blob, path) if int(mode) else b"D %b\n" % path)
        script += (b"M 644 inline %b\n%b" % (path.encode(), _data(data)) for path, data in support.items())
        self._make(folder, b"".join(script))

    def exactly(self, folder: str, commit: str) -> None:
        """Check `commit` out, and nothing else."""
        self._make(folder, f"reset refs/heads/work\nfrom {commit}\n".encode())

    def differing(self, folder: str, commit: str) -> list[str]:
        """The tracked paths at which a clone's files may differ from `commit`."""
        return os.fsdecode(self._looking_at(folder).run("diff-index", "-z", "--name-only", commit)).split(
            "\0"
        )[:-1]

    def recycle(self, folder: str) -> None:
        """Remove a clone, and keep its tracked files for the next."""
        index, spare = _index_of(folder), f"{folder}.spare"
        if os.path.isfile(index) and not os.path.islink(folder):
            with suppress(OSError, RepositoryError):
                tracked = os.fsdecode(self._looking_at(folder).run("ls-files", "-z")).split("\0")
                # The support files may be pictures from a private ticket.
                kept = {name for name in tracked if not name.startswith(".cursor/")}
                throw_away(self._home, spare, *_all_but(folder, kept))
                os.mkdir(spare)
                os.rename(index, f"{spare}/index")
                os.rename(folder, f"{spare}/files")
                self._cache.keep_spare(spare)
        throw_away(self._home, folder, spare, index)

    def _looking_at(self, folder: str) -> Git:
        """Sees a clone's files, and nothing of its `.git`, whose settings an agent may have written."""
        places = {
            "GIT_DIR": self._bare_repo.path,
            "GIT_WORK_TREE": folder,
            "GIT_INDEX_FILE": _index_of(folder),
        }
        return Git(folder, variables=NO_USER_SETTINGS | places)

    def _make(self, folder: str, script: bytes) -> None:
        spare = f"{folder}.spare"
        throw_away(self._home, folder, spare, _index_of(folder))
        os.makedirs(os.path.dirname(folder), exist_ok=True)
        if self._cache.take_spare(spare) and self._reused(spare, folder, script):
            return
        throw_away(self._home, folder, spare)
        os.mkdir(folder)
        self._check_out(self._init(folder, script), folder)

    def _reused(self, spare: str, folder: str, script: bytes) -> bool:
        """False if the spare's files cannot be made the same as those of a fresh clone."""
        try:
            os.rename(f"{spare}/files", folder)
            git = self._init(folder, script)
            os.rename(f"{spare}/index", f"{folder}/.git/index")
            os.rmdir(spare)
            attributes = _attributes(git)
            self._check_out(git, folder)
            # Git does not write a file again because its line endings are now to be different.
            return attributes == _attributes(git)
        except (OSError, RepositoryError):
            return False

    def _init(self, folder: str, script: bytes) -> Git:
        git = Git(folder, variables=NO_USER_SETTINGS, settings=("checkout.workers=0",))
        git.run("init", "-q", "--template=", "-b", "work")
        with open(f"{folder}/.git/objects/info/alternates", "w") as file:
            file.write(f"{self._bare_repo.path}/objects\n")
        name, email = (
            re.sub(r'["\\]', r"\\\g<0>", text) for text in (self._bot.bot_name, self._bot.bot_email)
        )
        with open(f"{folder}/.git/config", "a") as file:
            file.write(f'[user]\n\tname = "{name}"\n\temail = "{email}"\n')
        with suppress(FileNotFoundError):
            shutil.copy(f"{self._bare_repo.path}/shallow", f"{folder}/.git")
        git.run("fast-import", "--quiet", "--date-format=now", stdin=script)
        return git

    def _check_out(self, git: Git, folder: str) -> None:
        git.run("reset", "-q", "--hard")
        shutil.copy2(f"{folder}/.git/index", _index_of(folder))


def _index_of(folder: str) -> str:
    return f"{folder}.index"


def _attributes(git: Git) -> bytes:
    return git.run("ls-files", "--stage", "--", "*.gitattributes")


def _all_but(top: str, files: set[str]) -> Iterator[str]:
    """All that is in `top` beside these files and their folders. `git clean` would miss a pipe or a nested `.git`."""
    folders = set()
    for folder in {name.rpartition("/")[0] for name in files}:
        while folder:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    waiting = [""]
    for prefix in waiting:
        with os.scandir(f"{top}/{prefix}") as entries:
            for entry in entries:
                name = prefix + entry.name
                if name in folders and entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{name}/")
                elif name not in files or not (entry.is_file(follow_symlinks=False) or entry.is_symlink()):
                    yield entry.path


def _data(data: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(data), data)
