"""Git commands that may lose work, judged by what the repository holds."""

from __future__ import annotations

import os

from outrider.guard.entry.file_versions import Loss
from outrider.guard.shell import taint
from outrider.guard.shell.disk_state import git_words, is_unchanged
from outrider.guard.shell.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outrider.guard.entry import Command
    from outrider.guard.shell.invocation import Invocation

_RESTORING_OPTIONS = "-q --quiet -f --force -s --source -S --staged -W --worktree"
_DELETING_OPTIONS = "-D -d --delete -f --force -q --quiet"


def note_discard(run: Invocation, verb: str, args: list[str], options: Getopt) -> None:
    """Note that the command discards work, unless git says that it has all that would go."""
    switches_by_force = options.has("-f --force") and "--" not in args
    is_restoring = verb == "restore" or (verb == "checkout" and not switches_by_force)
    losses = _losses(run, verb, args, options) if is_restoring else None
    if losses is None:
        losses = [Loss(path="", ids=set(), kept=set())]  # Which is nobody's own edit.
    run.shell.places.entry.losses.setdefault(str(run), []).extend(losses)
    if not losses:
        return
    run.effect("git-discard")
    if is_restoring:
        words = args[args.index("--") + 1 :] if "--" in args else options.operands
        is_named = bool(words) and all(_names_one_file(run, word) for word in words)
    else:
        is_named = _names_its_target(verb, "".join(options.operands[:1]))
    if is_named:
        run.effect("git-discard-named")


def _names_its_target(verb: str, first: str) -> bool:
    """One stash, one worktree, or the remote's branch that this one is to be like."""
    if verb == "reset":
        return first.startswith(("origin/", "upstream/", "@{u"))
    return (verb, first) in (("stash", "drop"), ("worktree", "remove"))


def _names_one_file(run: Invocation, word: str) -> bool:
    is_pattern = taint.among(word) or word.startswith(":") or any(sign in word for sign in "*?[")
    return not (is_pattern or word.endswith(("/", ".")) or os.path.isdir(run.files.path(word)))


def _can_ask(run: Invocation) -> bool:
    """Whether the git that we start would see the same repository and the same words."""
    outer = Getopt(run.args, "-C", leading=True)
    has_variables = any(name.startswith("GIT_") for name in run.shell.variables)
    return not (outer.given.keys() - {"-C", "--no-pager"} or has_variables or taint.among("".join(run.args)))


def _losses(run: Invocation, verb: str, args: list[str], options: Getopt) -> list[Loss] | None:
    """None if they cannot be known."""
    words, source = options.operands, options.value("-s --source")
    # zsh reads `**` otherwise than git does.
    if not words or options.given.keys() - set(_RESTORING_OPTIONS.split()) or "**" in "".join(words):
        return None
    if not _can_ask(run) or not is_unchanged(run, _keeps_files):
        return None
    from outrider.guard.shell.git_loss_check import Repository, Unknown  # Slow to load.

    run.shell.budget.spend(2000)
    try:
        repository = Repository(run.shell.cwd)
        if verb == "checkout" and _begins_with_source(args, words, repository.is_commit):
            source, *words = words
        index_too = bool(source) if verb == "checkout" else options.has("-S --staged")
        if not words or source.startswith("-"):
            return None
        if index_too and not source:
            source = "HEAD"
        changed, losses = repository.restoring(words, source, index_too=index_too)
    except Unknown:
        return None
    for path in changed:
        run.shell.places.write(path)
    return losses


def _begins_with_source(args: list[str], words: list[str], is_commit: Callable[[str], bool]) -> bool:
    if "--" in args:
        return len(args) - args.index("--") - 1 < len(words)
    return is_commit(words[0])


def _keeps_files(command: Command) -> bool:
    """Restoring from the index leaves only what git has."""
    verb, *args = git_words(command) or [""]
    if verb == "restore":
        return not any(arg.startswith("-") and arg != "--" for arg in args)
    return verb == "branch" or (verb == "checkout" and args[:1] == ["--"])


def note_deleted_branches(run: Invocation, options: Getopt) -> None:
    """Note that the command deletes branches, unless each of them is merged."""
    if not _are_merged(run, options):
        run.effect("git-rewrite")
        run.effect("git-delete-branch")


def _are_merged(run: Invocation, options: Getopt) -> bool:
    if options.given.keys() - set(_DELETING_OPTIONS.split()) or not options.operands:
        return False
    if not _can_ask(run) or not is_unchanged(run, _keeps_commits):
        return False
    from outrider.guard.shell.git_loss_check import Repository, Unknown  # Slow to load.

    commands = map(git_words, run.shell.places.entry.commands)
    doomed = {word for words in commands if words[:1] == ["branch"] for word in words[1:]}
    run.shell.budget.spend(1000 * len(options.operands))
    try:
        repository = Repository(run.shell.cwd)
        return all(repository.is_merged(branch, doomed) for branch in options.operands)
    except Unknown:
        return False


def _keeps_commits(command: Command) -> bool:
    """Whether it neither puts new work on a branch that exists, nor takes commits off one."""
    verb, *args = git_words(command) or [""]
    options = Getopt(args)
    if verb in ("checkout", "switch"):
        return not options.has("-B -C --force-create")
    if verb in ("fetch", "pull"):
        return not any(":" in arg for arg in args)
    if verb == "branch":
        return not options.has("-m -M -c -C --move --copy -f --force") or options.has("-d -D --delete")
    if verb in ("worktree", "remote", "stash"):
        return args[:1] in (["list"], ["prune"], ["-v"]) or (verb, *args[:1]) == ("worktree", "remove")
    return verb == "push" and options.has("-d --delete")
