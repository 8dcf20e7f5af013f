"""Finds the scripts that a check runs and that a change has edited, which is a cheap way to make it pass."""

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
_RUNNER_FILES = {"tox": "tox.ini", "nox": "noxfile.py", "just": "justfile", "rake": "Rakefile"}
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
# A Makefile's rule: its targets, its prerequisites and its recipe.
_RULE = re.compile(r"^([^\s#:=][^#:=\n]*)::?(?!=)([^\n]*)((?:\n(?:\t[^\n]*|#[^\n]*|(?=\n)))*)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^(?:export +)?(\w+) *[:?+]?=.*", re.MULTILINE)
# How many scripts are read for the scripts that they run in turn, and how much of each.
_MOST_SCRIPTS = 20
_SCRIPT_CHARS = 8000
# Before a command's program: an assignment, a wrapper's option, or the time that `timeout` allows.
_WRAPPER_ARGUMENT = r"\w+=|-|\d+s?$"


def edited_scripts(command: str, folder: str, changed: Collection[str], versions: Versions) -> list[str]:
    """Return the scripts among the `changed` paths that `command` runs, from `folder` of the checkout.

    Each is a path, followed by a name in brackets for a script in package.json or a Makefile's target.
    """
    search = _Search(changed, versions)
    search.follow_shell(command, folder)
    return list(dict.fromkeys(search.found))


class _Search:
    """Follows a command through the scripts that it runs, and collects in `found` those that were edited."""

    def __init__(self, changed: Collection[str], versions: Versions) -> None:
        self.found: list[str] = []
        self._changed = changed
        self._versions = versions
        self._seen: set[tuple[str, str]] = set()

    def follow_shell(self, code: str, folder: str) -> None:
        if not self._visit(code, folder):
            return
        for program, *arguments in _simple_commands(code[:_SCRIPT_CHARS]):
            name = posixpath.basename(program)
            operands = [word for word in arguments if not word.startswith("-")]
            if name == "cd" and operands:
                folder = _join(folder, operands[0])
            elif name in _PACKAGE_MANAGERS:
                package_folder = _join(folder, _option_value(arguments, "--prefix", "--dir", "-C"))
                self._follow_package_scripts(operands, package_folder)
            elif name in ("make", "gmake", "$(MAKE)"):
                self._follow_make(arguments, folder)
            elif name in _RUNNER_FILES:
                self._follow_script(_RUNNER_FILES[name], folder)
            elif _INTERPRETER.fullmatch(name) and operands:
                self._follow_interpreter(name, arguments, operands[0], folder)
            elif "/" in program:
                self._follow_script(program, folder)

    def _visit(self, what: str, where: str) -> bool:
        """Mark something as read. Return False if it was read before, or if enough has been read."""
        if (what, where) in self._seen or len(self._seen) > _MOST_SCRIPTS:
            return False
        self._seen.add((what, where))
        return True

    def _follow_interpreter(self, interpreter: str, arguments: list[str], first: str, folder: str) -> None:
        if module := _option_value(arguments, "-m"):
            for ending in (".py", "/__main__.py"):
                self._follow_script(module.replace(".", "/") + ending, folder)
        elif "-c" not in arguments:
            self._follow_script(first, folder)
        elif interpreter.endswith("sh"):
            self.follow_shell(first, folder)

    def _follow_script(self, name: str, folder: str) -> None:
        path = _join(folder, name)
        if path in self._changed:
            self.found.append(path)
        elif not path.startswith(("/", "../")) and "$" not in path:
            _, text = self._versions(path)
            if path.endswith(".sh") or re.match(r"#!.*sh\b", text):
                self.follow_shell(text, folder)

    def _follow_package_scripts(self, words: list[str], folder: str) -> None:
        """A package manager can run the script in any package, so every edited package.json is looked at."""
        names = ["test" if word == "t" else word for word in words]
        # npm runs `pretest` and `posttest` around `test`.
        names += [prefix + name for name in names for prefix in ("pre", "post")]
        edited = [path for path in self._changed if posixpath.basename(path) == "package.json"]
        for path in dict.fromkeys([_join(folder, "package.json"), *edited]):
            old, new = map(_scripts_in, self._versions(path))
            for name in names:
                if old.get(name) != new.get(name):
                    self.found.append(f"{path} ({name})")
                elif name in new:
                    self.follow_shell(str(new[name]), posixpath.dirname(path))

    def _follow_make(self, arguments: list[str], folder: str) -> None:
        named_folder = _option_value(arguments, "-C")
        named_file = _option_value(arguments, "-f")
        folder = _join(folder, named_folder)
        # What is left after options, assignments and the count of `-j 4`.
        operands = [word for word in arguments if not re.search(r"^-|=|^\d+$", word)]
        goals = [word for word in operands if word not in (named_folder, named_file)]
        file_names = (named_file,) if named_file else _MAKEFILES
        for name in file_names:
            self._follow_makefile(_join(folder, name), goals, folder)

    def _follow_makefile(self, path: str, goals: list[str], folder: str) -> None:
        old_text, new_text = self._versions(path)
        if not (old_text or new_text) or not self._visit(" ".join(goals), path):
            return
        before = _Makefile(old_text)
        after = _Makefile(new_text)
        for goal in goals or after.default_goals or before.default_goals:
            definitions = after.needed_for(goal)
            if definitions != before.needed_for(goal):
                self.found.append(f"{path} ({goal})")
            else:
                recipes = re.sub(r"(?m)^\t[@+-]*", "", "\n".join(definitions))
                self.follow_shell(recipes, folder)


def _simple_commands(code: str) -> Iterator[list[str]]:
    """Yield the words of each simple command, from its program on."""
    for line in code.replace("\\\n", " ").replace("$(MAKE)", "make").splitlines():
        command: list[str] = []
        for word in [*_split_line(line), ";"]:
            is_separator = word and not word.strip(";&|()")
            if is_separator:
                if command:
                    yield command
                command = []
            elif command or not _comes_before_program(word):
                command.append(word)


def _split_line(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return line.split()  # A quote goes on past this line.


def _comes_before_program(word: str) -> bool:
    return word in _WRAPPERS or word in _KEYWORDS or bool(re.match(_WRAPPER_ARGUMENT, word))


def _option_value(arguments: list[str], *flags: str) -> str:
    return next((value for flag, value in pairwise(arguments) if flag in flags), "")


def _join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def _scripts_in(package_json: str) -> dict[str, object]:
    try:
        return dict(json.loads(package_json.removeprefix("\ufeff"))["scripts"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return {}


class _Makefile:
    """The rules and variables of a Makefile, and which of them use which."""

    def __init__(self, text: str) -> None:
        text = text.replace("\r\n", "\n").replace("\\\n", " ")
        # For each target and each variable: the lines that define it, and the names that those use.
        self._lines: dict[str, list[str]] = defaultdict(list)
        self._uses: dict[str, set[str]] = defaultdict(set)
        for targets, prerequisites, recipe in _RULE.findall(text):
            # As a comment, the prerequisites count when rules are compared, but are not taken for a command.
            lines = f"# {prerequisites.strip()}{recipe.rstrip()}"
            self._define(targets.split(), lines, prerequisites.split())
        self.default_goals = [target for target in self._lines if not target.startswith(".")][:1]
        for assignment in _ASSIGNMENT.finditer(text):
            self._define([assignment[1]], assignment[0], [])

    def needed_for(self, goal: str) -> list[str]:
        """Return the text of the rules that `goal` needs, and of the variables that those use."""
        needed = {goal}
        waiting = [goal]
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
