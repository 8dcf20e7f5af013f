"""Turns the `session/update` notifications of one ACP turn into events. No I/O."""

import posixpath
import re
from collections.abc import Callable

import msgspec

from outrider.core.events import (
    CallOpened,
    CallStatus,
    Content,
    Edit,
    FileDiff,
    Item,
    Lifecycle,
    Reasoning,
    ToolResult,
    ToolUse,
    unrecognised,
)
from outrider.core.json_text import mapping, mappings, number, string
from outrider.runtimes.acp.tool_calls import Json, ToolCall
from outrider.runtimes.tool_calls import relative_to, todo_list

_CHANGING_TOOLS = ("shell", "edit", "delete")
_IGNORED_UPDATES = (
    *("user_message_chunk", "available_commands_update", "session_info_update", "usage_update"),
    *("current_mode_update", "config_option_update", "plan_removed"),
)
# Cursor reports some failures as the last words of a turn that otherwise ends well.
_ERROR = re.compile(r"^\s{0,8}Error: (?:(?:Non)?RetriableError|ActionRequiredError|[A-Z]): .*\s*\Z", re.M)
_ENDING_CHARS = 2000
_NO_RESULT = "Cursor gave no result, as it does when a rule or a hook refuses a call."
_NEVER_CLOSED = "The agent ended its turn without saying how this call went."


