"""The steps that fill a workspace. Each can be taken again, so one that was interrupted is simply repeated."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping

from outrider.core.errors import RepositoryError
from outrider.host import files
from outrider.host.paths import cannot_write, private_folder
from outrider.host.workspace import (
    folder_copy,
    generated_files,
    installed_own_packages,
    node_modules,
    submodules,
)
from outrider.host.workspace.inventory import NODE_MODULES, Inventory, take_inventory
from outrider.host.workspace.python import environment_copy, environments, import_hook_setup
from outrider.host.workspace.python import overlay as python_overlay
from outrider.host.workspace.redirect import installer_files, programs_on_path, symlinks
from outrider.host.workspace.redirect.path_map import Redirects, is_inside
from outrider.host.workspace.saved_state import WorkspaceState, load, load_or_new, private_folder_of, save

Copier = Callable[[str, str, str, Redirects], None]


def redirects_of(path: str, state: WorkspaceState) -> Redirects:
    """The counterpart, in the workspace at `path`, of each of the user's folders."""
    folders = {folder: folder for folder in (path, private_folder_of(path), *state.shared)}
    # The checkout may be a workspace itself, with the same need to keep away from the user's.
    if outer := load(state.origin):
        folders[outer.origin] = path
    return Redirects(folders | {state.origin: path} | state.environments)


@contextlib.contextmanager
def preparing(origin: str, path: str, env: Mapping[str, str]) -> Iterator["Preparation"]:
    """Lock the workspace against other processes that prepare it, and save its state if all goes well."""
    private = private_folder_of(path)
    scratch = os.path.join(private, "scratch")
    with contextlib.ExitStack() as cleanup:
        try:
            private_folder(private)
            lock = files.lock(os.path.join(private, "lock"), wait=True)
            assert lock is not None
            cleanup.callback(os.close, lock)
            folder_copy.delete_folder(scratch)
            cleanup.callback(folder_copy.delete_folder, private_folder(scratch))
            preparation = Preparation(path, load_or_new(origin, path), env, scratch)
            yield preparation
        except OSError as error:
            raise cannot_write(path, error) from None
        save(path, preparation.state)


