"""The ways in which git loses work, or is set to run code."""

from __future__ import annotations

import os
import re

from outrider.guard.entry.paths import OUTSIDE, ROOT, SCRATCH, WORKSPACE
from outrider.guard.shell import taint
from outrider.guard.shell.disk_state import GIT_VALUED
from outrider.guard.shell.getopt import Getopt
from outrider.guard.shell.grep_arguments import Grep
from outrider.guard.shell.programs import git_dangers, git_losses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation
    from outrider.guard.shell.programs import Models

_VALUED = {
    "commit": "-m -F -C -c -t --message --file --author --date",
    "config": "-f -t --file --type --comment --value",
    "clone": "-c -b -o --config --template --branch --origin --depth",
    "init": "-b --template",
    "merge": "-m -s -X --message",
    "checkout": "-b -B --orphan",
    "switch": "-c -C",
    "restore": "-s --source",
    "clean": "-e --exclude",
    "push": "-o --push-option",
    "rebase": "-x -s -X --exec --onto",
    "stash": "-m --message",
    "grep": "-e -A -B -C",
    "worktree": "-b -B --reason",
    "log": "-S -G -n --grep",
}
_TRUNKS = r"(?i)main|master|trunk|dev|develop|development|stable|staging|prod|production|gh-pages"
_SHARED = rf"{_TRUNKS}|prod.*|release.*|v\d.*"
_FILE = r".*\.(?:[cm]?[jt]sx?|py|go|rs|rb|java|[ch]|cpp|css|html|json|ya?ml|toml|lock|md|txt|sh|mod|sum)"
_HOOK_SWITCHES = {"HUSKY": "0", "LEFTHOOK": "0", "HUSKY_SKIP_HOOKS": "1", "OVERCOMMIT_DISABLE": "1"}
# The settings whose value is a program. An alias runs only when it is asked for.
_PROGRAMS = (
    r"core\.(?:fsmonitor|sshcommand|pager|editor|askpass|gitproxy|alternaterefscommand)|pager\..*"
    r"|sequence\.editor|diff\.external|interactive\.difffilter"
    r"|.*\.(?:helper|program|command|cmd|driver|textconv|clean|smudge|process|uploadpack|receivepack)"
)
_HARMLESS = r"(?i:true|false|yes|no|on|off|[01])|cat|less|vim?|nano|cache|store|osxkeychain|manager"
# Those whose value is a file or a folder that leads to one, so that no name is harmless.
_PLACES = r"core\.hookspath|init\.templatedir|include(?:if\..*)?\.path"


def _git(run: Invocation) -> str | None:
    outer = Getopt(run.args, GIT_VALUED, leading=True)
    verb, *args = outer.operands or [""]
    shell = run.shell = run.shell.fork()
    run.files = shell.files
    for folder in outer.values("-C"):
        shell.cwd = os.path.normpath(run.files.path(folder))
    settings = {key.lower(): value for key, _, value in (each.partition("=") for each in outer.values("-c"))}
    for key, value in settings.items():
        if value.startswith("!") or key in ("core.pager", "core.editor", "core.sshcommand", "core.fsmonitor"):
            run.follow(value.removeprefix("!"))
        elif key == f"alias.{verb}":
            return shell.run(["git", *value.split(), *args], run.stdin)
    options = Getopt(args, _VALUED.get(verb, ""))
    if options.has("--help --dry-run") or (options.has("-n") and verb in ("clean", "push", "rm", "prune")):
        return taint.OUTPUT
    effects = [
        _push(options) if verb == "push" else _loss(run, verb, args, options),
        "git-skip-hooks" if _skips_hooks(run, verb, options, settings) else "",
        "git-runs-later" if _sets_up_code(verb, options) else "",
    ]
    git_dangers.note_dangers(run, verb, options, discards="git-discard" in effects)
    git_dangers.note_stores(run, outer, options)
    if any(effects) and not _is_throwaway(run, verb, outer, options):
        for effect in filter(None, effects):
            if effect == "git-discard":
                git_losses.note_discard(run, verb, args, options)
            elif effect == "git-delete-branch":
                git_losses.note_deleted_branches(run, options)
            else:
                run.effect(effect)
    if "git-force-push" in effects and _forces_named_branches(options):
        run.effect("git-force-named")
    if verb == "grep":
        Grep("git", args).note_leaks(run)
    return _files_and_code(run, verb, options)


