"""Notes what code in another language does: the programs that it starts, its files, and the secrets it prints."""

from __future__ import annotations

import re
from functools import cached_property

from outrider.guard.entry.dangers import DELETE, UNPACK
from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import by_each_name
from outrider.guard.shell.database_statements import destruction
from outrider.guard.shell.inline_code.source import SLOT, Source, is_one_string

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

# The functions that act, in any language, and the kind of thing that each does.
_KINDS = by_each_name(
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
# For these, the path is the receiver, as in `Path("x").read_text()`, unless the receiver is a module.
_PATH_METHODS = ("read_text", "read_bytes", "write_text", "write_bytes", "unlink", "open")
_MODULES = ("os", "fs", "File", "io", "promises", "codecs")
# These are common names. They touch files only on these receivers.
_COMMON_NAMES = ("remove", "delete", "read", "copy", "move", "rename", "replace")
_FILE_RECEIVERS = ("os", "File", "fs", "Deno", "IO", "shutil", "fse")
_RECEIVER_CHARS = 40
_PATH_CHARS = 1024

_IMPORT_ALIAS = r"\b(\w++) as (\w+)"
_LOOP_VARIABLE = r"\bfor \(?(?:const )?(\w+) (?:in|of) ([^:;\n]{1,200})"
# In Perl and Ruby a call needs no brackets: `unlink "x"`, `open FILE, "x"`.
_ASSIGNMENT_OR_CALL = (
    r"\b(?P<variable>\w++)\s*+=(?![=>])"
    rf"|\b(?P<function>\w++)(?:\s*+\(|(?= +(?:glob +|[A-Z]+,\s*)?{SLOT}))"
)
_KEYWORD_ARGUMENT = r"\s*(?:\w+\s*=|\{)"
_WRITING_MODE = r"[wax][bt+]*|r\+b?"
_FETCHES = r"\b(?:urlopen|requests\.get|httpx\.get|fetch|https?\.get|URI\.open|Net::HTTP|LWP|urllib)\b"
_DECODES = r"decode\w*\s*\(|atob|fromhex|Buffer\.from|decompress|pack"
_LISTS_FILES = r"\b(?:r?glob|iglob|globSync|walk|listdir|iterdir|scandir|readdir|readdirSync)\b"
_PRINTS = r"\b(?:print|print_r|var_dump|log|puts|pp?|pprint|dumps|stringify)\b"
_WHOLE_ENVIRONMENT = (
    r"(?:os\.environ|process\.env|(?:Bun|Deno)\.env|\bENV|%ENV|\$_ENV)\b"
    r"(?!\s*[\[{,]|\.(?!items|values|copy|to_h|to_a|toObject|inspect|each|select|filter)|\s*\}|\s*=)"
    r"|\bgetenv\(\)"
)
# Listing the names, handing the environment to a program, and testing for a name show no value.
_HARMLESS_ENVIRONMENT = r"keys\(process\.env|env\s*[=:]\s*\S+|\bin (?:os|process)\.env\w*\s*[:)]"
_GETENV = r"(?:os\.environ(?:\.get)?|os\.getenv|process\.env|ENV)"
_PRINTS_VARIABLE = rf"(?:print|log|puts)\W*{_GETENV}[^\w{SLOT}]*({SLOT}?)(\w+)"


def follow_code(invocation: Invocation, code: str, language: str) -> str:
    """Note the effects of the code, and return what it would print."""
    invocation.budget.spend(len(code) // 16)
    return _Follower(invocation, code, language).follow()


def _writes(kind: str, mode: list[str]) -> bool:
    return kind == "write" or (kind == "open" and bool(re.fullmatch(_WRITING_MODE, "".join(mode))))


class _Follower:
    """Goes once through the assignments and calls of some code, in the order in which they are written."""

    def __init__(self, invocation: Invocation, code: str, language: str) -> None:
        self._invocation = invocation
        self._language = language
        self._source = Source(invocation, code, language)
        self._output = taint.OUTPUT

    @cached_property
    def _fetches(self) -> bool:
        has_url = any(string.startswith(("http://", "https://")) for string in self._source.strings)
        return has_url or bool(re.search(_FETCHES, self._source.code))

    @cached_property
    def _lists_files(self) -> bool:
        return bool(re.search(_LISTS_FILES, self._source.code))

    def follow(self) -> str:
        source = self._source
        for command in source.shell_commands:
            self._invocation.follow_script(command)
        kinds = dict(_KINDS)
        for name, alias in re.findall(_IMPORT_ALIAS, source.code):
            if name in _KINDS:
                kinds[alias] = _KINDS[name]
        # Loops come first, since a comprehension names its variable after using it.
        for name, items in re.findall(_LOOP_VARIABLE, source.code):
            source.assign(name, items)
        for found in re.finditer(_ASSIGNMENT_OR_CALL, source.code):
            if found["variable"]:
                source.assign(found["variable"], source.statement_from(found.end()))
            elif found["function"] in kinds:
                self._follow_call(kinds[found["function"]], found)
        self._note_attacks()
        self._note_leaked_variables()
        self._note_language_idioms()
        return self._output

    def _note_attacks(self) -> None:
        """Note a fork bomb, or a shell that is joined to a socket."""
        code = self._source.code
        loops = re.search(r"\b(?:while|loop|for\s*\(\s*;\s*;)", code)
        if loops and re.search(r"\bfork\b", code) and not re.search(r"wait|exit", code):
            self._invocation.note_effect("fork-bomb")
        names_shell = any(
            re.match(r"(?:/usr)?(?:/bin/)?(?:ba|z)?sh\b", string) for string in self._source.strings
        )
        if names_shell and re.search(r"(?i)socket|fsockopen|net\.connect", code):
            self._invocation.note_effect("remote-shell")

    def _note_leaked_variables(self) -> None:
        invocation = self._invocation
        code = self._source.code
        if re.search(_WHOLE_ENVIRONMENT, re.sub(_HARMLESS_ENVIRONMENT, "", code)):
            if re.search(rf"{_FETCHES}|\.post\b", code):
                invocation.note_effect("send-secret")
            elif re.search(_PRINTS, code) or "-p" in invocation.args:
                self._output += invocation.secret_output(taint.ENVIRONMENT)
        if "env" not in code.lower():
            return
        for slot, word in re.findall(_PRINTS_VARIABLE, code):
            name = self._source.strings[int(word)] if slot else word
            if taint.names_secret(name):
                self._output += invocation.secret_output(taint.KEY)

    def _note_language_idioms(self) -> None:
        """Note the ways to run code that do not look like a call."""
        code = self._source.code
        is_powershell = self._language in ("pwsh", "powershell")
        if ".then(eval)" in code or (is_powershell and re.search(r"(?i)\b(?:iex|invoke-expression)\b", code)):
            self._invocation.note_effect("run-download")
        if self._language == "osascript" and "do shell script" in code and self._source.strings:
            self._invocation.follow_script(self._source.strings[0])

    def _follow_call(self, kind: str, call: re.Match[str]) -> None:
        self._invocation.budget.spend(4)
        name = call["function"]
        before = self._source.expression_before(call.start())
        dotted = re.search(r"(\w*)\W*$", before[-_RECEIVER_CHARS:]) if before.endswith(".") else None
        receiver = dotted[1] if dotted else ""
        # A number is a string's slot, as in `require("fs").rename(...)`.
        acts_on_files = receiver in _FILE_RECEIVERS or receiver.isdigit()
        if (name in _COMMON_NAMES and not acts_on_files) or receiver == "asyncio":
            return
        arguments = self._source.arguments_from(call.end())
        if self._language == "perl" and name == "open":
            arguments.reverse()
        if name in _PATH_METHODS and dotted and receiver not in _MODULES:
            path = before[before.rfind("Path") :] if "Path" in before else receiver
            arguments.insert(0, path)
        values = self._source.values(arguments[0])
        if kind == "eval" and not self._is_exec_of_program(name, is_method=bool(dotted)):
            if not dotted:
                self._follow_eval(arguments[0], values)
        elif kind in ("run", "eval", "query"):
            self._follow_command(kind, arguments)
        else:
            self._follow_file_call(kind, arguments, values)

    def _is_exec_of_program(self, name: str, *, is_method: bool) -> bool:
        """Whether the call is an `exec` that starts a program. Python's runs Python."""
        if name != "exec" or self._language == "python":
            return False
        # A regular expression has a method `exec` too.
        return not is_method or any("child_process" in string for string in self._source.strings)

    def _follow_eval(self, argument: str, values: list[str]) -> None:
        """Follow a call that runs code of the same language."""
        invocation = self._invocation
        if not is_one_string(argument) and (taint.DOWNLOAD in invocation.stdin or self._fetches):
            invocation.note_effect("run-download")
        elif re.search(_DECODES, argument):
            invocation.note_effect("unreadable", f"{invocation.program}: it runs code that it first decodes")
        elif len(values) == 1 and "(" not in argument:
            with invocation.budget:
                self._output += follow_code(invocation, values[0], self._language)

    def _follow_command(self, kind: str, arguments: list[str]) -> None:
        """Follow a call that starts a program, or queries a database."""
        invocation = self._invocation
        words = []
        for argument in arguments:
            if not re.match(_KEYWORD_ARGUMENT, argument):
                words += self._source.values(argument)
        if not words or taint.marks_in(words[0]):
            return
        # Lua's `os.execute` starts a program.
        if kind == "query" and self._language != "lua":
            statement = destruction(words[0])
            if statement and ":memory:" not in self._source.strings:
                invocation.note_effect("destroy-data", statement)
        elif len(words) > 1 and " " not in words[0]:
            self._output += invocation.shell.fork().follow_program(words, "")
        elif re.match(r"\s*[\w/.:~]", words[0]):
            self._output += invocation.follow_script("".join(words))

    def _follow_file_call(self, kind: str, arguments: list[str], path_parts: list[str]) -> None:
        files = self._invocation.files
        second_argument = self._source.values(arguments[1]) if len(arguments) > 1 else []
        is_known = bool(path_parts) and not taint.marks_in(path_parts[0])
        path = "/".join(path_parts)
        if is_known and len(path) <= _PATH_CHARS:
            self._note_file(kind, path, second_argument)
        # Which files a loop reaches cannot be worked out from its strings, so it may be any.
        if kind == "delete" and (self._lists_files or not is_known):
            files.endanger(DELETE, taint.FILE)
        elif self._lists_files and _writes(kind, second_argument) and not is_one_string(arguments[0]):
            files.endanger(UNPACK, ".")

    def _note_file(self, kind: str, path: str, second_argument: list[str]) -> None:
        """Note what a call does to a file. Its second argument is a destination or a mode."""
        invocation = self._invocation
        if kind == "delete":
            invocation.files.delete(path)
        elif kind in ("copy", "move"):
            program = "cp" if kind == "copy" else "mv"
            destination = "/".join(second_argument) or taint.OUTPUT
            invocation.shell.follow_program([program, path, destination], "")
        elif _writes(kind, second_argument):
            appends = kind == "open" and "a" in "".join(second_argument)
            invocation.files.write(path, adds="a" in second_argument, loses_nothing=appends)
        else:
            invocation.files.read(path.lstrip("< "))  # Perl writes the mode before the path.
