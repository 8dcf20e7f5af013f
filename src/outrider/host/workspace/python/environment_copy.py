"""A workspace's own copy of a virtual environment or a conda environment."""

import glob
import os
from collections.abc import Iterator

from outrider.host.workspace import folder_copy
from outrider.host.workspace.inventory import is_environment
from outrider.host.workspace.redirect import installer_files, symlinks
from outrider.host.workspace.redirect.path_map import Redirects

# Where setuptools, hatchling, pdm, flit, poetry, maturin and others note an editable install's source.
_EDITABLE_NOTES = ("*.pth", "*.egg-link", "*editable*.py", "*.dist-info/direct_url.json")


def environment_of(path: str) -> str | None:
    """The real path of the environment that is `path`, or that has it as its `bin` or a program there."""
    parent = os.path.dirname(path)
    candidates = [path]
    if os.path.basename(path) == "bin":
        candidates.append(parent)
    elif os.path.basename(parent) == "bin":
        candidates.append(os.path.dirname(parent))
    return next((os.path.realpath(folder) for folder in candidates if is_environment(folder)), None)


def site_folders(environment: str) -> list[str]:
    found = glob.glob(os.path.join(glob.escape(environment), "lib", "*", "site-packages"))
    return [folder for folder in found if not os.path.islink(os.path.dirname(folder))]


def imports_from(environment: str, checkout: str) -> bool:
    """Whether it has an editable install of something in `checkout`."""
    redirects = Redirects({checkout: "/workspace"})
    texts = (installer_files.text_of(path) or "" for path in _editable_notes(environment))
    return any(redirects.text(text) != text for text in texts)


def copy(source: str, target: str, scratch: str, redirects: Redirects) -> None:
    """Copy an environment, with its links leading to the workspace. `redirect` does the rest."""
    folder_copy.copy_folder(source, target, scratch)
    for entry in symlinks.walk(target):
        if entry.is_symlink() and not _is_interpreter(entry.path):
            symlinks.redirect(entry.path, source, target, redirects)


def redirect(environment: str, redirects: Redirects) -> None:
    """Make the environment's programs, its activation and its editable installs lead to the workspace."""
    for entry in symlinks.walk(os.path.join(environment, "bin"), depth=1):
        installer_files.rewrite(entry.path, lambda text: installer_files.script(text, redirects))
    for path in _editable_notes(environment):
        installer_files.rewrite(path, redirects.text)
    for folder in site_folders(environment):
        for entry in symlinks.walk(folder, depth=1):
            if entry.is_symlink():
                symlinks.redirect(entry.path, environment, environment, redirects)


def _editable_notes(environment: str) -> Iterator[str]:
    for folder in site_folders(environment):
        for pattern in _EDITABLE_NOTES:
            yield from glob.glob(os.path.join(glob.escape(folder), pattern))


def _is_interpreter(link: str) -> bool:
    """The base interpreter stays where it is, even inside the user's checkout."""
    return os.path.basename(link).startswith("python") and os.path.isabs(os.readlink(link))
