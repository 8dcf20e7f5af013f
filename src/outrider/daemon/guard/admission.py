"""Decides how a run is to be guarded, and keeps our hooks in its tree while it lasts. All of this blocks."""

import hashlib
import os
from collections.abc import Container

from outrider.core.capabilities import capabilities_of
from outrider.core.errors import OutriderError, RepositoryError, SettingsError, Unguarded
from outrider.core.next_steps import Note, Option, advice
from outrider.core.redaction import secrets_in
from outrider.core.runtime import Env, RunSpec
from outrider.core.wording import command
from outrider.daemon.guard.make_run_context import context_for
from outrider.guard.cursor.hooks_file import HooksFile
from outrider.guard.cursor.temporary_hooks import WORKER, TemporaryHooks
from outrider.guard.launcher import write_launcher
from outrider.guard.policy import PROJECT_FILE
from outrider.guard.run_context import RunContext
from outrider.guard.secrets.fingerprints import prints_of
from outrider.host.cursor.cli import home_of
from outrider.host.cursor.hook_command import PROJECT, USER
from outrider.host.files import write_whole
from outrider.host.git.command import Git
from outrider.host.paths import Home, private_folder
from outrider.host.settings import user_settings

_SHORT_WAIT = advice(
    "This project has a hooks.json of its own, so a call waits for you for only 35 s; once you have approved it,"
    " it passes on a retry. With ",
    Option("worktree"),
    " it waits for nearly an hour.",
)
_PLAIN_FILE_MODE = b"100"  # How git's modes for plain files begin.


def admit(home: Home, spec: RunSpec, env: Env) -> list[Note]:
    """Store the run's context, and return notes for the user. Raises if the run would go unguarded."""
    context = context_for(spec)
    if capabilities_of(context.runtime).works_here:
        context.user_home = home_of(env)
    context.secret_prints = prints_of(secrets_in(env), context.run)
    if spec.options.policy_ref:
        context.policies.append(_policy_at(home, spec, spec.options.policy_ref))
    context.hooked = _must_meet_hooks(home, spec, context)
    notes: list[Note] = []
    obstacle = _temporary_hooks(home, spec).obstacle() if context.hooked else ""
    if obstacle:
        if not _has_installed_hooks(home, spec, context):
            raise _unguarded(spec, obstacle)
        if _is_supervised_by_hook(context):
            notes.append(_SHORT_WAIT)
    context.write(home)
    return notes


def _must_meet_hooks(home: Home, spec: RunSpec, context: RunContext) -> bool:
    runtime = capabilities_of(context.runtime)
    if runtime.runs_other_agents:
        # An agent from the user's settings is not Cursor's, and starts none of its hooks.
        other_agents = map(str.casefold, user_settings(home).acp)
        if (spec.options.agent or "").casefold() in other_agents:
            return False
    return runtime.works_here and (_is_supervised_by_hook(context) or not context.unguarded)


def _is_supervised_by_hook(context: RunContext) -> bool:
    return capabilities_of(context.runtime).supervises_by_hook and context.mode == "supervised"


def _temporary_hooks(home: Home, spec: RunSpec) -> TemporaryHooks:
    top = spec.location.repo
    is_our_worktree = top.startswith(os.path.realpath(home.worktrees) + "/")
    return TemporaryHooks(home, top, own=bool(spec.options.own_checkout) or is_our_worktree)


def activate(home: Home, spec: RunSpec, policies: list[str], conversation: str) -> RunContext | None:
    """Put the run's stored context in force, with its hooks, and return it.

    An adopted run has none: its calls met the hooks before we knew of it.
    """
    context = RunContext.read(home, spec.run)
    if context is None:
        return None
    try:
        if context.hooked:
            _install_hooks(home, spec, context)
    except OutriderError:
        if not context.begun:  # Else its agent may be at work, and must be followed.
            raise
    if not context.begun:
        context.policies += policies
        context.conversation = conversation
        context.begun = True
        context.write(home)
    return context


def remove_hooks(home: Home, spec: RunSpec, live_runs: Container[str]) -> str:
    """Take our hooks away, unless a worker or another live run needs them. Returns what went wrong, if anything."""

    def is_other_live_run(holder: str) -> bool:
        return holder != spec.run and holder in live_runs

    hooks = _temporary_hooks(home, spec)
    try:
        hooks.release(lambda holder: holder == WORKER or is_other_live_run(holder))
        if spec.location.cwd not in (None, spec.location.repo):
            # A run that 0.2.0 began has its hooks where it started.
            TemporaryHooks(home, str(spec.location.cwd)).release(is_other_live_run)
    except (OutriderError, OSError) as error:
        return f"Outrider's hooks are still in {hooks.file.path}. {error}"
    return ""


def _install_hooks(home: Home, spec: RunSpec, context: RunContext) -> None:
    """Put our hooks in the tree. This checks again, since the tree may have changed while the run was queued."""
    hooks = _temporary_hooks(home, spec)
    hooks.release(lambda holder: True)  # With no holder, this takes out entries that were left behind.
    is_installed = _has_installed_hooks(home, spec, context)
    obstacle = hooks.obstacle()
    if obstacle and not is_installed:
        raise _unguarded(spec, obstacle)
    # An installed hook cannot wait as long as a supervised call may.
    needs_own_hooks = not is_installed or _is_supervised_by_hook(context)
    if needs_own_hooks and not obstacle:
        try:
            hooks.take(spec.run)
        except OutriderError as error:
            raise _unguarded(spec, error.cause) from None
    if not context.begun:
        uses_worker = capabilities_of(context.runtime).uses_worker
        hooks_report_results = is_installed or uses_worker or hooks.file.reports_results()
        context.results_from_stream = not hooks_report_results


def _has_installed_hooks(home: Home, spec: RunSpec, context: RunContext) -> bool:
    """Whether `guard install` has put hooks where this run meets them."""
    write_launcher(home, refresh=False)
    project_file = _temporary_hooks(home, spec).file
    try:
        project_file.require_unlinked()
    except SettingsError:
        pass
    else:
        if project_file.guards(PROJECT):
            return True
    if capabilities_of(context.runtime).uses_worker:
        return False  # A worker is not known to load the user's hooks.
    return HooksFile(home, context.user_home).guards(USER)


def _unguarded(spec: RunSpec, obstacle: str) -> Unguarded:
    flags = ["--project"] if capabilities_of(spec.options.runtime).uses_worker else []
    install = command("guard", "install", *flags)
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


def _policy_at(home: Home, spec: RunSpec, ref: str) -> str:
    """Return a folder that holds the project's policy as that commit has it."""
    git = Git(spec.location.repo)
    commit = None
    if spec.location.cwd:
        commit = git.ask("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    if not commit:
        raise RepositoryError(
            f"{spec.location.repo} has no commit {ref!r} to read the policy from.", "Fetch it first."
        )
    listing = git.run("ls-tree", commit, "--", PROJECT_FILE)
    if listing and not listing.startswith(_PLAIN_FILE_MODE):
        raise RepositoryError(
            f"At {ref}, {PROJECT_FILE} is not a plain file.", "Commit the policy itself there."
        )
    text = git.run("cat-file", "blob", f"{commit}:{PROJECT_FILE}") if listing else b""
    folder = os.path.join(home.compiled_policies, f"at-{hashlib.sha256(text).hexdigest()[:32]}")
    path = os.path.join(folder, PROJECT_FILE)
    private_folder(os.path.dirname(path))
    write_whole(path, text)
    return folder
