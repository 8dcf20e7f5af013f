"""The project's own files that git obeys outside: hooks, included settings, and the programs that settings name."""

import os
import re

from outrider.host.files import read_if_there
from outrider.host.process import caller
from outrider.host.sandbox.git import private_folder
from outrider.host.sandbox.git.settings import Setting
from outrider.host.sandbox.policy import is_within

# Git runs these without being asked to.
_NAMES_PROGRAM = re.compile(
    r"filter\..+\.(clean|smudge|process)|diff\..+\.(command|textconv)|diff\.external|merge\..+\.driver"
    r"|core\.(fsmonitor|sshcommand|editor|pager|askpass)|credential\.(.+\.)?helper|gpg\.(.+\.)?program"
    r"|hook\..+\.command"
)
_INCLUDES = re.compile(r"include\.path|includeif\..+\.path")
_SUBMODULE_PATH = re.compile(rb'^\s*path\s*=\s*"?(.*?)"?\s*$', re.MULTILINE)


def paths(top: str, common: str, users: list[Setting]) -> list[str]:
    """Return those that are in the work tree `top`. A folder of hooks or an included file may be missing."""
    hooks = private_folder.hooks_folder(top, common, users)
    found = [hooks]
    if is_huskys(hooks):
        found.append(os.path.dirname(hooks))
    if os.path.isdir(hooks):
        found += [os.path.realpath(entry.path) for entry in os.scandir(hooks) if entry.is_symlink()]
    for setting in users:
        if _INCLUDES.fullmatch(setting.name):
            beside = os.path.dirname(os.path.join(top, setting.origin))
            found.append(os.path.join(beside, caller.expanduser(setting.value)))
        elif _NAMES_PROGRAM.fullmatch(setting.name):
            words = re.findall(r"[^\s\"'!;|&<>()]+", setting.value)
            found += filter(os.path.isfile, (os.path.join(top, word) for word in words))
    in_tree = (path for path in map(os.path.normpath, found) if path != top and is_within(path, top))
    return [path for path in in_tree if not is_within(path, f"{top}/.git") and not is_within(path, common)]


def is_huskys(hooks: str) -> bool:
    """Husky writes its folder `_` anew at each install. The hooks there run the scripts in the folder above."""
    return os.path.basename(hooks) == "_"


def empty_submodules(top: str) -> list[str]:
    """Return the folders of the submodules that are not checked out. `git status` would obey a `.git` in one."""
    listing = f"{top}/.gitmodules"
    text = read_if_there(listing) if os.path.isfile(listing) else b""
    folders = (
        os.path.realpath(f"{top}/{os.fsdecode(path)}") for path in _SUBMODULE_PATH.findall(text or b"")
    )
    return [folder for folder in folders if is_within(folder, top) and is_empty(folder)]


def is_empty(folder: str) -> bool:
    return os.path.isdir(folder) and not os.listdir(folder)
