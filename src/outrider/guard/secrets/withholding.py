"""Takes a private file's content out of what is stored about a call. The file's path stays. No I/O.

A command can spell its text in any number of ways, so nothing looks for the text. Instead every word goes that
is not known to be something else: a program, a path, a keyword, or a plain argument of another program.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress

from outrider.guard.entry import Command, Entry
from outrider.guard.entry.tool_calls import PATH_KEYS, REDIRECTED, is_path_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

WITHHELD = "[withheld]"

# Programs whose arguments are the text that they write.
_DICTATING = ("echo", "print", "printf", "yes", "sed", "sd", "awk", "jq", "yq", "crudini")
# Commands that do the same, and choose a secret file themselves.
_SETTERS = (
    *("htpasswd ", "dotenv set ", "dotenvx set ", "aws configure set ", "kubectl config set-credentials "),
    *("npm config set //", "npm set //", "pnpm config set //"),
)
_SYNTAX = frozenset(
    (
        *("if", "then", "elif", "else", "fi", "for", "in", "while", "until", "do", "done", "case", "esac"),
        *("{", "}", "[", "]", "[[", "]]", "!", "$", "\\", "1", "2", "/dev/null", WITHHELD),
        *" ".join(_SETTERS).split(),
    )
)
_WORD = r"""[^\s;&|<>()'"`=]+"""
_PLAIN = r"[\w./:@*~-]+"
# Programs that write files which the entry may not list, and what finds those files' names in the command.
_UNLISTED = {
    ("ssh", "docker", "podman", "kubectl"): REDIRECTED,
    ("patch", "git", "apply_patch"): r"(?m)^(?:\+\+\+ (?:b/)?|\*\*\* (?:Add|Update) File: )(\S+)",
    ("python", "node", "deno", "bun", "ruby", "perl", "php"): r"""["']([\w./~-]+)\\?["']""",
    ("sponge", "sd", "yq", "crudini", "ed", "ex", "dotenv", "dotenvx", "htpasswd"): rf" ({_PLAIN})",
}
_PRINT_DIFFS = frozenset(("diff", "show", "log", "stash", "format-patch", "diff-tree", "diff-index"))
_SHORTEST_ECHOED = 4  # A shorter word of the text is too likely to be in the output by chance.
_MOST_DEPTH = 8  # Arguments that are nested deeper are withheld whole.
_NAMING_KEYS = (*PATH_KEYS, "cwd", "name", "toolName", "providerIdentifier", "serverName", "server")


def withholding(entry: Entry, is_private: Callable[[str], bool]) -> Withholding | None:
    """Return what to leave out of a call; None if it touches no private file, and prints no diff."""
    unlisted = list(filter(is_private, _unlisted_targets(entry)))
    writes = bool(unlisted) or any(map(is_private, entry.writes + entry.named))
    writes = writes or any(map(_is_setter, entry.commands))
    reads = any(map(is_private, entry.reads))
    if not (writes or reads or may_print_diff(entry)):
        return None
    return Withholding(entry, unlisted, writes=writes, reads=reads, is_private=is_private)


def may_print_diff(entry: Entry) -> bool:
    commands = (command for command in entry.commands if command.program in ("git", "gh"))
    return any(not _PRINT_DIFFS.isdisjoint(command.args) for command in commands)


def _unlisted_targets(entry: Entry) -> list[str]:
    """Return the files that a command may write on another machine, or in a way that the guard does not follow."""
    programs = {command.program for command in entry.commands}
    patterns = [pattern for names, pattern in _UNLISTED.items() if not programs.isdisjoint(names)]
    if entry.flaw or "unreadable" in entry.effects:
        patterns.append(REDIRECTED)
    names = {name for pattern in patterns for name in re.findall(pattern, entry.command)}
    return [os.path.join(entry.cwd, name) for name in names]


def _is_setter(command: Command) -> bool:
    return " ".join((command.program, *command.args[:3])).startswith(_SETTERS)


class Withholding:
    """What to leave out of one call, which `writes` a private file, `reads` one, or may print a diff of one.

    `unlisted` are the private files that it may write, beside those that its entry has.
    """

    def __init__(
        self,
        entry: Entry,
        unlisted: Sequence[str] = (),
        *,
        writes: bool,
        reads: bool,
        is_private: Callable[[str], bool] = lambda path: False,
    ) -> None:
        self._entry = entry
        self._is_private = is_private
        self._writes = writes
        is_shell = entry.tool == "Shell"
        self._hides_text = writes and is_shell
        self._shown_words = _known_words(entry, unlisted) if self._hides_text else set()
        tees = writes and any(command.program == "tee" for command in entry.commands)
        self._hides_output = reads or tees or not is_shell

    def command(self, text: str) -> str:
        """Return the call's command, or any part of it, without the text that it writes."""
        if not self._hides_text:
            return text
        masked = re.sub(_WORD, lambda word: word[0] if word[0] in self._shown_words else WITHHELD, text)
        mark = re.escape(WITHHELD)
        return re.sub(rf"{mark}(?:[\s=]+{mark})+", WITHHELD, masked)

    def arguments(self, given: Any) -> Any:
        """Return the tool's input without the text that it writes. It comes as an object or as JSON."""
        if not self._writes:
            return given
        if isinstance(given, str):
            with suppress(ValueError, RecursionError):
                return json.dumps(self.arguments(dict(json.loads(given))))
            return WITHHELD
        if not (self._hides_text and isinstance(given, dict)):
            return _only_names(given)
        return {
            key: value if key in ("cwd", "workingDirectory") else self._masked(value)
            for key, value in given.items()
        }

    def output(self, text: str) -> str:
        """Return the call's output without what it shows of private files."""
        if self._hides_output:
            return WITHHELD if text else ""
        return self.without_echoes(self._without_hunks(text))

    def _without_hunks(self, text: str) -> str:
        """Take private files' hunks out of a diff. A hook is given a command's output inside a JSON object."""
        if text.startswith("{") and "diff --" in text:
            with suppress(ValueError, RecursionError, KeyError, TypeError, AttributeError):
                result = json.loads(text)
                storable = self._without_hunks(result["output"])
                return text if storable == result["output"] else json.dumps(result | {"output": storable})
        from outrider.core.diff.parse import replace_printed_hunks  # Few hooks need it.

        top = self._entry.workspace
        return replace_printed_hunks(text, lambda path: self._is_private(os.path.join(top, path)), WITHHELD)

    def without_echoes(self, text: str) -> str:
        """Take the written text out of output that repeats the command, as a trace or an error does."""
        if not self._hides_text:
            return text
        words = set(re.findall(_WORD, self._entry.command)) - self._shown_words
        hidden = {word for word in words if len(word) >= _SHORTEST_ECHOED}
        if not hidden:
            return text
        # A backslash ends a word too, since the text may be JSON.
        return re.sub(
            r"""\\[nrt"]|[^\s;&|<>()'"`=\\]+""",
            lambda word: WITHHELD if word[0] in hidden or word[0].rstrip(".,:") in hidden else word[0],
            text,
        )

    def agent_text(self, text: str) -> str:
        """Return what the model says beside the call. It often says what it is about to write."""
        return WITHHELD if text and self._writes else text

    def entry(self) -> Entry:
        """Return a copy of the call's entry, without the text that it writes."""
        whole = self._entry
        storable = Entry()
        vars(storable).update(vars(whole))
        storable.command = self.command(whole.command)
        storable.commands = [
            Command(command.program, self._masked(command.args)) for command in whole.commands
        ]
        storable.effects = {name: self._masked(subjects) for name, subjects in whole.effects.items()}
        return storable

    def _masked(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.command(str(item)) for item in value]
        return self.command(value) if isinstance(value, str) else value


def _only_names(value: Any, key: str = "", depth: int = 0) -> Any:
    """Return `value` with no text but the names of files and tools."""
    if isinstance(value, dict) and depth < _MOST_DEPTH:
        return {name: _only_names(item, name, depth + 1) for name, item in value.items()}
    if isinstance(value, list) and depth < _MOST_DEPTH:
        return [_only_names(item, key, depth + 1) for item in value]
    if isinstance(value, str) and (key in _NAMING_KEYS or is_path_key(key)):
        return value
    return WITHHELD if value and isinstance(value, str | dict | list) else value


def _known_words(entry: Entry, unlisted: Sequence[str]) -> set[str]:
    """Return the words of a command that are surely no part of the text that it writes."""
    text = entry.command
    paths = [*entry.reads, *entry.writes, *entry.deletes, *unlisted]
    endings = {ending for path in paths for ending in _endings_of(path)}
    programs = {command.program for command in entry.commands}
    known = {*_SYNTAX, *paths, *programs, *_plain_arguments(entry)}
    known.update(re.findall(rf"""(?<!<)<<(?!<)-?\s*["']?({_WORD})""", text))  # What ends a here-document.
    for word in set(re.findall(_WORD, text)):
        is_path = re.sub(r"^(?:(?:\.\.?|[~ab]|\$\{?\w+\}?)?/)+", "", word) in endings
        is_option = re.fullmatch(r"-[a-zA-Z]{1,2}|--[a-z-]{2,20}", word)
        is_program = word.rpartition("/bin/")[2] in programs
        if is_path or is_option or is_program:
            known.add(word)
    return known


def _endings_of(path: str) -> list[str]:
    """Return `a/b` and `b` for `/a/b`."""
    return [path[at + 1 :] for at, character in enumerate(path) if character == "/"]


def _plain_arguments(entry: Entry) -> set[str]:
    """Return the arguments of programs that dictate no text, less those that look random or stand elsewhere too."""
    from outrider.guard.secrets.masking import is_in_plain_words

    unexplained: dict[str, int] = {}
    for word in re.findall(_WORD, entry.command):
        unexplained[word] = unexplained.get(word, 0) + 1
    plain = set()
    dictated = set(re.findall(rf"""=["']?({_WORD})""", entry.command))
    for command in entry.commands:
        for argument in command.args:
            if command.program in _DICTATING or _is_setter(command):
                dictated.update(re.findall(_WORD, argument))
            elif re.fullmatch(_PLAIN, argument):
                plain.add(argument)
                unexplained[argument] = unexplained.get(argument, 0) - 1
    return {word for word in plain - dictated if unexplained[word] <= 0 and is_in_plain_words(word)}
