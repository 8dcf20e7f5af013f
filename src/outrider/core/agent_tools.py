"""The closed list of tools that a delegated agent may be given."""

from outrider.core.errors import UsageError
from outrider.core.wording import nearest

SUFFIX = "_tool_call"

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
# Builds of the CLI, by the date that begins their version.
_HELPERS_KNOWN_FROM = "2026.10.01"  # A name that a build does not know fails the whole run.
_RESOURCES_READ_ONLY_FROM = (
    "2026.11.17"  # Until then `read_mcp_resource` could save a file, even in plan mode.
)


def tool_list(names: list[str]) -> list[str]:
    """`names` checked, in their short form, once each."""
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
    kept = [tool for tool in tools or ALL if mode != "plan" or tool in READ_ONLY]
    if not kept:
        raise UsageError(
            "Plan mode keeps only read-only tools, and the tool list has none.",
            f"Add one of: {', '.join(READ_ONLY)}.",
        )
    return kept


def for_build(tools: list[str] | None, mode: str | None, build: str) -> list[str]:
    """As `allowed`, for one build of Cursor's CLI. An empty `build` is unknown, and is taken for an old one."""
    kept = allowed(tools, mode)
    if build >= _HELPERS_KNOWN_FROM:
        kept += [helper for tool, helper in _HELPERS.items() if tool in kept and helper not in kept]
    else:
        kept = [tool for tool in kept if tool not in _HELPERS.values()]
    if mode == "plan" and build < _RESOURCES_READ_ONLY_FROM:
        kept = [tool for tool in kept if tool != "read_mcp_resource"]
    if not kept:
        raise UsageError(
            f"This build of Cursor's CLI can be given none of the listed tools in {mode} mode.",
            "Run `cursor-agent update`, or add a tool such as read.",
        )
    return kept
