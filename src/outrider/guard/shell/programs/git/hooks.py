"""Says whether a git command skips the repository's hooks, or sets git up to run code later."""

from __future__ import annotations

import re

from outrider.guard.shell import taint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.programs.git.command import GitCommand

_VERBS_WITH_HOOKS = ("commit", "push", "merge", "rebase", "am", "pull", "cherry-pick")
# The variables of hook managers, each with the value that turns the hooks off.
_HOOK_SWITCHES = {"HUSKY": "0", "LEFTHOOK": "0", "HUSKY_SKIP_HOOKS": "1", "OVERCOMMIT_DISABLE": "1"}
# The settings whose value is a program. An alias runs only when it is asked for.
_PROGRAM_SETTINGS = (
    r"core\.(?:fsmonitor|sshcommand|pager|editor|askpass|gitproxy|alternaterefscommand)|pager\..*"
    r"|sequence\.editor|diff\.external|interactive\.difffilter"
    r"|.*\.(?:helper|program|command|cmd|driver|textconv|clean|smudge|process|uploadpack|receivepack)"
)
_HARMLESS_VALUES = r"(?i:true|false|yes|no|on|off|[01])|cat|less|vim?|nano|cache|store|osxkeychain|manager"
# The settings whose value is a file or a folder that leads to a program, so that no value is harmless.
_PATH_SETTINGS = r"core\.hookspath|init\.templatedir|include(?:if\..*)?\.path"
_GETS_OR_UNSETS = "--get --get-all --get-regexp --get-urlmatch --unset --unset-all"


def skips_hooks(command: GitCommand) -> bool:
    options = command.options
    if command.verb == "config":
        return _sets_empty_hooks_folder(options.operands)
    if command.verb not in _VERBS_WITH_HOOKS:
        return False
    variables = command.invocation.shell.variables
    return (
        options.has_abbreviation("--no-verify", shortest="--no-veri")
        or (command.verb == "commit" and options.has("-n"))
        or "core.hookspath" in command.settings
        or "SKIP" in variables
        or any(variables.get(name) == off for name, off in _HOOK_SWITCHES.items())
    )


def _sets_empty_hooks_folder(operands: list[str]) -> bool:
    match [word.lower() for word in operands if word != "set"]:
        case ["core.hookspath", folder, *_]:
            return not folder or folder.startswith(("/dev", "/tmp"))
    return False


def sets_up_code(command: GitCommand) -> bool:
    """Whether the command stores a setting that makes later git commands start a program."""
    options = command.options
    if command.verb == "config" and not options.has(_GETS_OR_UNSETS):
        operands = options.operands[1:] if options.first_operand == "set" else options.operands
        return len(operands) > 1 and _starts_program(operands[0], operands[1])
    if command.verb in ("clone", "init"):
        for setting in options.values("-c --config"):
            name, _, value = setting.partition("=")
            if _starts_program(name, value):
                return True
        return bool(options.value("--template"))
    return False


def _starts_program(setting: str, value: str) -> bool:
    if not value:
        return False
    name = setting.lower()
    parts = name.split(".")
    # What lies between the first part and the last is only a name, such as a branch's.
    is_unknown = taint.marks_in(parts[0] + parts[-1])
    if is_unknown or re.fullmatch(_PATH_SETTINGS, name):
        return True
    return bool(re.fullmatch(_PROGRAM_SETTINGS, name)) and not re.fullmatch(_HARMLESS_VALUES, value)
