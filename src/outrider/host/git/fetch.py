"""Reads a remote's branches without moving any ref of the user's. Everything here blocks."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from outrider.core.errors import RepositoryError
from outrider.host.git import stalled_commands
from outrider.host.git.command import Git
from outrider.host.paths import private_folder

FETCH_LIMIT_S = 300

_SCRATCH_COMMITS = 200  # Enough history to find where an agent's branch forked.
_OPTIONS = (
    *("--quiet", "--no-tags", "--no-write-fetch-head"),
    *("--no-auto-gc", "--no-recurse-submodules", "--refmap="),
)


class RemoteReader(NamedTuple):
    """A remote, and the repository at `top` that fetches from it."""

    top: str
    name: str = "origin"  # Or its address.
    options: tuple[str, ...] = ()

    @property
    def git(self) -> Git:
        return Git(self.top)

    def tip(self, branch: str, timeout_s: float) -> str | None:
        """Ask which commit a branch is at, without fetching it. Returns None if the remote does not tell."""
        ref = f"refs/heads/{branch}"
        listed = self.git.ask("ls-remote", "--heads", self.name, ref, timeout_s=timeout_s) or ""
        for line in listed.split("\n"):
            commit, _, name = line.partition("\t")
            if name == ref:
                return commit
        return None

    def fetch(self, branches: list[str], timeout_s: float = FETCH_LIMIT_S) -> list[str]:
        """Fetch these branches, of which one may be HEAD, and give the tip of each."""
        git = self.git
        folder = f"refs/outrider/fetch/{os.urandom(8).hex()}"
        refs = [f"{folder}/{number}" for number in range(len(branches))]
        sources = (branch if branch == "HEAD" else f"refs/heads/{branch}" for branch in branches)
        specs = [f"+{source}:{ref}" for source, ref in zip(sources, refs, strict=True)]
        try:
            done = git.attempt("fetch", *_OPTIONS, *self.options, self.name, *specs, timeout_s=timeout_s)
            git.checked(done)
            return git.run("rev-parse", *refs).decode().split()
        except RepositoryError as error:
            cause = f"The branch {branches[0]} cannot be fetched. {error.cause}"
            raise RepositoryError(cause, error.advice) from None
        finally:
            deletions = "".join(f"delete {ref}\n" for ref in refs)
            with stalled_commands.ignoring_cancellation():
                git.attempt("update-ref", "--stdin", stdin=deletions.encode())


@contextlib.contextmanager
def without_checkout(address: str, folder: str) -> Iterator[RemoteReader]:
    """Yield the remote at `address`, with an empty repository in `folder` that is deleted afterwards."""
    remote = RemoteReader(private_folder(folder), address, (f"--depth={_SCRATCH_COMMITS}",))
    try:
        remote.git.run("init", "--quiet", "--template=")
        yield remote
    finally:
        shutil.rmtree(folder, ignore_errors=True)
