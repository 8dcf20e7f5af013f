"""Makes the git folder that a sandbox has in the place of a real one. The real one is only read."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress

from outrider.host.files import read_if_there
from outrider.host.git.command import Git
from outrider.host.git.pointers import PRIVATE_NAME, named_in, real_folder
from outrider.host.process import caller
from outrider.host.sandbox.git import loose_refs, merge_state, plain_files, refs, settings
from outrider.host.sandbox.git.settings import Setting
from outrider.host.sandbox.git.view import Repository
from outrider.host.sandbox.policy import is_within

HOOKS_FILE = ".cursor/hooks.json"
SHARED_INDEX = "sharedindex."

_MOST_LOOSE_REFS = 50  # More are packed, since each file takes time to make.
_OF_WORK_TREE = ("logs/HEAD", "info/sparse-checkout", "git-crypt", "ORIG_HEAD", *merge_state.NAMES)
_OF_REPOSITORY = ("logs/refs/stash", "info/exclude", "info/attributes", "info/grafts", "shallow")
_NO_UPKEEP = (Setting("gc.auto", "0"), Setting("maintenance.auto", "false"))
# Each setting that names a file of the user's, and the name that git looks for without it.
_USERS_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes", "commit.template": ""}


def git_folders(top: str) -> tuple[str, str] | None:
    """Return a checkout's own git folder and the one that its worktrees share, or None if it has none."""
    real = real_folder(f"{top}/.git") or os.path.realpath(f"{top}/.git")
    common = named_in(f"{real}/commondir") or real
    is_repository = os.path.isfile(f"{real}/HEAD") and os.path.isdir(f"{common}/objects")
    return (real, common) if is_repository else None


def real_git(top: str, real: str, *, literal_paths: bool = True) -> Git:
    """Return a git for the user's repository, which does not search the work tree for it."""
    literal = "1" if literal_paths else "0"
    return Git(top, variables={"GIT_DIR": real, "GIT_WORK_TREE": top, "GIT_LITERAL_PATHSPECS": literal})


def make(
    top: str, real: str, common: str, folder: str, users: list[Setting], *, shown: str, caches: str
) -> Repository:
    """Make the private folder, and a record of its start. Files that its settings name are copied to `shown`."""
    start = f"{folder}/start"
    private = f"{folder}/{PRIVATE_NAME}"
    head, packed, loose = _refs(top, real, common, caches)
    in_tree_hooks = hooks_in_work_tree(top, common, users)
    inside = [*shown_settings(top, users, shown), Setting("core.bare", "false"), *_NO_UPKEEP]
    inside.append(Setting("core.logallrefupdates", "true"))
    if in_tree_hooks:
        inside.append(Setting("core.hookspath", in_tree_hooks))
    else:
        _copy_hooks(top, hooks_folder(top, common, users), f"{private}/hooks")
    contents = {"HEAD": os.fsencode(f"{head}\n"), "config": settings.as_file(inside)}
    if packed:  # `git fsck` warns of an empty one.
        contents["packed-refs"] = packed

    index_files = ["index", *(name for name in os.listdir(real) if name.startswith(SHARED_INDEX))]
    _copy_each(real, start, (*index_files, *_OF_WORK_TREE))
    _copy_each(common, start, _OF_REPOSITORY)
    write_files(start, contents)
    shutil.copytree(start, private, dirs_exist_ok=True)
    write_files(private, {name: os.fsencode(f"{value}\n") for name, value in loose.items()})
    for name in ("refs/heads", "refs/tags", "objects/info", "objects/pack", "hooks"):
        os.makedirs(f"{private}/{name}", exist_ok=True)
    return Repository(
        top=top,
        real=real,
        common=common,
        folder=folder,
        lfs=os.path.join(common, caller.expanduser(settings.value_of(users, "lfs.storage")) or "lfs"),
        is_sparse=settings.is_on(users, "core.sparsecheckout"),
        head=head,
        loose_refs=loose,
        index_signature=plain_files.signature(f"{private}/index"),
    )


