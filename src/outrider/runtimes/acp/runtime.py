"""Runs on an ACP agent: one process a message, which ends with the run or the daemon."""

import asyncio
import os

from msgspec import Struct

from outrider.core import states
from outrider.core.errors import ConversationLost, NotSignedIn, OutriderError, Unsupported
from outrider.core.events import Usage, note
from outrider.core.json_text import mapping, string
from outrider.core.next_steps import (
    explained,
)
from outrider.core.runtime import (
    Conversation,
    Env,
    Journal,
    Message,
    Outcome,
    Prepared,
    RunSpec,
    Runtime,
)
from outrider.core.wording import one_line
from outrider.host import trust
from outrider.host.cursor import cli
from outrider.host.jsonrpc import RpcError
from outrider.host.paths import Home, snapshot_folder
from outrider.host.process.agent_environment import launch
from outrider.host.settings import user_settings
from outrider.runtimes.acp import agent_command, failures, reaper
from outrider.runtimes.acp.agent_process import Child
from outrider.runtimes.acp.connection import Connection
from outrider.runtimes.acp.handshake import Opening, cannot_reopen
from outrider.runtimes.acp.permissions import Fence
from outrider.runtimes.acp.tool_calls import Json
from outrider.runtimes.acp.turn_events import Turn
from outrider.runtimes.cli.failures import SignedOut, explain
from outrider.runtimes.cli.probe import Prober, private_config
from outrider.runtimes.tool_calls import read_usage

_CARRY_ON = "Send a message to carry on."
_LOST = "The daemon {} during the run. An ACP agent cannot be re-attached, so it was ended. " + _CARRY_ON
_NEW_CHAT = "The earlier run ended before the agent saved anything, so this message starts the conversation."
_EDIT_BY_COMMANDS = "\n\n(Your edit and delete tools are turned off. Change files with shell commands.)"
_STOP_REASONS = {
    "max_tokens": "reached its limit of tokens",
    "max_turn_requests": "reached its limit of model calls for one turn",
    "refusal": "refused to go on",
    "cancelled": "cancelled the turn itself",
}


class Started(Struct):
    """The intent to start the agent."""


class AcpRuntime(Runtime):
    def __init__(self, home: Home) -> None:
        self.home = home
        self.prober = Prober()
        self._retiring: dict[str, asyncio.Task[None]] = {}  # By session.

    async def prepare(self, task: RunSpec, conversation: Conversation, env: Env) -> Prepared:
        assert task.place.cwd
        settings, fence, known = user_settings(self.home), Fence(task.options), conversation.details
        other = agent_command.named(settings, task)
        name = other[0] if other else ""
        if known.get("agent", name) != name:
            raise _other_agent(task)
        if known.get("reopens") == "no" and "worked" in known:
            raise cannot_reopen(name or "Cursor")
        notes = fence.check(cursor=not other)
        trust.require(self.home, task.place.repo, task.place.cwd, any_agent=bool(other))
        if other:
            command = agent_command.other_command(self.home, *other, fence, env)
            return Prepared({"agent": name}, notes, command.withheld)
        path = cli.find(env, settings.cursor_agent)
        # A folder of its own, since the probe would overwrite the fence of a run that is still live.
        _, private = await self.prober.check(path, env, private_config(task) + "-probe")
        private = known["private"] == "yes" if "worked" in known else private
        notes += agent_command.check_cursor(task.place, fence, private=private)
        return Prepared(
            {"agent": name, "program": path, "private": private}, notes, launch(self.home, env).withheld
        )

    def execution(self, task: RunSpec, journal: Journal) -> "AcpExecution":
        return AcpExecution(self, task, journal)

    def retire(self, session: str, child: Child) -> None:
        """End the session's agent, and keep nobody waiting while it has its time to save the conversation."""

        async def end() -> None:
            try:
                await child.end()
            finally:
                child.close()
                del self._retiring[session]

        self._retiring[session] = asyncio.create_task(end())

    async def retired(self, session: str) -> None:
        if retiring := self._retiring.get(session):
            await asyncio.shield(retiring)

    async def close(self) -> None:
        await asyncio.gather(*self._retiring.values())


