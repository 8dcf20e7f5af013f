"""Says what grep, cut, sed and awk let through of a list of settings, such as `.env` or the environment.

Each filter takes the lines that go in, and returns those that come out. None stands for lines that cannot be
known. A line whose value has been cut off or replaced is left out, since it can show no secret.
"""

from __future__ import annotations

import re

from outrider.guard.entry.secret_lines import SearchPattern, SecretLine
from outrider.guard.secrets.masking import is_plain_name
from outrider.guard.shell import taint
from outrider.guard.shell.arguments import grep
from outrider.guard.shell.arguments.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

Lines = list[SecretLine] | None

# A pattern that cannot run past a `=`, such as `[A-Z_]+` or `\([^=]*\)`.
_WITHIN_NAME = r"(?:\[\^[^]]*=[^]]*\]|\[(?:[\w -]|\[:(?:al\w+|upper|space):\])+\]|\\[ws()+|]|[\w ()*+?|^])*+"
# A step of sed that replaces values, such as `s/=.*/=hidden/`. `names` is the pattern before the `=`.
_REPLACES_VALUES = r"s([/|#,@])(?P<names>.*?)=(?:\\?\))?\.(?:\*|\\?\+)\$?\1(?:(?!\1)[^&])*\1(?P<flags>[gpI]*)"
# A step that prints the lines which a pattern matches: `/PORT/p`, or `s/^PORT=//p`.
_PRINTS_MATCHES = r"/([^/]+)/p|s/([^/]+?)(?:\\?\(\.\*\\?\)\$?)?/[^/]*/p"
_DELETES_LINES = r"/[^/]*/d"
_GREEDY_GROUP = r"\^?\\?\(\.\*(?:\\?\))?"
_CLASS_OR_ESCAPE = r"\[\^?(?:\[:\w+:\]|[^]])*\]|\\."

_AWK_SPLITS_AT_EQUALS = r'^\s*BEGIN\s*\{\s*FS\s*=\s*"=";?\s*\}'
_AWK_RULE = r"(?P<condition>[^{}]*)(?:\{(?P<action>[^{}]*)\})?\s*"
# Asking whether a value is empty, or how long it is, shows nothing of it. Nor does a fixed string.
_AWK_SHOWS_NOTHING = r'length\(\$\d\)|\$2\s*(?:[=!]=\s*""|\?)|"[^"]*"'
_AWK_USES_MORE_THAN_NAME = r"\$(?!1\b)|print\s*(?:[;>|]|$)"


def printed_lines(invocation: Invocation, lines: Lines) -> Lines:
    """Return what the program prints of the lines. If it is not understood, return the very same list."""
    masks = invocation.program == "outrider" and invocation.args[:2] == ["guard", "mask"]
    if invocation.program == "wc" or masks:
        return []
    if taint.marks_in("".join(invocation.args[:-1])):
        return lines
    if invocation.program in grep.PROGRAMS:
        return _grep(grep.Grep(invocation.program, invocation.args), lines)
    apply_filter = {"cut": _cut, "sed": _sed, "awk": _awk}.get(invocation.program)
    return apply_filter(invocation.args, lines) if apply_filter else lines


def shows_no_secret(lines: Lines) -> bool:
    return lines is not None and not any(line.is_secret for line in lines)


def _select(pattern: SearchPattern, lines: Lines) -> Lines:
    """Return the lines that a pattern picks. Of unknown lines, it may still be sure to pick no secret."""
    if lines is not None:
        printed = pattern.printed(lines)
        return lines if printed is None else printed
    if any(flag.startswith(("-v", "-A", "-B", "-C")) for flag in pattern.flags):
        return None
    if "-o" in pattern.flags and all(re.fullmatch(rf"\^{_WITHIN_NAME}=?", text) for text in pattern.texts):
        return []
    whole_words = "-w" in pattern.flags
    if all(_names_plain_settings(text, whole_words) for text in pattern.texts):
        return []
    return None


def _names_plain_settings(pattern: str, whole_words: bool) -> bool:
    """Whether the pattern only lists names of plain settings, as `^(PORT|HOST)=` and `PATH\\|HOME` do."""
    text = re.sub(r"\\([|()])", r"\1", pattern).replace("\\b", "")
    if group := re.fullmatch(r"(\^?\w*)\(([\w|]+)\)(\w*=?)", text):
        prefix, alternatives, suffix = group.groups()
        choices = [prefix + choice + suffix for choice in alternatives.split("|")]
    else:
        choices = text.split("|")
    for choice in choices:
        setting = re.fullmatch(r"\^?(?:export )?(\w+)(=?)", choice)
        if not setting:
            return False
        name, equals = setting.groups()
        if not is_plain_name(name, is_whole=whole_words or bool(equals)):
            return False
    return True


