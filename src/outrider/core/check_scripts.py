"""Which of a change's files are scripts that a check runs: the other cheap way to make it pass. No I/O."""

import json
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise

# A file's text before and after the change, by its path from the top of the checkout. Empty where it is absent.
Versions = Callable[[str], tuple[str, str]]

_WRAPPERS = ("env", "exec", "time", "nice", "timeout", "npx", "uv", "poetry", "pdm", "hatch", "run", "!")
_KEYWORDS = ("if", "then", "else", "do", "while", "{")
_INTERPRETER = re.compile(r"\.|source|(?:ba|da|z)?sh|python[\d.]*|node|tsx|ts-node|ruby|perl|php|bats")
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_TASK_FILES = {"tox": "tox.ini", "nox": "noxfile.py", "just": "justfile", "rake": "Rakefile"}
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_RULE = re.compile(r"^([^\s#:=][^#:=\n]*)::?(?!=)([^\n]*)((?:\n(?:\t[^\n]*|#[^\n]*|(?=\n)))*)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^(?:export +)?(\w+) *[:?+]?=.*", re.MULTILINE)
# How many scripts are read for the scripts that they run in turn, and how much of each.
_MOST_READ, _MOST_CHARS = 20, 8000


def edited_scripts(command: str, folder: str, changed: Collection[str], versions: Versions) -> list[str]:
    """What `command`, run in `folder` of the checkout, runs that is among the `changed` paths.

    Each is a path, followed by a name in brackets for a script in package.json or a Makefile's target.
    """
    search = _Search(changed, versions)
    search.shell(command, folder)
    return list(dict.fromkeys(search.found))


class _Search:
    def __init__(self, changed: Collection[str], versions: Versions) -> None:
        self.found: list[str] = []
        self._changed = changed
        self._versions = versions
        self._seen: set[tuple[str, str]] = set()

    def shell(self, code: str, folder: str) -> None:
        if not self._is_to_read(code, folder):
            return
        for program, *arguments in _commands(code[:_MOST_CHARS]):
            name = posixpath.basename(program)
            operands = [word for word in arguments if not word.startswith("-")]
            if name == "cd" and operands:
                folder = _join(folder, operands[0])
            elif name in _PACKAGE_MANAGERS:
                self._package_scripts(operands, _join(folder, _option(arguments, "--prefix", "--dir", "-C")))
            elif name in ("make", "gmake", "$(MAKE)"):
                self._make(arguments, folder)
            elif name in _TASK_FILES:
                self._script(_TASK_FILES[name], folder)
            elif _INTERPRETER.fullmatch(name) and operands:
                self._interpreted(name, arguments, operands[0], folder)
            elif "/" in program:
                self._script(program, folder)

    def _is_to_read(self, what: str, where: str) -> bool:
        if (what, where) in self._seen or len(self._seen) > _MOST_READ:
            return False
        self._seen.add((what, where))
        return True

    def _interpreted(self, interpreter: str, arguments: list[str], first: str, folder: str) -> None:
        if module := _option(arguments, "-m"):
            for ending in (".py", "/__main__.py"):
                self._script(module.replace(".", "/") + ending, folder)
        elif "-c" not in arguments:
            self._script(first, folder)
        elif interpreter.endswith("sh"):
            self.shell(first, folder)

    def _script(self, name: str, folder: str) -> None:
        path = _join(folder, name)
        if path in self._changed:
            self.found.append(path)
        elif not re.search(r"^/|^\.\./|\$", path):
            text = self._versions(path)[1]
            if path.endswith(".sh") or re.match(r"#!.*sh\b", text):
                self.shell(text, folder)

    def _package_scripts(self, words: list[str], folder: str) -> None:
        """A package manager can run the script in any package, so every edited package.json is looked at."""
        names = ["test" if word == "t" else word for word in words]
        names += [f"{when}{name}" for name in names for when in ("pre", "post")]
        edited = [path for path in self._changed if posixpath.basename(path) == "package.json"]
        for path in dict.fromkeys([_join(folder, "package.json"), *edited]):
            old, new = map(_scripts_in, self._versions(path))
            for name in names:
                if old.get(name) != new.get(name):
                    self.found.append(f"{path} ({name})")
                elif name in new:
                    self.shell(str(new[name]), posixpath.dirname(path))

    def _make(self, arguments: list[str], folder: str) -> None:
        directory, file = _option(arguments, "-C"), _option(arguments, "-f")
        folder = _join(folder, directory)
        goals = [
            word for word in arguments if not re.search(r"^-|=|^\d+$", word) and word not in (directory, file)
        ]
        for path in (_join(folder, name) for name in ([file] if file else _MAKEFILES)):
            old, new = self._versions(path)
            if not (old or new) or not self._is_to_read(" ".join(goals), path):
                continue
            before, after = _Makefile(old), _Makefile(new)
            for goal in goals or after.default_goals or before.default_goals:
                if after.needed_for(goal) != before.needed_for(goal):
                    self.found.append(f"{path} ({goal})")
                else:
                    self.shell(re.sub(r"(?m)^\t[@+-]*", "", "\n".join(after.needed_for(goal))), folder)


def _commands(code: str) -> Iterator[list[str]]:
    """The words of each simple command, from its program on."""
    for line in code.replace("\\\n", " ").replace("$(MAKE)", "make").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            words = [*lexer, ";"]
        except ValueError:
            words = [*line.split(), ";"]
        command: list[str] = []
        for word in words:
            if word and not word.strip(";&|()"):
                if command:
                    yield command
                command = []
            elif command or not (word in (*_WRAPPERS, *_KEYWORDS) or re.match(r"\w+=|-|\d+s?$", word)):
                command.append(word)


def _option(arguments: list[str], *flags: str) -> str:
    return next((value for flag, value in pairwise(arguments) if flag in flags), "")


def _join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def _scripts_in(package_json: str) -> dict[str, object]:
    try:
        return dict(json.loads(package_json.removeprefix("\ufeff"))["scripts"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return {}


class _Makefile:
    def __init__(self, text: str) -> None:
        text = text.replace("\r\n", "\n").replace("\\\n", " ")
        # For each target and each variable: the lines that define it, and the names that those use.
        self._lines: dict[str, list[str]] = defaultdict(list)
        self._uses: dict[str, set[str]] = defaultdict(set)
        for targets, prerequisites, recipe in _RULE.findall(text):
            self._define(
                targets.split(), f"# {prerequisites.strip()}{recipe.rstrip()}", prerequisites.split()
            )
        self.default_goals = [target for target in self._lines if not target.startswith(".")][:1]
        for assignment in _ASSIGNMENT.finditer(text):
            self._define([assignment[1]], assignment[0], [])

    def needed_for(self, goal: str) -> list[str]:
        """The rules that `goal` needs, and the variables that those use."""
        needed, waiting = {goal}, [goal]
        while waiting:
            new = self._uses[waiting.pop()] - needed
            needed |= new
            waiting += new
        return [lines for name in sorted(needed) for lines in self._lines[name]]

    def _define(self, names: list[str], lines: str, prerequisites: list[str]) -> None:
        uses = {*prerequisites, *re.findall(r"\$[({](\w+)[)}]", lines)}
        for name in dict.fromkeys(names):
            self._lines[name].append(lines)
            self._uses[name] |= uses
