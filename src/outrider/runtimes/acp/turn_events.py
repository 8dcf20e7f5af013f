"""One turn's `session/update` notifications as events. No I/O."""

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

_CHANGING = ("shell", "edit", "delete")
_QUIET = (
    *("user_message_chunk", "available_commands_update", "session_info_update", "usage_update"),
    *("current_mode_update", "config_option_update", "plan_removed"),
)
# Cursor reports some failures as the last words of a turn that otherwise ends well.
_ERROR = re.compile(r"^\s{0,8}Error: (?:(?:Non)?RetriableError|ActionRequiredError|[A-Z]): .*\s*\Z", re.M)
_ENDING_CHARS = 2000
_NO_RESULT = "Cursor gave no result, as it does when a rule or a hook refuses a call."
_NEVER_CLOSED = "The agent ended its turn without saying how this call went."


class Turn:
    def __init__(self, repo: str, cwd: str, *, cursor: bool, exists: Callable[[str], bool]) -> None:
        """`cursor`: the agent speaks Cursor's dialect."""
        self.cancelled = False
        self.unasked: list[ToolUse] = []  # Commands and edits that ran without our leave.
        self._repo = repo
        self._cwd = cwd
        self._cursor = cursor
        self._exists = exists
        self._open: dict[str, ToolCall] = {}
        self._closed: set[str] = set()
        self._ending = ""
        self._held = ""

    @property
    def has_open_calls(self) -> bool:
        return any(call.opened for call in self._open.values())

    def update(self, update: Json) -> list[Item]:
        kind = update.get("sessionUpdate")
        text = string(mapping(update.get("content")).get("text"))
        if kind == "agent_message_chunk" and text:
            return self._say(text)
        if kind == "agent_thought_chunk" and text:
            return [*self._release(), Reasoning(text)]
        if kind in ("tool_call", "tool_call_update") and string(update.get("toolCallId")):
            return [*self._release(), *self._call(update, begins=kind == "tool_call")]
        if kind in ("plan", "plan_update"):
            plan = mapping(update.get("plan", update))
            if "entries" in plan:
                return [todo_list(mappings(plan["entries"]), merge=False)]
            if told := string(plan.get("content")) or string(plan.get("uri")):
                return [Lifecycle("plan", text=told)]
        if kind in _QUIET or mapping(update.get("content")).get("text") == "":
            return []
        return [unrecognised(msgspec.json.encode(update))]

    def asking(self, fields: Json) -> tuple[ToolCall, ToolUse, list[Item]]:
        """The call that a permission request is about, with all that is known of it."""
        asked = ToolCall(string(fields.get("toolCallId")))
        asked.merge(fields)
        call = self._open.get(asked.id)
        if not (call and call.opened) and not (call := self._meant(asked)):
            call = self._open[asked.id] = asked  # Its `tool_call` may be still to come.
        call.merge(fields | {"content": None, "status": None})
        call.proposed = asked.diffs or call.proposed
        asked.content = []  # It says why the agent asks, and is no output.
        return call, call.use(self._relative), self._announce(call) if call.opened else []

    def refuse(self, call: ToolCall, reason: str) -> list[Item]:
        """Close the call now, since agents go on to report it as completed, as failed or not at all."""
        return self._close(call, "refused", reason) if self._open.get(call.id) is call else []

    def finish(self, *, ended_well: bool) -> tuple[list[Item], str | None]:
        """The last events, and the error with which Cursor's last message ended, if it did."""
        items: list[Item] = []
        for call in [call for call in self._open.values() if call.opened]:
            # Some agents close only the calls that fail.
            if ended_well and not self._cursor:
                items += self._close(call, "ok", _NEVER_CLOSED)
            else:
                items += self._announce(call)
        found = _ERROR.search(self._held or self._ending) if self._cursor else None
        return items, found[0].strip() if found else None

    def _say(self, text: str) -> list[Item]:
        items = self._release() if self._held else []
        if self._cursor and len(text) < _ENDING_CHARS and _ERROR.match(text):
            self._held = text  # It is the agent's own only if more follows.
            return items
        self._ending = (self._ending + text)[-_ENDING_CHARS:]
        return [*items, Content(text)]

    def _release(self) -> list[Item]:
        held, self._held, self._ending = self._held, "", ""
        return [Content(held)] if held else []

    def _call(self, update: Json, *, begins: bool) -> list[Item]:
        name = update["toolCallId"]
        if name in self._closed and not begins:
            return []
        call = self._open.setdefault(name, ToolCall(name))
        call.merge(update)
        if call.status in ("completed", "failed"):
            return self._ended(call)
        items: list[Item] = []
        timeout_ms = number(mapping(update.get("rawInput")).get("timeout"))
        if timeout_ms or not call.opened:
            call.opened = True
            items.append(CallOpened(name, call.tool, timeout_ms / 1000 if timeout_ms else None))
        return items + self._announce(call) if call.subject else items

    def _meant(self, asked: ToolCall) -> ToolCall | None:
        """Some requests have an id of their own."""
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

    def _ended(self, call: ToolCall) -> list[Item]:
        cut_short = self.cancelled and call.tool == "shell" and call.exit_code is None
        failed = call.status == "failed" or call.exit_code or mapping(call.raw_output).get("error")
        if failed or cut_short:
            return self._close(call, "failed", call.output)
        if self._cursor and self._did_nothing(call):
            return self._close(call, "refused", _NO_RESULT)
        return self._close(call, "ok", call.output) + self._effects(call)

    def _did_nothing(self, call: ToolCall) -> bool:
        if call.tool not in _CHANGING or call.raw_output is not None or call.diffs:
            return False
        return call.tool != "delete" or self._exists(posixpath.join(self._cwd, call.subject))

    def _close(self, call: ToolCall, status: CallStatus, output: str) -> list[Item]:
        del self._open[call.id]
        self._closed.add(call.id)
        items, use = self._announce(call), call.use(self._relative)
        if call.tool in _CHANGING and not call.allowed and (status == "ok" or call.exit_code is not None):
            self.unasked.append(use)
        result = ToolResult(call.id, status, output, call.exit_code)
        if call.announced and call.announced.input != use.input:
            result.title, result.input = use.title, use.input
        return [*items, result]

    def _effects(self, call: ToolCall) -> list[Item]:
        if call.tool == "delete":
            return [FileDiff(self._relative(call.subject), "D", 0, None, "")] if call.subject else []
        return [self._edit(diff, whole=bool(call.proposed)) for diff in call.proposed or call.diffs]

    def _edit(self, diff: Json, *, whole: bool) -> Item:
        path, before, after = self._relative(diff["path"]), diff.get("oldText"), string(diff.get("newText"))
        if not self._cursor:
            # Outside a permission request, OpenCode sends only the part that changed.
            if before and not whole:
                return FileDiff(path, "M", None, None, "")
            return Edit(path, string(before) or None, after)
        if before in ("-- /dev/null", "-- /dev/null\n"):
            return Edit(path, None, after.partition("\n")[2] if after.startswith("++ b/") else after)
        return Edit(path, before if isinstance(before, str) else None, after)

    def _relative(self, path: str) -> str:
        return relative_to(self._repo, posixpath.join(self._cwd, path)) or path
