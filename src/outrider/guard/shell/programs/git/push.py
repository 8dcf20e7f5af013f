"""Says from its arguments whether a `git push` overwrites or deletes branches on the remote."""

from __future__ import annotations

import re

from outrider.guard.shell import taint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.arguments.getopt import Getopt

# The usual names of a project's main branches, and of all the branches and tags that others build on.
TRUNK = r"(?i)main|master|trunk|dev|develop|development|stable|staging|prod|production|gh-pages"
SHARED_BRANCH = rf"{TRUNK}|prod.*|release.*|v\d.*"


def find_effect(options: Getopt) -> str:
    """Return the effect by which the push can lose work, or nothing."""
    names = _pushed_names(options)
    # A name that cannot be known may be a shared one.
    names_shared = any(re.fullmatch(SHARED_BRANCH, name) or taint.marks_in(name) for name in names)
    reaches_shared = names_shared or options.has("--all")
    if _forces_blindly(options) or (reaches_shared and options.has("--force-with-lease")):
        return "git-force-push"
    deletes = options.has("-d --delete") or any(refspec.startswith(":") for refspec in _refspecs(options))
    if options.has("--prune") or (deletes and reaches_shared):
        return "git-delete-remote"
    return ""


def forces_only_named_branches(options: Getopt) -> bool:
    """Whether a forced push names each branch, deletes none, and overwrites a shared one only with a lease."""
    names = _pushed_names(options)
    if not names or options.has("--all --branches --tags --mirror --prune -d --delete"):
        return False
    if any(refspec.startswith((":", "+:")) for refspec in _refspecs(options)):
        return False
    if any(name.upper() == "HEAD" or not re.fullmatch(r"[\w./-]+", name) for name in names):
        return False
    names_shared = any(re.fullmatch(SHARED_BRANCH, name) for name in names)
    return not (names_shared and _forces_blindly(options))


def _refspecs(options: Getopt) -> list[str]:
    """Return the operands after the remote."""
    return options.operands[1:]


def _pushed_names(options: Getopt) -> list[str]:
    """Return the branches and tags on the remote that a push names."""
    targets = (refspec.removeprefix("+").rpartition(":")[2] for refspec in _refspecs(options))
    return [re.sub(r"^(?:refs/)?(?:heads|tags)/", "", target) for target in targets]


def _forces_blindly(options: Getopt) -> bool:
    """Whether a push overwrites the remote even if someone else has pushed meanwhile."""
    if options.has("-f --mirror") or options.has_abbreviation("--force", shortest="--for"):
        return True
    return any(refspec.startswith("+") for refspec in _refspecs(options))
