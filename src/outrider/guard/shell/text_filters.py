"""What grep, cut, sed and awk let through of a list of settings, such as `.env` or the environment.

Each takes the lines that go in, and gives those that come out. None stands for lines that cannot be known.
"""

from __future__ import annotations

import re

from outrider.guard.entry.secret_lines import Pattern, SecretLine
from outrider.guard.secrets.masking import is_plain_name
from outrider.guard.shell import grep_arguments, taint
from outrider.guard.shell.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

Lines = list[SecretLine] | None

# A pattern that cannot run past a `=`, such as `[A-Z_]+` or `\([^=]*\)`.
_OF_NAMES = r"(?:\[\^[^]]*=[^]]*\]|\[(?:[\w -]|\[:(?:al\w+|upper|space):\])+\]|\\[ws()+|]|[\w ()*+?|^])*+"
_HIDING = r"s([/|#,@])(.*?)=(?:\\?\))?\.(?:\*|\\?\+)\$?\1((?:(?!\1)[^&])*)\1([gpI]*)"


def applied(run: Invocation, lines: Lines) -> Lines:
    """What the program prints of `lines`. One that is not understood is taken to print them all."""
    if run.program == "wc" or (run.program == "outrider" and run.args[:2] == ["guard", "mask"]):
        return []
    if taint.among("".join(run.args[:-1])):
        return lines
    if run.program in grep_arguments.PROGRAMS:
        return _grep(grep_arguments.Grep(run.program, run.args), lines)
    model = {"cut": _cut, "sed": _sed, "awk": _awk}.get(run.program)
    return model(run.args, lines) if model else lines


def shows_no_secret(lines: Lines) -> bool:
    return lines is not None and not any(line.is_secret for line in lines)


def _selected(pattern: Pattern, lines: Lines) -> Lines:
    if lines is not None:
        printed = pattern.printed(lines)
        return lines if printed is None else printed
    if any(flag.startswith(("-v", "-A", "-B", "-C")) for flag in pattern.flags):
        return None
    if "-o" in pattern.flags and all(re.fullmatch(rf"\^{_OF_NAMES}=?", text) for text in pattern.texts):
        return []
    return [] if all(_names_plain_settings(text, "-w" in pattern.flags) for text in pattern.texts) else None


def _names_plain_settings(pattern: str, is_whole: bool) -> bool:
    """Whether the pattern only lists names, each a plain setting's: `^(PORT|HOST)=`, `PATH\\|HOME`."""
    text = re.sub(r"\\([|()])", r"\1", pattern).replace("\\b", "")
    if group := re.fullmatch(r"(\^?\w*)\(([\w|]+)\)(\w*=?)", text):
        choices = [group[1] + choice + group[3] for choice in group[2].split("|")]
    else:
        choices = text.split("|")
    names = (re.fullmatch(r"\^?(?:export )?(\w+)(=?)", choice) for choice in choices)
    return all(name and is_plain_name(name[1], is_whole=is_whole or bool(name[2])) for name in names)


def _names(lines: Lines, *, only_settings: bool) -> Lines:
    """What comes before the first `=`. A line of a long key has no name, and so is printed whole."""
    if only_settings:
        lines = [line for line in lines or () if "=" in line.text]
    return [line for line in lines or () if not line.name]


def _grep(call: grep_arguments.Grep, lines: Lines) -> Lines:
    if not call.prints_lines:
        return []
    pattern = call.pattern()
    # In a pipe, a line may have other neighbours than in its file.
    if pattern is None or (call.has_context and not call.paths):
        return lines
    return _selected(pattern, lines)


def _cut(args: list[str], lines: Lines) -> Lines:
    options = Getopt(args, "-d -f --delimiter --fields")
    is_first_field = (options.value("-d --delimiter"), options.value("-f --fields")) == ("=", "1")
    if not is_first_field or options.has("--complement -z"):
        return lines
    return _names(lines, only_settings=options.has("-s"))


def _sed(args: list[str], lines: Lines) -> Lines:
    options = Getopt(args, "-e --expression")
    scripts = options.values("-e --expression") or options.operands[:1]
    steps = [step.strip() for script in scripts for step in script.split(";") if step.strip()]
    syntax = "-E" if options.has("-E -r") else "-G"
    if options.given.keys() - {"-e", "--expression", "-E", "-r", "-n"}:
        return lines
    if options.has("-n"):
        return _sed_printing(steps[0], syntax, lines) if len(steps) == 1 else lines
    left = lines
    for step in steps:
        if (hiding := re.fullmatch(_HIDING, step)) and "p" not in hiding[4]:
            left = _hidden(hiding[2], syntax, left)
        elif not re.fullmatch(r"/[^/]*/d", step):
            return lines
    return left


def _sed_printing(step: str, syntax: str, lines: Lines) -> Lines:
    if (hiding := re.fullmatch(_HIDING, step)) and re.fullmatch(_OF_NAMES, hiding[2]):
        return _names(lines, only_settings=True)
    if choosing := re.fullmatch(r"/([^/]+)/p|s/([^/]+?)(?:\\?\(\.\*\\?\)\$?)?/[^/]*/p", step):
        return _selected(Pattern([choosing[1] or choosing[2]], [syntax]), lines)
    return lines


def _hidden(names: str, syntax: str, lines: Lines) -> Lines:
    """After the value is replaced wherever the name fits the pattern `names`."""
    if lines is not None and re.fullmatch(r"\^?\\?\(\.\*(?:\\?\))?", names):
        # This runs on to the last `=`, which may be in the value.
        return [line for line in lines if not line.name or line.text.count("=") > 1]
    if not re.fullmatch(_OF_NAMES, names):
        return lines
    if lines is None:
        fits_every_name = not re.search(r"\w", re.sub(r"\[\^?(?:\[:\w+:\]|[^]])*\]|\\.", "", names))
        return [] if fits_every_name else None
    balanced = names + (")" if syntax == "-E" else "\\)") * (names.count("(") - names.count(")"))
    heads = [SecretLine(line.name, line.name, line.is_secret) for line in lines if line.name]
    replaced = {line.name for line in Pattern([balanced + "="], [syntax]).printed(heads) or ()}
    return [line for line in lines if line.name not in replaced]


def _awk(args: list[str], lines: Lines) -> Lines:
    options = Getopt(args, "-F")
    code, sets_separator = re.subn(r'^\s*BEGIN\s*\{\s*FS\s*=\s*"=";?\s*\}', "", "".join(options.operands[:1]))
    rule = re.fullmatch(r"([^{}]*)(?:\{([^{}]*)\})?\s*", code)
    if rule is None or options.given.keys() - {"-F"}:
        return lines
    condition = rule[1].strip()
    # Asking whether a value is empty, or how long it is, shows nothing of it.
    action = re.sub(r'length\(\$\d\)|\$2\s*(?:[=!]=\s*""|\?)|"[^"]*"', " 0 ", rule[2] or "print")
    if re.search(r"getline|system|ENVIRON|\bFS\b", action):
        return lines
    splits_at_equals = sets_separator or options.value("-F") == "="
    if choosing := re.fullmatch(r"/([^/]+)/", condition):
        lines = _selected(Pattern([choosing[1]], ["-E"]), lines)
    elif splits_at_equals and (naming := re.fullmatch(r'\$1\s*==\s*"(\w+)"', condition)):
        lines = _selected(Pattern([f"^{naming[1]}="], ["-E"]), lines)
    if splits_at_equals and not re.search(r"\$(?!1\b)|print\s*(?:[;>|]|$)", action):
        return _names(lines, only_settings=False)
    return lines
