"""Code given to Python, Node, Ruby, Perl and their like. A string is data until it reaches a call that acts.

This is no parser of those languages. It sets strings aside, finds the calls in the table, and works out
their arguments from strings, the home folder and simple assignments.
"""

from __future__ import annotations

import re
from functools import cached_property

from outrider.guard.entry.dangers import DELETE, UNPACK
from outrider.guard.shell import taint
from outrider.guard.shell.database_statements import destruction
from outrider.guard.shell.getopt import table
from outrider.guard.shell.parser import unescape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

_CALLS = table(
    {
        "system popen Popen run call check_call check_output getoutput getstatusoutput execSync spawn": "run",
        "spawnSync execFile execFileSync execvp execv execl shell_exec passthru proc_open": "run",
        "exec eval": "eval",
        "execute executescript query executeRawUnsafe exec_driver_sql": "query",
        "rmtree remove unlink removedirs rmSync rm rmdirSync unlinkSync removeSync rm_rf rm_r rm_f": "delete",
        "remove_tree remove_dir remove_entry remove_entry_secure delete rimraf emptyDirSync": "delete",
        "open openSync fopen": "open",
        "read_text read_bytes readFile readFileSync readTextFile read readlines file_get_contents": "read",
        "readfile createReadStream dotenv_values": "read",
        "copy copyfile copy2 copytree copyFileSync cpSync": "copy",
        "move rename renameSync replace": "move",
        "write_text write_bytes writeFile writeFileSync writeTextFile appendFile appendFileSync": "write",
        "file_put_contents truncate createWriteStream": "write",
    }
)
# For these, the path is the receiver: `Path("x").read_text()`.
_METHODS = ("read_text", "read_bytes", "write_text", "write_bytes", "unlink", "open")
# These are common names. They touch files only on these receivers.
_ONLY_ON = dict.fromkeys(
    ("remove", "delete", "read", "copy", "move", "rename", "replace"),
    ("os", "File", "fs", "Deno", "IO", "shutil", "fse"),
)
# A string that is never closed counts too: looking for its end again and again would take quadratic time.
_STRING = "|".join(
    [rf"{mark * 3}.*?(?:{mark * 3}|\Z)" for mark in "\"'"]
    + [rf"{mark}(?:[^{mark}\\\n]++|\\.)*+{mark}?" for mark in "\"'"]
    + [r"`(?:[^`\\]++|\\.)*+`?"]
)
_HOME = r"Path\.home\(\)|homedir\(\)|Dir\.home|env\.HOME\b|ENV\{HOME\}"
_FETCHES = r"\b(?:urlopen|requests\.get|httpx\.get|fetch|https?\.get|URI\.open|Net::HTTP|LWP|urllib)\b"
_ENVIRONMENT = (
    r"(?:os\.environ|process\.env|(?:Bun|Deno)\.env|\bENV|%ENV|\$_ENV)\b"
    r"(?!\s*[\[{,]|\.(?!items|values|copy|to_h|to_a|toObject|inspect|each|select|filter)|\s*\}|\s*=)"
    r"|\bgetenv\(\)"
)
_GETENV = r"(?:os\.environ(?:\.get)?|os\.getenv|process\.env|ENV)"
_LISTS_FILES = r"\b(?:r?glob|iglob|globSync|walk|listdir|iterdir|scandir|readdir|readdirSync)\b"
_SLOT = "\x01"
_REACH = 400


