"""Reads the arguments of grep, ripgrep, `git grep` and their like."""

from __future__ import annotations

from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry.secret_lines import SearchPattern

PROGRAMS = ("grep", "egrep", "fgrep", "zgrep", "rg", "ag", "ack", "ugrep")
# These search folders without being asked to.
ALWAYS_RECURSIVE = ("rg", "ag", "ack", "git")
_VALUED = (
    "-e -f -m -A -B -C -g -t -T -d --regexp --file --glob --iglob --include --exclude --exclude-dir "
    "--type --type-not --max-count --context --after-context --before-context --max-depth --max-columns"
)
_RIPGREP_VALUED = f"{_VALUED} -r --replace -j"
_NAMES_ONLY = "-l -q -c --files --files-with-matches --files-without-match --name-only --quiet --count"
# The options that change which lines are printed, each with all of its spellings.
_SWITCHES = {
    "-i": "-i --ignore-case -S --smart-case",
    "-w": "-w --word-regexp",
    "-x": "-x --line-regexp",
    "-v": "-v --invert-match",
    "-o": "-o --only-matching",
}
_CONTEXT = {"-A": "-A --after-context", "-B": "-B --before-context", "-C": "-C --context"}
# With these, what is printed is more than the lines that one pattern matches.
_BEYOND_LINES = "-f --file -z --null-data -U --multiline --passthru --and --not -W --function-context --pre"


class Grep:
    """One search: its patterns, the paths that it reads, and what it prints."""

    def __init__(self, program: str, args: list[str]) -> None:
        valued = _RIPGREP_VALUED if program == "rg" else _VALUED
        options = Getopt([_spell_out_context(arg) for arg in args], valued)
        self.program = program
        self.options = options
        if options.has("-e -f --regexp --file --files"):
            self.patterns = options.values("-e --regexp")
            self.paths = options.operands
        else:
            self.patterns = options.operands[:1]
            self.paths = options.operands[1:]
        self.globs = options.values("-g --glob --iglob --include")
        # For ripgrep, -L follows links.
        lists_other_files = options.has("-L") and program != "rg"
        self.prints_lines = not (options.has(_NAMES_ONLY) or lists_other_files)
        self.is_inverted = options.has(_SWITCHES["-v"])
        self.has_context = options.has(" ".join(_CONTEXT.values()))
        self.is_recursive = (
            program in ALWAYS_RECURSIVE
            or options.has("-r -R --recursive --dereference-recursive")
            or options.value("-d --directories") == "recurse"
        )

    def pattern(self) -> SearchPattern | None:
        """Return the pattern that picks the printed lines, or None if those cannot be worked out."""
        from outrider.guard.entry.secret_lines import SearchPattern

        options = self.options
        if not self.patterns or taint.marks_in("".join(self.patterns)) or options.has(_BEYOND_LINES):
            return None
        flags = [self._syntax(), *(flag for flag, names in _SWITCHES.items() if options.has(names))]
        flags += [flag + options.value(names) for flag, names in _CONTEXT.items() if options.has(names)]
        return SearchPattern(self.patterns, flags)

    def _syntax(self) -> str:
        """Return grep's option for the kind of regular expression that the patterns are."""
        from outrider.guard.entry.secret_lines import RIPGREP_SYNTAX

        if self.program == "fgrep" or self.options.has("-F --fixed-strings"):
            return "-F"
        if self.program in ("rg", "ag", "ack") or self.options.has("-P --perl-regexp"):
            return RIPGREP_SYNTAX
        return "-E" if self.program == "egrep" or self.options.has("-E --extended-regexp") else "-G"


def _spell_out_context(arg: str) -> str:
    """Turn `-3` into `-C3`."""
    return f"-C{arg[1:]}" if arg.startswith("-") and arg[1:].isdigit() else arg
