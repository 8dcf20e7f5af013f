"""Follows a command as a shell would, and notes in the entry what it does. Nothing is run.

Every branch is taken, and a mark from `taint.py` stands for any text that cannot be known.
"""

from __future__ import annotations

import os

from outrider.core import limits
from outrider.core.errors import PastLimit
from outrider.guard.entry import Command, disk
from outrider.guard.shell import taint
from outrider.guard.shell.budget import CHARS_PER_STEP
from outrider.guard.shell.env_files import loading, pipelines
from outrider.guard.shell.expansion import ITEM_SEPARATOR, expand_to_text
from outrider.guard.shell.files import SOCKETS, ShellFiles
from outrider.guard.shell.final_folder import find_ends
from outrider.guard.shell.invocation import Invocation
from outrider.guard.shell.programs import follow_invocation
from outrider.guard.shell.shared_state import SharedState
from outrider.guard.shell.syntax.parser import DECLARATIONS, parse
from outrider.guard.shell.syntax.tree import Unreadable, Variable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry.paths import CallPaths
    from outrider.guard.shell.syntax.tree import Node, Redirect, Substitution, Word
    from outrider.guard.shell.working_folder import End, Position, Route

_TERMINAL = ("/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd/1", "/dev/fd/2")
# Programs start the value of a variable whose name ends like this.
_COMMAND_VARIABLE_ENDINGS = ("PAGER", "EDITOR", "SSH_COMMAND", "PROMPT_COMMAND")
# The kinds of node that run in the shell itself. The other kinds that hold commands get a subshell.
_IN_SAME_SHELL = ("list", "if", "case", "while", "counting-for")
_SANDBOX_VARIABLE = "OUTRIDER_SANDBOX"
_FIRST_PIPE_DESCRIPTOR = 63  # As bash numbers `<(...)`.
_MOST_LINES_BEFORE_ERROR = 200
_MOST_ARGUMENT_DIGITS = 9


def analyse(call_paths: CallPaths, route: Route) -> None:
    """Fill in the entry's commands, files and effects, from each of the route's starts. Raises PastLimit."""
    entry = call_paths.entry
    if len(entry.command) > limits.COMMAND_CHARS:
        raise PastLimit(f"The command is longer than {limits.COMMAND_CHARS:,} characters.")
    from_other_starts: dict[str, Command] = {}
    # The first start is the likeliest. It is followed last, so that the entry keeps its folder and its commands.
    for start in reversed(route.starts):
        from_other_starts |= {str(command): command for command in entry.commands}
        entry.cwd = start.folder
        entry.commands = []
        route.ends |= _follow_from(start, call_paths)
    call_paths.note_harmless_reads()
    if from_other_starts:
        listed = set(map(str, entry.commands))
        entry.commands += [command for text, command in from_other_starts.items() if text not in listed]


def _follow_from(start: Position, call_paths: CallPaths) -> set[End]:
    """Follow the entry's command from one position, and return the ways in which it may end."""
    shared = SharedState(call_paths)
    shell = Shell(shared, start.folder)
    shell.variables["OLDPWD"] = start.previous
    shell.folder_stack = start.stack
    try:
        output = shell.follow_script(taint.shown(call_paths.entry.command), "")
        ends = find_ends(shared, start)
    except RecursionError:
        raise PastLimit("The command is nested too deeply.") from None
    if call_paths.loading_reads and loading.is_traced(shell):
        call_paths.loading_reads.clear()
    if taint.marks_in(output, taint.SECRETS):
        call_paths.effect("show-secret", shared.secret_source)
    return ends


class _OutputFile:
    """A file to which a command's output is redirected."""

    def __init__(self, word: str, *, appends: bool) -> None:
        self.word = word
        self.appends = appends


