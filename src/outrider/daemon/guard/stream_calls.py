"""The calls in one run's stream, as the guard understands them."""

import asyncio
import os
from collections.abc import Awaitable, Sequence
from typing import NamedTuple

from outrider.core.capabilities import capabilities_of
from outrider.core.events import Edit, Event, Item, ToolResult, ToolUse
from outrider.daemon.guard.private_files import withheld
from outrider.guard.entry import Entry
from outrider.guard.entry.tool_calls import from_call
from outrider.guard.policy import repository_top
from outrider.guard.run_context import RunContext
from outrider.guard.shell.working_folder import Position, Route
from outrider.guard.shell_folder import tracking
from outrider.host.git.ignored_files import IgnoredFiles
from outrider.host.paths import Home
from outrider.runtimes.tool_calls import IN_THE_BACKGROUND

OURS = ("check", "set_up")
HEAVY_BYTES = 16_384  # Past this a call is read in a thread, off the loop.


class SeenCall(NamedTuple):
    """`use` is whole: nothing has been withheld from it."""

    use: ToolUse
    entry: Entry


class Stream:
    def __init__(self, home: Home, orders: RunContext) -> None:
        self._home = home
        self._orders = orders
        self._trail = tracking.Trail(orders.cwd)
        self._calls: dict[str, SeenCall] = {}
        self._turn = asyncio.Lock()  # Batches keep their order.

    @property
    def is_busy(self) -> bool:
        return self._turn.locked()

    async def withhold(
        self, items: Sequence[Item], ignored: Awaitable[IgnoredFiles] | None
    ) -> Sequence[Item]:
        """`items` without the content of private files. They themselves, if none had any."""
        async with self._turn:
            calls = [await self._entry_of(item) for item in items]
            kept = await withheld(
                self._home, items, calls, await asyncio.shield(ignored) if ignored else None
            )
        return items if all(new is old for new, old in zip(kept, items, strict=True)) else kept

    def recall(self, event: Event) -> None:
        """Take note of what an earlier daemon stored."""
        if isinstance(event, ToolUse):
            self._read(event)
        elif isinstance(event, ToolResult):
            self._end(event)

    async def understood(self, use: ToolUse) -> SeenCall:
        known = self._calls.get(use.id)
        if known and known.use == use:
            return known
        if len(str(use.input.get("command"))) > HEAVY_BYTES:
            return await asyncio.to_thread(self._read, use)
        return self._read(use)

    def take(self, stored: ToolUse) -> SeenCall:
        """The whole of a call that is over, which is then forgotten."""
        return self._calls.pop(stored.id, None) or SeenCall(stored, self._entry(stored, None))

    async def _entry_of(self, item: Item) -> Entry | None:
        if isinstance(item, ToolUse):
            return (await self.understood(item)).entry
        if isinstance(item, Edit):
            path = os.path.join(self._orders.tree, item.path)
            return self._entry(ToolUse("", "edit", "", {"path": path}), None)
        if not (isinstance(item, ToolResult) and (call := self._calls.get(item.id))):
            return None
        if item.input is not None:
            call = await self.understood(
                ToolUse(item.id, call.use.tool, item.title or call.use.title, item.input)
            )
        self._end(item)
        return call.entry

    def _read(self, use: ToolUse) -> SeenCall:
        route = _StreamRoute(self._trail, self._orders) if use.tool not in OURS else None
        entry = self._entry(use, route)
        if route and entry.tool == "Shell":
            self._trail.let_through(use.id, route.ends)
        self._calls[use.id] = SeenCall(use, entry)
        return self._calls[use.id]

    def _end(self, result: ToolResult) -> None:
        if (call := self._calls.get(result.id)) and call.use.tool == "shell":
            self._trail.end(call.entry.command, result.id, outcome_of(result))

    def _entry(self, use: ToolUse, route: Route | None) -> Entry:
        orders, is_ours = self._orders, use.tool in OURS
        # A cloud run's checks are in a checkout of ours.
        return from_call(
            "Shell" if is_ours else use.tool,
            use.input,
            orders.cwd,
            repository_top(use.input["cwd"]) if is_ours else orders.tree,
            user_home=orders.user_home,
            elsewhere=capabilities_of(orders.runtime).works_on_vm and not is_ours,
            call_id=use.id,
            route=route,
        )


class _StreamRoute(Route):
    def __init__(self, shell: tracking.Trail, orders: RunContext) -> None:
        super().__init__()
        self._trail = shell
        # Some other agents start a new shell for each command, and some do not.
        self._may_forget = capabilities_of(orders.runtime).runs_other_agents and not orders.hooked

    def find(self, entry: Entry, start: str) -> list[Position]:
        if self._may_forget:
            self._trail.doubt()
        return self._trail.arrive(entry.command, entry.call_id, "stream", 0, may_overlap=True).starts


def outcome_of(result: ToolResult) -> str:
    """How a command ended, in the trail's words."""
    if result.status == "refused":
        return tracking.REFUSED
    if result.exit_code is None or result.output.endswith(IN_THE_BACKGROUND):
        return tracking.UNFINISHED
    return tracking.SUCCEEDED if result.status == "ok" else tracking.FAILED
