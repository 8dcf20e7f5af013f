"""Follows one git command: its effects, the files that it reads, and the code that it runs."""

from __future__ import annotations

import re

from outrider.guard.entry.paths import OUTSIDE, ROOT, SCRATCH, WORKSPACE
from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt, after
from outrider.guard.shell.arguments.grep import Grep
from outrider.guard.shell.earlier_disk_changes import GIT_VALUED
from outrider.guard.shell.programs.git import dangers, destructive, hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

# Each verb's options that take a value.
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
# With `-c`, git runs the value of one of these settings at once.
_COMMAND_SETTINGS = ("core.pager", "core.editor", "core.sshcommand", "core.fsmonitor")
_FOLDER_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES")
_CONTENT_STORE = r"/contents/[0-9a-f*?\[…]"
_STORE_PATH_CHARS = 1024


class GitCommand:
    """A git command in its parts: `git GLOBAL_OPTIONS VERB ARGS`. `options` are read from the `args`."""

    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        self.global_options = Getopt(invocation.args, GIT_VALUED, leading=True)
        self.verb = self.global_options.first_operand
        self.args = self.global_options.operands[1:]
        self.options = Getopt(self.args, _VALUED.get(self.verb, ""))
        self.settings: dict[str, str] = {}  # Those given with `-c`, by their names in lower case.
        for setting in self.global_options.values("-c"):
            name, _, value = setting.partition("=")
            self.settings[name.lower()] = value


def git(invocation: Invocation) -> str | None:
    command = GitCommand(invocation)
    # `-C` changes the folder for this program alone.
    invocation.shell = invocation.shell.fork()
    invocation.files = invocation.shell.files
    for folder in command.global_options.values("-C"):
        invocation.shell.cwd = invocation.files.normal_path(folder)
    for name, value in command.settings.items():
        if value.startswith("!") or name in _COMMAND_SETTINGS:
            invocation.follow_script(value.removeprefix("!"))
        elif name == f"alias.{command.verb}":
            return invocation.shell.follow_program(["git", *value.split(), *command.args], invocation.stdin)
    if _is_dry_run(command):
        return taint.OUTPUT
    _note_effects(command)
    if command.verb == "rev-parse" and command.options.has("--show-toplevel"):
        return _top_folder(invocation)
    _note_reads(command)
    _note_changed_files(command)
    _follow_code(command)
    return None


def _is_dry_run(command: GitCommand) -> bool:
    if command.options.has("--help --dry-run"):
        return True
    return command.verb in ("clean", "push", "rm", "prune") and command.options.has("-n")


def _note_effects(command: GitCommand) -> None:
    invocation = command.invocation
    loss = destructive.find_effect(command)
    dangers.note_dangers(command, discards=loss == "git-discard")
    _note_content_stores(command)
    effects = [loss] if loss else []
    if hooks.skips_hooks(command):
        effects.append("git-skip-hooks")
    if hooks.sets_up_code(command):
        effects.append("git-runs-later")
    if not effects or _is_throwaway(command):
        return
    from outrider.guard.shell.programs.git import losses, push

    for effect in effects:
        if effect == "git-discard":
            losses.note_discard(command)
        elif effect == "git-delete-branch":
            losses.note_deleted_branches(command)
        else:
            invocation.note_effect(effect)
    if loss == "git-force-push" and push.forces_only_named_branches(command.options):
        invocation.note_effect("git-force-named")


def _is_throwaway(command: GitCommand) -> bool:
    """Whether all that the command changes is a repository in a scratch folder."""
    shell = command.invocation.shell
    names_repository = command.global_options.has("--git-dir --work-tree") or "GIT_DIR" in shell.variables
    sets_other_config = command.verb == "config" and command.options.has("--global --system -f --file")
    if shell.remote or names_repository or sets_other_config or command.verb == "push":
        return False
    return shell.files.zone(".") == SCRATCH


def _note_content_stores(command: GitCommand) -> None:
    """Note a read of Outrider's content store, a bare repository with copies of secret files. The rules refuse it."""
    invocation = command.invocation
    from_variables = [invocation.shell.variables.get(name, "") for name in _FOLDER_VARIABLES]
    for word in (
        ".",
        *command.global_options.values("--git-dir"),
        *from_variables,
        *command.options.operands,
    ):
        folder = word.removeprefix("file://")
        if 0 < len(folder) < _STORE_PATH_CHARS and re.search(_CONTENT_STORE, invocation.files.path(folder)):
            invocation.files.read(folder)


def _top_folder(invocation: Invocation) -> str:
    """Return what `git rev-parse --show-toplevel` prints."""
    cwd = invocation.shell.cwd
    zone = invocation.files.zone(".")
    if zone == SCRATCH:
        return cwd
    if checkout := invocation.call_paths.checkout(invocation.call_paths.real(cwd)):
        return checkout.top
    if zone == OUTSIDE:
        return cwd
    return invocation.call_paths.entry.workspace or cwd


def _note_reads(command: GitCommand) -> None:
    """Note the files whose content the command shows or adds."""
    verb = command.verb
    options = command.options
    operands = options.operands
    if verb == "grep":
        from outrider.guard.shell.programs.folder_searches import note_leaks

        note_leaks(command.invocation, Grep("git", command.args))
        if not options.has("-e"):
            operands = operands[1:]  # The first is the pattern.
    shows_patches = verb == "log" and options.has("-p")
    reads_content = shows_patches or verb in ("add", "show", "diff", "blame", "cat-file", "grep")
    if not reads_content or options.has("--stat --name-only --name-status --quiet -l"):
        return
    for operand in operands:
        is_special_pathspec = operand.startswith((":!", ":^", ":("))
        if not is_special_pathspec:
            path = operand.rpartition(":")[2]  # It may be `REVISION:PATH`.
            command.invocation.files.read(path)


def _note_changed_files(command: GitCommand) -> None:
    invocation = command.invocation
    operands = command.options.operands
    adds_worktree = command.verb == "worktree" and len(operands) > 1 and operands[0] == "add"
    if adds_worktree and invocation.files.zone(".") in (ROOT, WORKSPACE):
        invocation.call_paths.add_worktree(invocation.files.path(operands[1]))
    if command.verb in ("rm", "mv") and not command.options.has("--cached"):
        for path in operands:
            invocation.files.delete(path, whole=False, loses_nothing=True)
    if command.verb == "mv":
        invocation.shell.follow_program(["mv", "--", *operands], "")


def _follow_code(command: GitCommand) -> None:
    """Follow the shell code that the command runs, or stores as an alias."""
    invocation = command.invocation
    options = command.options
    match command.verb, options.first_operand:
        case "rebase", _:
            for code in options.values("-x --exec"):
                invocation.follow_script(code)
        case "config", _:
            for value in options.operands[1:]:
                if value.startswith("!"):
                    invocation.follow_script(value[1:])
        case ("submodule", "foreach") | ("bisect", "run"):
            words = Getopt(after(invocation.args, options.first_operand), leading=True).operands
            invocation.follow_script(" ".join(words))
