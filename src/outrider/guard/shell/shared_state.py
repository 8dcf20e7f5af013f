"""What the shells and subshells of one command have in common while the command is followed."""

from __future__ import annotations

from outrider.guard.shell.budget import Budget

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry import Command
    from outrider.guard.entry.paths import CallPaths
    from outrider.guard.shell.invocation import Invocation
    from outrider.guard.shell.syntax.tree import Node


class SharedState:
    """The state that outlives a subshell. Variables and the working folder belong to each `Shell`."""

    def __init__(self, call_paths: CallPaths) -> None:
        self.call_paths = call_paths
        self.budget = Budget()
        self.tree: Node | None = None  # The whole command, if it can be parsed.
        # The words of each node after expansion, once for each time that the node was followed.
        self.expanded: dict[Node, list[list[str]]] = {}

        self.invocations: list[Invocation] = []  # Every program so far.
        self.running: list[Command] = []  # The program that is being followed, after those that wrap it.
        self.functions: dict[str, Node] = {}  # The body of each function that has been defined.
        self.running_functions: list[str] = []

        self.written: dict[str, str] = {}  # What the command has put in each file.
        self.links: dict[str, str] = {}  # The target of each link that it has made.
        self.temporary_paths: list[str] = []  # What `mktemp` has made.
        self.pipe_readers: dict[str, Node] = {}  # For each `>(...)`, its path and its commands.
        self.names_listed = 0  # How many names have been read from folders, to expand globs.

        self.secret_source = ""  # The variable or program that last gave a secret.
        self.has_socket = False  # Whether a redirection has opened a network connection.