def follow_code(run: Invocation, code: str, language: str) -> str:
    run.shell.budget.spend(len(code) // 16)
    return _Code(run, code, language).follow()


def _writes(kind: str, mode: list[str]) -> bool:
    return kind == "write" or (kind == "open" and bool(re.fullmatch(r"[wax][bt+]*|r\+b?", "".join(mode))))


def _is_plain(argument: str) -> bool:
    """Whether it is one string and nothing else."""
    return argument.strip().removeprefix(_SLOT).isdigit()


class _Code:
    def __init__(self, run: Invocation, code: str, language: str) -> None:
        self.run, self.language = run, language
        self.strings: list[str] = []
        self.backticks: list[str] = []
        self.names: dict[str, list[str]] = {}
        self.output = taint.OUTPUT
        code = code.replace(_SLOT, "")
        if language in ("ruby", "perl"):
            code = re.sub(r"(?:%x|\bqx)[({]([^(){}]*)[)}]", r"`\1`", code)
        comment = "//" if language in ("node", "bun", "deno", "tsx", "ts-node", "zx") else "#"
        self.code = re.sub(rf"(?s){_STRING}|(?<!\S){comment}[^\n]*", self._set_aside, code)

    @cached_property
    def _fetches(self) -> bool:
        urls = any(text.startswith(("http://", "https://")) for text in self.strings)
        return urls or bool(re.search(_FETCHES, self.code))

    @cached_property
    def _lists_files(self) -> bool:
        return bool(re.search(_LISTS_FILES, self.code))

    def _set_aside(self, found: re.Match[str]) -> str:
        text = found[0]
        if text[0] in "#/":
            return ""
        quote = 3 if text[:3] in ('"""', "'''") else 1
        self.strings.append(unescape(text[quote:-quote]))
        if text[0] == "`" and self.language in ("perl", "ruby", "php", "zx"):
            self.backticks.append(self.strings[-1])
        return f" {_SLOT}{len(self.strings) - 1} "

    def follow(self) -> str:
        for command in self.backticks:
            self.run.follow(command)
        calls = _CALLS | {
            new: _CALLS[old] for old, new in re.findall(r"\b(\w++) as (\w+)", self.code) if old in _CALLS
        }
        # A comprehension names its variable after using it.
        for name, source in re.findall(r"\bfor \(?(?:const )?(\w+) (?:in|of) ([^:;\n]{1,200})", self.code):
            self.names[name] = self._values(source)
        steps = rf"\b(\w++)\s*+=(?![=>])|\b(\w++)(?:\s*+\(|(?= +(?:glob +|[A-Z]+,\s*)?{_SLOT}))"
        for found in re.finditer(steps, self.code):
            if found[1]:
                value = re.split(r"[;\n]", self.code[found.end() : found.end() + _REACH], maxsplit=1)[0]
                self.names[found[1]] = self._values(value)
            elif found[2] in calls:
                self._call(calls[found[2]], found[2], found.start(), found.end())
        self._whole()
        return self.output

    def _whole(self) -> None:
        run, code = self.run, self.code
        loops = re.search(r"\b(?:while|loop|for\s*\(\s*;\s*;)", code)
        if loops and re.search(r"\bfork\b", code) and not re.search(r"wait|exit", code):
            run.effect("fork-bomb")
        shells = any(re.match(r"(?:/usr)?(?:/bin/)?(?:ba|z)?sh\b", text) for text in self.strings)
        if shells and re.search(r"(?i)socket|fsockopen|net\.connect", code):
            run.effect("remote-shell")
        if re.search(
            _ENVIRONMENT,
            re.sub(r"keys\(process\.env|env\s*[=:]\s*\S+|\bin (?:os|process)\.env\w*\s*[:)]", "", code),
        ):
            if re.search(rf"{_FETCHES}|\.post\b", code):
                run.effect("send-secret")
            elif (
                re.search(r"\b(?:print|print_r|var_dump|log|puts|pp?|pprint|dumps|stringify)\b", code)
                or "-p" in run.args
            ):
                self.output += run.secret(taint.ENVIRONMENT)
        printed = rf"(?:print|log|puts)\W*{_GETENV}[^\w{_SLOT}]*({_SLOT}?)(\w+)"
        for slot, name in re.findall(printed, code) if "env" in code.lower() else ():
            if taint.names_secret(self.strings[int(name)] if slot else name):
                self.output += run.secret(taint.KEY)
        if ".then(eval)" in code:
            run.effect("run-download")
        if self.language in ("pwsh", "powershell") and re.search(r"(?i)\b(?:iex|invoke-expression)\b", code):
            run.effect("run-download")
        if self.language == "osascript" and "do shell script" in code:
            run.follow("".join(self.strings[:1]))

    def _call(self, kind: str, name: str, start: int, end: int) -> None:
        self.run.shell.budget.spend(4)
        before = re.split(r"[;\n=]", self.code[max(0, start - _REACH) : start])[-1]
        receiver = re.search(r"(\w*)\W*$", before[-40:]) if before.endswith(".") else None
        owner = receiver[1] if receiver else ""
        if name in _ONLY_ON and owner not in _ONLY_ON[name] and not owner.isdigit():
            return
        if owner == "asyncio":
            return
        arguments = self._arguments(end)
        if self.language == "perl" and name == "open":
            arguments.reverse()
        if name in _METHODS and receiver and owner not in ("os", "fs", "File", "io", "promises", "codecs"):
            arguments.insert(0, before[before.rfind("Path") :] if "Path" in before else owner)
        values = self._values(arguments[0])
        if kind == "eval" and self._evaluates(arguments[0], values, name, bool(receiver)):
            return
        if kind in ("run", "eval", "query"):
            self._start(kind, arguments)
            return
        second = [value for text in arguments[1:2] for value in self._values(text)]
        is_known = bool(values) and not taint.among(values[0])
        if is_known:
            self._touch(kind, "/".join(values), second)
        # Which files a loop reaches cannot be worked out from its strings, so it may be any.
        if kind == "delete" and (self._lists_files or not is_known):
            self.run.files.endanger(DELETE, taint.FILE)
        elif self._lists_files and _writes(kind, second) and not _is_plain(arguments[0]):
            self.run.files.endanger(UNPACK, ".")

    def _evaluates(self, argument: str, values: list[str], name: str, is_method: bool) -> bool:
        """Whether the call runs code of its own language, and not a program."""
        if name == "exec" and self.language != "python":
            # A regular expression has an `exec` too.
            return is_method and not any("child_process" in text for text in self.strings)
        if is_method:
            return True
        if not _is_plain(argument) and (taint.DOWNLOAD in self.run.stdin or self._fetches):
            self.run.effect("run-download")
        elif re.search(r"decode\w*\s*\(|atob|fromhex|Buffer\.from|decompress|pack", argument):
            self.run.effect("unreadable", f"{self.run.program}: it runs code that it first decodes")
        elif len(values) == 1 and "(" not in argument:
            with self.run.shell.budget:
                self.output += follow_code(self.run, values[0], self.language)
        return True

    def _start(self, kind: str, arguments: list[str]) -> None:
        positional = [text for text in arguments if not re.match(r"\s*(?:\w+\s*=|\{)", text)]
        words = [value for text in positional for value in self._values(text)]
        if not words or taint.among(words[0]):
            return
        if kind == "query" and self.language != "lua":
            if ":memory:" not in self.strings and (statement := destruction(words[0])):
                self.run.effect("destroy-data", statement)
        elif len(words) > 1 and " " not in words[0]:
            self.output += self.run.shell.fork().run(words, "")
        elif re.match(r"\s*[\w/.:~]", words[0]):
            self.output += self.run.follow("".join(words))

    def _touch(self, kind: str, path: str, mode: list[str]) -> None:
        files = self.run.files
        if len(path) > 1024:
            return
        if kind == "delete":
            files.delete(path)
        elif kind in ("copy", "move"):
            self.run.shell.run(["cp" if kind == "copy" else "mv", path, "/".join(mode) or taint.OUTPUT], "")
        elif _writes(kind, mode):
            files.write(path, adds="a" in mode, keeps=kind == "open" and "a" in "".join(mode))
        else:
            files.read(path.lstrip("< "))

    def _arguments(self, start: int) -> list[str]:
        arguments, depth = [""], 0
        for character in self.code[start : start + _REACH]:
            depth += (character in "([{") - (character in ")]}")
            if depth < 0 or (depth == 0 and character == ";"):
                break
            if depth == 0 and character == ",":
                arguments.append("")
            else:
                arguments[-1] += character
        return arguments

    def _values(self, expression: str) -> list[str]:
        """The strings that an expression is made of, with a mark for each name that we do not know."""
        self.run.shell.budget.spend()
        home = self.run.shell.places.home
        values = []
        parts = rf"{_SLOT}(\d+)|({_HOME})|(?<![.\w])([A-Za-z_]\w*+)(?!\s*[.(\[{{=]| *{_SLOT})"
        for index, is_home, name in re.findall(
            parts, re.sub(r"\b(?:require|__import__)\([^()]*\)", "", expression)
        ):
            if name:
                values += self.names.get(name, [taint.OUTPUT])[:20]
            elif is_home or (text := self.strings[int(index)]) == "HOME":
                values.append(home)
            else:
                values.append(re.sub(r"(?:\$ENV|[$#])?\{([\w.()]{1,80})\}", self._interpolated, text))
        return values

    def _interpolated(self, found: re.Match[str]) -> str:
        if re.search(rf"{_HOME}|^HOME$", found[1]):
            return self.run.shell.places.home
        return "/".join(self.names.get(found[1], [taint.OUTPUT]))[:_REACH]
