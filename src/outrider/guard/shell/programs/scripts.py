"""Models of the shells and interpreters, which run code from an argument, a file or their input."""

from __future__ import annotations

from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt, after, by_each_name
from outrider.guard.shell.env_files.loading import note_loads
from outrider.guard.shell.files import STDIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

# Each interpreter's options that take code. The others take it after -e or -c.
_CODE_OPTIONS = by_each_name(
    {
        "python": "-c",
        "node bun tsx ts-node deno zx": "-e -p --eval --print",
        "perl": "-e -E",
        "ruby": "-e",
        "php": "-r",
        "pwsh powershell": "-c -Command",
    }
)
# Their other options that take a value.
_OTHER_VALUED = by_each_name(
    {
        "python": "-m -W -X",
        "node bun tsx ts-node deno zx": "-r --require --import",
        "perl": "-I -M -m",
        "ruby": "-r -I",
        "php": "-d",
    }
)


def follow_written_program(invocation: Invocation, script: str) -> str:
    """Follow a file that this same command has written, and now starts."""
    first_line = script.partition("\n")[0]
    if first_line.startswith("#!") and not first_line.rstrip().endswith("sh"):
        language = first_line.split()[-1].rpartition("/")[2].rstrip("0123456789.")
        return _follow_other_language(invocation, script, language)
    if script == taint.OUTPUT:
        return taint.OUTPUT
    return invocation.follow_script(script, invocation.shell.fork([invocation.word, *invocation.args]))


def _read_script(invocation: Invocation, word: str) -> str:
    content = invocation.read([word])
    # A file that some program wrote is a script on disk like any other.
    return taint.FILE if content == taint.OUTPUT and not word.startswith(("/dev/", "-")) else content


def shell(invocation: Invocation) -> str:
    # `+x` is an option too. The operands are taken from the original arguments, where a `+` stays.
    args = [f"-{arg[1:]}" if arg.startswith("+") else arg for arg in invocation.args]
    options = Getopt(args, "-o -O --rcfile --init-file", leading=True)
    operands = invocation.args[len(args) - len(options.operands) :]
    if options.has("-n"):
        return ""
    if options.has("-c --command"):
        code, *arguments = operands or [""]
        return invocation.follow_script(code, invocation.shell.fork(arguments or ["sh"]))
    if operands and not options.has("-s") and operands[0] not in STDIN:
        return invocation.follow_script(
            _read_script(invocation, operands[0]), invocation.shell.fork(operands)
        )
    is_interactive_on_file = options.has("-i") and invocation.stdin == taint.FILE
    if invocation.shared.has_socket or is_interactive_on_file:
        invocation.note_effect("remote-shell")
    return invocation.follow_script(invocation.stdin, invocation.shell.fork(["sh", *operands]))


def source(invocation: Invocation) -> str:
    if not invocation.args:
        return ""
    first_read = len(invocation.call_paths.reads)
    script = _read_script(invocation, invocation.args[0])
    invocation.shell.variables |= note_loads(invocation.shell, first_read)
    return invocation.follow_script(script, invocation.shell)


def interpreter(invocation: Invocation) -> str | None:
    """Follow Python, Node, Perl or the interpreter of another language."""
    if "http.server" in invocation.args:
        served = Getopt(invocation.args, "-m -d --directory").value("-d --directory")
        invocation.files.read(served or ".", deep=True)
    if invocation.program == "python" and "-m" in invocation.args[:3] and "-c" not in invocation.args[:2]:
        return invocation.shell.follow_program(after(invocation.args, "-m"), invocation.stdin)
    # In `perl -pi.bak`, what follows the dot is no list of options.
    args = [arg.partition(".")[0] if arg.startswith(("-i", "-pi")) else arg for arg in invocation.args]
    code_options = _CODE_OPTIONS.get(invocation.program, "-e -c")
    other_valued = _OTHER_VALUED.get(invocation.program, "")
    options = Getopt(args, f"{code_options} {other_valued}", leading=True)
    operands = options.operands
    code = "\n".join(options.values(code_options))
    verb = options.first_operand
    if invocation.program in ("deno", "bun") and verb in ("eval", "run", "x"):
        if verb == "x":
            return None  # `bun x` is a wrapper.
        operands = Getopt(operands[1:], leading=True).operands
        code = operands.pop(0) if verb == "eval" and operands else ""
    if not code:
        return _follow_script_file(invocation, operands)
    if invocation.program in ("perl", "ruby") and options.has("-i -n -p"):
        for path in operands:
            if options.has("-i"):
                invocation.files.write(path)
            else:
                invocation.files.read(path)
    return _follow_other_language(invocation, code, invocation.program)


def _follow_script_file(invocation: Invocation, operands: list[str]) -> str:
    """Follow an interpreter that takes its code from its first operand, or else from its input."""
    script = operands[0] if operands else "-"
    if script.startswith(("http://", "https://")):
        invocation.note_effect("run-download")
    code = _read_script(invocation, script)
    # Rules know Django's `manage.py` as a program of its own.
    if code == taint.FILE and script.endswith("manage.py"):
        return invocation.shell.follow_program(operands, invocation.stdin)
    return _follow_other_language(invocation, code, invocation.program)


def _follow_other_language(invocation: Invocation, code: str, language: str) -> str:
    if not invocation.can_follow(code):
        return taint.OUTPUT
    from outrider.guard.shell.inline_code.effects import follow_code

    return follow_code(invocation, code, language)
