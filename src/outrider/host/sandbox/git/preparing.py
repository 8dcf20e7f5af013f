"""Works out what a sandbox is shown of each repository in its workspace, and makes the private folders."""

import os
import shutil

from outrider.core.errors import RepositoryError
from outrider.host.files import read_if_there, write_whole
from outrider.host.git import pointers
from outrider.host.git.alternates import with_alternates
from outrider.host.git.command import Git
from outrider.host.paths import private_folder as private_folder_at
from outrider.host.sandbox import protected_files
from outrider.host.sandbox.git import (
    SETTINGS_FILE,
    SETTINGS_VARIABLE,
    find_repositories,
    hook_files,
    private_folder,
    read_only_files,
    scratch_repositories,
    settings,
)
from outrider.host.sandbox.git import view as stored
from outrider.host.sandbox.git.private_folder import write_files
from outrider.host.sandbox.git.settings import Setting
from outrider.host.sandbox.git.view import Repository, View
from outrider.host.sandbox.policy import HIDDEN, READ, WRITE, Mount, Policy, is_within
from outrider.host.workspace.folder_copy import delete_folder


def add_to(policy: Policy, top: str, folder: str, *, read_only: bool, own: bool, session: str) -> None:
    top = os.path.realpath(top)
    folder = os.path.realpath(private_folder_at(folder))
    with stored.locked(folder):
        view = stored.load(folder)
        if view is None:
            view = _empty_view(policy, top, folder, read_only=read_only, own=own, session=session)
            _fill(view, folder)
            stored.save(folder, view)
        for repository in view.repositories:
            if f"{repository.top}/.git" in view.pointers:
                write_whole(f"{repository.top}/.git", _pointer_to(repository))
    held = [mount.path for mount in view.mounts if mount.path.startswith(f"{top}/")]
    if not read_only:
        pins = protected_files.pinned_parents(held, top)
        policy.mounts += [pin for pin in pins if policy.access_at(pin.path) == WRITE]
    policy.mounts += [
        mount for mount in view.mounts if mount.access != HIDDEN or policy.access_at(mount.path) != HIDDEN
    ]
    # As the system's settings they hold in new repositories too, and `git config --global` still works.
    policy.variables |= {SETTINGS_VARIABLE: f"{folder}/{SETTINGS_FILE}", "GIT_CONFIG_NOSYSTEM": "0"}
    policy.variables |= {"GIT_CONFIG_COUNT": "0", "GIT_CONFIG_PARAMETERS": ""}


def _empty_view(policy: Policy, top: str, folder: str, *, read_only: bool, own: bool, session: str) -> View:
    """Clear `folder` of what an earlier view, or a killed attempt, left there."""
    for entry in os.scandir(folder):
        if entry.is_dir():
            delete_folder(entry.path)
        elif entry.name != stored.LOCK:
            os.unlink(entry.path)
    os.makedirs(f"{folder}/shown")
    below = [mount for mount in policy.mounts if mount.path.startswith(f"{top}/")]
    closed = [mount.path for mount in below if mount.access != WRITE]
    writable = [mount.path for mount in below if mount.access == WRITE]
    reopened = [path for path in writable if any(is_within(path, other) for other in closed)]
    return View(
        top=top,
        read_only=read_only,
        own=own,
        session=session,
        began_ns=os.stat(f"{folder}/shown").st_ctime_ns,
        caches=policy.shared,
        roots=[top, *reopened],
        closed=closed,
        repositories=[],
        mounts=[Mount(f"{folder}/shown", READ)],
        protected=[],
        watched={},
        pointers={},
    )


def _fill(view: View, folder: str) -> None:
    users = None
    for entry in find_repositories.git_entries(view):
        if scratch_repositories.is_scratch(view, entry):
            continue
        found = _add(view, entry, folder)
        users = users or found
    view.repositories[:] = [
        read_only_files.hide_from_git(view, repository) for repository in view.repositories
    ]
    not_of_repository = [setting for setting in users or _users(view.top) if not setting.is_of_repository]
    shown = private_folder.shown_settings(view.top, not_of_repository, f"{folder}/shown")
    write_files(folder, {SETTINGS_FILE: settings.as_file(shown)})


def _users(top: str) -> list[Setting]:
    return settings.read(Git(top, variables={"GIT_DIR": os.devnull}))


