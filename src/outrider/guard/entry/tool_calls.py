"""Makes an entry of a tool call, whether it comes in the words of a hook, of Cursor's stream or of ACP."""

from __future__ import annotations

import os
import re
from functools import lru_cache

from outrider.core import limits
from outrider.core.errors import PastLimit
from outrider.guard.entry import DEFAULT_EVENT, Entry, clean, disk
from outrider.guard.entry.dangers import DELETE, OVERWRITE, Danger
from outrider.guard.entry.paths import SOME_WORKSPACE, SYSTEM, CallPaths, posix, too_long, too_many
from outrider.guard.shell.working_folder import Route

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

# Each tool's name in Cursor's hooks, and what it is called elsewhere.
_SPELLINGS = {
    "Shell": "bash execute runterminalcmd runterminalcommand runterminalcommandv2 terminal",
    "Read": "readfile readfilev2 tabread",
    "Write": "edit editfile editfilev2 writefile strreplace searchreplace multiedit applypatch "
    "applyagentdiff notebookedit editnotebook tabwrite",
    "Delete": "deletefile",
    "Move": "",
    "Grep": "search grepsearch ripgreprawsearch",
    "List": "ls listdir glob globfilesearch filesearch",
    "Fetch": "webfetch",
    "Task": "subagent mcptask agent",
    "MCP": "",
    **dict.fromkeys(("WebSearch", "ReadLints", "WriteShellStdin", "ListMcpResources"), ""),
    "FetchMcpResource": "readmcpresource",
}
_TOOLS = {other: tool for tool, others in _SPELLINGS.items() for other in (tool.lower(), *others.split())}
PATH_KEYS = (
    *("file_path", "path", "filePath", "target_file", "targetFile", "notebook_path", "target_notebook"),
    *("relativeWorkspacePath", "paths", "locations", "source", "destination"),
)
# Finds the files that shell text writes, where that text is not followed.
REDIRECTED = r"""(?:>|\btee(?: -a)? )\s*["']?([^\s;&|<>()'"`=]+)"""
_FOLDER_KEYS = ("cwd", "workingDirectory", "working_directory", "workdir")
_MCP_PATH_CHARS = 1024  # A longer argument of an MCP tool is not taken for a path.
_PATCH_LINES = ("*** Add File: ", "*** Update File: ", "*** Move to: ", "*** Delete File: ")


def from_call(
    tool: str,
    arguments: Mapping[str, object],
    cwd: str = "",
    workspace: str | Sequence[str] = (),
    *,
    event: str = DEFAULT_EVENT,
    user_home: str = "",
    elsewhere: bool = False,
    conversation: str = "",
    call_id: str = "",
    route: Route | None = None,
) -> Entry:
    """Describe a call for the rules. Never raises: a call that cannot be understood has a `flaw`, and is refused.

    `tool` may be an ACP `kind`, with the request's `locations` among the arguments.
    `route` knows where earlier commands have left the shell, which began in `cwd`.
    """
    tool = clean(tool)
    spelling = tool.lower().replace("_", "").removesuffix("toolcall")
    entry = Entry(event, _TOOLS.get(spelling, tool))
    entry.elsewhere = elsewhere
    entry.sandbox = disk.current_sandbox()
    entry.is_contained = elsewhere or entry.sandbox is not None
    entry.conversation = conversation
    entry.call_id = call_id
    try:
        start = _locate(entry, arguments, cwd, workspace, user_home)
        if entry.tool == "Shell":
            _describe_shell(entry, arguments, start, route or Route())
        else:
            _describe_tool(entry, tool, arguments)
    except PastLimit as error:
        entry.flaw = error.cause
    except Exception as error:  # noqa: BLE001 - a bug of ours must refuse the call, not let it through
        entry.flaw = f"The guard failed on this call ({type(error).__name__}: {clean(str(error))[:200]})."
    return entry


def _locate(
    entry: Entry, arguments: Mapping[str, object], cwd: str, workspace: str | Sequence[str], user_home: str
) -> str:
    """Set the entry's workspace and folder. Returns the folder in which the agent began."""
    entry.user_home = user_home or os.path.expanduser("~")
    named = (workspace,) if isinstance(workspace, str) else tuple(map(clean, workspace))
    own = _first_text(arguments, *_FOLDER_KEYS)
    if max(map(len, (cwd, own, *named))) > limits.PATH_CHARS:
        raise too_long()
    roots, entry.cwd = _folders(named, cwd, own, entry.user_home)
    entry.roots = list(roots)
    entry.workspace = roots[0] if roots else ""
    _, start = _folders(named, cwd, "", entry.user_home)
    return start


