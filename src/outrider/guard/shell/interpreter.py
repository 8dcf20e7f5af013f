"""Follows a command as a shell would, with marks for what cannot be known. It takes every branch."""

from __future__ import annotations

import os

from outrider.core import limits
from outrider.core.errors import PastLimit
from outrider.guard.entry import Command
from outrider.guard.shell import env_loading, expansion, secret_views, taint
from outrider.guard.shell.files import SOCKETS, ShellFiles
from outrider.guard.shell.final_folder import ends_of
from outrider.guard.shell.invocation import Invocation
from outrider.guard.shell.parser import Budget, Unreadable, Variable, parse
from outrider.guard.shell.programs import model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry.paths import Places
    from outrider.guard.shell.parser import Node, Redirect, Substitution
    from outrider.guard.shell.working_folder import End, Position, Route

_TERMINAL = ("/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd/1", "/dev/fd/2")


def analyse(places: Places, route: Route) -> None:
    """Fill in the entry's commands, files and effects, from each of the route's starts. Raises PastLimit."""
    entry = places.entry
    command = entry.command
    if len(command) > limits.COMMAND_CHARS:
        raise PastLimit(f"The command is longer than {limits.COMMAND_CHARS:,} characters.")
    commands: dict[str, Command] = {}
    for start in reversed(route.starts):  # The first is the likeliest, and the entry is left with that.
        commands |= {str(command): command for command in entry.commands}
        entry.cwd, entry.commands = start.folder, []
        route.ends |= _walk(places, start)
    places.note_harmless_reads()
    if commands:
        found = set(map(str, entry.commands))
        entry.commands += (command for text, command in commands.items() if text not in found)


def _walk(places: Places, start: Position) -> set[End]:
    shell = Shell(SharedState(places), start.folder)
    shell.variables["OLDPWD"], shell.stack = start.previous, start.stack
    try:
        output = shell.script(taint.shown(places.entry.command), "")
        ends = ends_of(shell.line.tree, start, shell.line)
    except RecursionError:
        raise PastLimit("The command is nested too deeply.") from None
    if places.loading_reads and env_loading.is_traced(shell):
        places.loading_reads.clear()
    if taint.among(output, taint.SECRETS):
        places.effect("show-secret", shell.line.secret_source)
    return ends


