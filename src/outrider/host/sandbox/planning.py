"""Puts together the sandbox of an agent or of a command, from the parts that each needs. All of this blocks."""

import os
from collections.abc import Sequence

from msgspec import Struct

from outrider.core.runtime import Env, RunSpec
from outrider.host.cursor.cli import home_of
from outrider.host.paths import Home
from outrider.host.sandbox import explain, git, leftovers, named_scripts, new_settings
from outrider.host.sandbox.build import policy_for
from outrider.host.sandbox.cursor import private_home, stand_in
from outrider.host.sandbox.cursor.private_home import CursorFolders
from outrider.host.sandbox.hooks.prepare import add_hook_socket
from outrider.host.sandbox.launch import Launch
from outrider.host.sandbox.network.allowed import allow_cursor
from outrider.host.sandbox.policy import Policy
from outrider.host.workspace import submodules


class SandboxSite(Struct, frozen=True, kw_only=True):
    """Where sandboxed work is done, and where its sandboxes keep their own files."""

    level: str  # `files` or `strict`.
    top: str  # The workspace.
    cwd: str
    repo: str  # The user's checkout, whose settings count.
    lasting: str  # A folder for the private home and /tmp, which follow-ups use again.
    passing: str  # A folder for git, the hook socket and copies of settings. It goes when the work ends.
    writable: bool = True
    session: str = ""

    @classmethod
    def of_run(cls, spec: RunSpec) -> "SandboxSite":
        """The site that a run's agent, set-up and checks share."""
        top = spec.location.repo
        return cls(
            level=spec.sandbox.level,
            top=top,
            cwd=spec.location.cwd or top,
            repo=spec.sandbox.repo or top,
            lasting=lasting_folder(spec.session_folder),
            passing=spec.sandbox_folder,
            writable=spec.options.mode != "plan",
            session=spec.session,
        )

    @property
    def git_folder(self) -> str:
        return git.folder_in(self.passing)

    @property
    def hooks_folder(self) -> str:
        return os.path.join(self.passing, "hooks")


def lasting_folder(session_folder: str) -> str:
    return os.path.join(session_folder, "sandbox")


def for_command(
    home: Home, site: SandboxSite, env: Env, command: str, *, is_set_up: bool = False
) -> Launch | None:
    """Plan the sandbox of a check, or of a set-up or teardown, which may also read the user's checkout.

    Our own fetch of submodules gets none: it needs the user's credentials, and runs none of the project's code.
    """
    if is_set_up and command == submodules.FETCH:
        return None
    policy = _base_policy(home, site, env, reads_repo=is_set_up)
    if not is_set_up:  # To copy in a file such as .envrc is what a set-up is for.
        new_settings.watch(site.passing, site.top, site.cwd)
    named_scripts.show(policy, named_scripts.words_of(command), site.cwd)
    _add_git(policy, home, site)
    return Launch(policy)


def for_agent(
    home: Home, site: SandboxSite, env: Env, argv: Sequence[str], *, mark: str, cursor: CursorFolders | None
) -> Launch:
    """Plan the sandbox of the agent `argv`, whose processes carry `mark`. `cursor` is None for any other agent."""
    policy = _base_policy(home, site, env, argv[0])
    new_settings.watch(site.passing, site.top, site.cwd)
    if cursor:
        private_home.add_cursor(policy, env, cursor, site.passing)
        allow_cursor(policy, env)
    else:
        named_scripts.show(policy, argv[1:], site.cwd)
    stand_in.add_needs(policy, argv[0], site.repo)
    _add_git(policy, home, site)
    hooks = site.hooks_folder
    add_hook_socket(policy, home, hooks, mark=mark, tree=site.top, cwd=site.cwd, user_home=home_of(env))
    return Launch(policy, hooks)


def blocked_by(home: Home, launch: Launch | None, output: str, env: Env) -> str:
    """Say what a failed command's sandbox probably kept from it, and the cure. Empty if nothing."""
    blocked = explain.likely_cause(launch.policy, output, env) if launch else None
    return blocked.note(home.settings) if blocked else ""


def finish(home: Home, site: SandboxSite) -> list[str]:
    """Bring out what git made, once nothing runs inside, and return notes for the user."""
    leftovers.remove_placeholders(leftovers.caches_of(home, site.repo))
    return git.finish(home, site.git_folder) + new_settings.notes(site.passing)


def _base_policy(home: Home, site: SandboxSite, env: Env, *programs: str, reads_repo: bool = False) -> Policy:
    return policy_for(
        home,
        site.level,
        site.top,
        env,
        folder=site.lasting,
        repo=site.repo,
        cwd=site.cwd,
        writable=site.writable,
        reads_repo=reads_repo,
        programs=programs,
    )


def _add_git(policy: Policy, home: Home, site: SandboxSite) -> None:
    is_ours = site.top.startswith(os.path.realpath(home.state) + "/")
    git.prepare(
        policy, site.top, site.git_folder, read_only=not site.writable, own=is_ours, session=site.session
    )
