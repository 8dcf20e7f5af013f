"""The clones in which agents and checks work. Each borrows the bare repository's objects, and has no remote."""

import os
import re
import shutil
from collections.abc import Mapping
from concurrent.futures import Executor, Future
from contextlib import suppress

from outrider.core.errors import OutriderError, RepositoryError
from outrider.host.git.command import NO_USER_SETTINGS, Git
from outrider.host.paths import Home
from outrider.pipeline.settings import PipelineSettings
from outrider.pipeline.trace.bare_repo import BareRepo
from outrider.pipeline.workspace import spare_files
from outrider.pipeline.workspace.cache import Cache, throw_away

_ONE_FOR_EACH_CORE = 0  # As git's `checkout.workers`.
# A file that instructs an agent or runs by itself, at any depth and in any letter case.
_AGENT_FILE = re.compile(
    rb'(?i)(?:^|/)"?(?:\.cursor(?:rules|ignore|indexingignore)?|\.outrider|\.claude|\.codex|\.agents|\.mcp\.json'
    rb'|\.envrc|AGENTS\.md|CLAUDE\.md)(?:/|"?$)'
)


class Clones:
    """Makes and removes a trace's clones.

    `settings` give the name under which an agent can commit, though its commits are not the ones published.
    """

    def __init__(self, home: Home, bare_repo: BareRepo, cache: Cache, settings: PipelineSettings) -> None:
        self._home = home
        self._bare_repo = bare_repo
        self._cache = cache
        self._settings = settings
        self._spare_on_its_way: Future[None] | None = None

    def for_an_agent(self, folder: str, commit: str, base: str, support: Mapping[str, bytes]) -> None:
        """Check `commit` out under one more commit, which is never published.

        That commit adds the `support` files, and puts the agent files of `base` in place of those of `commit`.
        """
        script = [
            b"commit refs/heads/work\ncommitter Outrider <> now\n",
            _data(b"Add the run's support files"),
            f"from {commit}\n".encode(),
        ]
        for mode, blob, path in self._bare_repo.differences(commit, base):
            if not _AGENT_FILE.search(path):
                continue
            is_in_base = int(mode) != 0
            script.append(b"M %b %b %b\n" % (mode, blob, path) if is_in_base else b"D %b\n" % path)
        for name, content in support.items():
            script.append(b"M 644 inline %b\n%b" % (name.encode(), _data(content)))
        self._make(folder, b"".join(script))

    def exactly(self, folder: str, commit: str) -> None:
        """Check `commit` out, and nothing else."""
        self._make(folder, _branch_at(commit))

    def order_spare(self, background: Executor, folder: str, commit: str) -> None:
        """Unless the cache has a spare, make one meanwhile for the next clone. `folder` is used for that."""

        def make() -> None:
            # After a failure, the next clone is simply made without a spare.
            with suppress(OSError, OutriderError):
                # One process leaves the other cores to the work that somebody waits for.
                self._make_fresh(folder, _branch_at(commit), workers=1)
                self._keep_as_spare(folder, [f"{folder}/.git"], is_new=True)
                self._remove(folder)

        is_on_its_way = self._spare_on_its_way is not None and not self._spare_on_its_way.done()
        if not is_on_its_way and not self._cache.has_spare():
            self._spare_on_its_way = background.submit(make)

    def differing(self, folder: str, commit: str) -> list[str]:
        """The tracked paths at which a clone's files may differ from `commit`."""
        listed = self._git_without_its_settings(folder).run("diff-index", "-z", "--name-only", commit)
        return os.fsdecode(listed).split("\0")[:-1]

    def recycle(self, folder: str) -> None:
        """Remove a clone, and keep its tracked files for the next."""
        if os.path.isfile(spare_files.index_of(folder)) and not os.path.islink(folder):
            git = self._git_without_its_settings(folder)
            with suppress(OSError, RepositoryError):
                self._keep_as_spare(folder, list(spare_files.unfit_paths(folder, git)), is_new=False)
        self._remove(folder)

    def _keep_as_spare(self, folder: str, unfit: list[str], *, is_new: bool) -> None:
        spare = _spare_of(folder)
        throw_away(self._home, spare, *unfit)
        spare_files.make_spare(folder, spare)
        self._cache.keep_spare(spare, is_new=is_new)

    def _remove(self, folder: str) -> None:
        notes = (spare_files.index_of(folder), spare_files.signatures_of(folder))
        throw_away(self._home, folder, _spare_of(folder), *notes)

    def _git_without_its_settings(self, folder: str) -> Git:
        """A git that sees a clone's files and nothing of its `.git`, whose settings an agent may have written."""
        locations = {
            "GIT_DIR": self._bare_repo.path,
            "GIT_WORK_TREE": folder,
            "GIT_INDEX_FILE": spare_files.index_of(folder),
        }
        return Git(folder, variables=NO_USER_SETTINGS | locations)

    def _make(self, folder: str, script: bytes) -> None:
        """Make a clone whose branch is what `script` tells `git fast-import`."""
        if self._spare_on_its_way and not self._cache.has_spare():
            self._spare_on_its_way.result()
        if not self._make_from_spare(folder, script):
            self._make_fresh(folder, script)

    def _make_fresh(self, folder: str, script: bytes, workers: int = _ONE_FOR_EACH_CORE) -> None:
        self._remove(folder)
        os.makedirs(folder)
        _check_out(self._init(folder, script, workers), folder)

    def _make_from_spare(self, folder: str, script: bytes) -> bool:
        """False if there is no spare, or if its files cannot be made the same as those of a fresh clone."""
        spare = _spare_of(folder)
        self._remove(folder)
        os.makedirs(os.path.dirname(folder), exist_ok=True)
        if not self._cache.take_spare(spare):
            return False
        try:
            spare_files.unpack_spare(spare, folder)
            git = self._init(folder, script, _ONE_FOR_EACH_CORE)
            # Git would not write a file again just because its line endings are now to be different.
            if git.run("diff-index", "--cached", "--name-only", "HEAD", "--", "*.gitattributes"):
                return False
            _check_out(git, folder)
        except (OSError, RepositoryError):
            return False
        return True

    def _init(self, folder: str, script: bytes, workers: int) -> Git:
        """Give the folder a new `.git` with the branch, and write none of its files. `workers` will write those."""
        git = Git(folder, variables=NO_USER_SETTINGS, settings=(f"checkout.workers={workers}",))
        git.run("init", "-q", "--template=", "-b", "work")
        with open(f"{folder}/.git/objects/info/alternates", "w") as file:
            file.write(f"{self._bare_repo.path}/objects\n")
        with open(f"{folder}/.git/config", "a") as file:
            file.write("[user]\n")
            file.write(f"\tname = {_quoted(self._settings.bot_name)}\n")
            file.write(f"\temail = {_quoted(self._settings.bot_email)}\n")
        with suppress(FileNotFoundError):
            shutil.copy(f"{self._bare_repo.path}/shallow", f"{folder}/.git")
        git.run("fast-import", "--quiet", "--date-format=now", stdin=script)
        return git


def _check_out(git: Git, folder: str) -> None:
    git.run("checkout", "-q", "--force")  # Unlike `reset --hard`, this looks at the files on all cores.
    spare_files.note_checkout(folder, git)


def _spare_of(folder: str) -> str:
    return f"{folder}.spare"


def _branch_at(commit: str) -> bytes:
    return f"reset refs/heads/work\nfrom {commit}\n".encode()


def _data(content: bytes) -> bytes:
    """Content as `git fast-import` reads it."""
    return b"data %d\n%b\n" % (len(content), content)


def _quoted(value: str) -> str:
    """A value as git's config file reads it."""
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
