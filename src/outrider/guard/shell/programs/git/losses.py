"""Judges a git command that could lose work by what the repository holds."""

from __future__ import annotations

from outrider.guard.entry import disk
from outrider.guard.entry.blob_ids import Loss
from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt, after
from outrider.guard.shell.earlier_disk_changes import git_words, is_unchanged
from outrider.guard.shell.files import is_glob

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry import Command
    from outrider.guard.shell.invocation import Invocation
    from outrider.guard.shell.programs.git.command import GitCommand
    from outrider.guard.shell.programs.git.loss_queries import LossQueries

# Git is asked only about commands that have no other options than these.
_RESTORING_OPTIONS = "-q --quiet -f --force -s --source -S --staged -W --worktree"
_DELETING_OPTIONS = "-D -d --delete -f --force -q --quiet"
# What asking git costs, in steps of the budget.
_RESTORE_STEPS = 2000
_BRANCH_STEPS = 1000


def note_discard(command: GitCommand) -> None:
    """Note that the command discards work, unless git says that it has all that would go."""
    invocation = command.invocation
    switches_by_force = command.options.has("-f --force") and "--" not in command.args
    restores_files = command.verb == "restore" or (command.verb == "checkout" and not switches_by_force)
    losses = _find_losses(command) if restores_files else None
    if losses is None:
        # A loss of nothing in particular, which can never pass for one of the agent's own edits.
        losses = [Loss("", set(), set())]
    invocation.call_paths.entry.losses.setdefault(str(invocation), []).extend(losses)
    if not losses:
        return
    invocation.note_effect("git-discard")
    is_named = _names_each_file(command) if restores_files else _names_its_target(command)
    if is_named:
        invocation.note_effect("git-discard-named")


def _names_its_target(command: GitCommand) -> bool:
    """Whether the command names one stash, one worktree, or the remote's branch that it resets to."""
    first = command.options.first_operand
    if command.verb == "reset":
        return first.startswith(("origin/", "upstream/", "@{u"))
    return (command.verb, first) in (("stash", "drop"), ("worktree", "remove"))


def _names_each_file(command: GitCommand) -> bool:
    paths = after(command.args, "--") if "--" in command.args else command.options.operands
    return bool(paths) and all(_names_one_file(command.invocation, path) for path in paths)


def _names_one_file(invocation: Invocation, word: str) -> bool:
    is_pattern = taint.marks_in(word) or word.startswith(":") or is_glob(word)
    return not (is_pattern or word.endswith(("/", ".")) or disk.isdir(invocation.files.path(word)))


def _can_ask_git(command: GitCommand) -> bool:
    """Whether a git that the guard starts would see the same repository and the same words."""
    invocation = command.invocation
    has_variables = any(name.startswith("GIT_") for name in invocation.shell.variables)
    has_unknown_words = taint.marks_in("".join(invocation.args))
    return command.global_options.has_only("-C --no-pager") and not has_variables and not has_unknown_words


def _find_losses(command: GitCommand) -> list[Loss] | None:
    """Return the versions of files that a restore would lose, or None if they cannot be known."""
    invocation = command.invocation
    operands = command.options.operands
    # zsh reads `**` otherwise than git does.
    if not operands or not command.options.has_only(_RESTORING_OPTIONS) or "**" in "".join(operands):
        return None
    if not _can_ask_git(command) or not is_unchanged(invocation, _keeps_files):
        return None
    from outrider.guard.shell.programs.git.loss_queries import LossQueries, Unknown  # Slow to load.

    invocation.budget.spend(_RESTORE_STEPS)
    try:
        return _ask_about_restore(command, LossQueries(invocation.shell.cwd))
    except Unknown:
        return None


def _ask_about_restore(command: GitCommand, repository: LossQueries) -> list[Loss] | None:
    """Return the losses, and note the files that would change as written."""
    paths = command.options.operands
    source = command.options.value("-s --source")
    if command.verb == "checkout":
        if _begins_with_revision(command, repository):
            source, *paths = paths
        index_too = bool(source)
    else:
        index_too = command.options.has("-S --staged")
    if not paths or source.startswith("-"):
        return None
    if index_too and not source:
        source = "HEAD"
    preview = repository.preview_restore(paths, source, index_too=index_too)
    for path in preview.changed_files:
        command.invocation.call_paths.write(path)
    return preview.losses


def _begins_with_revision(command: GitCommand, repository: LossQueries) -> bool:
    operands = command.options.operands
    if "--" in command.args:
        return len(after(command.args, "--")) < len(operands)
    return repository.is_commit(operands[0])


def _keeps_files(command: Command) -> bool:
    """Whether an earlier command leaves in the files only what git has, as restoring from the index does."""
    verb, *args = git_words(command) or [""]
    if verb == "restore":
        return not any(arg.startswith("-") and arg != "--" for arg in args)
    return verb == "branch" or (verb == "checkout" and args[:1] == ["--"])


def note_deleted_branches(command: GitCommand) -> None:
    """Note that the command deletes branches, unless each of them is merged."""
    if not _are_merged(command):
        command.invocation.note_effect("git-rewrite")
        command.invocation.note_effect("git-delete-branch")


def _are_merged(command: GitCommand) -> bool:
    invocation = command.invocation
    branches = command.options.operands
    if not branches or not command.options.has_only(_DELETING_OPTIONS):
        return False
    if not _can_ask_git(command) or not is_unchanged(invocation, _keeps_commits):
        return False
    from outrider.guard.shell.programs.git.loss_queries import LossQueries, Unknown  # Slow to load.

    # Any branch that a `git branch` of this call names may be deleted too.
    deleted: set[str] = set()
    for words in map(git_words, invocation.call_paths.entry.commands):
        if words[:1] == ["branch"]:
            deleted.update(words[1:])
    invocation.budget.spend(_BRANCH_STEPS * len(branches))
    try:
        repository = LossQueries(invocation.shell.cwd)
        return all(repository.is_merged(branch, deleted) for branch in branches)
    except Unknown:
        return False


def _keeps_commits(command: Command) -> bool:
    """Whether an earlier command neither puts new work on a branch that exists, nor takes commits off one."""
    verb, *args = git_words(command) or [""]
    options = Getopt(args)
    if verb in ("checkout", "switch"):
        return not options.has("-B -C --force-create")
    if verb in ("fetch", "pull"):
        return not any(":" in arg for arg in args)
    if verb == "branch":
        moves_branch = options.has("-m -M -c -C --move --copy -f --force")
        return options.has("-d -D --delete") or not moves_branch
    if verb in ("worktree", "remote", "stash"):
        action = args[0] if args else ""
        return action in ("list", "prune", "-v") or (verb == "worktree" and action == "remove")
    return verb == "push" and options.has("-d --delete")