def _cut_to_names(lines: Lines, *, only_settings: bool) -> Lines:
    """Return the lines that stay whole when each is cut at its first `=`, such as the lines of a long key.

    With `only_settings`, the program skips lines that have no `=`.
    """
    nameless = [line for line in lines or () if not line.name]
    if only_settings:
        return [line for line in nameless if "=" in line.text]
    return nameless


def _grep(search: grep.Grep, lines: Lines) -> Lines:
    if not search.prints_lines:
        return []
    pattern = search.pattern()
    # In a pipe, a line may have other neighbours than in its file.
    if pattern is None or (search.has_context and not search.paths):
        return lines
    return _select(pattern, lines)


def _cut(args: list[str], lines: Lines) -> Lines:
    options = Getopt(args, "-d -f --delimiter --fields")
    takes_names = options.value("-d --delimiter") == "=" and options.value("-f --fields") == "1"
    if not takes_names or options.has("--complement -z"):
        return lines
    return _cut_to_names(lines, only_settings=options.has("-s"))


def _sed(args: list[str], lines: Lines) -> Lines:
    options = Getopt(args, "-e --expression")
    if not options.has_only("-e --expression -E -r -n"):
        return lines
    script = ";".join(options.values("-e --expression") or options.operands[:1])
    steps = [step.strip() for step in script.split(";") if step.strip()]
    syntax = "-E" if options.has("-E -r") else "-G"
    if options.has("-n"):
        return _sed_quietly(steps[0], syntax, lines) if len(steps) == 1 else lines
    remaining = lines
    for step in steps:
        replacement = re.fullmatch(_REPLACES_VALUES, step)
        if replacement and "p" not in replacement["flags"]:
            remaining = _replace_values(replacement["names"], syntax, remaining)
        elif not re.fullmatch(_DELETES_LINES, step):
            return lines
    return remaining


def _sed_quietly(step: str, syntax: str, lines: Lines) -> Lines:
    """Apply the only step of `sed -n`, which prints no more than the step asks for."""
    replacement = re.fullmatch(_REPLACES_VALUES, step)
    if replacement and re.fullmatch(_WITHIN_NAME, replacement["names"]):
        return _cut_to_names(lines, only_settings=True)
    if printing := re.fullmatch(_PRINTS_MATCHES, step):
        return _select(SearchPattern([printing[1] or printing[2]], [syntax]), lines)
    return lines


def _replace_values(names: str, syntax: str, lines: Lines) -> Lines:
    """Return the lines that keep their value, when it is replaced wherever the name fits the pattern `names`."""
    if lines is not None and re.fullmatch(_GREEDY_GROUP, names):
        # `(.*)=` runs on to the last `=`, which may be in the value.
        return [line for line in lines if not line.name or line.text.count("=") > 1]
    if not re.fullmatch(_WITHIN_NAME, names):
        return lines
    if lines is None:
        fits_every_name = not re.search(r"\w", re.sub(_CLASS_OR_ESCAPE, "", names))
        return [] if fits_every_name else None
    # A group may close after the `=`, as in `(KEY=).*`.
    closer = ")" if syntax == "-E" else "\\)"
    open_groups = names.count("(") - names.count(")")
    pattern = SearchPattern([names + closer * open_groups + "="], [syntax])
    without_values = [SecretLine(line.name, line.name, line.is_secret) for line in lines if line.name]
    replaced = {line.name for line in pattern.printed(without_values) or ()}
    return [line for line in lines if line.name not in replaced]


def _awk(args: list[str], lines: Lines) -> Lines:
    options = Getopt(args, "-F")
    code, sets_separator = re.subn(_AWK_SPLITS_AT_EQUALS, "", options.first_operand)
    rule = re.fullmatch(_AWK_RULE, code)
    if rule is None or not options.has_only("-F"):
        return lines
    condition = rule["condition"].strip()
    action = re.sub(_AWK_SHOWS_NOTHING, " 0 ", rule["action"] or "print")
    if re.search(r"getline|system|ENVIRON|\bFS\b", action):
        return lines
    splits_at_equals = sets_separator or options.value("-F") == "="
    by_pattern = re.fullmatch(r"/([^/]+)/", condition)
    by_name = re.fullmatch(r'\$1\s*==\s*"(\w+)"', condition)
    if by_pattern:
        lines = _select(SearchPattern([by_pattern[1]], ["-E"]), lines)
    elif by_name and splits_at_equals:
        lines = _select(SearchPattern([f"^{by_name[1]}="], ["-E"]), lines)
    if splits_at_equals and not re.search(_AWK_USES_MORE_THAN_NAME, action):
        return _cut_to_names(lines, only_settings=False)
    return lines
