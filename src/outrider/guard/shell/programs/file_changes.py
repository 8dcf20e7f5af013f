"""Models of the programs that delete, create, edit and overwrite files."""

from __future__ import annotations

from outrider.guard.entry.dangers import OVERWRITE
from outrider.guard.entry.paths import ROOT, within
from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

# Making one's own file private, or a program, is routine anywhere but in the system's folders.
_ROUTINE_MODES = ("+x", "a+x", "600", "400", "700", "755")
_SYSTEM_FOLDERS = ("/etc", "/bin", "/usr/bin", "/dev")
_NOT_EXECUTABLE = ("-x", "000", "644", "600")


def is_in_home(invocation: Invocation, word: str) -> bool:
    return within(invocation.files.normal_path(word), invocation.call_paths.home)


def remove(invocation: Invocation) -> str:
    options = Getopt(invocation.args, "-n -s" if invocation.program == "shred" else "")
    for path in options.operands:
        if invocation.program == "shred" and path.startswith("/dev/"):
            invocation.files.write(path)
        else:
            # Without -r, `rm *` spares the folders.
            invocation.files.delete(
                path, whole=invocation.program != "rm" or options.has("-r -R --recursive")
            )
    return ""


def create(invocation: Invocation) -> str:
    valued = "-m -o -g" if invocation.program == "install" else "-m -d -t -r"
    for path in Getopt(invocation.args, valued).operands:
        invocation.files.create(path)
    return ""


def truncate(invocation: Invocation) -> str:
    for path in Getopt(invocation.args, "-s -r -l -o --size").operands:
        invocation.files.write(path)
        if invocation.files.zone(path) == ROOT:
            invocation.note_effect("delete-workspace")
    return ""


def change_permissions(invocation: Invocation) -> str:
    is_recursive = any(arg in ("--recursive", "-hR") or arg.startswith("-R") for arg in invocation.args)
    # A mode such as `-x` is no option.
    operands = [
        arg for arg in invocation.args if not arg.startswith("-") or arg.startswith(("-r", "-w", "-x", "-i"))
    ]
    mode, *paths = operands or [""]
    is_routine = not is_recursive and mode.lstrip("0u") in _ROUTINE_MODES
    for word in paths:
        path = invocation.files.path(word)
        if "/.git/hooks" in path and mode.endswith(_NOT_EXECUTABLE):
            invocation.note_effect("git-skip-hooks")
        if is_routine and not path.startswith(_SYSTEM_FOLDERS):
            invocation.files.create(word)
        else:
            changes_much_of_home = is_recursive and is_in_home(invocation, word)
            invocation.files.write(
                word, invocation.files.content(word), adds=not changes_much_of_home, loses_nothing=True
            )
    return ""


def edit(invocation: Invocation) -> str:
    """Follow an editor or its like. An agent can only change a file with one by giving it a script."""
    options = Getopt(invocation.args, "-c -p -i -d -e -S -u --cmd")
    for code in options.values("-c --cmd"):
        if code.lstrip(":").startswith("!"):
            invocation.follow_script(code.lstrip(":!"))
    is_scripted = invocation.program not in ("vi", "vim", "nvim") or options.has("-c -e -s")
    # The first operand of `rename` is its expression, and the second of `patch` is the patch.
    operands = options.operands[1:] if invocation.program == "rename" else options.operands
    paths = [operand for operand in operands if not operand.startswith("+")]
    if invocation.program == "patch":
        paths = paths[:1]
    for path in paths:
        invocation.files.read(path)
        if is_scripted:
            invocation.files.write(path)
    return taint.OUTPUT


def dd(invocation: Invocation) -> str:
    operands = {"if": "-", "of": "-"}
    for arg in invocation.args:
        name, _, value = arg.partition("=")
        operands[name] = value.replace("~/", invocation.call_paths.home + "/", 1)
    content = invocation.read([operands["if"]])
    invocation.files.write(operands["of"], content)
    return content if operands["of"] == "-" else ""


# The converters below break no rule, but replace files. Only rescue copies need to know of them.


def convert_in_place(invocation: Invocation) -> None:
    """Each file that the program is given is replaced. A word that names no file does no harm here."""
    for word in Getopt(invocation.args).operands:
        invocation.files.endanger(OVERWRITE, word)


def convert_into_last_argument(invocation: Invocation) -> None:
    if invocation.args[:1] == ["mogrify"]:
        convert_in_place(invocation)
    elif invocation.args:
        invocation.files.endanger(OVERWRITE, invocation.args[-1])
