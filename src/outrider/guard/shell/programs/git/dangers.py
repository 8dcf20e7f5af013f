"""Notes what a git command may destroy on disk, so that a rescue copy is made first."""

from __future__ import annotations

from outrider.guard.entry.dangers import GIT_CLEAN, GIT_RESET, Danger
from outrider.guard.shell import taint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.programs.git.command import GitCommand


def note_dangers(command: GitCommand, *, discards: bool) -> None:
    """`discards` says that the rules know this command as one that drops uncommitted work."""
    invocation = command.invocation
    if invocation.shell.remote or command.verb == "stash" or not (discards or _overwrites_unstopped(command)):
        return
    if command.verb == "clean":
        invocation.call_paths.endanger(_clean_danger(command))
    elif command.verb == "worktree":
        worktree = invocation.files.real_path(command.options.operands[-1])
        invocation.call_paths.endanger(Danger(GIT_RESET, worktree))
        invocation.call_paths.endanger(Danger(GIT_CLEAN, worktree, options=("-d", "-x")))
    else:
        invocation.call_paths.endanger(_reset_danger(command))


def _overwrites_unstopped(command: GitCommand) -> bool:
    """Whether the command may drop changes, such as resolved conflicts, though no rule stops it."""
    options = command.options
    if options.has("--abort --skip"):
        return True
    if command.verb in ("checkout", "restore"):
        return options.has("--ours --theirs -m --merge --conflict -p --patch")
    return command.verb == "rm" and options.has("-f --force") and not options.has("--cached")


def _clean_danger(command: GitCommand) -> Danger:
    options = command.options
    scope = [option for option in ("-d", "-x", "-X") if options.has(option)]
    excludes = [f"--exclude={taint.shown(pattern)}" for pattern in options.values("-e --exclude")]
    pathspecs = tuple(map(taint.shown, options.operands))
    return Danger(GIT_CLEAN, command.invocation.shell.cwd, pathspecs=pathspecs, options=(*scope, *excludes))


def _reset_danger(command: GitCommand) -> Danger:
    verb = command.verb
    options = command.options
    # Where paths follow a revision, taking that for a path too does no harm. Alone, it may be either.
    may_be_whole = (
        len(options.operands) < 2 and options.has("-f --force") and "--" not in command.invocation.args
    )
    names_paths = verb in ("restore", "rm") or (verb == "checkout" and not may_be_whole)
    pathspecs = tuple(map(taint.shown, options.operands)) if names_paths else ()
    revision = options.value("-s --source") if verb == "restore" else options.first_operand
    return Danger(GIT_RESET, command.invocation.shell.cwd, taint.shown(revision), pathspecs)
