"""The calls in one run's stream, as the guard understands them."""

import asyncio
import os
from collections.abc import Awaitable, Sequence
from typing import NamedTuple

from outrider.core.capabilities import capabilities_of
from outrider.core.events import Edit, Event, Item, ToolResult, ToolUse
from outrider.core.runtime import RunSpec
from outrider.core.states import SANDBOX_OFF
from outrider.daemon.guard.private_files import without_private_content
from outrider.daemon.guard.tool_names import USER_COMMANDS
from outrider.guard.entry import Entry, disk
from outrider.guard.entry.tool_calls import from_call
from outrider.guard.policy import repository_top
from outrider.guard.run_context import RunContext
from outrider.guard.shell.working_folder import Position, Route
from outrider.guard.shell_folder import tracking
from outrider.host.git.ignored_files import IgnoredFiles
from outrider.host.paths import Home
from outrider.host.sandbox.hooks.view import SandboxView
from outrider.host.sandbox.policy import Policy
from outrider.runtimes.tool_calls import IN_THE_BACKGROUND

HEAVY_BYTES = 16_384  # Past this a call is read in a thread, off the loop.
_PARTS_OF_CALLS = frozenset((ToolUse, ToolResult, Edit))


class SeenCall(NamedTuple):
    """A call from the stream, with its entry. Nothing has been withheld from either."""

    use: ToolUse
    entry: Entry


class StreamCalls:
    """Remembers each open call of one run, and follows the folder of the run's shell."""

    def __init__(self, home: Home, context: RunContext, spec: RunSpec) -> None:
        self._home = home
        self._spec = spec
        self._sandbox: SandboxView | None = None
        self._context = context
        self._tracker = tracking.ShellTracker(context.cwd)
        self._calls: dict[str, SeenCall] = {}
        self._batch_lock = asyncio.Lock()  # Batches keep their order.

    @property
    def is_busy(self) -> bool:
        return self._batch_lock.locked()

    async def withhold(
        self, items: Sequence[Item], ignored: Awaitable[IgnoredFiles] | None
    ) -> Sequence[Item]:
        """Return `items` without the content of private files. If none had any, return the same object."""
        # Most items are fragments of text, which are passed over at the least cost.
        positions = [position for position, item in enumerate(items) if type(item) in _PARTS_OF_CALLS]
        parts = [items[position] for position in positions]
        async with self._batch_lock:
            calls = [await self._entry_of(part) for part in parts]
            ignored_files = await asyncio.shield(ignored) if ignored else None
            storable_parts = await without_private_content(self._home, parts, calls, ignored_files)
        if all(new is old for new, old in zip(storable_parts, parts, strict=True)):
            return items
        storable = list(items)
        for position, part in zip(positions, storable_parts, strict=True):
            storable[position] = part
        return storable

    def restore(self, event: Event) -> None:
        """Take note of what an earlier daemon stored."""
        if isinstance(event, ToolUse):
            self._read(event)
        elif isinstance(event, ToolResult):
            self._end(event)

    async def understand(self, use: ToolUse) -> SeenCall:
        """Describe a call for the rules, unless that has been done."""
        known = self._calls.get(use.id)
        if known and known.use == use:
            return known
        if len(str(use.input.get("command"))) > HEAVY_BYTES:
            return await asyncio.to_thread(self._read, use)
        return self._read(use)

    def take(self, stored: ToolUse) -> SeenCall:
        """Return a call that is over as it was before anything was withheld, and forget it."""
        return self._calls.pop(stored.id, None) or SeenCall(stored, self._entry(stored, None))

    async def _entry_of(self, item: Item) -> Entry | None:
        if isinstance(item, ToolUse):
            return (await self.understand(item)).entry
        if isinstance(item, Edit):
            path = os.path.join(self._context.tree, item.path)
            return self._entry(ToolUse("", "edit", "", {"path": path}), None)
        if not isinstance(item, ToolResult) or item.id not in self._calls:
            return None
        call = self._calls[item.id]
        if item.input is not None:
            call = await self.understand(
                ToolUse(item.id, call.use.tool, item.title or call.use.title, item.input)
            )
        self._end(item)
        return call.entry

    def _read(self, use: ToolUse) -> SeenCall:
        route = _StreamRoute(self._tracker, self._context) if use.tool not in USER_COMMANDS else None
        entry = self._entry(use, route)
        if route and entry.tool == "Shell":
            self._tracker.let_through(use.id, route.ends)
        self._calls[use.id] = SeenCall(use, entry)
        return self._calls[use.id]

    def _end(self, result: ToolResult) -> None:
        call = self._calls.get(result.id)
        if call and call.use.tool == "shell":
            self._tracker.end(call.entry.command, result.id, outcome_of(result))

    def _entry(self, use: ToolUse, route: Route | None) -> Entry:
        if use.tool in USER_COMMANDS:
            entry = self._describe(use, route)
            entry.is_contained = self._spec.sandbox.level != SANDBOX_OFF
            return entry
        with disk.seen_from(self._agents_sandbox()):
            return self._describe(use, route)

    def _agents_sandbox(self) -> SandboxView | None:
        if self._sandbox is None and self._spec.sandbox.agent != SANDBOX_OFF:
            try:
                self._sandbox = SandboxView.read(_hooks_folder(self._home, self._spec))
            except OSError:
                # One that shows nothing, so that git is never run on what the agent has written.
                return SandboxView(Policy(self._spec.sandbox.agent))
        return self._sandbox

    def _describe(self, use: ToolUse, route: Route | None) -> Entry:
        context = self._context
        is_user_command = use.tool in USER_COMMANDS
        # A cloud run's checks are in a checkout of ours.
        return from_call(
            "Shell" if is_user_command else use.tool,
            use.input,
            context.cwd,
            repository_top(use.input["cwd"]) if is_user_command else context.tree,
            user_home=context.user_home,
            elsewhere=capabilities_of(context.runtime).works_on_vm and not is_user_command,
            call_id=use.id,
            route=route,
        )


def _hooks_folder(home: Home, spec: RunSpec) -> str:
    """Return the folder of the hook socket of the run's sandbox, or of its worker's."""
    if capabilities_of(spec.options.runtime).uses_worker:
        from outrider.runtimes.workers.worker import WorkerFolder
        from outrider.runtimes.workers.worker_sandbox import site_for

        return site_for(spec, WorkerFolder.of(home, spec.location.repo).path).hooks_folder
    from outrider.host.sandbox.planning import SandboxSite

    return SandboxSite.of_run(spec).hooks_folder


class _StreamRoute(Route):
    """The route of a command that the stream shows."""

    def __init__(self, tracker: tracking.ShellTracker, context: RunContext) -> None:
        super().__init__()
        self._tracker = tracker
        # Some other agents start a new shell for each command, and some do not.
        self._may_forget = capabilities_of(context.runtime).runs_other_agents and not context.hooked

    def find(self, entry: Entry, start: str) -> list[Position]:
        if self._may_forget:
            self._tracker.doubt()
        return self._tracker.arrive(entry.command, entry.call_id, "stream", 0, may_overlap=True).starts


def outcome_of(result: ToolResult) -> str:
    """Return how a command ended, as one of the outcomes in `tracking`."""
    if result.status == "refused":
        return tracking.REFUSED
    if result.exit_code is None or result.output.endswith(IN_THE_BACKGROUND):
        return tracking.UNFINISHED
    return tracking.SUCCEEDED if result.status == "ok" else tracking.FAILED