def _add(view: View, entry: str, folder: str) -> list[Setting] | None:
    """Add a `.git` or a bare repository to the view. Returns its settings if they were read."""
    top, name = os.path.split(entry)
    if os.path.islink(entry):
        if top == view.top:
            raise RepositoryError(
                f"{entry} is a symbolic link, which the sandbox cannot keep from being replaced.",
                cure=f"Put a file in its place that holds the line `gitdir: {os.path.realpath(entry)}`.",
            )
        return None
    view.protected.append(entry)
    folders = private_folder.git_folders(top) if name == ".git" else None
    if folders is None:
        view.mounts.append(Mount(entry, READ))
        return None
    real, common = folders
    users = settings.read(private_folder.real_git(top, real))
    number = len(view.protected)
    _protect_hook_files(view, top, common, users, f"{folder}/{number}")
    if pointers.MUST_SWAP and not (view.own and os.path.isfile(entry)):
        view.mounts.extend(Mount(path, READ) for path in (entry, real, common, *_object_folders(common)))
        return users
    repository = private_folder.make(
        top, real, common, f"{folder}/{number}", users, shown=f"{folder}/shown/{number}", caches=view.caches
    )
    view.repositories.append(repository)
    if pointers.MUST_SWAP:
        _show_by_pointer(view, repository)
    else:
        _show_by_mounts(view, repository)
    return users


def _show_by_mounts(view: View, repository: Repository) -> None:
    entry = f"{repository.top}/.git"
    access = READ if view.read_only else WRITE
    if os.path.isdir(entry):
        view.mounts.append(Mount(entry, access, repository.private))
    else:
        write_files(repository.folder, {"pointer": _pointer_to(repository)})
        view.mounts.append(Mount(entry, READ, f"{repository.folder}/pointer"))
        view.mounts.append(Mount(repository.private, access))
        # Its settings may hold credentials, and the sandbox may show the checkout that it is in.
        if not any(is_within(repository.common, covered) for covered in view.protected):
            view.mounts.append(Mount(repository.common, HIDDEN))

    # The real objects may be under the private folder's mount, so they are shown at other paths.
    write_files(repository.folder, {"empty": b""})
    borrowed = []
    for number, objects in enumerate(_object_folders(repository.common)):
        path = f"{repository.folder}/borrowed/{number}"
        lfs = repository.lfs if number == 0 else f"{os.path.dirname(objects)}/lfs"
        borrowed.append(f"{path}/objects")
        view.mounts.append(Mount(f"{path}/objects", READ, objects))
        if os.path.isfile(f"{objects}/info/alternates"):
            view.mounts.append(Mount(f"{path}/objects/info/alternates", READ, f"{repository.folder}/empty"))
        if os.path.isdir(f"{lfs}/objects"):  # Git LFS looks beside each folder that git borrows from.
            view.mounts.append(Mount(f"{path}/lfs/objects", READ, f"{lfs}/objects"))
    _borrow(repository, borrowed)


def _show_by_pointer(view: View, repository: Repository) -> None:
    """Without mounts the user's editor follows the pointer too, so all that git would obey there is read-only."""
    entry = f"{repository.top}/.git"
    private = repository.private
    borrowed = _object_folders(repository.common)
    _borrow(repository, borrowed)
    write_files(private, {"commondir": b".\n"})
    write_files(repository.folder, {pointers.REAL_NAME: os.fsencode(repository.real)})
    view.pointers[entry] = os.fsdecode(read_if_there(entry) or b"")
    view.mounts.append(Mount(private, READ if view.read_only else WRITE))
    fixed = (f"{private}/{name}" for name in ("config", "hooks", "commondir"))
    view.mounts.extend(Mount(path, READ) for path in (entry, *fixed, *borrowed, f"{repository.lfs}/objects"))


def _pointer_to(repository: Repository) -> bytes:
    return os.fsencode(f"gitdir: {repository.private}\n")


def _borrow(repository: Repository, folders: list[str]) -> None:
    lines = "".join(f"{folder}\n" for folder in folders)
    write_files(repository.private, {"objects/info/alternates": os.fsencode(lines)})


def _object_folders(common: str) -> list[str]:
    return with_alternates([f"{common}/objects"])


def _protect_hook_files(view: View, top: str, common: str, users: list[Setting], folder: str) -> None:
    if not view.own:  # In a checkout of ours, set-up may fetch a submodule.
        view.mounts.extend(Mount(path, READ) for path in hook_files.empty_submodules(top))
    hooks = private_folder.hooks_in_work_tree(top, common, users)
    can_copy = not (pointers.MUST_SWAP or view.read_only) and os.path.realpath(hooks) == hooks
    has_private_hooks = can_copy and hook_files.is_huskys(hooks) and os.path.isdir(os.path.dirname(hooks))
    if has_private_hooks:
        os.makedirs(hooks, exist_ok=True)  # Git ignores an empty folder.
        # Git ignores Husky's folder, so a new worktree lacks it.
        of_main_checkout = os.path.join(os.path.dirname(common), os.path.relpath(hooks, top))
        is_lacking = hook_files.is_empty(hooks) and os.path.isdir(of_main_checkout)
        shutil.copytree(of_main_checkout if is_lacking else hooks, f"{folder}/husky", symlinks=True)
    for path in hook_files.paths(top, common, users):
        target = os.path.realpath(path) if os.path.exists(path) else ""
        if target != path:
            view.watched[path] = target
        if is_within(target, top):
            view.mounts.append(Mount(target, READ))
    if has_private_hooks:
        view.mounts.append(Mount(hooks, WRITE, f"{folder}/husky"))