@lru_cache(maxsize=64)
def _folders(named: tuple[str, ...], cwd: str, own: str, user_home: str) -> tuple[tuple[str, ...], str]:
    """Return the workspace's roots, and where the call runs. `own` is the folder that the call itself names."""
    roots = tuple(os.path.abspath(posix(root)) for root in map(clean, named) if root)
    base = posix(clean(cwd))
    own = posix(own)
    if not roots and os.path.isabs(base):
        roots = (os.path.normpath(base),)
    if own == "~" or own.startswith("~/"):
        own = user_home + own[1:]
    workspace = roots[0] if roots else SOME_WORKSPACE
    return roots, os.path.normpath(os.path.join(workspace, base, own))


def _describe_tool(entry: Entry, name: str, arguments: Mapping[str, object]) -> None:
    call_paths = CallPaths(entry)
    paths = (call_paths.absolute(path, entry.cwd) for path in _paths(arguments))
    if name.startswith(("MCP:", "mcp__")) or entry.tool == "MCP":
        _describe_mcp(call_paths, name, arguments)
    elif entry.tool == "Read":
        for path in paths:
            call_paths.read(path)
    elif entry.tool == "Grep":
        _describe_grep(call_paths, list(paths) or [entry.cwd], arguments)
    elif entry.tool in ("Write", "Move"):
        for path in paths:
            call_paths.write(path)
        _describe_patch(call_paths, _first_text(arguments, "patch", "command", "input"))
    elif entry.tool == "Delete":
        for path in paths:
            call_paths.delete(path)
    elif target := _first_text(arguments, "download_path", "downloadPath"):
        call_paths.write(call_paths.absolute(target, entry.cwd))
    elif entry.tool not in _SPELLINGS:
        _note_named_files(call_paths, arguments)
    for kind, named in ((OVERWRITE, entry.writes), (DELETE, entry.deletes)):
        for path in named:
            call_paths.endanger(Danger(kind, path))
    entry.url = _first_text(arguments, "url", "uri")
    if entry.url.startswith("file://"):
        call_paths.read(call_paths.absolute(entry.url.removeprefix("file://"), "/"))
    if not entry.roots:
        _excuse_unknown_workspace(entry)


def _excuse_unknown_workspace(entry: Entry) -> None:
    """Cursor sometimes names no workspace. Then only what is in no project is surely outside."""
    if all(map(_may_be_in_a_project, entry.writes + entry.deletes)):
        for effect in ("write-outside", "delete-outside"):
            entry.effects.pop(effect, None)


def _may_be_in_a_project(path: str) -> bool:
    """Whether it is as deep as `/home/name/project/file`, and in no folder of the system's or of settings."""
    parts = path.split("/")[1:]
    return len(parts) > 3 and parts[0] not in SYSTEM and not parts[2].startswith(".")


def _describe_shell(entry: Entry, arguments: Mapping[str, object], start: str, route: Route) -> None:
    from outrider.guard.shell.interpreter import analyse

    command = arguments.get("command")
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        from shlex import join

        command = join(command)
    if not isinstance(command, str):
        entry.flaw = "The shell call has no command."
        return
    entry.command = clean(command)
    route.starts = route.find(entry, start)
    if _first_text(arguments, *_FOLDER_KEYS):
        route.starts = [route.starts[0]._replace(folder=entry.cwd)]
    analyse(CallPaths(entry), route)