class TurnState:
    """The state of one turn: its open calls, and the end of the agent's latest text."""

    def __init__(self, repo: str, cwd: str, *, cursor: bool, exists: Callable[[str], bool]) -> None:
        """`cursor` is whether the agent speaks Cursor's dialect. `exists` looks for a file."""
        self.cancelled = False
        self.unasked: list[ToolUse] = []  # Commands and edits that ran without our permission.
        self._repo = repo
        self._cwd = cwd
        self._cursor = cursor
        self._exists = exists
        self._open: dict[str, ToolCall] = {}
        self._closed: set[str] = set()
        self._ending = ""  # The end of the latest message.
        self._held = ""  # A piece of text that looks like an error report of Cursor's.

    @property
    def has_open_calls(self) -> bool:
        return any(call.opened for call in self._open.values())

    def update(self, update: Json) -> list[Item]:
        """Return the events for one notification."""
        kind = update.get("sessionUpdate")
        text = string(mapping(update.get("content")).get("text"))
        if kind == "agent_message_chunk" and text:
            return self._read_text(text)
        if kind == "agent_thought_chunk" and text:
            return [*self._end_message(), Reasoning(text)]
        if kind in ("tool_call", "tool_call_update") and string(update.get("toolCallId")):
            return [*self._end_message(), *self._read_call_update(update, begins=kind == "tool_call")]
        if kind in ("plan", "plan_update"):
            plan = mapping(update.get("plan", update))
            if "entries" in plan:
                return [todo_list(mappings(plan["entries"]), merge=False)]
            if plan_text := string(plan.get("content")) or string(plan.get("uri")):
                return [Lifecycle("plan", text=plan_text)]
        if kind in _IGNORED_UPDATES or mapping(update.get("content")).get("text") == "":
            return []
        return [unrecognised(msgspec.json.encode(update))]

    def permission_asked(self, fields: Json) -> tuple[ToolCall, ToolUse, list[Item]]:
        """Return the call that a permission request is about, all that is known of it, and any new events."""
        asked = ToolCall(string(fields.get("toolCallId")))
        asked.merge(fields)
        call = self._open.get(asked.id)
        if call is None or not call.opened:
            call = self._match_open_call(asked)
        if call is None:
            call = self._open[asked.id] = asked  # Its `tool_call` may be still to come.
        call.merge(fields | {"content": None, "status": None})
        call.proposed = asked.diffs or call.proposed
        asked.content = []  # That says why the agent asks, and is no output.
        items = self._announce(call) if call.opened else []
        return call, call.use(self._relative), items

    def refuse(self, call: ToolCall, reason: str) -> list[Item]:
        """Close the call now, since agents go on to report it as completed, as failed or not at all."""
        return self._close(call, "refused", reason) if self._open.get(call.id) is call else []

    def finish(self, *, ended_well: bool) -> tuple[list[Item], str | None]:
        """Return the last events, and the error with which Cursor's last message ended, if it did."""
        items: list[Item] = []
        for call in [call for call in self._open.values() if call.opened]:
            # Some agents close only the calls that fail.
            if ended_well and not self._cursor:
                items += self._close(call, "ok", _NEVER_CLOSED)
            else:
                items += self._announce(call)
        found = _ERROR.search(self._held or self._ending) if self._cursor else None
        return items, found[0].strip() if found else None

    def _read_text(self, text: str) -> list[Item]:
        items = self._end_message() if self._held else []
        if self._cursor and len(text) < _ENDING_CHARS and _ERROR.match(text):
            self._held = text  # It is the agent's own only if more follows.
            return items
        self._ending = (self._ending + text)[-_ENDING_CHARS:]
        return [*items, Content(text)]

    def _end_message(self) -> list[Item]:
        """Note that more has followed the agent's text, so a held piece was its own words after all."""
        items: list[Item] = [Content(self._held)] if self._held else []
        self._held = ""
        self._ending = ""
        return items

    def _read_call_update(self, update: Json, *, begins: bool) -> list[Item]:
        name = update["toolCallId"]
        if name in self._closed and not begins:
            return []
        call = self._open.setdefault(name, ToolCall(name))
        call.merge(update)
        if call.status in ("completed", "failed"):
            return self._read_call_end(call)
        items: list[Item] = []
        timeout_ms = number(mapping(update.get("rawInput")).get("timeout"))
        if timeout_ms or not call.opened:
            call.opened = True
            items.append(CallOpened(name, call.tool, timeout_ms / 1000 if timeout_ms else None))
        if call.subject:
            items += self._announce(call)
        return items

    def _match_open_call(self, asked: ToolCall) -> ToolCall | None:
        """Guess which open call a permission request means, since some requests have an id of their own."""
        waiting = (call for call in self._open.values() if call.opened and not call.allowed)
        alike = [call for call in waiting if call.tool == asked.tool]
        for subject in (asked.subject, ""):
            for call in alike:
                if call.subject == subject:
                    return call
        return alike[0] if len(alike) == 1 and not asked.subject else None

    def _announce(self, call: ToolCall) -> list[Item]:
        if call.announced:
            return []
        call.announced = call.use(self._relative)
        return [call.announced]

    def _read_call_end(self, call: ToolCall) -> list[Item]:
        cut_short = self.cancelled and call.tool == "shell" and call.exit_code is None
        failed = call.status == "failed" or call.exit_code or mapping(call.raw_output).get("error")
        if failed or cut_short:
            return self._close(call, "failed", call.output)
        if self._cursor and self._did_nothing(call):
            return self._close(call, "refused", _NO_RESULT)
        return self._close(call, "ok", call.output) + self._effects(call)

    def _did_nothing(self, call: ToolCall) -> bool:
        """Whether a call that Cursor reports as completed left no trace, as when a rule or a hook refuses it."""
        if call.tool not in _CHANGING_TOOLS or call.raw_output is not None or call.diffs:
            return False
        return call.tool != "delete" or self._exists(posixpath.join(self._cwd, call.subject))

    def _close(self, call: ToolCall, status: CallStatus, output: str) -> list[Item]:
        del self._open[call.id]
        self._closed.add(call.id)
        items = self._announce(call)
        use = call.use(self._relative)
        if (
            call.tool in _CHANGING_TOOLS
            and not call.allowed
            and (status == "ok" or call.exit_code is not None)
        ):
            self.unasked.append(use)
        result = ToolResult(call.id, status, output, call.exit_code)
        if call.announced and call.announced.input != use.input:
            result.title = use.title
            result.input = use.input
        return [*items, result]

    def _effects(self, call: ToolCall) -> list[Item]:
        """Return the events for the files that a successful call changed."""
        if call.tool == "delete":
            return [FileDiff(self._relative(call.subject), "D", 0, None, "")] if call.subject else []
        diffs = call.proposed or call.diffs
        return [self._edit(diff, whole=bool(call.proposed)) for diff in diffs]

    def _edit(self, diff: Json, *, whole: bool) -> Item:
        path = self._relative(diff["path"])
        before = diff.get("oldText")
        after = string(diff.get("newText"))
        if not self._cursor:
            # Outside a permission request, OpenCode sends only the part that changed.
            if before and not whole:
                return FileDiff(path, "M", None, None, "")
            return Edit(path, string(before) or None, after)
        if before in ("-- /dev/null", "-- /dev/null\n"):
            # For a new file, Cursor leaves the remains of a diff's header in both texts.
            if after.startswith("++ b/"):
                _, _, after = after.partition("\n")
            return Edit(path, None, after)
        return Edit(path, before if isinstance(before, str) else None, after)

    def _relative(self, path: str) -> str:
        return relative_to(self._repo, posixpath.join(self._cwd, path)) or path
