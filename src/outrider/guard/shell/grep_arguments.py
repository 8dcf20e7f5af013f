"""The arguments of grep, ripgrep, `git grep` and their like."""

from __future__ import annotations

import os

from outrider.guard.shell import taint
from outrider.guard.shell.getopt import Getopt
from outrider.guard.shell.working_folder import UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry.secret_lines import Pattern
    from outrider.guard.entry.secret_searches import Search
    from outrider.guard.shell.invocation import Invocation

PROGRAMS = ("grep", "egrep", "fgrep", "zgrep", "rg", "ag", "ack", "ugrep")
_RECURSIVE = ("rg", "ag", "ack", "git")
_VALUED = (
    "-e -f -m -A -B -C -g -t -T -d --regexp --file --glob --iglob --include --exclude --exclude-dir "
    "--type --type-not --max-count --context --after-context --before-context --max-depth --max-columns"
)
_NAMES_ONLY = "-l -q -c --files --files-with-matches --files-without-match --name-only --quiet --count"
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
    def __init__(self, program: str, args: list[str]) -> None:
        self.program = program
        # `grep -3` is `grep -C 3`.
        args = [f"-C{arg[1:]}" if arg[:1] == "-" and arg[1:].isdigit() else arg for arg in args]
        self.options = options = Getopt(args, _VALUED + (" -r --replace -j" if program == "rg" else ""))
        is_given = options.has("-e -f --regexp --file --files")
        self.patterns = options.values("-e --regexp") if is_given else options.operands[:1]
        self.paths = options.operands[0 if is_given else 1 :]
        self.globs = options.values("-g --glob --iglob --include")
        self.prints_lines = not (options.has(_NAMES_ONLY) or (options.has("-L") and program != "rg"))
        self.is_inverted = options.has(_SWITCHES["-v"])
        self.has_context = options.has(" ".join(_CONTEXT.values()))
        self.is_recursive = (
            program in _RECURSIVE
            or options.has("-r -R --recursive --dereference-recursive")
            or options.value("-d --directories") == "recurse"
        )

    def pattern(self) -> Pattern | None:
        """None if the lines that it prints cannot be worked out."""
        from outrider.guard.entry.secret_lines import Pattern

        options = self.options
        if not self.patterns or taint.among("".join(self.patterns)) or options.has(_BEYOND_LINES):
            return None
        flags = [self._syntax(), *(flag for flag, names in _SWITCHES.items() if options.has(names))]
        flags += [flag + options.value(names) for flag, names in _CONTEXT.items() if options.has(names)]
        return Pattern(self.patterns, flags)

    def _syntax(self) -> str:
        from outrider.guard.entry.secret_lines import RIPGREP_SYNTAX

        if self.program == "fgrep" or self.options.has("-F --fixed-strings"):
            return "-F"
        if self.program in ("rg", "ag", "ack") or self.options.has("-P --perl-regexp"):
            return RIPGREP_SYNTAX
        return "-E" if self.program == "egrep" or self.options.has("-E --extended-regexp") else "-G"

    def _search(self) -> Search:
        from outrider.guard.entry import secret_searches

        options, reads, hidden = self.options, secret_searches.ALL, True
        if self.program in ("rg", "ag"):
            widenings = len(options.values("-u --unrestricted")) * (2 if self.program == "ag" else 1)
            hidden = widenings > 1 or options.has("--hidden -.")
            if not (widenings or options.has("--no-ignore --no-ignore-vcs")):
                reads = secret_searches.UNIGNORED
        elif self.program == "git":
            reads = (
                secret_searches.UNIGNORED
                if options.has("--untracked --exclude-standard")
                else secret_searches.TRACKED
            )
            if options.has("--no-index --no-exclude-standard") and not options.has("--exclude-standard"):
                reads = secret_searches.ALL
        search = secret_searches.Search(self.pattern(), reads, hidden=hidden)
        search.choose([glob for given in self.globs for glob in secret_searches.alternatives(given)])
        search.exclude += options.values("--exclude --exclude-dir")
        search.types = options.values("-t --type")
        return search

    def note_leaks(self, run: Invocation) -> None:
        """Note as read each file in the searched folders of which a secret line would be printed."""
        if run.shell.remote or run.shell.places.entry.elsewhere or not self.prints_lines:
            return
        paths = [os.path.normpath(path) for word in self._folders(run) for path in run.files.paths(word)]
        # A shell whose folder is unknown may well be in the workspace.
        paths = [run.shell.places.entry.workspace if path == UNKNOWN else path for path in paths]
        folders = list(filter(os.path.isdir, paths))
        if not folders:
            return
        search = self._search()
        if self.program == "git":
            self._apply_pathspecs(search)
        run.shell.budget.spend(100)
        for path in search.leaks(folders):
            run.shell.places.read(path)

    def _folders(self, run: Invocation) -> list[str]:
        if not self.is_recursive:
            # `folder/*` is how a `find` stands for every file in a folder, the hidden ones too.
            is_fed = any(command.program == "find" for command in run.shell.places.entry.commands)
            return [path.removesuffix("*") for path in self.paths if is_fed and path.endswith("/*")]
        if self.program == "git":
            return [path for path in self.paths if os.path.exists(run.files.path(path))] or ["."]
        reads_pipe = run.stdin and self.program in _RECURSIVE
        return self.paths or ([] if reads_pipe else ["."])

    def _apply_pathspecs(self, search: Search) -> None:
        for path in self.paths:
            if path.startswith((":!", ":^", ":(exclude)")):
                search.exclude.append(path.removeprefix(":(exclude)").lstrip(":!^"))
            elif "*" in path:
                search.include.append(path)
