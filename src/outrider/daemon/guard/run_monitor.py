"""Follows one run for the guard: decisions become events, and each command and edit must have met a hook.

The guard's modules are imported late, so that a cloud run loads none of them until its first call.
"""

import asyncio
import json
import logging
import os
import time
from collections import deque
from collections.abc import Coroutine, Sequence
from contextlib import closing, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

import msgspec

from outrider.core import states
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import OutriderError, Unguarded
from outrider.core.events import Decision, Edit, Event, FileDiff, Item, ToolResult, ToolUse
from outrider.core.events import note as note_event
from outrider.core.next_steps import Option, advice, explained
from outrider.core.runtime import RunSpec
from outrider.core.wording import one_line
from outrider.daemon.guard.decision_events import DecisionDeduper
from outrider.daemon.guard.tool_names import CHANGING_TOOLS, USER_COMMANDS
from outrider.daemon.service_host import ServiceHost
from outrider.host.git.threads import in_thread
from outrider.sessions.run import sandbox
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.rows import Stop

if TYPE_CHECKING:
    from outrider.daemon.guard.results_from_stream import CallReport
    from outrider.daemon.guard.service import Guard
    from outrider.daemon.guard.stream_calls import SeenCall, StreamCalls
    from outrider.guard.run_context import RunContext, RunNote
    from outrider.host.git.ignored_files import IgnoredFiles

# A run's `guard` status.
ENFORCED = "enforced"
OBSERVED = "observed"

_FLAGGED = (
    "The guard flagged calls that it could only observe, not stop: `outrider events SESSION --kind decision`."
)
_SLICE_S = 0.002  # How long a flush may keep the loop, which hooks wait for too.
_CONVERSATION_POLLS = 200
_CONVERSATION_POLL_S = 0.01

log = logging.getLogger(__name__)


def needs_stored_context(spec: RunSpec) -> bool:
    """Whether the run's context goes on disk when it is admitted."""
    return capabilities_of(spec.options.runtime).works_here or bool(spec.options.policy_ref)


