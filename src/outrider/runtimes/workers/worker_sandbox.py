"""The sandbox of a worker, which lasts through many runs. All of this blocks."""

import hashlib
import json
import os
from collections.abc import Sequence

from msgspec import Struct, structs

from outrider.core.runtime import Env, RunSpec
from outrider.core.states import SANDBOX_OFF
from outrider.host import files
from outrider.host.cursor import cli
from outrider.host.git.command import Git
from outrider.host.paths import Home
from outrider.host.process.own_processes import RUN_ID_VARIABLE, module_command
from outrider.host.sandbox import git, new_settings, planning
from outrider.host.sandbox.cursor.private_home import CursorFolders
from outrider.host.sandbox.planning import SandboxSite
from outrider.host.workspace.folder_copy import delete_folder
from outrider.runtimes.workers import sandbox_keeper

_GIT_STATE = (("show-ref", "--head"), ("symbolic-ref", "HEAD"), ("diff-index", "--cached", "HEAD"))


class WorkerSandbox(Struct, frozen=True):
    """It is stored with the worker."""

    site: SandboxSite
    git_state: str  # A digest of the refs and the index that it was given a copy of.

    @classmethod
    def wanted_by(cls, spec: RunSpec, worker_folder: str) -> "WorkerSandbox | None":
        if spec.sandbox.agent == SANDBOX_OFF:
            return None
        site = site_for(spec, worker_folder)
        return cls(site, _git_state(site.top))

    def renewed(self) -> "WorkerSandbox":
        return WorkerSandbox(self.site, _git_state(self.site.top))

    def command(
        self, home: Home, argv: Sequence[str], env: Env, data_folder: str, management_port: int
    ) -> tuple[list[str], dict[str, str]]:
        """Return the command and the environment that start the worker `argv` inside."""
        config = os.path.join(self.site.passing, "config")
        cli.refresh_config(config, env)
        folders = CursorFolders(config, data_folder)
        launch = planning.for_agent(home, self.site, env, argv, mark=env[RUN_ID_VARIABLE], cursor=folders)
        launch.policy.inbound_ports.append(management_port)
        launch_file = os.path.join(self.site.passing, "launch.json")
        files.write_whole(launch_file, json.dumps(launch.to_json()).encode())
        command = module_command(sandbox_keeper.__name__, launch_file, *argv)
        return command, sandbox_keeper.environment_for(env)

    def needs_finishing(self) -> bool:
        """Whether there is work of git's to bring out, or a new hook file to name. Both need the worker's end."""
        return git.has_work(self.site.git_folder) or bool(new_settings.made(self.site.passing))

    def finish(self, home: Home) -> list[str]:
        """Bring out what git made, and delete the sandbox's folders. Return notes for the user."""
        notes = planning.finish(home, self.site)
        delete_folder(self.site.passing)
        return notes


def site_for(spec: RunSpec, worker_folder: str) -> SandboxSite:
    """Return the site of the worker that serves this run."""
    folder = os.path.join(worker_folder, "sandbox")
    return structs.replace(
        SandboxSite.of_run(spec),
        cwd=spec.location.repo,
        lasting=os.path.join(folder, "lasting"),
        passing=folder,
        session="",
    )


def can_serve(running: WorkerSandbox | None, wanted: WorkerSandbox | None, *, is_named: bool) -> bool:
    """Whether a run can share a busy worker. In plan mode it can use a writable one, unless its level was named."""
    if running is None or wanted is None:
        return running is wanted
    if running.site.level != wanted.site.level:
        return False
    if running.site.writable == wanted.site.writable:
        return True
    return running.site.writable and not is_named


def _git_state(tree: str) -> str:
    answers = [Git(tree).ask(*question) for question in _GIT_STATE]
    return hashlib.sha256(json.dumps(answers).encode()).hexdigest()[:16]
