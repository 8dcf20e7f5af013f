"""The commands of `outrider`, each with its module and its line in the help."""

from outrider.core.version import VERSION
from outrider.frontends.cli.parser import CommandParser
from outrider.frontends.cli.subcommands import CommandGroup, Subcommand

_SUBCOMMANDS = {
    "run": Subcommand("commands.run", "Give Cursor a task in a new session, and watch it"),
    "new": Subcommand("commands.run", "Register a session; start nothing"),
    "send": Subcommand("commands.run", "Send a session its next message"),
    "attach": Subcommand("commands.run", "Watch a session's run"),
    "wait": Subcommand("commands.status", "Wait for a run to end, and print its result"),
    "stop": Subcommand("commands.status", "Stop a run"),
    "answer": Subcommand("commands.answer", "Answer the question that a run waits on"),
    "status": Subcommand("commands.status", "Show what a session is doing"),
    "events": Subcommand("commands.events", "Page through a session's events"),
    "diff": Subcommand("commands.status", "Show what a run changed"),
    "undo": Subcommand("commands.undo_apply", "Take back a run's change; again, to bring it back"),
    "apply": Subcommand(
        "commands.undo_apply", "Merge a worktree's or a cloud branch's change into your tree"
    ),
    "unapply": Subcommand("commands.undo_apply", "Take the last apply back out of your tree"),
    "race": Subcommand("commands.race", "Run one task several ways, and compare the results"),
    "list": Subcommand("commands.status", "List sessions, newest first"),
    "search": Subcommand("commands.history", "Search prompts, replies, commands and paths"),
    "export": Subcommand("commands.history", "Write a session out as JSON Lines or Markdown"),
    "usage": Subcommand("commands.history", "Add up tokens and cost by day, repository and model"),
    "rename": Subcommand("commands.cleanup", "Give a session another title"),
    "rm": Subcommand("commands.cleanup", "Remove sessions for good"),
    "gc": Subcommand("commands.cleanup", "Show what can be freed, then free it"),
    "subscribe": Subcommand("commands.subscribe", "Be told when a run ends or asks"),
    "mcp": Subcommand("commands.mcp", "Serve the delegation tools to another agent, over MCP"),
    "setup": Subcommand("commands.setup", "Let Claude Code, Codex, Cursor, VS Code or Hermes delegate"),
    "pair": Subcommand("pair.command", "Pair a terminal agent with the Cursor editor", is_group=True),
    "pipeline": Subcommand("pipeline.command", "Take a ticket to a reviewed draft pull request"),
    "guard": Subcommand(
        "guard.command", "Check commands against the rules that guard an agent's calls", is_group=True
    ),
    "sandbox": Subcommand("commands.sandbox", "Run any command in the sandbox", is_group=True),
    "console": Subcommand(
        "commands.console", "Open one live page for sessions, diffs, approvals and the record"
    ),
    "agents": Subcommand("commands.agents", "List, show, check and create named agents"),
    "models": Subcommand("commands.models", "List the models that your account can use"),
    "login": Subcommand("commands.login", "Sign in to Cursor, or keep an API key"),
    "doctor": Subcommand("doctor.command", "Check this machine, and say how to mend what is wrong"),
    "workers": Subcommand("commands.workers", "List or stop the workers of local runs, or show their logs"),
    "trust": Subcommand("commands.trust", "Confirm the code that a repository would run by itself"),
    "daemon": Subcommand("commands.daemon", "Start, stop or look at the daemon"),
    "completion": Subcommand("commands.completion", "Print the completion script for bash, zsh or fish"),
    "demo": Subcommand("commands.demo", "See Outrider work, against a scripted agent"),
}

# What people try, from other tools.
_SYNONYMS = {
    **dict.fromkeys(("cancel", "kill", "abort"), "stop"),
    **dict.fromkeys(("resume", "continue", "steer"), "send"),
    **dict.fromkeys(("log", "logs"), "events"),
    **dict.fromkeys(("ls", "ps", "sessions"), "list"),
    **dict.fromkeys(("delete", "remove"), "rm"),
    **{name: f"guard {name}" for name in ("approve", "deny", "holds")},
    "watch": "attach",
    "logout": "login --remove-key",
    "version": "--version",
}


class _Outrider(CommandGroup):
    def overview(self) -> CommandParser:
        parser = super().overview()
        parser.add_argument("--version", action="version", version=f"outrider {VERSION}")
        return parser


COMMANDS = _Outrider(
    "outrider",
    "A supervisor for Cursor's coding agent.",
    _SUBCOMMANDS,
    example='run "Add subtract to calc.py"',
    synonyms=_SYNONYMS,
)