class AcpExecution:
    resumable = False

    def __init__(self, runtime: AcpRuntime, task: RunSpec, journal: Journal) -> None:
        assert task.place.cwd
        self._runtime = runtime
        self._task = task
        self._cwd = task.place.cwd
        self._journal = journal
        self._fence = Fence(task.options)
        self._agent: str = journal.prepared["agent"]  # Empty for Cursor.
        self._name = self._agent or "Cursor"
        self._private: bool = journal.prepared.get("private", False)
        self._connection: Connection | None = None
        self._leaving = False
        self._orders = reaper.ReaperSpec(
            task.run, task.folder, task.place.repo, snapshot_folder(task.session_folder), journal.opening
        )

    async def steer(self, message: Message) -> str:
        raise Unsupported("An ACP agent takes no input during a turn.")

    async def run(self) -> Outcome:
        journal = self._journal
        if journal.state(Started):
            ending = await reaper.ending(self._orders)
            status = states.CANCELLED if journal.stopping.is_set() else states.FAILED
            error = _LOST.format("died") if status == states.FAILED else None
            # Unless the run is being stopped, git is asked again, with all the time that it needs.
            stall = ending.git_stalled if journal.stopping.is_set() else None
            return Outcome(status, error, closing=ending.closing, ended=ending.ended, git_stalled=stall)
        env = await journal.unless_stopped(journal.environment())
        playing = asyncio.create_task(self._play(env))
        try:
            return await asyncio.shield(playing)
        except asyncio.CancelledError:
            # No later daemon could carry on, so this one tells the run's end while it is news.
            task = asyncio.current_task()
            assert task
            task.uncancel()
            self._leaving = True
            if self._connection:
                self._connection.hang_up()
            return await playing

    async def _play(self, env: Env) -> Outcome:
        try:
            return await self._with_agent(env)
        except NotSignedIn as error:
            self._runtime.prober.forget()
            fresh = "worked" not in self._journal.conversation.details
            if not (self._private and fresh and isinstance(error, SignedOut)) or self._fence.needed:
                raise
        # `status` can say yes where a run says no. No model was called, so trying again is free.
        self._private = False
        outcome = await self._with_agent(env)
        notes = agent_command.check_cursor(self._task.place, self._fence, private=False)
        await self._journal.announce(*map(note, notes))
        return outcome

    async def _with_agent(self, env: Env) -> Outcome:
        runtime, session = self._runtime, self._task.session
        await runtime.retired(session)
        command = await asyncio.to_thread(self._command, env)
        await self._journal.save(Started())
        child = Child(self._orders)
        try:
            stdin = await child.start(command, self._cwd)
            self._connection = Connection(child, stdin, self._journal, self._fence, self._working)
            if self._leaving:
                self._connection.hang_up()
            return await self._converse(self._connection, child)
        finally:
            runtime.retire(session, child)
            if not child.muted:
                await runtime.retired(session)

    def _command(self, env: Env) -> agent_command.Command:
        """Checks again, since the repository and the settings may have changed while the run was queued."""
        home, task = self._runtime.home, self._task
        trust.require(home, task.place.repo, self._cwd, any_agent=bool(self._agent))
        if not self._agent:
            agent_command.check_cursor(task.place, self._fence, private=self._private)
            path = self._journal.prepared["program"]
            return agent_command.cursor_command(home, path, task, self._fence, env, private=self._private)
        if not (other := agent_command.named(user_settings(home), task)):
            raise _other_agent(task)
        return agent_command.other_command(home, *other, self._fence, env)

    async def _converse(self, connection: Connection, child: Child) -> Outcome:
        opening = Opening(connection, self._name, self._cwd)
        turn, reply, said, ended_well = None, None, None, False
        trouble: RpcError | ConnectionResetError | None = None
        try:
            blocks = await self._open(opening)
            turn = Turn(self._task.place.repo, self._cwd, cursor=opening.is_cursor, exists=os.path.lexists)
            reply = await connection.prompt(opening.session, blocks, turn)
            ended_well = mapping(reply).get("stopReason") == "end_turn"
        except (RpcError, ConnectionResetError) as error:
            trouble = error
        finally:
            # Cursor says nothing after its reply. Other agents may, and they leave by themselves.
            at_rest = ended_well and opening.is_cursor and not (turn and turn.has_open_calls)
            await connection.close(at_rest=at_rest)
        if turn:
            items, said = turn.finish(ended_well=ended_well)
            await connection.record(items)
        if connection.breach:
            raise connection.breach
        if isinstance(trouble, ConnectionResetError):
            if self._leaving:
                return Outcome(states.FAILED, _LOST.format("was stopped"))
            return _failed(*failures.died(self._agent, connection.complaints, child.exit_code))
        if trouble:
            return _failed(*failures.refused(self._agent, trouble, opening.sign_in))
        if reply is None:
            return Outcome(states.CANCELLED)
        if said:
            return _failed(*explain(said, None))
        await self._working()
        return self._ended(reply)

    async def _open(self, opening: Opening) -> list[Json]:
        journal, options = self._journal, self._task.options
        await opening.greet()
        message = await journal.message()
        if self._fence.supervised and not self._agent:
            message = Message(message.text + _EDIT_BY_COMMANDS, message.images)
        blocks = opening.blocks(message)
        if not (reopened := await self._reopen(opening)):
            await opening.begin()
        await opening.choose_mode(plan=options.mode == "plan", reopened=reopened)
        if options.model:
            # Cursor has it from its command line, which takes more ids than it advertises.
            await opening.choose_model(options.model, required=bool(self._agent))
        details = journal.conversation.details | {
            "agent": self._agent,
            "private": "yes" if self._private else "no",
            "reopens": "yes" if opening.reopener else "no",
            "run": self._task.run,
        }
        await journal.save(Started(), Conversation(opening.session, details=details))
        return blocks

    async def _reopen(self, opening: Opening) -> bool:
        known = self._journal.conversation
        if known.id is None:
            return False
        try:
            await opening.reopen(known.id)
        except ConversationLost:
            if "worked" in known.details:
                raise
            if known.details["run"] != self._task.run:
                await self._journal.announce(note(_NEW_CHAT))
            return False
        return True

    async def _working(self) -> None:
        """From now on, a follow-up that cannot reopen the conversation would lose something."""
        known = self._journal.conversation
        if "worked" not in known.details:
            await self._journal.save(
                Started(), Conversation(known.id, details=known.details | {"worked": "yes"})
            )

    def _ended(self, reply: Json) -> Outcome:
        reason, usage = string(reply.get("stopReason")), _usage(mapping(reply.get("usage")))
        if reason == "end_turn":
            return Outcome(states.COMPLETED, usage=usage)
        how = _STOP_REASONS.get(reason, f"ended its turn for a reason unknown here, {one_line(reason, 80)!r}")
        return Outcome(states.FAILED, f"{self._name} {how}. {_CARRY_ON}", usage=usage)


def _failed(error: OutriderError, transient: bool) -> Outcome:
    if isinstance(error, NotSignedIn):
        raise error
    return Outcome(states.FAILED, str(error), transient, advice=explained(error))


def _other_agent(task: RunSpec) -> ConversationLost:
    return ConversationLost(
        f"[acp.{task.options.agent}] has been added to or taken from your settings since this session began.",
        "Change it back, or start a new session.",
    )


def _usage(given: Json) -> Usage:
    cached = {
        "cacheReadTokens": given.get("cachedReadTokens"),
        "cacheWriteTokens": given.get("cachedWriteTokens"),
    }
    return read_usage(given | cached)