def shown_settings(top: str, users: list[Setting], shown: str) -> list[Setting]:
    """Return the settings for inside. The user's ignore file and its like are copied to the folder `shown`."""
    found = settings.for_sandbox(users)
    config_home = caller.current().env.get("XDG_CONFIG_HOME") or "~/.config"
    for name, usual in _USERS_FILES.items():
        path = settings.value_of(users, name) or (usual and f"{config_home}/git/{usual}")
        source = os.path.join(top, caller.expanduser(path))
        if not os.path.isfile(source):
            continue
        # A file of the work tree is not copied, since it may be a link that an agent made.
        if not is_within(source, top) or is_within(source, f"{top}/.git"):
            write_files(shown, {name: read_if_there(source) or b""})
            source = f"{shown}/{name}"
        found.append(Setting(name, source))
    return found


def hooks_folder(top: str, common: str, users: list[Setting]) -> str:
    named = caller.expanduser(settings.value_of(users, "core.hookspath"))
    return os.path.normpath(os.path.join(top, named)) if named else f"{common}/hooks"


def hooks_in_work_tree(top: str, common: str, users: list[Setting]) -> str:
    """Return the folder of hooks if it is among the project's files, and otherwise nothing."""
    folder = hooks_folder(top, common, users)
    return folder if is_within(folder, top) and not is_within(folder, common) else ""


def write_files(folder: str, contents: Mapping[str, bytes]) -> None:
    for name, content in contents.items():
        os.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
        with open(f"{folder}/{name}", "wb") as file:
            file.write(content)


def _refs(top: str, real: str, common: str, caches: str) -> tuple[str, bytes, dict[str, str]]:
    """Return the value of HEAD, a `packed-refs` file, and the refs that need files of their own."""
    if os.path.isdir(f"{common}/reftable"):
        head, values = _refs_from_git(real_git(top, real))
        return head, refs.pack(values), refs.symbolic_among(values)
    head = refs.value_in(read_if_there(f"{real}/HEAD"))
    # In this order, a ref that git packs meanwhile is not missed.
    loose = loose_refs.of_repository(common, caches)
    packed = read_if_there(f"{common}/packed-refs") or b""
    if len(loose) <= _MOST_LOOSE_REFS:
        return head, packed, loose
    return head, refs.pack(refs.combined(packed, loose)), refs.symbolic_among(loose)


def _refs_from_git(git: Git) -> tuple[str, dict[str, str]]:
    value = "%(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
    lines = os.fsdecode(git.run("for-each-ref", f"--format=%(refname) {value}")).split("\n")[:-1]
    branch = git.ask("symbolic-ref", "--quiet", "HEAD")
    head = refs.SYMBOLIC + branch if branch else git.run("rev-parse", "HEAD").decode().strip()
    return head, dict(line.split(" ", 1) for line in lines)


def _copy_each(source: str, target: str, names: tuple[str, ...]) -> None:
    """Copy those that exist. They keep their times, by which git knows whether it can trust an index."""
    for name in names:
        if os.path.isdir(f"{source}/{name}"):
            shutil.copytree(f"{source}/{name}", f"{target}/{name}")
        elif os.path.isfile(f"{source}/{name}"):
            os.makedirs(os.path.dirname(f"{target}/{name}"), exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copy2(f"{source}/{name}", f"{target}/{name}")


def _copy_hooks(top: str, source: str, target: str) -> None:
    """A hook that is a link to one of the project's files stays one, since it may look for its neighbours."""
    if not os.path.isdir(source):
        return
    os.makedirs(target)
    for name in os.listdir(source):
        if name.endswith(".sample"):
            continue
        hook = os.path.realpath(f"{source}/{name}")
        if is_within(hook, top) and not is_within(hook, f"{top}/.git"):
            os.symlink(hook, f"{target}/{name}")
        elif os.path.isdir(hook):
            shutil.copytree(hook, f"{target}/{name}", symlinks=True)
        elif os.path.isfile(hook):
            shutil.copy(hook, f"{target}/{name}")
