"""Making a clone a workspace of the user's checkout, and taking it down again.

The commands for that, and the scripts that they run, are the base's, whatever a pull request or an agent has
done to them. They get no token, since they may build the code of a pull request.
"""

import glob
import os
import re

from outrider.core.edited_check_scripts import edited_scripts
from outrider.core.errors import OutriderError
from outrider.core.wording import one_line
from outrider.host.files import read_if_there
from outrider.host.git.command import Git
from outrider.host.workspace import Workspace, git_filters
from outrider.host.workspace import setup_commands as configured
from outrider.host.workspace.python.overlay import Python
from outrider.host.workspace.saved_state import private_folder_of
from outrider.pipeline.job import Job
from outrider.pipeline.settings import ROLES
from outrider.pipeline.trace.state import SETTLED
from outrider.pipeline.workspace import command_runner, sandboxed_commands
from outrider.pipeline.workspace.cache import throw_away

CHECKS_CLONE = "trial"

_LIMIT_S = 1800
_RESTORE = "git reset --quiet --hard"
# The files and folders from which the shims of pyenv, asdf, mise, Rye and proto choose a Python.
_CHOOSES_PYTHON = re.compile(r"\.python-versions?|\.tool-versions|\.?mise\b.*|\.config|\.prototools")


class SetUpFailed(OutriderError):
    def __init__(self, command: str, result: command_runner.BatchResult) -> None:
        output = result.output
        super().__init__(
            f"The workspace's set-up failed at `{one_line(command, 200)}`: {one_line(output[-500:], 500)}",
            result.blocked or "Mend what it needs, then resume.",
        )
        self.command = command
        self.output = output
        self.blocked = result.blocked


def work_ahead(job: Job, commit: str) -> None:
    """Begin, in the background, what the workspaces of this stage and of later ones will need."""
    waiting = [name for name, stage in job.state.stages.items() if stage.outcome not in SETTLED]
    will_edit = any(ROLES[name].writes for name in waiting if name in ROLES)
    will_test_suggestions = "review" in waiting and bool(job.inputs.checks)
    if will_edit or will_test_suggestions:
        _ = job.python
    # The checks need a second set of files while the editing agent keeps its own.
    if will_edit and job.inputs.checks:
        job.clones.order_spare(job.background, job.clone_folder("spare"), commit)


def set_up(job: Job, folder: str) -> Workspace:
    """Make a fresh clone ready for commands. Its tracked files end as they were checked out."""
    job.consent.require_for_commands(job.base_settings, job.checkout, job.inputs)
    workspace = Workspace(job.home, job.origin or folder, folder)
    commands = _set_up_commands(job)
    to_run = [*job.inputs.checks, *commands]
    copied = job.options.worktree_copy or []
    notes = workspace.prepare(job.environment, copied, commands=to_run, python=_known_python(job, folder))
    installs = []
    if job.origin:
        # An agent's git reads none of the user's settings, which is where `git lfs install` puts its filter.
        git_filters.copy_settings(workspace.origin, workspace.path, with_users=True)
        installs = workspace.install_commands()
    for command in installs:
        (result,) = _run(job, workspace, [command])
        if result.code != 0:
            notes.append(f"`{command}` failed, so the dependencies may be old: {result.output[-300:]}")
    workspace.mark_set_up(True)
    if commands:
        _put_back_the_bases_scripts(job, folder, commands)
        results = _run(job, workspace, commands)
        if results[-1].code != 0:
            raise SetUpFailed(commands[len(results) - 1], results[-1])
    if installs or commands:
        (result,) = _run(job, workspace, [_RESTORE])
        if result.code != 0:
            raise SetUpFailed(_RESTORE, result)
        notes += workspace.refresh(job.environment, to_run)
    for note in notes:
        job.note(note)
    return workspace


