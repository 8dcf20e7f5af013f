"""Models of the programs that show or transform what is in files."""

from __future__ import annotations

import re

from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt, by_each_name
from outrider.guard.shell.arguments.grep import PROGRAMS as GREP_PROGRAMS
from outrider.guard.shell.arguments.grep import Grep

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

# The options that take a value, for those viewers that have any.
_VIEWER_VALUED = by_each_name(
    {
        "head tail": "-n -c",
        "cut": "-d -f -c -b",
        "sort shuf": "-k -t -o --output",
        "iconv pandoc": "-f -t -o --output",
    }
)
# The output of these is taken to be their input.
_PASS_THROUGH = ("cat", "pv", "sort", "uniq", "envsubst")
_SED_SUBSTITUTION = r"s([/|#])(?P<old>(?:\\.|[^\\])+?)\1(?P<new>(?:\\.|[^\\])*?)\1(?P<all>g?)"
_SED_SCRIPT_CHARS = 500
# A string that awk hands to a shell: `system("...")` or `print | "..."`.
_AWK_COMMAND = r'(?:system\s*\(|\|)\s*"((?:[^"\\]|\\.)*+)"'


def _derived(content: str) -> str:
    """Return the marks for text that is made from the content in some unknown way."""
    return taint.marks_in(content) or taint.OUTPUT


def _some_of(content: str) -> str:
    """Return some of the content's lines. Where those stood for every file of a folder, they no longer do."""
    return content.replace("*\n", taint.OUTPUT + "\n") or taint.OUTPUT


def _without_filtered_secrets(invocation: Invocation, content: str) -> str:
    """Return the content without its marks of secrets, if the program lets through only names and plain settings."""
    if not taint.marks_in(content, taint.ENVIRONMENT + taint.SECRET):
        return content
    from outrider.guard.shell.env_files import filters

    # A credential may be printed in any form, so a line that names a plain setting may hold it too.
    prints_whole_lines = invocation.program in GREP_PROGRAMS and "-o" not in "".join(invocation.args)
    if filters.printed_lines(invocation, None) != [] or (prints_whole_lines and taint.SECRET in content):
        return content
    return taint.OUTPUT


def _narrow_process_list(content: str, pattern: str) -> str:
    """A list of every process is that no longer, once a particular name has been picked from it."""
    if taint.EVERY not in content:
        return content
    from outrider.guard.shell.programs.processes import names_many

    return content if names_many(pattern) else content.replace(taint.EVERY, taint.OUTPUT)


def view(invocation: Invocation) -> str:
    """Follow a program that shows each file among its operands."""
    options = Getopt(invocation.args, _VIEWER_VALUED.get(invocation.program, ""))
    content = invocation.read(options.operands)
    match invocation.program:
        case "head":
            return _some_of(content.replace(taint.EVERY, taint.OUTPUT))
        case "tail":
            return _some_of(content)
        case "cut":
            content = _without_filtered_secrets(invocation, content)
        case "sort" | "shuf" | "iconv" | "pandoc":
            invocation.files.write(options.value("-o --output"), _derived(content))
    return content if invocation.program in _PASS_THROUGH else _derived(content)


def grep(invocation: Invocation) -> str:
    search = Grep(invocation.program, invocation.args)
    if not search.prints_lines:
        return "\n".join(f"{path}/{taint.OUTPUT}" for path in search.paths) or taint.OUTPUT
    from outrider.guard.shell.programs.folder_searches import note_leaks

    pattern = "|".join(search.patterns)
    included = [glob for glob in search.globs if not glob.startswith("!")]
    paths = search.paths + included + search.options.values("-f --file")
    content = _without_filtered_secrets(invocation, invocation.read(paths, deep=taint.seeks_secret(pattern)))
    note_leaks(invocation, search)
    return _some_of(content if search.is_inverted else _narrow_process_list(content, pattern))


def sed(invocation: Invocation) -> str:
    # `-i` may have a backup's suffix joined to it or, on macOS, an empty argument after it.
    args = ["-i" if arg.startswith("-i") else arg for arg in invocation.args if arg]
    script_options = "-e -f --expression --file"
    options = Getopt(args, script_options)
    paths = options.operands if options.has(script_options) else options.operands[1:]
    if not options.has("-i --in-place"):
        content = _without_filtered_secrets(invocation, invocation.read(paths))
        return _derived(content).replace(taint.FILE, taint.OUTPUT)
    for path in paths:
        invocation.files.write(path, _derived(invocation.files.content(path)))
        if not invocation.shell.remote:
            _note_substitutions(invocation, path, options.values("-e --expression") or options.operands[:1])
    return ""


