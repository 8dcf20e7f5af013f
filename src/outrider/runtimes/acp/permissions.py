"""Holds an ACP agent to a mode and a tool list, though the agent alone decides when to ask. No I/O."""

from outrider.core import allowed_tools
from outrider.core.errors import Unsupported
from outrider.core.events import ToolUse
from outrider.core.next_steps import USE_THE_CLI, advice
from outrider.core.options import Options
from outrider.core.wording import one_line

# Cursor's deny rule for each tool that has one. Edits and deletes share theirs.
_RULES = {"shell": ("Shell(*)",), "edit": ("Write(**)", "Write(/**)"), "mcp": ("Mcp(*:*)",)}
_NEVER_ASKED = ("read", "grep", "glob")


class Restrictions:
    """What a run's mode and tool list forbid the agent to do."""

    def __init__(self, options: Options) -> None:
        self.supervised = options.mode == "supervised"
        self.limited = options.mode == "plan" or options.tools is not None  # Some tools are forbidden.
        self.name = "the tool list" if options.mode == "agent" else f"{options.mode} mode"
        self._listed = options.tools
        self._allowed = allowed_tools.allowed(options.tools, options.mode)

    @property
    def needed(self) -> bool:
        """Whether there is anything to enforce."""
        return self.supervised or self.limited

    def check(self, *, cursor: bool) -> list[str]:
        """Raise for a tool list that cannot be enforced. Return notes on where one that can falls short."""
        if self._listed is None:
            return []
        if missing := [tool for tool in _NEVER_ASKED if tool not in self._allowed]:
            raise Unsupported(
                f"ACP agents read files without asking, so a tool list cannot leave out {', '.join(missing)}.",
                advice("Add them to the list, or ", USE_THE_CLI, "."),
            )
        if cursor and ("edit" in self._allowed) != ("delete" in self._allowed):
            raise Unsupported(
                "Under ACP, Cursor allows edit and delete together or not at all.",
                advice("List both or neither, or ", USE_THE_CLI, "."),
            )
        if set(allowed_tools.READ_ONLY) <= set(self._allowed):
            return []
        return [
            "Under ACP a tool list cannot withhold read-only tools, since the agent does not ask for them."
        ]

    def denial_reason(self, call: ToolUse) -> str | None:
        if self.limited and call.tool not in self._allowed:
            return f"{self.name.capitalize()} does not allow {call.tool.replace('_', ' ')}."
        return None

    def breach(self, unasked: ToolUse) -> Unsupported | None:
        """Return the error for a command or an edit that ran without our permission, if it needed that."""
        if not self.supervised and not self.denial_reason(unasked):
            return None
        # A command may hold a secret file's text, which only its event is cleared of.
        call = "a command" if unasked.tool == "shell" else f'"{unasked.tool} {one_line(unasked.title, 200)}"'
        return Unsupported(
            f"The agent ran {call} without asking, against {self.name}, so the run was stopped.",
            "Check the work tree, and make the agent ask before every command and edit.",
        )

    def cursor_rules(self) -> list[str]:
        """List the deny rules for Cursor's config."""
        denied: list[str] = []
        for tool, rules in _RULES.items():
            # Cursor never asks before an edit, so in supervised mode it must edit through commands.
            if tool not in self._allowed or (self.supervised and tool == "edit"):
                denied += rules
        return denied
