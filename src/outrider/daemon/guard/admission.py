"""How a run is to be guarded, and our hooks in its tree while it lasts. All of this blocks."""

import hashlib
import os
from collections.abc import Container

from outrider.core.capabilities import capabilities_of
from outrider.core.errors import OutriderError, RepositoryError, SettingsError, Unguarded
from outrider.core.next_steps import (
    Note,
    Option,
    advice,
)
from outrider.core.redaction import secrets_in
from outrider.core.runtime import Env, RunSpec
from outrider.core.wording import command
from outrider.guard.cursor.hooks_file import HooksFile
from outrider.guard.cursor.temporary_hooks import WORKER, TemporaryHooks
from outrider.guard.launcher import write_launcher
from outrider.guard.policy import PROJECT_FILE
from outrider.guard.run_context import RunContext
from outrider.guard.secrets.fingerprints import prints_of
from outrider.host.cursor.cli import home_of
from outrider.host.cursor.hook_command import PROJECT, USER
from outrider.host.files import write_whole
from outrider.host.git import Git
from outrider.host.paths import Home, private_folder
from outrider.host.settings import user_settings

_SHORT_WAIT = advice(
    "This project has a hooks.json of its own, so a call waits for you for only 35 s; once you have approved it,"
    " it passes on a retry. With ",
    Option("worktree"),
    " it waits for nearly an hour.",
)


def admit(home: Home, task: RunSpec, env: Env, orders: RunContext) -> list[Note]:
    """Write the run's orders, or raise if it would go unguarded."""
    options = task.options
    notes: list[Note] = []
    orders.user_home = home_of(env) if capabilities_of(options.runtime).works_here else orders.user_home
    orders.secret_prints = prints_of(secrets_in(env), orders.run)
    if options.policy_ref:
        orders.policies.append(_policy_at(home, task, options.policy_ref))
    supervising = capabilities_of(options.runtime).supervises_by_hook and options.mode == "supervised"
    orders.hooked = capabilities_of(options.runtime).works_here and (supervising or not options.unguarded)
    if capabilities_of(options.runtime).runs_other_agents and (options.agent or "").casefold() in map(
        str.casefold, user_settings(home).acp
    ):
        orders.hooked = False
    if orders.hooked and (obstacle := _lodging(home, task).obstacle()):
        if not _is_covered(home, task, orders):
            raise _unguarded(task, obstacle)
        notes += [_SHORT_WAIT] * supervising
    orders.write(home)
    return notes


def _lodging(home: Home, task: RunSpec) -> TemporaryHooks:
    top = task.place.repo
    own = bool(task.options.own_checkout) or top.startswith(os.path.realpath(home.worktrees) + "/")
    return TemporaryHooks(home, top, own=own)


def begin(home: Home, task: RunSpec, policies: list[str], conversation: str) -> RunContext | None:
    """The run's orders, now in force. An adopted run has none: its calls met the hooks before we knew of it."""
    if (orders := RunContext.read(home, task.run)) is None:
        return None
    try:
        if orders.hooked:
            _move_in(home, task, orders)
    except OutriderError:
        if not orders.begun:  # Else its agent may be at work, and must be followed.
            raise
    if not orders.begun:
        orders.policies += policies
        orders.begun, orders.conversation = True, conversation
        orders.write(home)
    return orders


def move_out(home: Home, task: RunSpec, live: Container[str]) -> str:
    """Take our hooks away, unless a worker or another `live` run needs them. Returns the trouble, if any."""
    lodging = _lodging(home, task)
    try:
        lodging.release(lambda holder: holder == WORKER or (holder != task.run and holder in live))
        if task.place.cwd not in (None, task.place.repo):
            # A run that 0.2.0 began has its hooks where it started.
            TemporaryHooks(home, str(task.place.cwd)).release(
                lambda holder: holder != task.run and holder in live
            )
    except (OutriderError, OSError) as error:
        return f"Outrider's hooks are still in {lodging.file.path}. {error}"
    return ""


def _move_in(home: Home, task: RunSpec, orders: RunContext) -> None:
    """Checks again, since the tree may have changed while the run was queued."""
    lodging = _lodging(home, task)
    lodging.release(lambda holder: True)
    covered = _is_covered(home, task, orders)
    if (obstacle := lodging.obstacle()) and not covered:
        raise _unguarded(task, obstacle)
    # An installed hook cannot wait as long as a supervised call may.
    if not obstacle and (
        not covered or (capabilities_of(orders.runtime).supervises_by_hook and orders.mode == "supervised")
    ):
        try:
            lodging.take(task.run)
        except OutriderError as error:
            raise _unguarded(task, error.cause) from None
    if not orders.begun:
        has_results = covered or capabilities_of(orders.runtime).uses_worker or lodging.file.reports_results()
        orders.results_from_stream = not has_results


def _is_covered(home: Home, task: RunSpec, orders: RunContext) -> bool:
    """Whether `guard install` has seen to it. A worker is not known to load the user's hooks."""
    write_launcher(home, afresh=False)
    project = _lodging(home, task).file
    try:
        project.require_unlinked()
    except SettingsError:
        pass
    else:
        if project.guards(PROJECT):
            return True
    return not capabilities_of(orders.runtime).uses_worker and HooksFile(home, orders.user_home).guards(USER)


def _unguarded(task: RunSpec, obstacle: str) -> Unguarded:
    install = command(
        "guard", "install", *(["--project"] if capabilities_of(task.options.runtime).uses_worker else [])
    )
    return Unguarded(
        f"This run would go unguarded. {obstacle}",
        advice(
            f"Run `{install}`, or ",
            Option("worktree", verb="pass"),
            " for a checkout of ours",
            Option("unguarded", aside=", or {} to only observe its calls"),
            ".",
        ),
    )


def _policy_at(home: Home, task: RunSpec, ref: str) -> str:
    """A folder that holds the project's policy as that commit has it."""
    git = Git(task.place.repo)
    commit = task.place.cwd and git.ask("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    if not commit:
        raise RepositoryError(
            f"{task.place.repo} has no commit {ref!r} to read the policy from.", "Fetch it first."
        )
    there = git.run("ls-tree", commit, "--", PROJECT_FILE)
    if there and not there.startswith(b"100"):
        raise RepositoryError(
            f"At {ref}, {PROJECT_FILE} is not a plain file.", "Commit the policy itself there."
        )
    text = git.run("cat-file", "blob", f"{commit}:{PROJECT_FILE}") if there else b""
    folder = os.path.join(home.compiled_policies, f"at-{hashlib.sha256(text).hexdigest()[:32]}")
    private_folder(os.path.dirname(path := os.path.join(folder, PROJECT_FILE)))
    write_whole(path, text)
    return folder