def _note_substitutions(invocation: Invocation, path: str, scripts: list[str]) -> None:
    """Note each `s/old/new/` as plain text. Where that reading is wrong, the edit is not known as the agent's."""
    for script in scripts:
        if found := re.fullmatch(_SED_SUBSTITUTION, script[:_SED_SCRIPT_CHARS]):
            substitution = (
                _drop_backslashes(found["old"]),
                _drop_backslashes(found["new"]),
                bool(found["all"]),
            )
            invocation.call_paths.entry.substituted.setdefault(invocation.files.real_path(path), []).append(
                substitution
            )


def _drop_backslashes(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)


def awk(invocation: Invocation) -> str:
    options = Getopt(invocation.args, "-F -v -f -i")
    if options.has("-f"):
        code = ""
        operands = options.operands
    else:
        code = options.first_operand
        operands = options.operands[1:]
    paths = [operand for operand in operands if "=" not in operand]
    for command in re.findall(_AWK_COMMAND, code):
        # In `system("rm " $1)`, an unknown argument follows the string.
        argument = taint.OUTPUT if command.endswith(" ") else ""
        invocation.follow_script(command.replace('\\"', '"') + argument)
    if options.value("-i") == "inplace":
        for path in paths:
            invocation.files.write(path)
    content = invocation.read(paths)
    if "in ENVIRON" in code:
        return invocation.secret_output(taint.ENVIRONMENT)
    if condition := re.search(r'/([^/]+)/|== *"([^"]+)"', code):
        content = _narrow_process_list(content, condition[1] or condition[2])
    return taint.OUTPUT + taint.marks_in(_without_filtered_secrets(invocation, content))


def jq(invocation: Invocation) -> str:
    options = Getopt(_without_jq_variables(invocation.args), "--indent")
    # `e` and `eval` are yq's verbs.
    code, *paths = [operand for operand in options.operands if operand not in ("e", "eval")] or [""]
    if code in ("env", "$ENV"):
        return invocation.secret_output(taint.ENVIRONMENT)
    if options.has("-i --inplace"):
        for path in paths:
            invocation.files.write(path)
    content = invocation.read(paths)
    if "keys" in code:
        return taint.OUTPUT
    return taint.OUTPUT + taint.marks_in(content, taint.SECRETS + taint.DOWNLOAD)


def _without_jq_variables(args: list[str]) -> list[str]:
    """Leave out the name and the value that follow each `--arg`."""
    skipped: set[int] = set()
    for index, arg in enumerate(args):
        if arg in ("--arg", "--argjson"):
            skipped.update((index + 1, index + 2))
    return [arg for index, arg in enumerate(args) if index not in skipped]


def decode(invocation: Invocation) -> str:
    """Decode literal text, so that a command cannot hide in an encoding."""
    import binascii

    options = Getopt(invocation.args, "-w -i -o -l -s -c" if invocation.program != "rev" else "")
    content = invocation.read(options.operands[:1] + options.values("-i"))
    if taint.marks_in(content):
        return taint.OUTPUT + taint.marks_in(content)
    try:
        if invocation.program == "rev":
            return "\n".join(line[::-1] for line in content.split("\n"))
        if invocation.program == "base64" and options.has("-d -D --decode"):
            return taint.shown(binascii.a2b_base64(content).decode().replace("\0", ""))
        if invocation.program == "xxd" and options.has("-r"):
            return taint.shown(bytes.fromhex(content).decode().replace("\0", ""))
    except ValueError:
        pass
    return taint.OUTPUT


def tee(invocation: Invocation) -> str:
    options = Getopt(invocation.args)
    appends = options.has("-a --append")
    for path in options.operands:
        invocation.shell.feed_pipe_reader(path, invocation.stdin)
        invocation.files.write(path, invocation.stdin, adds=appends, loses_nothing=appends)
    return invocation.stdin if invocation.program == "tee" else ""


def openssl(invocation: Invocation) -> str:
    verb = invocation.args[0] if invocation.args else ""
    value_of = dict(zip(invocation.args, invocation.args[1:], strict=False))
    prints_only_public_parts = (
        verb in ("x509", "req", "verify") or "-pubout" in invocation.args or "-check" in invocation.args
    )
    content = invocation.stdin
    if "-in" in value_of and not prints_only_public_parts:
        content = invocation.read([value_of["-in"]])
    invocation.files.write(value_of.get("-out", ""), adds=True)
    if verb != "s_client":
        return taint.OUTPUT + taint.marks_in(content)
    if taint.marks_in(content, taint.SECRETS):
        invocation.note_effect("send-secret")
    return taint.SOCKET


def tr(invocation: Invocation) -> str:
    return taint.OUTPUT + taint.marks_in(invocation.stdin)
