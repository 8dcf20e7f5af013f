"""Builds the policy of a workspace, from the caller's environment and the settings."""

import glob
import hashlib
import os
import sys
from collections.abc import Iterable, Mapping

from outrider.core.errors import NoSandbox, SettingsError
from outrider.host.paths import Home, private_folder
from outrider.host.process import caller
from outrider.host.process.spawn import which
from outrider.host.sandbox import (
    allowances,
    caches,
    probe,
    protected_files,
    system_folders,
    tool_settings,
    toolchains,
)
from outrider.host.sandbox.network import allowed
from outrider.host.sandbox.planted_links import agent_could_choose
from outrider.host.sandbox.policy import (
    CACHE,
    HIDDEN,
    LEVEL_LINK,
    LINK,
    READ,
    RESERVED,
    WRITE,
    Mount,
    Policy,
    is_within,
)
from outrider.host.sandbox.toolchains import Places
from outrider.host.workspace.saved_state import private_folder_of

# A login shell takes its PATH from /etc/profile, and the user's own files, which would mend it, are hidden.
_PROFILE = 'export PATH="${OUTRIDER_SANDBOX_PATH:-$PATH}"\n'
# To show one of these would show far more than a tool.
_TOO_WIDE = ("/tmp", "/var/tmp", "/run", "/var/run", "/mnt")
_TOO_WIDE_IN_HOME = (".config", ".local/share", ".local/state", ".cache", ".ssh", ".gnupg", ".aws")
# In the home. They are often links into a repository of dotfiles, which may be the workspace.
_HOOK_AND_MCP_FILES = (".cursor/hooks.json", ".cursor/mcp.json", ".claude/settings.json")


def policy_for(
    home: Home,
    level: str,
    workspace: str,
    env: Mapping[str, str],
    *,
    folder: str,
    repo: str | None = None,
    cwd: str | None = None,
    writable: bool = True,
    reads_repo: bool = False,
    programs: Iterable[str] = (),
) -> Policy:
    """The policy for programs that run in `workspace` with `env`. `level` is `files` or `strict`. It blocks.

    `folder` keeps the private home and temporary folder. Pass the same one all through a session, and delete it after.
    `repo` is the user's checkout, if the workspace is another. Its settings count, and it names the caches.
    With `reads_repo` it can be read too, as a worktree's set-up needs.
    `cwd` is where an agent starts, if that is below the top. In plan mode, `writable` is false.
    `programs` are shown with their installations, wherever those are: an agent's own, for one.

    Add to its `mounts` and `variables`. Write into `private_home` only through `mount_points.clear_the_way`.
    """
    workspace = os.path.realpath(workspace)
    repo = os.path.realpath(repo or workspace)
    machine = probe.machine(home, env, workspace, repo)
    if obstacle := machine.obstacle or probe.workspace_obstacle(workspace, env):
        raise NoSandbox(obstacle.cause, obstacle.cure)
    allow = allowances.allowed(home, repo)
    places = Places(env)
    allowed_paths = list(allowances.paths(allow, places, repo))
    allowed_writes = [path for path, access in allowed_paths if access == WRITE]
    folder = os.path.realpath(private_folder(folder))
    policy = Policy(
        level,
        program=machine.program,
        workspace=workspace,
        home=os.path.realpath(places.home),
        private_home=private_folder(os.path.join(folder, "home")),
        shared=os.path.realpath(private_folder(shared_folder(home, repo))),
        outriders=sorted({os.path.realpath(home.state), os.path.realpath(home.config)}),
        written_elsewhere=map(os.path.realpath, (repo, home.state, *allowed_writes)),
    )
    if reads_repo:  # First, so that every other mount for that path counts instead.
        policy.mounts.append(Mount(repo, READ))
    allowed.add_proxy(policy, home, repo, caller.current().env)
    allowed.allow(policy, [*allow.hosts, *(f"localhost:{port}" for port in allow.ports)])
    builder = _Builder(policy, places, folder)
    builder.add_system_and_private_folders()
    builder.add_toolchains(programs)
    builder.add_caches(overlays=machine.overlays)
    builder.add_tool_settings()
    for path, access in allowed_paths:
        builder.allow(path, access)
    builder.add_workspace(os.path.realpath(cwd or workspace), writable=writable)
    builder.hide_outriders_state()
    builder.protect_users_settings(home.config)
    builder.drop_what_cannot_be_mounted()
    builder.add_variables()
    return policy


def shared_folder(home: Home, repo: str) -> str:
    """Where the caches of that repository's sandboxes are."""
    name = hashlib.sha256(os.fsencode(repo)).hexdigest()[:16]
    return os.path.join(home.state, "sandbox", "repositories", name)