class RunMonitor:
    """Call `begin` before the agent works, `end` once it has finished, and `leave` in any case."""

    def __init__(self, daemon: ServiceHost, live: LiveRun) -> None:
        self.live = live
        self.breach: Unguarded | None = None  # Set once a call has run without meeting a hook.
        self._daemon = daemon
        self._home = daemon.home
        self._is_registered = False  # Its context is on the disk, and hooks can find it.
        self._decisions = DecisionDeduper()
        self._notes_offset = 0  # How many bytes of the hooks' notes have been read.
        self._saved_conversation = ""
        self._open_calls: dict[str, ToolUse] = {}
        self._judged_before: set[str] = set()  # The ids of calls that were put to `denial_reason`.
        self._changes_run = 0  # How many commands and edits have run.
        self._unjudged: deque[SeenCall] = deque()
        self._unreported: deque[CallReport] = deque()
        self._last_ended = ""  # The id of the call that an edit in the stream belongs to.
        self._is_restoring = False
        self._ignored_files: asyncio.Task[IgnoredFiles] | None = None
        self._flush_task: asyncio.Task[None] | None = None
        self._questions: dict[str, asyncio.Task[None]] = {}  # By the id of the hold that each asks about.

    @cached_property
    def _guard(self) -> "Guard":
        from outrider.daemon.guard.service import Guard

        return self._daemon.service(Guard)

    @cached_property
    def stream(self) -> "StreamCalls":
        """The calls that the run's stream has shown."""
        from outrider.daemon.guard.stream_calls import StreamCalls

        return StreamCalls(self._home, self._context, self.live.spec)

    @cached_property
    def _context(self) -> "RunContext":
        """`begin` replaces this with the stored context, if there is one."""
        from outrider.daemon.guard.make_run_context import context_for

        context = context_for(self.live.spec)
        context.policies += self._origin_policies
        return context

    @property
    def _origin_policies(self) -> list[str]:
        """A worktree's run is also under the policy of the checkout that it was made from."""
        return [self.live.session.repo] if self.live.session.worktree else []

    @property
    def context(self) -> "RunContext":
        """The run's context, with its conversation as far as that is known by now."""
        self._context.conversation = self.live.conversation.id or ""
        return self._context

    @property
    def _is_hooked(self) -> bool:
        """Whether the run's calls must meet our hook."""
        return self._is_registered and self._context.hooked

    @property
    def _works_here(self) -> bool:
        return capabilities_of(self.live.spec.options.runtime).works_here

    async def begin(self) -> None:
        """Put the hooks in place, and take up what an earlier daemon has left."""
        live = self.live
        if live.spec.location.in_git and self._works_here:
            self._ignored_files = asyncio.create_task(in_thread(self._list_ignored_files))
        if needs_stored_context(live.spec):
            await asyncio.to_thread(self._activate_context)
        if self._is_registered:
            self._guard.monitors[live.run.id] = self
        if not self._is_hooked and live.run.guard is None:
            await live.set_guard_status(OBSERVED)
        if live.recovered:
            self._restore()

    def _list_ignored_files(self) -> "IgnoredFiles":
        from outrider.host.git.ignored_files import IgnoredFiles

        spec = self.live.spec
        listing = os.path.join(spec.folder, "ignored")
        return IgnoredFiles(spec.location.repo, listing, partial(sandbox.git_in, spec))

    def _activate_context(self) -> None:
        from outrider.daemon.guard import admission

        conversation = self.live.conversation.id or ""
        if context := admission.activate(self._home, self.live.spec, self._origin_policies, conversation):
            self._context = context
            self._is_registered = True

    def _restore(self) -> None:
        """Go over what an earlier daemon stored, so that nothing is announced twice or not at all."""
        for _, body in self._stored_events("decision"):
            self._decisions.restore(msgspec.json.decode(body, type=Decision))
        self.catch_up()
        decoder = msgspec.json.Decoder(ToolUse | ToolResult | FileDiff)
        self._is_restoring = True
        for _, body in self._stored_events("tool_use", "tool_result", "file_diff"):
            event = decoder.decode(body)
            self.stream.restore(event)
            self._observe_one(event)
        self._is_restoring = False
        self.catch_up()

    def _stored_events(self, *kinds: str) -> list[tuple[int, bytes]]:
        """Return the seq and the body of the run's events of these kinds, in order."""
        assert self._daemon.supervising
        event_log = self._daemon.supervising.store.events
        run = self.live.run
        found: list[tuple[int, bytes]] = []
        for kind in kinds:
            with closing(event_log.rows(run.session, run.first_seq or 0, None, kind, run.number)) as rows:
                found += ((seq, body) for seq, *_, body in rows)
        return sorted(found)

    async def end(self) -> None:
        """Judge and store what is left, now that the agent's work is over, and take the hooks away."""
        self.catch_up()
        if self._questions:
            for remark in await self._guard.unanswered_hosts(list(self._questions)):
                self._decisions.add_remark(remark)
            self._schedule_flush()
        if self._status != ENFORCED:
            for call in filter(self._needs_judging, self._open_calls.values()):
                self._unjudged.append(self.stream.take(call))
        if self._unjudged or self._unreported:
            self._schedule_flush()
        if self._flush_task:
            await self._flush_task
        await self.leave()
        if self.live.run.guard is None:
            await self.live.set_guard_status(OBSERVED)
        if self.live.run.options.mode == "supervised":
            await self._guard.withdraw(self.live.run.id)
        if self._works_here:
            await self._remove_hooks()

    async def _remove_hooks(self) -> None:
        from outrider.daemon.guard import admission

        assert self._daemon.supervising
        live_runs = self._daemon.supervising.live
        if problem := await asyncio.to_thread(admission.remove_hooks, self._home, self.live.spec, live_runs):
            await self.live.announce(note_event(problem))

    async def leave(self) -> None:
        """Stop following the run. It may go on under another daemon."""
        if self._is_registered:
            self._guard.monitors.pop(self.live.run.id, None)
        jobs = [job for job in (self._flush_task, self._ignored_files, *self._questions.values()) if job]
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)

    async def wait_for_conversation(self) -> None:
        """Wait a little for the stream to say which conversation the run is. A hook can arrive just before."""
        for _ in range(_CONVERSATION_POLLS):
            if self.live.conversation.id:
                return
            await asyncio.sleep(_CONVERSATION_POLL_S)

    async def denial_reason(self, call: ToolUse) -> str | None:
        """As `RunGuard.denial_reason`."""
        self.catch_up()  # The call has met its hook first.
        source = "check" if call.tool in USER_COMMANDS else "acp"
        reason = await self._guard.denial_reason(self, call, source)
        if not self.context.unguarded:
            self._judged_before.add(call.id)
        await self._flush()  # Before the call's own events go on.
        return reason

    async def withhold(self, items: Sequence[Item]) -> Sequence[Item]:
        """As `RunGuard.withhold`."""
        has_calls = any(type(item) in (ToolUse, ToolResult, Edit) for item in items)
        is_stream_loaded = "stream" in vars(self)
        # Items without calls wait for an earlier batch, so that they keep their order.
        if has_calls or (is_stream_loaded and self.stream.is_busy):
            return await self.stream.withhold(items, self._ignored_files)
        return items

    def observe(self, events: Sequence[Event]) -> None:
        """As `RunGuard.observe`."""
        for event in events:
            self._observe_one(event)
        if self._is_registered and any(type(event) is ToolUse for event in events):
            self.catch_up()
        elif self._unjudged or self._unreported:
            self._schedule_flush()

    def _observe_one(self, event: Event) -> None:
        if type(event) is ToolUse:
            self._open_calls[event.id] = event
        elif type(event) is ToolResult:
            if call := self._open_calls.pop(event.id, None):
                self._end_call(call, event)
        elif type(event) is FileDiff and self._context.results_from_stream:
            from outrider.daemon.guard.results_from_stream import report_edit

            self._unreported.append(report_edit(self.context, self._last_ended, event))

    def _end_call(self, call: ToolUse, result: ToolResult) -> None:
        if result.input is not None:
            call = ToolUse(call.id, call.tool, result.title or call.title, result.input)
        seen = self.stream.take(call)
        self._last_ended = call.id
        if self._context.results_from_stream and call.tool not in USER_COMMANDS:
            self._report_result(seen, call, result)
        if self._is_hooked:
            self._require_hook(call, result)
        if result.status != "refused" and self._status != ENFORCED and self._needs_judging(call):
            self._unjudged.append(seen)
        self._judged_before.discard(call.id)

    def _report_result(self, seen: "SeenCall", stored: ToolUse, result: ToolResult) -> None:
        from outrider.daemon.guard.results_from_stream import report_result, store_shell_outcome

        self._unreported.append(report_result(self.context, stored, result))
        if seen.entry.tool == "Shell" and not self._is_restoring:
            store_shell_outcome(self._home, self.context, seen, result)

    def _needs_judging(self, call: ToolUse) -> bool:
        """Whether the call has yet to meet the rules, if no hook has seen it."""
        if call.id in self._judged_before:
            return False
        return call.tool not in USER_COMMANDS or bool(self.live.run.options.unguarded)

    def _require_hook(self, call: ToolUse, result: ToolResult) -> None:
        """Stop the run if more commands and edits have run than hooks have passed."""
        self.catch_up()
        has_run = result.status == "ok" or result.exit_code is not None
        if has_run and call.tool in CHANGING_TOOLS:
            self._changes_run += 1
        if self.breach or self._changes_run <= len(self._decisions.passed_changes):
            return
        self.breach = Unguarded(
            f'The agent ran "{call.tool} {one_line(call.title, 200)}" with no hook of the guard seen to allow it,'
            " so the run was stopped.",
            advice(
                "Check the work tree, and run `outrider doctor`.",
                Option("unguarded", aside=" With {}, calls are only observed."),
            ),
        )
        self.live.stop(Stop(states.FAILED, str(self.breach), explained(self.breach)))
        self._schedule_flush()

    def catch_up(self) -> None:
        """Read the notes that the run's hooks and its sandbox's proxy have left, with or without a daemon."""
        if self._is_registered:
            for line in self._new_note_lines():
                with suppress(ValueError):  # A full disk cuts lines short.
                    self._apply_note(json.loads(line))
        if self._is_registered and self.context.conversation != self._saved_conversation:
            self._save_conversation()
        self._schedule_flush()

    def _new_note_lines(self) -> list[bytes]:
        try:
            with open(self._context.notes_file(self._home), "rb") as file:
                file.seek(self._notes_offset)
                whole_lines, last_newline, _ = file.read().rpartition(b"\n")
        except OSError:
            return []
        self._notes_offset += len(whole_lines) + len(last_newline)
        return whole_lines.splitlines()

    def _save_conversation(self) -> None:
        """Store the conversation where a hook with no daemon needs more than the variable that names a run."""
        context = self.context
        self._saved_conversation = context.conversation
        if context.unguarded or capabilities_of(context.runtime).uses_worker or context.mode == "supervised":
            with suppress(OutriderError):
                context.write(self._home)

    def add_note(self, note: "RunNote") -> None:
        """Take the note of a decision in this daemon. Its event waits until the stream has shown a call."""
        if note["source"] != "hook" or self._is_hooked:
            self._apply_note(note)
            if self._open_calls or "id" not in note:
                self._schedule_flush()

    def _apply_note(self, note: "RunNote") -> None:
        self._decisions.add_note(note, hooked=self._is_hooked, unguarded=self._context.unguarded)
        if note.get("verdict") == "hold" and not note["passes"]:
            hold_id = note["id"]
            if hold_id not in self._questions or self._questions[hold_id].done():
                self._questions[hold_id] = _spawn(self._ask(hold_id))

    async def _ask(self, hold_id: str) -> None:
        await self._flush()
        await self._guard.ask(self.live, hold_id)

    @property
    def _status(self) -> str | None:
        """What the run's `guard` status should be by now."""
        if self.breach or not self._is_hooked or self._context.unguarded:
            return OBSERVED
        return ENFORCED if self._decisions.has_seen_hook else self.live.run.guard

    @property
    def _needs_flush(self) -> bool:
        has_backlog = bool(self._decisions.pending or self._unjudged or self._unreported)
        return has_backlog or self._status != self.live.run.guard

    def _schedule_flush(self) -> None:
        is_flushing = self._flush_task is not None and not self._flush_task.done()
        if not is_flushing and self._needs_flush:
            self._flush_task = _spawn(self._store_backlog())

    async def _flush(self) -> None:
        """Return once all decisions so far are stored as events."""
        self._schedule_flush()
        if self._flush_task and not self._flush_task.done():
            await asyncio.shield(self._flush_task)

    async def _store_backlog(self) -> None:
        while self._needs_flush:
            slice_end = time.monotonic() + _SLICE_S
            await self._judge_backlog(slice_end)
            while self._unreported and time.monotonic() < slice_end:
                await self._guard.report(self, self._unreported.popleft())
            items = self._decisions.take_pending()
            if self._status != self.live.run.guard:
                await self.live.set_guard_status(self._status, *items)
            elif items:
                await self.live.announce(*items)
            await asyncio.sleep(0)

    async def _judge_backlog(self, slice_end: float) -> None:
        refresh = True  # The policy's files are looked at once in each slice.
        while self._unjudged and time.monotonic() < slice_end:
            call = await self._guard.judge_afterwards(self, self._unjudged.popleft(), refresh=refresh)
            refresh = False
            if call is None or call.verdict is None:
                continue
            verdict = call.verdict
            reason = f"{verdict.reason} {call.remark}"
            text = f"{one_line(call.title, 200)} - {reason}"
            self._decisions.add_decision(Decision(call.id, verdict.action, verdict.rule, text, reason))
            if verdict.stops:
                self._decisions.add_remark(_FLAGGED)


def _spawn(work: Coroutine[None, None, None]) -> asyncio.Task[None]:
    """Run `work` in the background, and log its failure."""
    job = asyncio.create_task(work)
    job.add_done_callback(_log_failure)
    return job


def _log_failure(job: asyncio.Task[None]) -> None:
    error = None if job.cancelled() else job.exception()
    if error:
        log.error("the guard's watch failed", exc_info=error)
