"""Making the symbolic links in a workspace lead to its own files."""

import os
from collections.abc import Iterator

from outrider.host.git.command import Git
from outrider.host.workspace.redirect.path_map import Redirects, is_inside

ANY_DEPTH = -1


def walk(folder: str, depth: int = ANY_DEPTH) -> Iterator[os.DirEntry[str]]:
    """The files and links below `folder`, at most `depth` levels down if that is given."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            yield entry
        elif depth != 1:
            yield from walk(entry.path, depth - 1)


def redirect(link: str, source: str, target: str, redirects: Redirects) -> None:
    """Redirect a link in `target`, which is a copy of the folder `source`."""
    text = os.readlink(link)
    leads_to = os.path.normpath(os.path.join(os.path.dirname(link), text))
    if is_inside(leads_to, target):
        return
    original = source + link.removeprefix(target)
    wanted = redirects.path(os.path.normpath(os.path.join(os.path.dirname(original), text)))
    if wanted != leads_to:
        _replace(link, wanted)


def redirect_all(source: str, target: str, redirects: Redirects) -> None:
    for entry in walk(target):
        if entry.is_symlink():
            redirect(entry.path, source, target, redirects)


def redirect_project(origin: str, top: str, names: list[str], redirects: Redirects) -> None:
    """Redirect those of the links `names`, in the checkout `top`, that lead into the user's checkout.

    Git is told to overlook them, so that no commit takes a path of the workspace.
    """
    for name in names:
        link = os.path.join(top, name)
        if not os.path.islink(link):
            continue
        text = os.readlink(link)
        if is_inside(os.path.normpath(os.path.join(os.path.dirname(link), text)), top):
            continue
        original = os.path.normpath(os.path.join(origin, os.path.dirname(name), text))
        wanted = redirects.path(original)
        if wanted != original:
            folder, base = os.path.split(link)
            # A relative link is also right in a workspace that is made from a snapshot of this one.
            _replace(link, os.path.relpath(wanted, folder) if is_inside(wanted, top) else wanted)
            Git(folder).attempt("update-index", "--assume-unchanged", "--", base)


def _replace(link: str, leads_to: str) -> None:
    temporary = f"{link}.{os.urandom(4).hex()}.tmp"
    os.symlink(leads_to, temporary)
    os.replace(temporary, link)
