"""What a git command may destroy on disk, and whether it reads one of Outrider's stores."""

from __future__ import annotations

import re

from outrider.guard.entry.dangers import GIT_CLEAN, GIT_RESET, Danger
from outrider.guard.shell import taint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.getopt import Getopt
    from outrider.guard.shell.invocation import Invocation

_FOLDER_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES")
_STORE = r"/contents/[0-9a-f*?\[…]"


def note_dangers(run: Invocation, verb: str, options: Getopt, *, discards: bool) -> None:
    """`discards` says that the rules know this command as one that drops uncommitted work."""
    drops_resolution = options.has("--abort --skip") or (
        verb in ("checkout", "restore") and options.has("--ours --theirs -m --merge --conflict -p --patch")
    )
    forces_removal = verb == "rm" and options.has("-f --force") and not options.has("--cached")
    if run.shell.remote or verb == "stash" or not (discards or drops_resolution or forces_removal):
        return
    places, folder = run.shell.places, run.shell.cwd
    operands = tuple(map(taint.shown, options.operands))
    if verb == "clean":
        kept = (f"--exclude={taint.shown(pattern)}" for pattern in options.values("-e --exclude"))
        chosen = (*(option for option in ("-d", "-x", "-X") if options.has(option)), *kept)
        places.endanger(Danger(GIT_CLEAN, folder, pathspecs=operands, options=chosen))
    elif verb == "worktree":
        worktree = places.real(run.files.path(operands[-1]))
        places.endanger(Danger(GIT_RESET, worktree))
        places.endanger(Danger(GIT_CLEAN, worktree, options=("-d", "-x")))
    else:
        # Where paths follow a revision, taking that for a path too does no harm. Alone, it may be either.
        may_be_whole = len(operands) < 2 and options.has("-f --force") and "--" not in run.args
        names_paths = verb in ("restore", "rm") or (verb == "checkout" and not may_be_whole)
        revision = options.value("-s --source") if verb == "restore" else "".join(operands[:1])
        places.endanger(Danger(GIT_RESET, folder, taint.shown(revision), operands if names_paths else ()))


def note_stores(run: Invocation, outer: Getopt, options: Getopt) -> None:
    """A content store is a bare repository, and holds copies of secret files. The rules refuse a read of it."""
    variables = (run.shell.variables.get(name, "") for name in _FOLDER_VARIABLES)
    for word in (".", *outer.values("--git-dir"), *variables, *options.operands):
        folder = word.removeprefix("file://")
        if 0 < len(folder) < 1024 and re.search(_STORE, run.files.path(folder)):
            run.files.read(folder)
