"""Follows commands that load a file such as `.env` into the environment, which by itself prints nothing.

Its secrets are followed from there as variables, so `source .env; echo $DATABASE_URL` is seen to print one.
"""

from __future__ import annotations

import re

from outrider.guard.shell import taint
from outrider.guard.shell.env_files.pipelines import is_diverted, is_env_file
from outrider.guard.shell.expansion import expand_to_fields
from outrider.guard.shell.syntax.tree import Substitution

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.interpreter import Shell
    from outrider.guard.shell.syntax.tree import Node, Word

_TAKE_ASSIGNMENTS = (["export"], ["env"])
_ONLY_PASS_ON = ("cat", "grep", "egrep", "sed", "xargs", "echo")
_SHELLS_AND_SET = ("set", "sh", "bash", "zsh")
_TRACING_OPTION = r"-[a-z]*[xv][a-z]*|xtrace|verbose"


def note_loads(shell: Shell, first_read: int) -> dict[str, str]:
    """Note the reads from number `first_read` on as loads. Return the variables that then hold a secret."""
    call_paths = shell.call_paths
    variables: dict[str, str] = {}
    for number, path in enumerate(call_paths.reads[first_read:], first_read):
        if is_env_file(path):
            call_paths.loading_reads.add(number)
            variables |= dict.fromkeys(secret_names(path), taint.KEY)
            shell.shared.secret_source = f"a secret of {path}"
    return variables


def expand_words(shell: Shell, node: Node) -> list[str]:
    """Return a node's words, expanded. In `export $(cat .env)` they are the file's assignments."""
    words: list[str] = []
    takes_assignments = node.words and node.words[0] in _TAKE_ASSIGNMENTS
    for word in node.words:
        if takes_assignments:
            words += _expand_assignments(shell, word, words)
        else:
            words += expand_to_fields(shell, word)
    return words


def _expand_assignments(shell: Shell, word: Word, earlier: list[str]) -> list[str]:
    """Expand a word of `export` or `env`. `earlier` are the words before it."""
    first_invocation = len(shell.shared.invocations)
    first_read = len(shell.call_paths.reads)
    fields = expand_to_fields(shell, word)
    started = shell.shared.invocations[first_invocation:]
    only_passes_on = all(invocation.program in _ONLY_PASS_ON for invocation in started)
    reads_env_file = any(map(is_env_file, shell.call_paths.reads[first_read:]))
    if not (reads_env_file and only_passes_on and _gives_assignments(word, earlier)):
        return fields
    # `_` keeps the command from being a bare `export`, which lists the environment.
    variables = {"_": "", **note_loads(shell, first_read)}
    return [f"{name}={value}" for name, value in variables.items()]


def _gives_assignments(word: Word, earlier: list[str]) -> bool:
    """Whether the word is a bare `$(...)`, and not an argument of the program that `env` starts."""
    if len(word) != 1 or not isinstance(word[0], Substitution) or is_diverted(word[0].body):
        return False
    return all("=" in arg or arg.startswith("-") for arg in earlier[1:])


def is_traced(shell: Shell) -> bool:
    """Whether the command makes a shell print what it runs, and so print each assignment."""
    for command in shell.call_paths.entry.commands:
        if command.program in _SHELLS_AND_SET and any(
            re.fullmatch(_TRACING_OPTION, arg) for arg in command.args
        ):
            return True
    return False


def secret_names(path: str) -> list[str]:
    """Return the variables to which the file gives a secret."""
    from outrider.guard.entry.secret_lines import lines_of, text_of

    names = []
    for line in lines_of(text_of(path) or ""):
        assignment = re.search(r"(\w+)=$", line.name)
        if line.is_secret and assignment:
            names.append(assignment[1])
    return names