def empty_workspace(home: Home) -> str:
    """The workspace of a sandbox that only tries something."""
    return os.path.join(home.state, "sandbox", "empty")


class _Builder:
    """Adds to a policy, step by step. Of two mounts for one path, the later step's counts."""

    def __init__(self, policy: Policy, places: Places, folder: str) -> None:
        self._policy = policy
        self._places = places
        self._folder = folder
        self._temporary = private_folder(os.path.join(folder, "tmp"))
        self._system = system_folders.mounts()
        self._toolchains: list[str] = []
        self._beside = private_folder_of(policy.workspace)
        # A program inside can write there, so nothing in them may decide what is shown.
        self._untrusted = (policy.workspace, self._beside)
        self._environments = glob.glob(os.path.join(glob.escape(self._beside), "python-*"))

    def add_system_and_private_folders(self) -> None:
        policy = self._policy
        policy.mounts += [*self._system, *system_folders.credentials()]
        policy.mounts.append(Mount(LEVEL_LINK, LINK, f"/{policy.level}"))
        policy.mounts += caches.written_folders(self._places, self._folder, policy.workspace)
        policy.mounts += [Mount(path, WRITE, self._temporary) for path in ("/tmp", "/var/tmp")]
        policy.mounts.append(Mount(policy.home, WRITE, policy.private_home))
        if self._places.home != policy.home and not self._is_of_system(self._places.home):
            policy.mounts.append(Mount(self._places.home, LINK, policy.home))
        profile = os.path.join(policy.private_home, ".profile")
        if not os.path.lexists(profile):
            with open(profile, "x", encoding="utf-8") as file:
                file.write(_PROFILE)

    def add_toolchains(self, programs: Iterable[str]) -> None:
        places = self._places
        system = [mount.path for mount in self._system if not is_within(places.home, mount.path)]
        paths = [*toolchains.of_user(places, (*system, *self._untrusted)), *toolchains.of_outrider()]
        environments = [os.path.join(self._policy.workspace, name) for name in (".venv", "venv")]
        paths += toolchains.base_pythons([*environments, *self._environments, places.named("VIRTUAL_ENV")])
        for program in filter(None, (which(name, places.env) for name in programs)):
            paths += toolchains.of_program(os.path.abspath(program), places.home, self._untrusted)
        for path in sorted(set(paths), key=lambda path: path.split("/")):
            self._show(path)

    def add_caches(self, *, overlays: bool) -> None:
        policy = self._policy
        for mount in caches.mounts(self._places, policy.shared, policy.workspace, overlays=overlays):
            if mount.access != CACHE or not agent_could_choose(mount.path, policy):
                policy.mounts.append(mount)

    def add_tool_settings(self) -> None:
        texts = []
        for path in tool_settings.users_files(self._places):
            text = None if agent_could_choose(path, self._policy) else tool_settings.read(path)
            if text is not None:
                texts.append(text)
                self._add_copy(path, tool_settings.without_secrets(text))
        for path in tool_settings.among(self._toolchains):
            text = tool_settings.read(path)
            if text and not os.path.islink(path) and tool_settings.without_secrets(text) != text:
                self._add_copy(path, tool_settings.without_secrets(text))
        for path in tool_settings.certificates(self._places, texts):
            self._show(path)

    def allow(self, path: str, access: str) -> None:
        """Show a path that the settings name, as it is: also in place of a private copy or cache."""
        if agent_could_choose(path, self._policy) or not os.path.exists(path):
            return
        real = os.path.realpath(path)
        if real == "/" or is_within(real, "/proc"):
            raise SettingsError(f"`sandbox_allow` names {path}, which would undo the sandbox.", "Remove it.")
        if self._is_outriders(real):
            raise SettingsError(
                f"`sandbox_allow` names {path}, which is Outrider's own and never shown.", "Remove it."
            )
        self._policy.mounts = [
            mount
            for mount in self._policy.mounts
            if not (is_within(mount.path, real) and self._gives_way(mount, access))
        ]
        self._policy.mounts.append(Mount(real, access))
        if self._policy.access_at(path) == HIDDEN:
            self._policy.mounts.append(Mount(path, access, real))

    def add_workspace(self, cwd: str, *, writable: bool) -> None:
        policy = self._policy
        access = WRITE if writable else READ
        policy.mounts.append(Mount(policy.workspace, access))
        if writable:
            policy.mounts += protected_files.mounts(policy.workspace, cwd)
        # `git.prepare` puts a private one there.
        git = os.path.join(policy.workspace, ".git")
        if not os.path.islink(git):
            policy.mounts.append(Mount(git, READ))
        # Outrider reads this folder's record later, outside. Only the environments in it are the agent's.
        policy.mounts.append(Mount(self._beside, READ))
        policy.mounts += [Mount(path, access) for path in self._environments]

    def drop_what_cannot_be_mounted(self) -> None:
        """In a folder of the user's nothing may be made: no link, and no mount point that is not there."""
        policy = self._policy
        kept = []
        for mount, parent in policy.with_parents():
            is_in_users = parent and parent.access != HIDDEN and not policy.is_private(parent)
            needs_making = mount.access == LINK or not os.path.lexists(mount.path)
            if mount.access == RESERVED or not (is_in_users and needs_making):
                kept.append(mount)
        policy.mounts = kept

    def hide_outriders_state(self) -> None:
        """It may lie in the workspace, or in a folder that the settings allow."""
        policy = self._policy
        for path in policy.outriders:
            if policy.access_at(path) == HIDDEN:
                continue
            if policy.access_at(path) == WRITE:  # If it stayed missing, it could be made inside.
                os.makedirs(path, 0o700, exist_ok=True)
            for mount in policy.in_order():
                is_second_name = mount.access != LINK and mount.source != mount.path
                if is_second_name and is_within(path, mount.source):
                    policy.mounts.append(Mount(mount.path + path.removeprefix(mount.source), HIDDEN, path))
            self._cover(path, HIDDEN)

    def protect_users_settings(self, config: str) -> None:
        """Keep the user's own policy, hooks and MCP servers read-only, wherever their links lead."""
        paths = glob.glob(os.path.join(glob.escape(config), "*"))
        paths += [os.path.join(self._policy.home, name) for name in _HOOK_AND_MCP_FILES]
        for real in map(os.path.realpath, filter(os.path.exists, paths)):
            if real != self._policy.workspace and self._policy.access_at(real) == WRITE:
                self._cover(real, READ)

    def add_variables(self) -> None:
        policy = self._policy
        env = self._places.env
        withheld = {name: value for name, value in caller.current().env.items() if name not in env}
        policy.variables |= tool_settings.mirror_variables(withheld)
        policy.variables |= caches.variables(self._places, policy.workspace)
        policy.variables["OUTRIDER_SANDBOX_PATH"] = env.get("PATH", "")
        temporary = "/tmp"
        if sys.platform == "darwin":
            # Nothing can be mounted there, so the private folders go by their own names.
            temporary = self._temporary
            policy.variables["HOME"] = policy.private_home
        policy.variables |= {name: temporary for name in ("TMP", "TEMP") if name in env}
        policy.variables["TMPDIR"] = temporary

    def _cover(self, path: str, access: str) -> None:
        """Limit a path that is shown, and keep the folders above it from being moved aside."""
        holder = self._policy.mount_at(path)
        if holder and holder.access == WRITE and holder.path != path:
            self._policy.mounts += protected_files.pinned_parents([path], holder.path)
        self._policy.mounts.append(Mount(path, access))

    def _gives_way(self, mount: Mount, allowed: str) -> bool:
        """For a mount below an allowed path. In a folder that may only be read, a cache stays writable."""
        return mount.access == READ or (allowed == WRITE and mount.access != HIDDEN)

    def _add_copy(self, path: str, text: str) -> None:
        place = os.path.realpath(path) if self._is_shown(path) else path
        self._policy.mounts.append(tool_settings.copy(place, text, self._folder))

    def _show(self, path: str) -> None:
        """Make a tool's file or folder readable, at its own path and where its links lead."""
        if not os.path.exists(path) or agent_could_choose(path, self._policy):
            return
        real = os.path.realpath(path)
        if self._is_too_wide(real) or self._is_outriders(real):
            return
        for place in (real, path):
            if not self._is_shown(place):
                self._toolchains.append(place)
                is_link = place != real and os.path.islink(place)
                self._policy.mounts.append(Mount(place, LINK if is_link else READ, real))

    def _is_shown(self, path: str) -> bool:
        return self._is_of_system(path) or any(is_within(path, folder) for folder in self._toolchains)

    def _is_of_system(self, path: str) -> bool:
        """A home can lie in a folder of the system's, such as /opt. What is in it is hidden all the same."""
        if is_within(path, self._policy.home):
            return False
        return any(is_within(path, mount.path) for mount in self._system)

    def _is_outriders(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self._policy.outriders)

    def _is_too_wide(self, path: str) -> bool:
        in_home = (os.path.join(self._policy.home, name) for name in _TOO_WIDE_IN_HOME)
        return any(is_within(wide, path) for wide in (*_TOO_WIDE, *in_home))