class Preparation:
    """Fills a workspace, and changes `state` as it goes. `notes` tell the user what could not be brought.

    `theirs` is always the inventory of the user's checkout, and `ours` that of the workspace.
    """

    def __init__(self, path: str, state: WorkspaceState, env: Mapping[str, str], scratch: str) -> None:
        self.notes: list[str] = []
        self._origin = state.origin
        self._path = path
        self._private = private_folder_of(path)
        self.state = state
        self._env = env
        self._scratch = scratch

    def fill(self, *, as_it_stands: bool) -> None:
        """Bring what the user's checkout holds beside its commit: submodules, dependencies, generated files."""
        self._bring_submodules(as_it_stands)
        if self._origin == self._path:  # The user has no checkout on this machine.
            return
        state = self.state
        theirs = take_inventory(self._origin)
        if is_inside(os.path.realpath(self._env.get("HOME", "/")), self._origin):
            lacking = [name for name in theirs.ignored if not os.path.lexists(self._own(name))]
            state.shared = [os.path.join(self._origin, name) for name in lacking]
        else:
            self._bring_dependencies(theirs)
        redirects = self._redirects()
        state.built |= generated_files.bring(self._origin, self._path, theirs, self._scratch, redirects)

    def bring_python(
        self, ours: Inventory, commands: Iterable[str], known: python_overlay.Python | None
    ) -> None:
        """Give the workspace its own of each environment that this caller uses. `known` is the Python on PATH."""
        for environment in environments.environments_in_use(self._origin, ours, self._env, commands):
            self.copy_environment(environment)
        program = environments.on_path(self._env)
        if program is None or program in self.state.pythons or not environments.is_needed(ours, self._env):
            return
        if self._is_own(self._redirects().path(os.path.dirname(program))):
            return
        if found := known or python_overlay.describe_on_path(self._origin, self._env):
            self._replace_python(program, found, environments.declares_dependencies(ours))

    def copy_environment(self, source: str, target: str | None = None) -> None:
        """Without a `target`, the copy goes to the same place in the workspace, or else beside it."""
        if self._is_own(source) or (source in self.state.environments and target is None):
            return
        if target is None:
            counterpart = self._redirects().path(source)
            target = (
                environments.private_path_for(source, self._private) if counterpart == source else counterpart
            )
        self.state.environments[source] = target
        self._copy(environment_copy.copy, source, target)

    def redirect_all(self, ours: Inventory) -> None:
        """Make all that is in the workspace now lead to its own files, whoever put it there."""
        for name in ours.environments:
            self._replace_link(name, environment_copy.copy)
        for name in ours.node_modules:
            self._replace_link(name, node_modules.copy)
        self.redirect_python(ours)
        redirects = self._redirects()
        for folder in map(self._own, ours.node_modules):
            if not os.path.islink(folder):
                node_modules.redirect(folder, redirects)
        self._update_copies(installed_own_packages.of_pnpm(self._path, ours), ours)
        node_modules.shadow_global_links(self._private, self._env, redirects)
        symlinks.redirect_project(self._origin, self._path, self.state.links, redirects)
        programs_on_path.shadow(self._private, self._env, redirects)
        programs_on_path.keep_dependencies(self._private, self._origin, self._path, ours)

    def redirect_python(self, ours: Inventory) -> None:
        """The part of `redirect_all` that concerns Python's environments and built files."""
        state = self.state
        redirects = self._redirects()
        import_hook_setup.write_hook(self._path, redirects)
        found = {*map(self._own, ours.environments), *state.environments.values(), *state.pythons.values()}
        for environment in found:
            if not os.path.islink(environment) and self._holds_its_own_folders(environment):
                environment_copy.redirect(environment, redirects)
                import_hook_setup.add_to(environment, self._private)
                self._update_copies(
                    installed_own_packages.of_python(environment, self._origin, self._path), ours
                )
        self._drop_stale_builds(ours)

    def _holds_its_own_folders(self, environment: str) -> bool:
        """We write in these, outside any sandbox, and an agent could have made one a link to the user's."""
        folders = (os.path.join(environment, "bin"), *environment_copy.site_folders(environment))
        return all(self._is_own(os.path.realpath(folder)) for folder in folders)

    def _drop_stale_builds(self, ours: Inventory) -> None:
        state = self.state
        for source, target in state.environments.items():
            for copy in installed_own_packages.of_python(target, self._origin, self._path):
                if is_inside(copy.source, self._path):
                    users = source + copy.installed.removeprefix(target)
                    state.built = (
                        generated_files.compiled_in(copy.installed, users, self._origin) | state.built
                    )
        if dropped := generated_files.drop_stale(self._path, ours, state.built):
            self.notes.append(
                f"The sources of {', '.join(dropped)} differ from yours, so the workspace must build its own."
            )

    def _update_copies(
        self, copies: Iterable[installed_own_packages.InstalledPackage], ours: Inventory
    ) -> None:
        for copy in copies:
            if self._is_own(os.path.realpath(copy.installed)):
                installed_own_packages.bring_up_to_date(copy, self._path, ours, self.state)

    def _bring_submodules(self, as_they_stand: bool) -> None:
        with self._or_note("A submodule"):
            complete = submodules.bring(self._origin, self._path, self._scratch, as_they_stand=as_they_stand)
            self.state.lacks_submodules = not complete

    def _bring_dependencies(self, theirs: Inventory) -> None:
        for name in theirs.environments:
            if os.path.isdir(os.path.dirname(self._own(name))):
                self.copy_environment(os.path.realpath(os.path.join(self._origin, name)), self._own(name))
        for name in theirs.node_modules:
            if os.path.isdir(os.path.dirname(self._own(name))):
                self._copy(
                    node_modules.copy, os.path.realpath(os.path.join(self._origin, name)), self._own(name)
                )
        # One that git does not ignore would count as the agent's work, and be applied to the user's.
        for name in (*theirs.environments, *theirs.node_modules):
            is_unignored = any(is_inside(untracked, name) for untracked in theirs.untracked)
            if is_unignored and os.path.isdir(self._own(name)) and not os.path.islink(self._own(name)):
                installer_files.write(os.path.join(self._own(name), ".gitignore"), "*\n")

    def _replace_python(
        self, program: str, found: python_overlay.Python, declares_dependencies: bool
    ) -> None:
        """Give the workspace a copy of the environment behind `program`, or else an overlay over it."""
        state = self.state
        environment = environment_copy.environment_of(found.prefix)
        if environment and declares_dependencies and not is_inside(self._origin, environment):
            self.copy_environment(environment)
        if environment in state.environments:
            state.pythons[program] = state.environments[environment]
            return
        overlay = environments.private_path_for(program, self._private)
        if python_overlay.make(found, program, overlay, self._env, self._redirects()):
            state.pythons[program] = overlay

    def _replace_link(self, name: str, copier: Copier) -> None:
        """A link to the user's dependencies, as a set-up may make, gives way to a copy of them."""
        link = self._own(name)
        source = os.path.realpath(link)
        if not os.path.islink(link) or self._is_own(source):
            return
        if copier is environment_copy.copy:
            self.state.environments[source] = link
        elif os.path.basename(source) != NODE_MODULES:
            return  # A sandboxed agent could have any hidden folder copied in, by linking to it.
        self._copy(copier, source, link)

    def _copy(self, copier: Copier, source: str, target: str) -> None:
        if os.path.islink(target):
            os.unlink(target)
        if not os.path.exists(target):
            with self._or_note(source):
                copier(source, target, self._scratch, self._redirects())

    @contextlib.contextmanager
    def _or_note(self, what: str) -> Iterator[None]:
        """Turn a failure to bring `what` into a note. The agent can work without it, and a check says what it lacks."""
        try:
            yield
        except (RepositoryError, PermissionError) as error:
            self.notes.append(f"{what} was left out of the workspace. {error}")

    def _is_own(self, path: str) -> bool:
        return is_inside(path, self._path) or is_inside(path, self._private)

    def _own(self, name: str) -> str:
        """The full path, in the workspace, of a path from the top."""
        return os.path.join(self._path, name)

    def _redirects(self) -> Redirects:
        return redirects_of(self._path, self.state)
