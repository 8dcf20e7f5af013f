"""A trace's bare repository. No agent has it, so it alone fetches, commits and pushes.

An agent gets a clone that borrows its objects. The work comes back as a patch, so we never run git again
with settings or hooks that an agent could have written.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime

from outrider.core.errors import RepositoryError, Unpublishable
from outrider.core.wording import one_line
from outrider.host.git.command import NO_USER_SETTINGS, Git, readable
from outrider.pipeline.settings import PipelineSettings
from outrider.pipeline.workspace.cache import Cache

_REFS = "refs/pipeline"
_PLAIN_DIFF = ("--no-color", "--no-ext-diff", "--no-textconv")


class BareRepo:
    def __init__(self, path: str) -> None:
        self.path = path
        self._git = Git(path, variables=NO_USER_SETTINGS, settings=("gc.auto=0", "maintenance.auto=false"))
        ready = os.path.join(path, "ready")
        if not os.path.exists(ready):
            shutil.rmtree(path, ignore_errors=True)
            os.makedirs(path)
            self._git.run("init", "-q", "--bare", "--template=")
            os.mkdir(ready)

    def take(self, checkout: str, ref: str) -> str | None:
        """Copy one ref's history from a local checkout, and give its commit if there is one."""
        fetch = ("fetch", "-q", "--no-tags", "--update-shallow", "--", checkout, f"+{ref}:refs/local")
        return None if self._git.ask(*fetch) is None else self._git.ask("rev-parse", "refs/local")

    def borrow(self, cache: Cache) -> bool:
        """Start from the objects that an earlier trace fetched, if the cache has them."""
        tip = cache.lend_objects(os.path.join(self.path, "objects"))
        return bool(tip) and self._git.ask("update-ref", "refs/cached", str(tip)) is not None

    def lend(self, cache: Cache, tip: str) -> None:
        """Leave the objects in the cache for later traces. Call this while they are only what was fetched."""
        if not os.path.exists(os.path.join(self.path, "shallow")):
            cache.keep_objects(os.path.join(self.path, "objects"), tip)

    def keep(self, **objects: str) -> None:
        """Name what a hand-over must carry."""
        updates = "".join(f"update {_REFS}/{name} {oid}\n" for name, oid in objects.items())
        self._git.run("update-ref", "--stdin", stdin=updates.encode())

    def paths(self, commit: str, *below: str) -> list[str]:
        return readable(self._git.run("ls-tree", "-r", "-z", "--name-only", commit, *below)).split("\0")[:-1]

    def differences(self, old: str, new: str) -> list[tuple[bytes, bytes, bytes]]:
        """The mode and object in `new`, and the quoted path, of each file that differs. Deletions come first."""
        raw = self._git.run("diff-tree", "-r", "--no-renames", old, new)
        return sorted(re.findall(rb"(?m)^:\d+ (\d+) \w+ (\w+) \w+\t(.*)", raw))

    def history(self, commit: str, most: int) -> list[str]:
        return self._git.run("rev-list", f"-{most}", commit, "--").decode().split()

    def read(self, commit: str, path: str) -> bytes | None:
        """A file's content in a commit, or None if it has no such file."""
        if "\0" in path:
            return None
        done = self._git.attempt("cat-file", "blob", f"{commit}:{path}")
        return None if done.returncode else done.stdout

    def store(self, data: bytes) -> str:
        """Keep a file for this machine and any hand-over, and give the name of its blob."""
        blob = self._git.run("hash-object", "-w", "--stdin", stdin=data).decode().strip()
        self.keep(**{blob: blob})
        return blob

    def blob(self, name: str) -> bytes:
        return self._git.run("cat-file", "blob", name)

    def messages(self, commit: str, most: int) -> list[str]:
        """The messages of the newest commits up to this one, less merges."""
        log = self._git.run("log", "-z", "--no-merges", f"-{most}", "--format=%B", commit, "--")
        return [message.strip() for message in readable(log).split("\0")[:-1]]

    def is_same_change(self, one: str, other: str) -> bool:
        """Whether two commits have the same parents and the same files."""
        shown = self._git.run("show", "-s", "--format=%T %P", one, other).splitlines()
        return len(set(shown)) == 1

    def diff(self, *revisions: str) -> str:
        return readable(self._git.run("diff", *_PLAIN_DIFF, *revisions, "--"))

    def patch(self, revisions: str) -> bytes:
        return self._git.run("diff", *_PLAIN_DIFF, "--binary", revisions, "--")

    def changed(self, *revisions: str) -> list[str]:
        names = self._git.run("diff", "--name-only", "--no-renames", "-z", *revisions, "--")
        return readable(names).split("\0")[:-1]

    def tree_after(self, commit: str, patch: bytes, without: Iterable[str] = ()) -> str:
        """The commit's tree with `patch` applied, less its parts for the paths `without`."""
        with self._own_index() as git:
            git.run("read-tree", commit)
            options = ("--cached", "--whitespace=nowarn", *(f"--exclude={path}" for path in without))
            done = git.attempt("apply", *options, stdin=patch) if patch else None
            if done and done.returncode:
                said = one_line(readable(done.stderr), 500)
                raise Unpublishable(
                    f"The change does not fit the pinned commit: {said}", "Take that part back."
                )
            return git.run("write-tree").decode().strip()

    def tree_with(self, commit: str, path: str, data: bytes) -> str:
        """The commit's tree, with other content in one of its files."""
        mode = self._git.run("ls-tree", commit, "--", path).split()[0].decode()
        blob = self._git.run("hash-object", "-w", "--stdin", stdin=data).decode().strip()
        with self._own_index() as git:
            git.run("read-tree", commit)
            git.run("update-index", "--cacheinfo", f"{mode},{blob},{path}")
            return git.run("write-tree").decode().strip()

    def commit(self, tree: str, parent: str, message: str, settings: PipelineSettings, when: datetime) -> str:
        """The same arguments give the same commit, on any machine, so a repeated push adds nothing."""
        identity = {
            "NAME": settings.bot_name,
            "EMAIL": settings.bot_email,
            "DATE": f"{when.timestamp():.0f} +0000",
        }
        variables = {
            f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in identity.items()
        }
        git = Git(self.path, variables=NO_USER_SETTINGS | variables)
        message = message.replace("\0", "")
        text = f"{message.strip()}\n".encode()
        return git.run("commit-tree", "-p", parent, tree, stdin=text).decode().strip()

    def export(self, commit: str, folder: str, *below: str) -> None:
        """Write the commit's files that are below these paths into `folder`."""
        os.makedirs(folder, exist_ok=True)
        if entries := self._git.run("ls-tree", "-r", "-z", commit, *below):
            self._write(entries, folder)

    def overwrite(self, commit: str, folder: str, paths: list[str]) -> None:
        """Make these paths in `folder` as the commit has them: one that it lacks becomes an empty file."""
        empty = self._git.run("hash-object", "-w", "--stdin").strip()
        entries = b"".join(b"100644 %b\t%b\0" % (empty, os.fsencode(path)) for path in paths)
        self._write(entries + self._git.run("ls-tree", "-r", "-z", commit, "--", *paths), folder)

    def _write(self, entries: bytes, folder: str) -> None:
        with self._own_index(GIT_WORK_TREE=folder) as git:
            git.run("update-index", "-z", "--index-info", stdin=entries)
            git.run("checkout-index", "--all", "--force")

    def pack(self, bundle: str) -> None:
        self._git.run("bundle", "create", "-q", bundle, f"--glob={_REFS}")

    def unpack(self, bundle: str) -> None:
        if not os.path.isfile(bundle):
            raise RepositoryError(f"There is no {bundle}.", "Give the whole folder that --hand-over wrote.")
        self._git.run("fetch", "-q", "--no-tags", "--", bundle, f"+{_REFS}/*:{_REFS}/*")

    @contextmanager
    def _own_index(self, **variables: str) -> Iterator[Git]:
        with tempfile.TemporaryDirectory(dir=self.path) as scratch:
            variables |= {"GIT_DIR": self.path, "GIT_INDEX_FILE": f"{scratch}/index"}
            yield Git(variables.get("GIT_WORK_TREE", self.path), variables=NO_USER_SETTINGS | variables)