def hide_untracked(folder: str) -> None:
    """Have git ignore what a set-up or `worktree_copy` put there, which is not the agent's work."""
    listed = Git(folder).run("ls-files", "-z", "--others", "--directory").split(b"\0")[:-1]
    patterns = (b"/%b\n" % re.sub(rb"[][*?\\ ]", rb"\\\g<0>", name.replace(b"\n", b"?")) for name in listed)
    os.makedirs(os.path.join(folder, ".git", "info"), exist_ok=True)
    with open(os.path.join(folder, ".git", "info", "exclude"), "ab") as file:
        file.writelines(patterns)


def close(job: Job, folder: str) -> None:
    """Run the teardown if one is due, and remove the clone, if there is one."""
    if workspace := Workspace.at(job.home, folder):
        commands = configured.from_settings(job.home, job.base_settings, "teardown")
        if commands and workspace.is_set_up and os.path.isdir(folder):
            _put_back_the_bases_scripts(job, folder, commands)
            results = _run(job, workspace, commands)
            if results[-1].code != 0:
                job.note(
                    f"The teardown failed at `{commands[len(results) - 1]}`: {results[-1].output[-300:]}"
                )
    throw_away(job.home, private_folder_of(os.path.realpath(folder)))
    throw_away(job.home, sandboxed_commands.folder_for(folder))
    job.clones.recycle(folder)


def close_all(job: Job, stage: str = "*") -> None:
    """Close the clones of one stage, or of the whole trace."""
    for folder in glob.glob(os.path.join(glob.escape(job.folder), "clones", stage, "*")):
        if re.fullmatch(rf"\d+|{CHECKS_CLONE}", os.path.basename(folder)):
            close(job, folder)


def environment(job: Job, workspace: Workspace) -> dict[str, str]:
    """The variables of the project's commands: the agent's, less Cursor's key."""
    own = {name: value for name, value in job.environment.items() if not name.startswith("CURSOR_")}
    return workspace.environment(own) | {"ROOT_WORKTREE_PATH": workspace.origin}


def _known_python(job: Job, folder: str) -> Python | None:
    """The Python on PATH, unless the clone may choose another. It does so only if the user has no checkout."""
    if not job.origin and any(map(_CHOOSES_PYTHON.fullmatch, os.listdir(folder))):
        return None
    return job.python.result()


def _set_up_commands(job: Job) -> list[str]:
    base = job.base_settings
    # A script that `.cursor/worktrees.json` names must run from its place in the clone.
    cursors = [command.replace(base, ".") for command in configured.from_cursors_file(base)[0]]
    return [*cursors, *configured.from_settings(job.home, base, "setup")]


def _run(job: Job, workspace: Workspace, commands: list[str]) -> list[command_runner.BatchResult]:
    # A set-up that was written for an empty checkout finds a copy of the user's environment there.
    env = environment(job, workspace) | {"UV_VENV_CLEAR": "1"}
    texts = [workspace.command(command, job.environment, is_set_up=True) for command in commands]
    batch = command_runner.Batch(workspace.path, texts, env, _LIMIT_S)
    return sandboxed_commands.run(job, batch, command_runner.run, is_set_up=True)


def _put_back_the_bases_scripts(job: Job, folder: str, commands: list[str]) -> None:
    """Replace each script that the commands run by the base's version of it."""
    base = job.inputs.base_commit
    differing = set(job.clones.differing(folder, base))

    def versions(path: str) -> tuple[str, str]:
        file = os.path.join(folder, path)
        before = job.bare_repo.read(base, path) or b""
        now = read_if_there(file) if os.path.isfile(file) else None
        return before.decode(errors="replace"), (now or b"").decode(errors="replace")

    def path_of(script: str) -> str:
        """One part of a file, such as a Makefile's target, is named `PATH (PART)`."""
        return script if script in differing else script.rpartition(" (")[0]

    # A script that is put back may run another that was changed.
    while True:
        paths: set[str] = set()
        for command in commands:
            paths.update(map(path_of, edited_scripts(command, "", differing, versions)))
        paths &= differing
        if not paths:
            return
        job.bare_repo.overwrite(base, folder, sorted(paths))
        differing -= paths