def _is_throwaway(run: Invocation, verb: str, outer: Getopt, options: Getopt) -> bool:
    """Whether all that the command changes is a repository in a scratch folder."""
    elsewhere = outer.has("--git-dir --work-tree") or "GIT_DIR" in run.shell.variables or run.shell.remote
    beyond = verb == "push" or (verb == "config" and options.has("--global --system -f --file"))
    return not (elsewhere or beyond) and run.files.zone(".") == SCRATCH


def _abbreviates(options: Getopt, name: str, shortest: int) -> bool:
    return any(len(given) >= shortest and name.startswith(given) for given in options.given)


def _loss(run: Invocation, verb: str, args: list[str], options: Getopt) -> str:
    force = options.has("-f") or _abbreviates(options, "--force", 4)
    first = "".join(options.operands[:1])
    discards = rewrites = False
    match verb:
        case "reset":
            discards = _abbreviates(options, "--hard", 4)
        case "checkout":
            resolves = options.has("--ours --theirs -p --patch -m --merge --conflict")
            discards = force or (not resolves and _names_paths(run, args, options))
        case "restore":
            staged = options.has("-S --staged") and not options.has("-W --worktree")
            discards = not staged and not options.has("--ours --theirs -p --patch")
        case "switch":
            discards = force or options.has("--discard-changes")
        case "clean":
            discards = not options.has("-i --interactive")
        case "stash":
            discards = first in ("drop", "clear")
        case "rm":
            discards = force and options.has("-r") and not options.has("--cached")
        case "worktree":
            discards = first == "remove" and force and run.files.zone(options.operands[-1]) != SCRATCH
        case "submodule" | "checkout-index":
            discards = force and first not in ("add", "update")
        case "apply":
            # `git diff | git apply -R`
            discards = (
                options.has("-R --reverse") and not options.has("--cached") and run.stdin == taint.OUTPUT
            )
        case "read-tree":
            discards = options.has("--reset") and options.has("-u")
        case "branch":
            deletes = options.has("-D") or (force and options.has("-d --delete"))
            if deletes and not any(re.fullmatch(_TRUNKS, name) for name in options.operands):
                return "git-delete-branch"
            rewrites = deletes or (force and bool(re.fullmatch(_SHARED, first)))
        case "filter-branch" | "filter-repo" | "prune":
            rewrites = not options.has("--analyze")
        case "rebase":
            rewrites = options.has("--root")
        case "reflog":
            rewrites = first in ("expire", "delete", "drop")
        case "gc":
            rewrites = options.value("--prune") in ("now", "all")
        case "update-ref":
            name = first.removeprefix("refs/heads/")
            rewrites = bool(re.fullmatch(_SHARED, name)) or (
                options.has("-d") and (name != first or name in ("HEAD", "refs/stash"))
            )
    return "git-discard" if discards else "git-rewrite" if rewrites else ""


def _names_paths(run: Invocation, args: list[str], options: Getopt) -> bool:
    if options.has("-b -B --orphan -t --track --detach") or not options.operands:
        return False
    if "--" in args[:-1] or len(options.operands) > 1:
        return True
    word = options.operands[0]
    looks = word.startswith((".", "/", ":")) or word.endswith("/") or "*" in word or re.fullmatch(_FILE, word)
    return bool(looks) or os.path.isfile(run.files.path(word))


def _pushed_names(options: Getopt) -> list[str]:
    """The branches and tags on the remote that a push names."""
    targets = (ref.removeprefix("+").rpartition(":")[2] for ref in options.operands[1:])
    return [re.sub(r"^(?:refs/)?(?:heads|tags)/", "", target) for target in targets]


def _forces_blindly(options: Getopt) -> bool:
    """Whether a push overwrites the remote even if someone else has pushed meanwhile."""
    has_option = options.has("-f --mirror") or _abbreviates(options, "--force", 5)
    return has_option or any(ref.startswith("+") for ref in options.operands[1:])


def _forces_named_branches(options: Getopt) -> bool:
    """Whether a forced push names each branch, deletes none, and overwrites a shared one only with a lease."""
    names = _pushed_names(options)
    if not names or options.has("--all --branches --tags --mirror --prune -d --delete"):
        return False
    if any(ref.removeprefix("+").startswith(":") for ref in options.operands[1:]):
        return False
    if any(name.upper() == "HEAD" or not re.fullmatch(r"[\w./-]+", name) for name in names):
        return False
    return not (_forces_blindly(options) and any(re.fullmatch(_SHARED, name) for name in names))


