"""Adds a sandbox's objects and large files to the real repository. Each is hashed again on the way."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection
from typing import IO

from outrider.host.files import make_folders
from outrider.host.git.command import Git
from outrider.host.process import caller
from outrider.host.sandbox.git import plain_files, safe_copy
from outrider.host.sandbox.git.safe_copy import Copy
from outrider.host.sandbox.git.view import Repository

_MOST_UNPACKED = 100  # As for `git fetch`.
_LARGE_FILE = re.compile(r"lfs/objects/([0-9a-f]{2})/([0-9a-f]{2})/\1\2[0-9a-f]{60}")


def bring(repository: Repository, copy: Copy, real: Git) -> None:
    """Add them all, whether or not a ref leads to them. What is there already stays as it is."""
    packs = [path for path in copy.object_files if path.endswith(".pack")]
    loose = [
        path.removeprefix("objects/").replace("/", "") for path in copy.object_files if "/pack/" not in path
    ]
    for path in packs:
        with open(f"{copy.folder}/{path}", "rb") as pack:
            run_with(real, "index-pack", "--stdin", stdin=pack)
    if loose:
        with file_of(repository, lines(loose)) as names, file_of(repository, b"") as pack:
            packer = safe_copy.git_in(copy.folder, repository.top)
            run_with(packer, "pack-objects", "-q", "--window=0", "--stdout", stdin=names, stdout=pack)
            pack.seek(0)
            receiver = ("unpack-objects", "-q") if len(loose) < _MOST_UNPACKED else ("index-pack", "--stdin")
            run_with(real, *receiver, stdin=pack)
    if copy.object_files:
        for path in plain_files.link_all(repository.private, "lfs/objects", copy.folder, _LARGE_FILE):
            _bring_large_file(f"{copy.folder}/{path}", repository.lfs + path.removeprefix("lfs"))


def present(real: Git, ids: Collection[str]) -> set[str]:
    """Return those of `ids` that the repository has."""
    if not ids:
        return set()
    answers = real.run("cat-file", "--batch-check=%(objectname)", stdin=lines(ids)).decode().splitlines()
    return set(answers).intersection(ids)


def require_whole(real: Git, tips: Collection[str]) -> None:
    """Raise unless the repository has all that these lead to. A ref to less would break `git gc` and `git log`."""
    if tips:
        options = ("--objects", "--quiet", "--missing=allow-promisor", "--stdin", "--not", "--all")
        real.run("rev-list", *options, stdin=lines(tips))


def lines(words: Collection[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()


def file_of(repository: Repository, content: bytes) -> IO[bytes]:
    """Return a nameless file. Unlike a pipe, it gives a git all of its input even if we are killed meanwhile."""
    file = tempfile.TemporaryFile(dir=repository.folder)  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


def run_with(git: Git, *args: str, **streams: IO[bytes]) -> None:
    with git.started(*args, **streams) as child:
        _, said = child.communicate()
    git.checked(subprocess.CompletedProcess(args, child.returncode, b"", said))


def _bring_large_file(source: str, target: str) -> None:
    if os.path.exists(target):
        return
    with open(source, "rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != os.path.basename(target):
            return
    make_folders(os.path.dirname(target))
    shutil.copyfile(source, f"{target}.tmp")
    os.chmod(f"{target}.tmp", 0o666 & ~caller.current().umask)
    os.replace(f"{target}.tmp", target)