def _describe_grep(call_paths: CallPaths, paths: list[str], arguments: Mapping[str, object]) -> None:
    pattern = _first_text(arguments, "pattern")
    mode = _first_text(arguments, "output_mode", "outputMode")
    shows_lines = mode not in ("files_with_matches", "count")
    # This is Cursor's file finder. In any other mode, and by default, an empty pattern shows every line.
    if not pattern and not shows_lines:
        return
    from outrider.guard.entry import secret_lines, secrets_in_folders

    glob = _first_text(arguments, "glob", "include")
    if len(glob) > limits.PATH_CHARS:
        raise too_long()
    names = list(filter(None, map(os.path.basename, secrets_in_folders.alternatives(glob))))
    if len(paths) * len(names) > limits.CALL_PATHS:
        raise too_many()
    # Hooks are not told whether the search ignores letter case.
    search = secrets_in_folders.FolderSearch(
        secret_lines.SearchPattern([pattern], [secret_lines.RIPGREP_SYNTAX, "-i"]),
        secrets_in_folders.UNIGNORED,
    )
    search.choose(names)
    for path in paths:
        call_paths.read(path)
        for name in search.include:
            call_paths.read(call_paths.absolute(name, path))
    if not shows_lines:
        call_paths.harmless_reads.update(range(len(call_paths.reads)))
        call_paths.note_harmless_reads()
    elif (mode or "pattern" in arguments) and not call_paths.entry.elsewhere:
        for path in search.leaks(paths):
            call_paths.read(path)


def _describe_patch(call_paths: CallPaths, patch: str) -> None:
    if "*** " not in patch:
        return
    for line in patch.split("\n"):
        if line.startswith(_PATCH_LINES):
            path = call_paths.absolute(line.partition(": ")[2].strip(), call_paths.entry.cwd)
            if line.startswith("*** Delete"):
                call_paths.delete(path)
            else:
                call_paths.write(path)


def _describe_mcp(call_paths: CallPaths, name: str, arguments: Mapping[str, object]) -> None:
    entry = call_paths.entry
    entry.tool = "MCP"
    if name.startswith("MCP:"):
        entry.mcp_tool = name.removeprefix("MCP:")
    elif name.startswith("mcp__"):
        entry.mcp_server, _, entry.mcp_tool = name.removeprefix("mcp__").partition("__")
    else:
        entry.mcp_server = _first_text(arguments, "providerIdentifier", "serverName", "server")
        entry.mcp_tool = _first_text(arguments, "toolName", "name")
        inner = arguments.get("args")
        arguments = inner if isinstance(inner, dict) else {}
    # Only a tool's name says what it does with a path, and the path may be on another machine.
    verb = entry.mcp_tool.lower()
    if "file" in verb and verb.startswith(("read", "write", "edit")):
        note_path = call_paths.read if verb.startswith("read") else call_paths.write
        for path in _paths(arguments):
            if len(path) < _MCP_PATH_CHARS:
                note_path(call_paths.absolute(path, entry.cwd))
    if not (entry.reads or entry.writes):
        _note_named_files(call_paths, arguments)
    sql_keys = ("sql", "query") if "sql" in verb or verb == "query" else ("sql",)
    if sql := _first_text(arguments, *sql_keys):
        from outrider.guard.shell.database_statements import destruction

        if statement := destruction(sql):
            call_paths.effect("destroy-data", statement)


def _note_named_files(call_paths: CallPaths, arguments: Mapping[str, object]) -> None:
    """Note the files that a tool names, wherever among its arguments."""
    named = list(_paths(arguments))
    waiting: list[tuple[str, object]] = list(arguments.items())
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += ((key, item) for item in value)
        elif is_path_key(key):
            named.append(clean(value))
        elif key in ("command", "cmd"):
            named += re.findall(REDIRECTED, clean(value))
    paths = [path for path in dict.fromkeys(named) if 0 < len(path) <= limits.PATH_CHARS]
    call_paths.entry.named = [
        call_paths.absolute(path, call_paths.entry.cwd) for path in paths[: limits.CALL_PATHS]
    ]


def is_path_key(key: str) -> bool:
    """Whether an argument of that name, such as `relative_path`, is likely to name a file."""
    return key.lower().endswith(("path", "paths", "filename", "file_name")) or key == "file"


def _paths(arguments: Mapping[str, object]) -> Iterator[str]:
    for key in PATH_KEYS:
        value = arguments.get(key)
        if value is None:
            continue
        for item in value if isinstance(value, list) else [value]:
            if path := clean(item.get("path") if isinstance(item, dict) else item):
                yield path.removeprefix("file://")


def _first_text(arguments: Mapping[str, object], *keys: str) -> str:
    for key in keys:
        if key not in arguments:
            continue
        if text := clean(arguments[key]):
            return text
    return ""