def _push(options: Getopt) -> str:
    refs, names = options.operands[1:], _pushed_names(options)
    shared = options.has("--all") or any(re.fullmatch(_SHARED, name) or taint.among(name) for name in names)
    if _forces_blindly(options) or (shared and options.has("--force-with-lease")):
        return "git-force-push"
    deletes = options.has("-d --delete") or any(ref.startswith(":") for ref in refs)
    return "git-delete-remote" if options.has("--prune") or (deletes and shared) else ""


def _skips_hooks(run: Invocation, verb: str, options: Getopt, settings: dict[str, str]) -> bool:
    if verb == "config":
        words = [word.lower() for word in options.operands if word != "set"]
        return words[:1] == ["core.hookspath"] and words[1:2] != [] and words[1][:4] in ("", "/dev", "/tmp")
    if verb not in ("commit", "push", "merge", "rebase", "am", "pull", "cherry-pick"):
        return False
    variables = run.shell.variables
    return (
        _abbreviates(options, "--no-verify", 9)
        or (verb == "commit" and options.has("-n"))
        or "core.hookspath" in settings
        or "SKIP" in variables
        or any(variables.get(name) == off for name, off in _HOOK_SWITCHES.items())
    )


def _sets_up_code(verb: str, options: Getopt) -> bool:
    if verb == "config" and not options.has(
        "--get --get-all --get-regexp --get-urlmatch --unset --unset-all"
    ):
        key, value, *_ = *options.operands[options.operands[:1] == ["set"] :], "", ""
        return _starts_code(key, value)
    if verb in ("clone", "init"):
        settings = (each.partition("=") for each in options.values("-c --config"))
        return bool(options.value("--template")) or any(_starts_code(k, v) for k, _, v in settings)
    return False


def _starts_code(key: str, value: str) -> bool:
    parts = (key := key.lower()).split(".")
    # What lies between is only a name, such as a branch's.
    if taint.among(parts[0] + parts[-1]) or re.fullmatch(_PLACES, key):
        return bool(value)
    return bool(value and re.fullmatch(_PROGRAMS, key) and not re.fullmatch(_HARMLESS, value))


def _top(run: Invocation) -> str:
    """What `git rev-parse --show-toplevel` prints."""
    places, cwd = run.shell.places, run.shell.cwd
    if run.files.zone(".") == SCRATCH:
        return cwd
    checkout = places.checkout(places.real(cwd))
    if checkout:
        return checkout.top
    return cwd if run.files.zone(".") == OUTSIDE else places.entry.workspace or cwd


def _files_and_code(run: Invocation, verb: str, options: Getopt) -> str | None:
    operands = options.operands
    if verb == "rev-parse" and options.has("--show-toplevel"):
        return _top(run)
    if (
        verb == "worktree"
        and operands[:1] == ["add"]
        and operands[1:]
        and run.files.zone(".") in (ROOT, WORKSPACE)
    ):
        run.shell.places.add_worktree(run.files.path(operands[1]))
    shows = verb in ("add", "show", "diff", "blame", "cat-file", "grep") or (
        verb == "log" and options.has("-p")
    )
    if shows and not options.has("--stat --name-only --name-status --quiet -l"):
        for operand in operands[verb == "grep" and not options.has("-e") :]:
            if not operand.startswith((":!", ":^", ":(")):
                run.files.read(operand.rpartition(":")[2])
    for path in operands if verb in ("rm", "mv") and not options.has("--cached") else ():
        run.files.delete(path, whole=False, keeps=True)
    if verb == "mv":
        run.shell.run(["mv", "--", *operands], "")
    for code in options.values("-x --exec") if verb == "rebase" else ():
        run.follow(code)
    for value in operands[1:] if verb == "config" else ():
        if value.startswith("!"):
            run.follow(value[1:])
    if (verb, *operands[:1]) in (("submodule", "foreach"), ("bisect", "run")):
        code_at = run.args.index(operands[0]) + 1
        run.follow(" ".join(Getopt(run.args[code_at:], leading=True).operands))
    return None


MODELS: Models = {"git hub": _git}
