"""`Workspace`: a checkout of ours that stands in for one of the user's."""

import os
from collections.abc import Collection, Iterable, Mapping

from outrider.host.files import read_if_there
from outrider.host.git.command import Git
from outrider.host.paths import Home, private_folder
from outrider.host.workspace import (
    folder_copy,
    git_filters,
    lockfiles,
    ports,
    saved_state,
    submodules,
    variables,
    worktree_copy,
)
from outrider.host.workspace.inventory import take_inventory
from outrider.host.workspace.preparation import Preparation, preparing, redirects_of
from outrider.host.workspace.python.overlay import Python
from outrider.host.workspace.redirect import relative_paths
from outrider.host.workspace.redirect.path_map import is_inside
from outrider.host.workspace.saved_state import WorkspaceState, private_folder_of
from outrider.host.workspace.setup_commands import from_cursors_file


class Workspace:
    """The git checkout at `path`, as a workspace of the user's checkout `origin`.

    It may be a worktree or a clone. What it needs beside its files goes in a hidden folder next to it.
    Every method blocks.
    """

    def __init__(self, home: Home, origin: str, path: str) -> None:
        self.origin = os.path.realpath(origin)
        self.path = os.path.realpath(path)
        self._home = home
        self._private = private_folder_of(self.path)

    @classmethod
    def at(cls, home: Home, path: str) -> "Workspace | None":
        """The workspace that was prepared at `path`, if that is in Outrider's state folder."""
        path = os.path.realpath(path)
        found = saved_state.load(path) if is_inside(path, os.path.realpath(home.state)) else None
        return cls(home, found.origin, path) if found else None

    def prepare(
        self,
        env: Mapping[str, str],
        copied: Iterable[str] = (),
        *,
        commands: Collection[str] = (),
        as_it_stands: bool = False,
        python: Python | None = None,
    ) -> list[str]:
        """Make a fresh checkout ready for a caller with the environment `env`. Returns notes for the user.

        `copied` are the patterns of `worktree_copy`, and `commands` the checks and set-up that will run here.
        With `as_it_stands`, submodules get the user's commits and edits.
        `python` is what `overlay.describe_on_path` says in `origin`, if the caller has asked that already.
        """
        self.discard()
        with preparing(self.origin, self.path, env) as preparation:
            state = preparation.state
            git_filters.apply_to_clone(self.origin, self.path)
            preparation.fill(as_it_stands=as_it_stands)
            worktree_copy.bring(self.origin, self.path, list(copied), redirects_of(self.path, state))
            self._finish(preparation, env, commands, python)
            state.notes = preparation.notes
        return preparation.notes

    def refresh(self, env: Mapping[str, str], commands: Collection[str] = ()) -> list[str]:
        """Redirect whatever a set-up or an agent has added since `prepare`. Returns notes for the user.

        It also completes a workspace whose preparation was interrupted, or that never had one.
        """
        with preparing(self.origin, self.path, env) as preparation:
            if not preparation.state.filled:
                preparation.fill(as_it_stands=False)
            self._finish(preparation, env, commands)
        return preparation.notes

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, as an agent, a check or a set-up must have it here."""
        state = self._state()
        return variables.for_workspace(env, self.path, state, redirects_of(self.path, state))

    def command(self, text: str, env: Mapping[str, str], *, cwd: str = "", is_set_up: bool = False) -> str:
        """Shell code with the workspace's paths where it names the user's. It is to run in `cwd`, or at the top.

        A set-up keeps the paths of ignored files that the workspace lacks, since it is there to fetch them.
        It also keeps that of the script which the user trusted, if the workspace's differs.
        """
        redirects = redirects_of(self.path, self._state())

        def stays(path: str) -> bool:
            if not is_set_up:
                return False
            own = redirects.path(path)
            if path == from_cursors_file(self.origin)[1]:
                return read_if_there(own) != read_if_there(path)
            return not os.path.lexists(own) and Git(self.origin).ask("check-ignore", "--", path) is not None

        users_cwd = self.origin + cwd.removeprefix(self.path)
        text = relative_paths.spelled_out(text, env, users_cwd, self.origin, redirects)
        return redirects.shell(text, keeps=stays)

    def install_commands(self) -> list[str]:
        """What to run at its top before the set-up, because its lockfiles or submodules are not the user's."""
        state = self._state()
        ours = take_inventory(self.path)
        python = next((os.path.join(copy, "bin", "python") for copy in state.environments.values()), None)
        installs = lockfiles.install_commands(self.origin, self.path, ours.files, python)
        return [submodules.FETCH, *installs] if state.lacks_submodules else installs

    @property
    def is_prepared(self) -> bool:
        return self._state().filled

    @property
    def notes(self) -> list[str]:
        """What `prepare` returned."""
        return self._state().notes

    @property
    def is_set_up(self) -> bool:
        """Whether its set-up has begun, and no teardown has succeeded since."""
        return self._state().set_up

    def mark_set_up(self, is_set_up: bool) -> None:
        state = self._state()
        state.set_up = is_set_up
        private_folder(self._private)
        saved_state.save(self.path, state)

    def discard(self) -> None:
        """Delete what lies beside the checkout, and free its ports. The checkout is its maker's to delete."""
        folder_copy.delete_folder(self._private)

    def _state(self) -> WorkspaceState:
        return saved_state.load_or_new(self.origin, self.path)

    def _finish(
        self,
        preparation: Preparation,
        env: Mapping[str, str],
        commands: Collection[str],
        python: Python | None = None,
    ) -> None:
        state = preparation.state
        ours = take_inventory(self.path)
        state.port = state.port or ports.claim(self._home, self._private)
        if not state.filled:
            state.links = ours.links
            state.filled = True
        named = [path for command in commands for path in relative_paths.in_full(command, env, self.origin)]
        preparation.bring_python(ours, [*commands, *named], python)
        preparation.redirect_all(ours)
