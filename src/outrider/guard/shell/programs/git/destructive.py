"""Says from its arguments whether a git command can discard work or rewrite history."""

from __future__ import annotations

import re

from outrider.guard.entry import disk
from outrider.guard.entry.paths import SCRATCH
from outrider.guard.shell import taint
from outrider.guard.shell.programs.git import push
from outrider.guard.shell.programs.git.push import SHARED_BRANCH, TRUNK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.programs.git.command import GitCommand

_FILE_NAME = r".*\.(?:[cm]?[jt]sx?|py|go|rs|rb|java|[ch]|cpp|css|html|json|ya?ml|toml|lock|md|txt|sh|mod|sum)"


def find_effect(command: GitCommand) -> str:
    """Return the effect by which the command can lose work, or nothing."""
    if command.verb == "push":
        return push.find_effect(command.options)
    if command.verb == "branch":
        return _branch_effect(command)
    if _discards(command):
        return "git-discard"
    if _rewrites_history(command):
        return "git-rewrite"
    return ""


def _is_forced(command: GitCommand) -> bool:
    return command.options.has("-f") or command.options.has_abbreviation("--force", shortest="--fo")


def _branch_effect(command: GitCommand) -> str:
    options = command.options
    is_forced = _is_forced(command)
    if options.has("-D") or (is_forced and options.has("-d --delete")):
        deletes_trunk = any(re.fullmatch(TRUNK, name) for name in options.operands)
        return "git-rewrite" if deletes_trunk else "git-delete-branch"
    if is_forced and re.fullmatch(SHARED_BRANCH, options.first_operand):
        return "git-rewrite"
    return ""


def _discards(command: GitCommand) -> bool:
    """Whether the command drops changes that are in no commit."""
    options = command.options
    first = options.first_operand
    match command.verb:
        case "reset":
            return options.has_abbreviation("--hard", shortest="--ha")
        case "checkout":
            picks_or_merges = options.has("--ours --theirs -p --patch -m --merge --conflict")
            return _is_forced(command) or (not picks_or_merges and _checks_out_paths(command))
        case "restore":
            only_unstages = options.has("-S --staged") and not options.has("-W --worktree")
            return not only_unstages and not options.has("--ours --theirs -p --patch")
        case "switch":
            return _is_forced(command) or options.has("--discard-changes")
        case "clean":
            return not options.has("-i --interactive")
        case "stash":
            return first in ("drop", "clear")
        case "rm":
            return _is_forced(command) and options.has("-r") and not options.has("--cached")
        case "worktree" if first == "remove":
            return _is_forced(command) and command.invocation.files.zone(options.operands[-1]) != SCRATCH
        case "submodule" | "checkout-index":
            return _is_forced(command) and first not in ("add", "update")
        case "apply" if command.invocation.stdin == taint.OUTPUT:
            # As in `git diff | git apply -R`.
            return options.has("-R --reverse") and not options.has("--cached")
        case "read-tree":
            return options.has("--reset") and options.has("-u")
    return False


def _rewrites_history(command: GitCommand) -> bool:
    """Whether the command changes shared history, or removes the means to get commits back."""
    options = command.options
    first = options.first_operand
    match command.verb:
        case "filter-branch" | "filter-repo" | "prune":
            return not options.has("--analyze")
        case "rebase":
            return options.has("--root")
        case "reflog":
            return first in ("expire", "delete", "drop")
        case "gc":
            return options.value("--prune") in ("now", "all")
        case "update-ref":
            if re.fullmatch(SHARED_BRANCH, first.removeprefix("refs/heads/")):
                return True
            return options.has("-d") and (first.startswith("refs/heads/") or first in ("HEAD", "refs/stash"))
    return False


def _checks_out_paths(command: GitCommand) -> bool:
    """Whether a `git checkout` restores files, and does not switch to a branch."""
    options = command.options
    if options.has("-b -B --orphan -t --track --detach") or not options.operands:
        return False
    if "--" in command.args[:-1] or len(options.operands) > 1:
        return True
    word = options.first_operand
    if (
        word.startswith((".", "/", ":"))
        or word.endswith("/")
        or "*" in word
        or re.fullmatch(_FILE_NAME, word)
    ):
        return True
    return disk.isfile(command.invocation.files.path(word))
