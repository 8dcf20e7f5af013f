"""A workspace's own `node_modules`, as npm, pnpm and Yarn lay it out."""

import glob
import os
from collections.abc import Mapping

from outrider.host.workspace import copying, links, rewriting
from outrider.host.workspace.redirects import Redirects

# Tools keep there what they compiled from the user's sources.
_CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")
_PNPM_RECORDS = (".modules.yaml", ".pnpm-workspace-state*.json")
# `@scope/package` and `.bin/program` are two levels down.
_PACKAGES_DEPTH = 2


def copy(source: str, target: str, scratch: str, redirects: Redirects) -> None:
    copying.copy_folder(source, target, scratch, without=_CACHES)
    _redirect(source, target, redirects, depth=-1)


def mend(folder: str, redirects: Redirects) -> None:
    """Redirect what a set-up, an agent or `npm link` has since put there."""
    _redirect(folder, folder, redirects, _PACKAGES_DEPTH)


def global_links_folder(private: str) -> str:
    return os.path.join(private, "node_path")


def shadow_global_links(private: str, env: Mapping[str, str], redirects: Redirects) -> None:
    """Give each package on NODE_PATH that links into the user's checkout a namesake that leads to the workspace."""
    own = global_links_folder(private)
    copying.delete_folder(own)
    for folder in filter(os.path.isabs, env.get("NODE_PATH", "").split(os.pathsep)):
        for entry in links.walk(folder, _PACKAGES_DEPTH):
            link = os.path.join(own, os.path.relpath(entry.path, folder))
            if entry.is_symlink() and redirects.path(entry.path) != entry.path and not os.path.lexists(link):
                os.makedirs(os.path.dirname(link), exist_ok=True)
                os.symlink(redirects.path(entry.path), link)


def _redirect(source: str, target: str, redirects: Redirects, depth: int) -> None:
    for entry in links.walk(target, depth):
        if entry.is_symlink():
            links.redirect(entry.path, source, target, redirects)
        elif entry.path.endswith(f"/.bin/{entry.name}"):
            rewriting.rewrite(entry.path, lambda text: rewriting.script(text, redirects))
    for pattern in _PNPM_RECORDS:
        for path in glob.glob(os.path.join(glob.escape(target), pattern)):
            rewriting.rewrite(path, redirects.text)