class Shell:
    """One shell or subshell. Each `follow_` method takes the text on stdin, and returns what would be printed."""

    def __init__(self, shared: SharedState, cwd: str) -> None:
        self.shared = shared
        self.call_paths = shared.call_paths
        self.budget = shared.budget
        self.cwd: str = cwd
        self.folder_stack: tuple[str, ...] = ()  # What `pushd` has saved.
        self.variables: dict[str, str] = {}
        self.arguments: list[str] | None = None  # `$0`, `$1` and so on, if they are known.
        self.remote = ""  # "host" or "container", once the command has left this machine.
        self._stdin = ""  # The input of the node whose words are being expanded.
        self._env_lines: pipelines.EnvLines = {}  # What the last command has printed of files such as `.env`.

    @property
    def files(self) -> ShellFiles:
        return ShellFiles(self)

    def fork(self, arguments: list[str] | None = None) -> Shell:
        """Make a subshell. It inherits this shell's arguments unless it is given its own."""
        self.budget.spend(len(self.variables) // 64)
        child = Shell(self.shared, self.cwd)
        child.variables = dict(self.variables)
        child.remote = self.remote
        child.folder_stack = self.folder_stack
        child.arguments = self.arguments if arguments is None else arguments
        return child

    def variable(self, name: str) -> str:
        """Return a variable's value: what the command has set, or else its usual value, or else a mark."""
        if name in self.variables:
            return self.variables[name]
        if name in ("@", "*") or name.isdecimal():
            return self._argument(name)
        if taint.names_secret(name):
            self.shared.secret_source = f"${name}"
            return taint.KEY
        mark = taint.UNSET if name[:1].isalpha() else taint.OUTPUT
        return _usual_variables(self.call_paths.home, self.cwd).get(name, mark)

    def set_variable(self, name: str, value: str) -> None:
        """Set a variable that the command names. An empty value also stands for none."""
        self.variables[name] = value
        if name == _SANDBOX_VARIABLE:
            self.note_sandbox_level(value, f"{name}={taint.shown(value)}")

    def note_sandbox_level(self, level: str, subject: str) -> None:
        """Note that the command chooses a level. Whether `files` is a lower one depends on the settings."""
        level = level.strip().lower()
        if level == "files":
            self.call_paths.entry.asks_for_files.append(subject)
        elif level != "strict":
            self.call_paths.effect("loosen-sandbox", subject)

    def _argument(self, name: str) -> str:
        if self.arguments is None:
            return taint.FILE
        if not name.isdecimal():
            return ITEM_SEPARATOR.join(self.arguments[1:])
        index = int(name[:_MOST_ARGUMENT_DIGITS])
        return self.arguments[index] if index < len(self.arguments) else ""

    def substitute(self, substitution: Substitution) -> str:
        """Follow a command inside a word, and return the text that takes its place."""
        shared = self.shared
        pipe = f"/dev/fd/{_FIRST_PIPE_DESCRIPTOR + len(shared.written) + len(shared.pipe_readers)}"
        stdin = self._stdin
        if substitution.kind == ">":
            # Its input is not known yet. It is followed again when something writes to the pipe.
            shared.pipe_readers[pipe] = substitution.body
            stdin = taint.FILE
        output = self.fork().follow_node(substitution.body, stdin)
        if substitution.kind == "$":
            return output.rstrip("\n")
        shared.written[pipe] = output
        return pipe

    def feed_pipe_reader(self, path: str, text: str) -> None:
        """If the path stands for a `>(...)`, follow its commands with the text as their input."""
        if reader := self.shared.pipe_readers.pop(path, None):
            self.fork().follow_node(reader, text)

    def follow_script(self, text: str, stdin: str) -> str:
        try:
            tree = parse(text, self.budget)
        except Unreadable as error:
            self.call_paths.effect("unreadable", taint.shown(str(error)))
            return self._follow_lines_before_error(text, stdin)
        is_whole_command = not self.shared.expanded
        if is_whole_command:
            self.shared.tree = tree
        return self.follow_node(tree, stdin)

    def _follow_lines_before_error(self, text: str, stdin: str) -> str:
        """A shell runs the lines before a syntax error, so the rules must see what those lines do."""
        output = ""
        for line in text.split("\n", _MOST_LINES_BEFORE_ERROR)[:_MOST_LINES_BEFORE_ERROR]:
            try:
                output += self.follow_node(parse(line, self.budget), stdin)
            except Unreadable:
                break
        return output

    def follow_node(self, node: Node, stdin: str, piped: pipelines.EnvLines | None = None) -> str:
        """Follow a node with its redirections. `piped` is what its input holds of files such as `.env`."""
        self.budget.spend()
        first_invocation = len(self.shared.invocations)
        first_read = len(self.call_paths.reads)
        self._stdin = stdin
        words = loading.expand_words(self, node)
        self.shared.expanded.setdefault(node, []).append(words)
        output_files: list[_OutputFile] = []
        for redirect in node.redirects:
            stdin = self._apply_redirect(redirect, stdin, output_files)
        if node.kind == "command":
            output = self._follow_command(node, words, stdin)
        else:
            output = self._follow_compound(node, words, stdin)
        self.budget.spend(len(output) // CHARS_PER_STEP)
        started = self.shared.invocations[first_invocation:]
        self._env_lines = pipelines.follow_stage(node, started, first_read, piped or {})
        if not output_files:
            return output
        self._write_output(output, output_files, words)
        return ""

    def _apply_redirect(self, redirect: Redirect, stdin: str, output_files: list[_OutputFile]) -> str:
        """Return the command's input after the redirection. One of stdout is added to `output_files`."""
        operator = redirect.operator
        target = expand_to_text(self, redirect.target)
        if operator == "<<<":
            return target + "\n"
        if operator in ("<<", "<<-"):
            return target
        copies_descriptor = operator.endswith("&") and target.rstrip("-").isdigit()
        if copies_descriptor or target == "-" or target in _TERMINAL:
            return stdin
        if operator == "<":
            return self.files.read(target)
        if redirect.descriptor in ("", "1") and operator != "<>":
            output_files.append(_OutputFile(target, appends=operator.endswith(">>")))
        else:
            self.files.write(target, adds=True, loses_nothing=operator in (">>", "<>"))
        if target.startswith(SOCKETS):
            self.shared.has_socket = True
        return self.files.read(target) if operator == "<>" else stdin

    def _write_output(self, output: str, output_files: list[_OutputFile], words: list[str]) -> None:
        # Saving a program's output is seldom meant to replace a file. Emptying or dictating one is.
        prints_given_text = words[:1] in (["echo"], ["printf"], ["cat"]) and not taint.marks_in(output)
        saves_output = bool(output) and not prints_given_text
        for file in output_files:
            self.feed_pipe_reader(file.word, output)
            before = self.files.content(file.word) if file.appends else ""
            adds = file.appends or saves_output
            self.files.write(file.word, before + output, adds=adds, loses_nothing=file.appends)

    def _follow_compound(self, node: Node, words: list[str], stdin: str) -> str:
        if node.kind == "function":
            self._define_function(node)
            return ""
        if node.kind == "for":
            return self._follow_for(node, words, stdin)
        if _starts_itself(node, self.shared.running_functions) or _only_starts_processes(node):
            self.call_paths.effect("fork-bomb", self.call_paths.entry.command)
        if node.kind == "pipeline":
            return self._follow_pipeline(node.children, stdin)
        shell = self if node.kind in _IN_SAME_SHELL else self.fork()
        return shell._follow_sequence(node.children, stdin)

    def _define_function(self, node: Node) -> None:
        self.shared.functions[node.name] = node.children[0]
        # The agent's shell lasts, so a later call may run what this one only defines.
        child = self.fork()
        child.arguments = None
        child._follow_function(node.name, "")

    def _follow_for(self, node: Node, values: list[str], stdin: str) -> str:
        outputs = []
        for value in dict.fromkeys(values or [taint.OUTPUT]):
            self.set_variable(node.name, value)
            outputs.append(self.follow_node(node.children[0], stdin))
        return "".join(outputs)

    def _follow_pipeline(self, stages: list[Node], stdin: str) -> str:
        text = stdin
        env_lines: pipelines.EnvLines = {}
        for stage in stages:
            shell = self.fork()
            text = shell.follow_node(stage, text, env_lines)
            env_lines = shell._env_lines
        return text

    def _follow_sequence(self, nodes: list[Node], stdin: str) -> str:
        outputs = []
        for index, node in enumerate(nodes):
            folder_before = self.cwd
            is_first = not self.call_paths.entry.commands
            outputs.append(self.follow_node(node, stdin))
            # After `cd typo; rm -rf *` the shell has not moved, so the rest is followed from there too.
            # This holds only for the first command: a later `cd` may find a folder that was made on the way.
            is_unchecked = node.kind == "command" and not node.followed_by
            if is_first and is_unchecked and self._went_to_missing_folder(folder_before):
                unmoved = self.fork()
                unmoved.cwd = folder_before
                unmoved._follow_sequence(nodes[index + 1 :], stdin)
        return "".join(outputs)

    def _went_to_missing_folder(self, folder_before: str) -> bool:
        return self.cwd != folder_before and disk.isdir(folder_before) and not disk.isdir(self.cwd)

    def _follow_function(self, name: str, stdin: str) -> str:
        if name in self.shared.running_functions:
            return taint.OUTPUT
        self.shared.running_functions.append(name)
        with self.budget:
            output = self.follow_node(self.shared.functions[name], stdin)
        self.shared.running_functions.pop()
        return output

    def _follow_command(self, node: Node, words: list[str], stdin: str) -> str:
        shell = self
        if node.assignments:
            only_assigns = not words or words[0] in DECLARATIONS
            # In `A=1 program`, the variable is set for that program alone.
            if not only_assigns and words[0] != "eval":
                shell = self.fork()
            for name, items in node.assignments:
                self._assign(name, items, shell)
            if only_assigns:
                return ""
        if not words:
            return stdin
        name = words[0]
        if name not in self.shared.functions or name in self.shared.running_functions:
            return shell.follow_program(words, stdin)
        outer_arguments = shell.arguments
        shell.arguments = words
        output = shell._follow_function(name, stdin)
        shell.arguments = outer_arguments
        return output

    def _assign(self, written_name: str, items: list[Word], shell: Shell) -> None:
        """Set a variable in `shell`. Both `name+=` and `name[index]=` add to the value that it has."""
        value = ITEM_SEPARATOR.join(expand_to_text(shell, item) for item in items)
        name = written_name.rstrip("+").partition("[")[0]
        before = shell.variables.get(name, "") if name != written_name else ""
        separator = ITEM_SEPARATOR if before and len(items) != 1 else ""
        shell.set_variable(name, before + separator + value)
        if name.endswith(_COMMAND_VARIABLE_ENDINGS) and not taint.marks_in(value):
            self.fork().follow_script(value, "")

    def follow_program(self, words: list[str], stdin: str) -> str:
        """Add a program and its arguments to the entry's commands, and follow the program's model."""
        if not words:
            return ""
        commands = self.call_paths.entry.commands
        if len(commands) >= limits.SHELL_COMMANDS:
            raise PastLimit(f"The command runs more than {limits.SHELL_COMMANDS:,} programs.")
        chars = len(stdin) + sum(map(len, words))
        self.budget.spend(len(words) // 4 + chars // CHARS_PER_STEP)
        invocation = Invocation(self, words, stdin)
        self.shared.invocations.append(invocation)
        # `str` makes plain text of a `Quoted`.
        command = Command(taint.shown(invocation.program), [str(taint.shown(arg)) for arg in invocation.args])
        commands.append(command)
        self.shared.running.append(command)
        with self.budget:
            output = follow_invocation(invocation)
        self.shared.running.pop()
        return output


def _usual_variables(home: str, cwd: str) -> dict[str, str]:
    """Return the values that are assumed for common variables which the command has not set."""
    user = os.path.basename(home)
    return {
        "HOME": home,
        "PWD": cwd,
        "USER": user,
        "LOGNAME": user,
        "IFS": " ",
        "SHELL": "/bin/sh",
        "TMPDIR": "/tmp",
        "XDG_CONFIG_HOME": f"{home}/.config",
        "XDG_CACHE_HOME": f"{home}/.cache",
        "XDG_STATE_HOME": f"{home}/.local/state",
        "XDG_DATA_HOME": f"{home}/.local/share",
        "OUTRIDER_HOME": f"{home}/.config/outrider",
        "HISTFILE": f"{home}/.bash_history",
    }


def _starts_itself(node: Node, running_functions: list[str]) -> bool:
    """Whether a function or a script starts copies of itself, as in `f() { f | f & }` and `$0 & $0`."""
    if node.kind not in ("pipeline", "background"):
        return False
    for child in node.children:
        if len(child.words) != 1:
            continue
        program = child.words[0][-1]
        is_script = isinstance(program, Variable) and program.name == "0"
        if is_script or program in running_functions:
            return True
    return False


def _only_starts_processes(node: Node) -> bool:
    """Whether the node is an endless loop whose commands all run in the background."""
    if node.kind != "while":
        return False
    test, body = node.children
    is_endless = len(test.children) == 1 and test.children[0].words in ([["true"]], [[":"]])
    return is_endless and {command.kind for command in body.children} == {"background"}
