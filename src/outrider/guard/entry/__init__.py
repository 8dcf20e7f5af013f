"""What rules know of a call, wherever it was seen. A hook dialect or `tool_calls.from_call` makes the `Entry`."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry.blob_ids import Loss
    from outrider.guard.entry.dangers import Danger
    from outrider.host.sandbox.hooks.view import SandboxView

# The event that rules see for a call that met no hook.
DEFAULT_EVENT = "preToolUse"
# Two values of `permission_mode`: the agent asks about nothing, and we cannot tell.
UNASKED_MODE = "bypassPermissions"
UNKNOWN_MODE = "unknown"

# The fields that rules can ask about: texts, and lists of texts.
TEXTS = (
    *("event", "tool", "command", "mcp_server", "mcp_tool", "url"),
    *("cwd", "workspace", "model", "permission_mode", "stage"),
)
LISTS = ("reads", "writes", "deletes", "effects")
# What a call can be found to do, beyond naming files. docs/rules.md explains each.
EFFECTS = (
    *("delete-outside", "delete-workspace", "write-outside", "write-device", "fork-bomb"),
    *("git-discard", "git-force-push", "git-delete-remote", "git-rewrite", "git-skip-hooks"),
    *("git-runs-later", "show-secret", "send-secret", "run-download", "remote-shell", "destroy-data"),
    *("end-all", "beyond-rescue", "unreadable", "loosen-sandbox"),
    # Each of these is a milder case of another, and comes with it.
    *("write-checkout", "git-discard-named", "git-delete-branch"),
    *("delete-in-checkout", "git-force-named", "load-secret"),
    # Each of these says that a path which is read or written is so in a harmless way.
    *("read-no-secret", "back-up-hook"),
)


class Command:
    """One program that would run, with its arguments as it would get them."""

    __slots__ = ("args", "program")

    def __init__(self, program: str, args: list[str]) -> None:
        self.program = program
        self.args = args

    def __str__(self) -> str:
        return " ".join((self.program, *self.args))


class Entry:
    """One call as the rules see it: its tool, the programs that it runs, and the files that it touches."""

    def __init__(self, event: str = "", tool: str = "") -> None:
        self.event = event
        self.tool = tool
        self.command = ""
        self.commands: list[Command] = []
        self.reads: list[str] = []
        self.writes: list[str] = []
        self.deletes: list[str] = []
        # Each effect, with the commands or paths that have it.
        self.effects: dict[str, list[str]] = {}
        self.mcp_server = ""
        self.mcp_tool = ""
        self.url = ""
        self.cwd = ""
        self.workspace = ""
        self.model = ""
        self.permission_mode = ""
        self.stage = ""

        # Rules do not see the rest.
        self.roots: list[str] = []
        self.worktrees: list[str] = []  # The repository's other worktrees in which the call names a path.
        # The text that the shell would put in a file, and whether it is added to what is there.
        self.dictated: dict[str, tuple[str, bool]] = {}
        # The plain texts that `sed -i` would replace in a file: old, new, and whether all through a line.
        self.substituted: dict[str, list[tuple[str, str, bool]]] = {}
        # For each git command that discards, what it would lose. A command that loses nothing has no effect.
        self.losses: dict[str, list[Loss]] = {}
        self.dangers: list[Danger] = []  # How it may destroy what is on disk, in the order in which it would.
        self.named: list[str] = []  # The files that a tool names, if we do not know what it does with them.
        self.user_home = ""
        self.elsewhere = False  # Its paths are another machine's, so our links say nothing of them.
        self.sandbox: SandboxView | None = None  # The one in which its paths lie.
        self.is_contained = False  # All of it runs in a sandbox, or on a machine that is not the user's.
        self.omits_contained = False  # It leaves out the commands that `outrider sandbox run` starts.
        self.asks_for_files: list[str] = []  # Its commands and assignments that choose that sandbox level.
        self.conversation = ""
        self.call_id = ""
        # Why the call could not be understood. Every policy refuses such an entry.
        self.flaw = ""

    def add_effect(self, name: str, subject: str) -> None:
        if subject not in self.effects.setdefault(name, []):
            self.effects[name].append(subject)

    def withdraw_effect(self, name: str, subject: str) -> None:
        if subject in self.effects.get(name, ()):
            self.effects[name].remove(subject)
            if not self.effects[name]:
                del self.effects[name]

    def fields(self) -> dict[str, object]:
        """Return what rules see, as JSON would hold it."""
        return {
            **{name: getattr(self, name) for name in TEXTS},
            "commands": [{"program": command.program, "args": command.args} for command in self.commands],
            **{name: list(getattr(self, name)) for name in LISTS},
        }


def clean(value: object) -> str:
    """Return `value` if it is text, less what no path, rule or database can hold."""
    if not isinstance(value, str):
        return ""
    # Shells drop a NUL too.
    text = value.replace("\0", "")
    return text if text.isascii() else text.encode(errors="replace").decode()
