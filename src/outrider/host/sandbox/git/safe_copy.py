"""A git folder of ours with the data of one that a sandbox could write, so that git outside can be asked about it.

It takes HEAD, the refs, the index and the objects. It takes nothing that git obeys: no settings, hooks,
alternates or links.
"""

import os
import re
from typing import NamedTuple

from outrider.host.files import read_if_there, remove
from outrider.host.git.command import NO_USER_SETTINGS, Git
from outrider.host.sandbox.git import plain_files, refs
from outrider.host.sandbox.git.private_folder import SHARED_INDEX
from outrider.host.sandbox.git.view import Repository

_OBJECT_FILE = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/[\w-]+\.(pack|idx))")
_TAKEN_FROM_START = ("config", "shallow", "info/attributes", "info/exclude", "info/sparse-checkout")


class Copy(NamedTuple):
    folder: str
    head: str  # The text of HEAD. It is empty if that was destroyed.
    refs: dict[str, str]
    object_files: list[str]


def of_private(repository: Repository) -> Copy:
    """Bring the copy of a private folder up to date. Its settings are the user's."""
    folder = repository.copy
    if not os.path.exists(f"{folder}/HEAD"):
        for name in _TAKEN_FROM_START:
            if content := read_if_there(f"{repository.start}/{name}"):
                _replace(f"{folder}/{name}", content)
        _replace(f"{folder}/objects/info/alternates", os.fsencode(f"{repository.common}/objects\n"))
        if os.path.isdir(f"{repository.start}/git-crypt") and not os.path.lexists(f"{folder}/git-crypt"):
            os.symlink(f"{repository.start}/git-crypt", f"{folder}/git-crypt")
    return update(repository.private, folder)


def update(source: str, folder: str) -> Copy:
    head = refs.value_in(plain_files.read(source, "HEAD"))
    loose = refs.loose_in(source)
    values = refs.combined(refs.packed_in(source), loose)
    _copy_index(source, folder)
    object_files = plain_files.link_all(source, "objects", folder, _OBJECT_FILE)
    for name in ("refs", "objects"):
        os.makedirs(f"{folder}/{name}", exist_ok=True)
    _replace(f"{folder}/packed-refs", refs.pack(values))
    _replace(f"{folder}/HEAD", os.fsencode(f"{head or 'ref: refs/heads/none'}\n"))
    return Copy(folder, head, values, object_files)


def git_in(copy: str, top: str, **variables: str) -> Git:
    """Return a git that has the copy's data and the files in `top`."""
    location = {"GIT_DIR": copy, "GIT_WORK_TREE": top, "GIT_NO_REPLACE_OBJECTS": "1"}
    return Git(top, variables=NO_USER_SETTINGS | location | variables)


def _copy_index(source: str, folder: str) -> None:
    for name in plain_files.names_in(source):
        if name.startswith(SHARED_INDEX) and not os.path.exists(f"{folder}/{name}"):
            _replace(f"{folder}/{name}", plain_files.read(source, name) or b"")
    signature = plain_files.signature(f"{source}/index")
    content = plain_files.read(source, "index")
    if content is None or not signature:
        remove(f"{folder}/index")
    else:
        # Git reads again the files that are as new as the index.
        _replace(f"{folder}/index", content, signature[plain_files.MODIFIED])


def _replace(path: str, content: bytes, modified_ns: int | None = None) -> None:
    """A git that is reading the copy sees the old file or the new."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    with open(temporary, "wb") as file:
        file.write(content)
    if modified_ns is not None:
        os.utime(temporary, ns=(modified_ns, modified_ns))
    os.replace(temporary, path)
