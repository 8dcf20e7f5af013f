"""The closed list of tools that a delegated agent may be given."""

from outrider.core.errors import UsageError
from outrider.core.wording import nearest

SUFFIX = "_tool_call"  # Cursor's CLI has this after each tool's name.

READ_ONLY = (
    "read",
    "grep",
    "glob",
    "ls",
    "sem_search",
    "read_lints",
    "read_todos",
    "list_mcp_resources",
    "read_mcp_resource",
)
# Left out: subagents, questions that nobody would answer, and `switch_mode`, which leaves plan mode.
ALL = (
    *READ_ONLY,
    *("edit", "delete", "apply_agent_diff", "update_todos", "create_plan"),
    *("shell", "write_shell_stdin", "await", "mcp", "get_mcp_tools"),
    *("web_search", "web_fetch", "fetch"),
)
# A tool is of little use without its helper: waiting for a background command, and looking MCP tools up.
_HELPERS = {"shell": "await", "mcp": "get_mcp_tools"}
# A build of the CLI is known by the date that begins its version.
# Older builds do not know the helpers, and a name that a build does not know fails the whole run.
_HELPERS_KNOWN_FROM = "2026.10.01"
# In older builds `read_mcp_resource` could save a file, even in plan mode.
_RESOURCES_READ_ONLY_FROM = "2026.11.17"


def tool_list(names: list[str]) -> list[str]:
    """Check the names that a user gave, and return them in their short form, once each."""
    tools = list(dict.fromkeys(name.strip().lower().removesuffix(SUFFIX) for name in names))
    # What Cursor does with an empty list is unknown, and may be to allow everything.
    if not tools:
        raise UsageError("The tool list is empty.", "Name at least one tool, or leave the list out.")
    for tool in tools:
        if tool not in ALL:
            raise UsageError(
                f"There is no tool {tool!r}.", f"{nearest(tool, ALL)}Choose from: {', '.join(ALL)}."
            )
    return tools


def allowed(tools: list[str] | None, mode: str | None) -> list[str]:
    """Return the listed tools that the mode allows. With no list, all tools count as listed."""
    usable = list(tools or ALL)
    if mode == "plan":
        usable = [tool for tool in usable if tool in READ_ONLY]
    if not usable:
        raise UsageError(
            "Plan mode keeps only read-only tools, and the tool list has none.",
            f"Add one of: {', '.join(READ_ONLY)}.",
        )
    return usable


def for_build(tools: list[str] | None, mode: str | None, build: str) -> list[str]:
    """Return the allowed tools that one build of Cursor's CLI can be given. An unknown build counts as old."""
    usable = allowed(tools, mode)
    if build >= _HELPERS_KNOWN_FROM:
        usable += [helper for tool, helper in _HELPERS.items() if tool in usable and helper not in usable]
    else:
        usable = [tool for tool in usable if tool not in _HELPERS.values()]
    if mode == "plan" and build < _RESOURCES_READ_ONLY_FROM:
        usable = [tool for tool in usable if tool != "read_mcp_resource"]
    if not usable:
        raise UsageError(
            f"This build of Cursor's CLI can be given none of the listed tools in {mode} mode.",
            "Run `cursor-agent update`, or add a tool such as read.",
        )
    return usable
