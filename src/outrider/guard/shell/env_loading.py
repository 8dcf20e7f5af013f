"""Loading a file such as `.env` into the environment, which by itself prints nothing.

Its secrets are followed from there as variables, so `source .env; echo $DATABASE_URL` is seen to print one.
"""

from __future__ import annotations

import re

from outrider.guard.shell import expansion, taint
from outrider.guard.shell.parser import Substitution
from outrider.guard.shell.secret_views import holds_settings, is_diverted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.interpreter import Shell
    from outrider.guard.shell.parser import Node, Word

_TAKE_ASSIGNMENTS = (["export"], ["env"])
_ONLY_PASS_ON = ("cat", "grep", "egrep", "sed", "xargs", "echo")
_TRACING = r"-[a-z]*[xv][a-z]*|xtrace|verbose"


def load(shell: Shell, first_read: int) -> dict[str, str]:
    """Note the reads from number `first_read` on as loads. Returns the variables that then hold a secret."""
    places = shell.places
    variables: dict[str, str] = {}
    for at in range(first_read, len(places.reads)):
        if holds_settings(places.reads[at]):
            places.loading_reads.add(at)
            variables |= dict.fromkeys(secret_names(places.reads[at]), taint.KEY)
            shell.line.secret_source = f"a secret of {places.reads[at]}"
    return variables


def words_of(shell: Shell, node: Node) -> list[str]:
    """A command's words, expanded. In `export $(cat .env)` they are the file's assignments."""
    if not node.words or node.words[0] not in _TAKE_ASSIGNMENTS:
        return [field for word in node.words for field in expansion.fields(shell, word)]
    words: list[str] = []
    for word in node.words:
        first_run, first_read = len(shell.line.runs), len(shell.places.reads)
        fields = expansion.fields(shell, word)
        only_passes_on = all(run.program in _ONLY_PASS_ON for run in shell.line.runs[first_run:])
        reads_settings = any(map(holds_settings, shell.places.reads[first_read:]))
        if reads_settings and only_passes_on and _gives_assignments(word, words):
            # `_` keeps the command from being a bare `export`, which lists the environment.
            variables = {"_": "", **load(shell, first_read)}
            fields = [f"{name}={value}" for name, value in variables.items()]
        words += fields
    return words


def _gives_assignments(word: Word, earlier: list[str]) -> bool:
    """Whether it is a bare `$(...)`, and no argument of the program that `env` starts."""
    if len(word) != 1 or not isinstance(word[0], Substitution) or is_diverted(word[0].body):
        return False
    return all("=" in each or each.startswith("-") for each in earlier[1:])


def is_traced(shell: Shell) -> bool:
    """Whether the command has a shell print what it runs, and so each assignment."""
    commands = (each for each in shell.places.entry.commands if each.program in ("set", "sh", "bash", "zsh"))
    return any(re.fullmatch(_TRACING, arg) for command in commands for arg in command.args)


def secret_names(path: str) -> list[str]:
    """The variables to which the file gives a secret."""
    from outrider.guard.entry.secret_lines import lines_of, text_of

    secrets = (line.name for line in lines_of(text_of(path) or "") if line.is_secret)
    return [found[1] for name in secrets if (found := re.search(r"(\w+)=$", name))]