class SharedState:
    """What all the shells of one command share."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self.budget = Budget()
        self.written: dict[str, str] = {}
        self.links: dict[str, str] = {}
        self.readers: dict[str, Node] = {}
        self.functions: dict[str, Node] = {}
        self.calling: list[str] = []
        self.secret_source = ""
        self.has_socket = False
        self.listed = 0
        self.runs: list[Invocation] = []
        self.running: list[Command] = []  # The program that is being followed, and those that wrap it.
        self.tree: Node | None = None  # The whole command's, if it can be read.
        self.expanded: dict[Node, list[list[str]]] = {}  # Each node's words, each time that it was met.
        self.temporary: list[str] = []  # What `mktemp` has made.


class Shell:
    def __init__(self, line: SharedState, cwd: str) -> None:
        self.line, self.places, self.budget = line, line.places, line.budget
        self.cwd: str = cwd
        self.stack: tuple[str, ...] = ()  # What `pushd` has saved.
        self._stdin = ""
        self._view: secret_views.View = {}  # What the last command has printed of files such as `.env`.
        self.variables: dict[str, str] = {}
        self.arguments: list[str] | None = None
        # "host" or "container", once the command has left this machine.
        self.remote = ""

    @property
    def files(self) -> ShellFiles:
        return ShellFiles(self)

    def fork(self, arguments: list[str] | None = None) -> Shell:
        self.budget.spend(len(self.variables) // 64)
        child = Shell(self.line, self.cwd)
        child.variables, child.remote = dict(self.variables), self.remote
        child.stack = self.stack
        child.arguments = self.arguments if arguments is None else arguments
        return child

    def variable(self, name: str) -> str:
        if name in self.variables:
            return self.variables[name]
        if name in ("@", "*") or name.isdecimal():
            if self.arguments is None:
                return taint.FILE
            chosen = self.arguments[int(name[:9]) :][:1] if name.isdecimal() else self.arguments[1:]
            return expansion.ITEM.join(chosen)
        if taint.names_secret(name):
            self.line.secret_source = f"${name}"
            return taint.KEY
        home, user = self.places.home, os.path.basename(self.places.home)
        known = {
            "HOME": home,
            "PWD": self.cwd,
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
        return known.get(name, taint.UNSET if name[:1].isalpha() else taint.OUTPUT)

    def script(self, text: str, stdin: str) -> str:
        """Follow shell code, and return what it would print."""
        try:
            tree = parse(text, self.budget)
        except Unreadable as error:
            self.places.effect("unreadable", taint.shown(str(error)))
            return self._readable_lines(text, stdin)
        if not self.line.expanded:
            self.line.tree = tree
        return self.node(tree, stdin)

    def _readable_lines(self, text: str, stdin: str) -> str:
        """A shell runs the lines before a syntax error, so a person must not be asked about those alone."""
        output = ""
        for line in text.split("\n", 200)[:200]:
            try:
                output += self.node(parse(line, self.budget), stdin)
            except Unreadable:
                break
        return output

    def substitute(self, part: Substitution) -> str:
        pipe = f"/dev/fd/{63 + len(self.line.written) + len(self.line.readers)}"
        if part.kind == ">":
            self.line.readers[pipe] = part.body
        output = self.fork().node(part.body, taint.FILE if part.kind == ">" else self._stdin)
        if part.kind == "$":
            return output.rstrip("\n")
        self.line.written[pipe] = output
        return pipe

    def node(self, node: Node, stdin: str, piped: secret_views.View | None = None) -> str:
        self.budget.spend()
        first_run, first_read = len(self.line.runs), len(self.places.reads)
        self._stdin = stdin
        words = env_loading.words_of(self, node)
        self.line.expanded.setdefault(node, []).append(words)
        sinks: list[tuple[str, bool]] = []
        for redirect in node.redirects:
            stdin = self._redirect(redirect, stdin, sinks)
        output = (self._command if node.kind == "command" else self._compound)(node, words, stdin)
        self.budget.spend(len(output) // 256)
        self._view = secret_views.follow(node, self.line.runs[first_run:], first_read, piped or {})
        # Saving a program's output is seldom meant to replace a file. Emptying or dictating one is.
        saves = bool(taint.among(output) or (output and words[:1] not in (["echo"], ["printf"], ["cat"])))
        for target, appends in sinks:
            if reader := self.line.readers.pop(target, None):
                self.fork().node(reader, output)
            before = self.files.content(target) if appends else ""
            self.files.write(target, before + output, adds=appends or saves, keeps=appends)
        return "" if sinks else output

    def _redirect(self, redirect: Redirect, stdin: str, sinks: list[tuple[str, bool]]) -> str:
        operator = redirect.operator
        target = expansion.text(self, redirect.target)
        if operator.startswith("<<"):
            return target + "\n" * (operator == "<<<")
        if (operator.endswith("&") and target.rstrip("-").isdigit()) or target in ("-", *_TERMINAL):
            return stdin
        if operator == "<":
            return self.files.read(target)
        if redirect.descriptor in ("", "1") and operator != "<>":
            sinks.append((target, operator.endswith(">>")))
        else:
            self.files.write(target, adds=True, keeps=operator in (">>", "<>"))
        self.line.has_socket |= target.startswith(SOCKETS)
        return self.files.read(target) if operator == "<>" else stdin

    def _compound(self, node: Node, words: list[str], stdin: str) -> str:
        if node.kind == "function":
            self.line.functions[node.name] = node.children[0]
            # The agent's shell lasts, so a later call may run what this one only defines.
            child = self.fork()
            child.arguments = None
            child._function(node.name, "")
            return ""
        if node.kind == "for":
            alike = list(dict.fromkeys(words)) or [taint.OUTPUT]
            return "".join(self._with(node.name, word, node.children[0], stdin) for word in alike)
        if self._multiplies(node):
            self.places.effect("fork-bomb", self.places.entry.command)
        if node.kind == "pipeline":
            view: secret_views.View = {}
            for stage in node.children:
                shell = self.fork()
                stdin = shell.node(stage, stdin, view)
                view = shell._view
            return stdin
        shell = self if node.kind in ("list", "loop") else self.fork()
        return shell._sequence(node.children, stdin)

    def _sequence(self, nodes: list[Node], stdin: str) -> str:
        outputs = []
        for at, node in enumerate(nodes):
            cwd, is_first = self.cwd, not self.places.entry.commands
            outputs.append(self.node(node, stdin))
            # After `cd typo; rm -rf *` the shell is still here. A later `cd` may find a folder made on the way.
            opens = is_first and node.kind == "command" and not node.followed_by
            if opens and self.cwd != cwd and os.path.isdir(cwd) and not os.path.isdir(self.cwd):
                stayed = self.fork()
                stayed.cwd = cwd
                stayed._sequence(nodes[at + 1 :], stdin)
        return "".join(outputs)

    def _with(self, name: str, value: str, body: Node, stdin: str) -> str:
        self.variables[name] = value
        return self.node(body, stdin)

    def _multiplies(self, node: Node) -> bool:
        """A function that starts copies of itself, or an endless loop that only starts processes."""
        if node.kind in ("pipeline", "background"):
            alone = [child.words[0][-1] for child in node.children if len(child.words) == 1]
            return any(
                part.name == "0" if isinstance(part, Variable) else part in self.line.calling
                for part in alone
            )
        if node.kind == "loop":
            test, body = (child.children for child in node.children)
            endless = len(test) == 1 and test[0].words in ([["true"]], [[":"]])
            return endless and bool(body) and all(child.kind == "background" for child in body)
        return False

    def _function(self, name: str, stdin: str) -> str:
        if name in self.line.calling:
            return taint.OUTPUT
        self.line.calling.append(name)
        with self.budget:
            output = self.node(self.line.functions[name], stdin)
        self.line.calling.pop()
        return output

    def _command(self, node: Node, words: list[str], stdin: str) -> str:
        lasts = not words or words[0] in ("export", "local", "declare", "readonly", "typeset", "eval")
        shell = self.fork() if node.assignments and not lasts else self
        for name, items in node.assignments:
            value = expansion.ITEM.join(expansion.text(shell, item) for item in items)
            base = name.rstrip("+").partition("[")[0]
            before = shell.variables.get(base, "") if base != name else ""
            shell.variables[base] = before + (expansion.ITEM if before and len(items) != 1 else "") + value
            if base.endswith(("PAGER", "EDITOR", "SSH_COMMAND", "PROMPT_COMMAND")) and not taint.among(value):
                self.fork().script(value, "")
        if not words or (lasts and node.assignments and words[0] != "eval"):
            return "" if node.assignments else stdin
        if words[0] in self.line.functions and words[0] not in self.line.calling:
            outer, shell.arguments = shell.arguments, words
            output = shell._function(words[0], stdin)
            shell.arguments = outer
            return output
        return shell.run(words, stdin)

    def run(self, words: list[str], stdin: str) -> str:
        """Follow one program, and return what it would print."""
        if not words:
            return ""
        commands = self.places.entry.commands
        if len(commands) >= limits.SHELL_COMMANDS:
            raise PastLimit(f"The command runs more than {limits.SHELL_COMMANDS:,} programs.")
        self.budget.spend(len(words) // 4 + (len(stdin) + sum(map(len, words))) // 256)
        run = Invocation(self, words, stdin)
        self.line.runs.append(run)
        commands.append(Command(taint.shown(run.program), [str(taint.shown(arg)) for arg in run.args]))
        self.line.running.append(commands[-1])
        with self.budget:
            output = model(run)
        self.line.running.pop()
        return output
