"""The `acp` runtime. It starts an ACP agent for each message, and that process ends with the run or the daemon."""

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
from outrider.host.git.threads import in_thread
from outrider.host.jsonrpc import RpcError
from outrider.host.paths import Home
from outrider.host.process.agent_environment import environment_for_agent
from outrider.host.settings import user_settings
from outrider.runtimes import agent_sandbox
from outrider.runtimes.acp import agent_command, failures, reaper
from outrider.runtimes.acp.agent_process import AgentProcess
from outrider.runtimes.acp.connection import AcpConnection
from outrider.runtimes.acp.handshake import Handshake, cannot_reopen
from outrider.runtimes.acp.permissions import Restrictions
from outrider.runtimes.acp.tool_calls import Json
from outrider.runtimes.acp.turn_events import TurnState
from outrider.runtimes.agent_exit import snapshot_request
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
    """Stored before the agent starts, so that a later daemon knows that the run was cut off."""


class AcpRuntime(Runtime):
    def __init__(self, home: Home) -> None:
        self.home = home
        self.prober = Prober()
        self._ending_agents: dict[str, asyncio.Task[None]] = {}  # By session.

    async def prepare(self, spec: RunSpec, conversation: Conversation, env: Env) -> Prepared:
        assert spec.location.cwd
        settings = user_settings(self.home)
        restrictions = Restrictions(spec.options)
        known = conversation.details
        other = agent_command.configured_agent(settings, spec)
        name = other[0] if other else ""
        if known.get("agent", name) != name:
            raise _agent_changed(spec)
        if known.get("reopens") == "no" and "worked" in known:
            raise cannot_reopen(name or "Cursor")
        notes = restrictions.check(cursor=not other)
        trust.require(self.home, spec.location.repo, spec.location.cwd, any_agent=bool(other))
        if other:
            command = agent_command.other_command(self.home, *other, restrictions, env)
            return Prepared(
                {"agent": name}, notes, command.withheld, agent_sandbox.place_other_agent(spec, name)
            )
        path = cli.find(env, settings.cursor_agent)
        # The probe gets its own folder, or it would overwrite the restrictions of a run that is still live.
        build, private = await self.prober.check(path, env, private_config(spec) + "-probe")
        if "worked" in known:  # The conversation is in the folder that it began in.
            private = known["private"] == "yes"
        notes += agent_command.check_cursor(spec.location, restrictions, private=private)
        given = environment_for_agent(self.home, env)
        placement = await asyncio.to_thread(
            agent_sandbox.place_cursor, self.home, spec, path, given.env, private=private
        )
        details = {"agent": name, "program": path, "private": private, "build": build}
        return Prepared(details, notes, given.withheld, placement)

    def execution(self, spec: RunSpec, journal: Journal) -> "AcpExecution":
        return AcpExecution(self, spec, journal)

    def end_in_background(self, session: str, process: AgentProcess) -> None:
        """End the session's agent, and keep nobody waiting while it has its time to save the conversation."""

        async def end() -> None:
            try:
                await process.end()
            finally:
                process.close()
                del self._ending_agents[session]

        self._ending_agents[session] = asyncio.create_task(end())

    async def wait_until_ended(self, session: str) -> None:
        if ending := self._ending_agents.get(session):
            await asyncio.shield(ending)

    async def close(self) -> None:
        await asyncio.gather(*self._ending_agents.values())


class AcpExecution:
    """One attempt at a run on an ACP agent."""

    resumable = False

    def __init__(self, runtime: AcpRuntime, spec: RunSpec, journal: Journal) -> None:
        assert spec.location.cwd
        self._runtime = runtime
        self._spec = spec
        self._cwd = spec.location.cwd
        self._journal = journal
        self._restrictions = Restrictions(spec.options)
        self._agent: str = journal.prepared["agent"]  # Empty for Cursor.
        self._name = self._agent or "Cursor"
        self._private: bool = journal.prepared.get("private", False)
        self._connection: AcpConnection | None = None
        self._leaving = False
        self._reaper_spec = reaper.ReaperSpec(
            spec.run, spec.folder, snapshot_request(spec, journal.start_snapshot)
        )

    async def steer(self, message: Message) -> str:
        raise Unsupported("An ACP agent takes no input during a turn.")

    async def run(self) -> Outcome:
        journal = self._journal
        if journal.state(Started):
            return await self._outcome_after_daemon_died()
        env = await journal.unless_stopped(journal.environment())
        running = asyncio.create_task(self._run_agent(env))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            # The daemon is leaving. No later one could carry on, so this one ends the run and stores that.
            this_coroutine = asyncio.current_task()
            assert this_coroutine
            this_coroutine.uncancel()
            self._leaving = True
            if self._connection:
                self._connection.hang_up()
            return await running

    async def _outcome_after_daemon_died(self) -> Outcome:
        agent_exit = await reaper.wait_for_exit(self._reaper_spec)
        if self._journal.stopping.is_set():
            return Outcome(
                states.CANCELLED,
                end_snapshot=agent_exit.end_snapshot,
                ended=agent_exit.ended,
                git_stalled=agent_exit.git_stalled,
            )
        # If the reaper's git stood still, git is asked again, with all the time that it needs.
        return Outcome(
            states.FAILED, _LOST.format("died"), end_snapshot=agent_exit.end_snapshot, ended=agent_exit.ended
        )

    async def _run_agent(self, env: Env) -> Outcome:
        """Run the agent, and once more with the user's own config folder if it is signed out in a private one."""
        try:
            return await self._start_and_converse(env)
        except NotSignedIn as error:
            self._runtime.prober.forget()
            if self._spec.sandbox.agent != states.SANDBOX_OFF:
                agent_sandbox.forget_sign_in(self._runtime.home)
                raise
            fresh = "worked" not in self._journal.conversation.details
            is_folders_fault = self._private and fresh and isinstance(error, SignedOut)
            if not is_folders_fault or self._restrictions.needed:
                raise
        # `status` can say yes where a run says no. No model was called, so trying again is free.
        self._private = False
        outcome = await self._start_and_converse(env)
        notes = agent_command.check_cursor(self._spec.location, self._restrictions, private=False)
        await self._journal.announce(*map(note, notes))
        return outcome

    async def _start_and_converse(self, env: Env) -> Outcome:
        runtime = self._runtime
        session = self._spec.session
        await runtime.wait_until_ended(session)
        command = await asyncio.to_thread(self._command, env)
        sandbox = await in_thread(
            agent_sandbox.plan,
            runtime.home,
            self._spec,
            command.argv,
            command.env,
            is_cursor=not self._agent,
            acp_session=self._journal.conversation.id or "",
        )
        await self._journal.save(Started())
        process = AgentProcess(self._reaper_spec)
        try:
            stdin = await process.start(command, self._cwd, sandbox)
            self._connection = AcpConnection(
                process, stdin, self._journal, self._restrictions, self._mark_worked
            )
            if self._leaving:
                self._connection.hang_up()
            return await self._converse(self._connection, process)
        finally:
            runtime.end_in_background(session, process)
            if not process.muted:
                await runtime.wait_until_ended(session)

    def _command(self, env: Env) -> agent_command.AgentCommand:
        """Build the command, and repeat the checks: the repository and the settings may have changed in the queue."""
        home = self._runtime.home
        spec = self._spec
        trust.require(home, spec.location.repo, self._cwd, any_agent=bool(self._agent))
        if not self._agent:
            agent_command.check_cursor(spec.location, self._restrictions, private=self._private)
            prepared = self._journal.prepared
            flags = agent_sandbox.cursor_flags(spec.sandbox.agent, prepared.get("build", ""))
            return agent_command.cursor_command(
                home, [prepared["program"], *flags], spec, self._restrictions, env, private=self._private
            )
        other = agent_command.configured_agent(user_settings(home), spec)
        if other is None:
            raise _agent_changed(spec)
        return agent_command.other_command(home, *other, self._restrictions, env)

    async def _converse(self, connection: AcpConnection, process: AgentProcess) -> Outcome:
        """Take the agent through its handshake and one turn, and work out how the run ended."""
        handshake = Handshake(connection, self._name, self._cwd)
        turn = None
        reply = None
        error_in_text = None
        ended_well = False
        failure: RpcError | ConnectionResetError | None = None
        try:
            blocks = await self._open(handshake)
            turn = TurnState(
                self._spec.location.repo, self._cwd, cursor=handshake.is_cursor, exists=os.path.lexists
            )
            reply = await connection.prompt(handshake.session, blocks, turn)
            ended_well = mapping(reply).get("stopReason") == "end_turn"
        except (RpcError, ConnectionResetError) as error:
            failure = error
        finally:
            # Cursor says nothing after its reply. Other agents may, and they leave by themselves.
            at_rest = ended_well and handshake.is_cursor and not (turn and turn.has_open_calls)
            await connection.close(at_rest=at_rest)
        if turn:
            items, error_in_text = turn.finish(ended_well=ended_well)
            await connection.store(items)
        if connection.breach:
            raise connection.breach
        if isinstance(failure, ConnectionResetError):
            if self._leaving:
                return Outcome(states.FAILED, _LOST.format("was stopped"))
            return _failed(*failures.explain_exit(self._agent, connection.error_output, process.exit_code))
        if failure:
            return _failed(*failures.explain_error_reply(self._agent, failure, handshake.sign_in))
        if reply is None:
            return Outcome(states.CANCELLED)
        if error_in_text:
            return _failed(*explain(error_in_text, None))
        await self._mark_worked()
        return self._outcome_of(reply)

    async def _open(self, handshake: Handshake) -> list[Json]:
        """Do the handshake, store the conversation's id, and return the prompt's content blocks."""
        journal = self._journal
        options = self._spec.options
        await handshake.greet()
        message = await journal.message()
        if self._restrictions.supervised and not self._agent:
            message = Message(message.text + _EDIT_BY_COMMANDS, message.images)
        blocks = handshake.blocks(message)
        reopened = await self._reopen(handshake)
        if not reopened:
            await handshake.begin()
        await handshake.choose_mode(plan=options.mode == "plan", reopened=reopened)
        if options.model:
            # Cursor has the model from its command line, which takes more ids than it advertises.
            await handshake.choose_model(options.model, required=bool(self._agent))
        details = journal.conversation.details | {
            "agent": self._agent,
            "private": "yes" if self._private else "no",
            "reopens": "yes" if handshake.reopen_method else "no",
            "run": self._spec.run,
        }
        await journal.save(Started(), Conversation(handshake.session, details=details))
        return blocks

    async def _reopen(self, handshake: Handshake) -> bool:
        """Reopen the session's conversation. Return False if a new one can begin with nothing lost."""
        known = self._journal.conversation
        if known.id is None:
            return False
        try:
            await handshake.reopen(known.id)
        except ConversationLost:
            if "worked" in known.details:
                raise
            if known.details["run"] != self._spec.run:
                await self._journal.announce(note(_NEW_CHAT))
            return False
        return True

    async def _mark_worked(self) -> None:
        """Note that the conversation holds work, so a follow-up that cannot reopen it would lose something."""
        known = self._journal.conversation
        if "worked" not in known.details:
            await self._journal.save(
                Started(), Conversation(known.id, details=known.details | {"worked": "yes"})
            )

    def _outcome_of(self, reply: Json) -> Outcome:
        reason = string(reply.get("stopReason"))
        usage = _usage(mapping(reply.get("usage")))
        if reason == "end_turn":
            return Outcome(states.COMPLETED, usage=usage)
        how = _STOP_REASONS.get(reason, f"ended its turn for a reason unknown here, {one_line(reason, 80)!r}")
        return Outcome(states.FAILED, f"{self._name} {how}. {_CARRY_ON}", usage=usage)


def _failed(error: OutriderError, transient: bool) -> Outcome:
    """Make the outcome of a failed run. A sign-in error is raised instead, for `_run_agent` to try again."""
    if isinstance(error, NotSignedIn):
        raise error
    return Outcome(states.FAILED, str(error), transient, advice=explained(error))


def _agent_changed(spec: RunSpec) -> ConversationLost:
    return ConversationLost(
        f"[acp.{spec.options.agent}] has been added to or taken from your settings since this session began.",
        "Change it back, or start a new session.",
    )


def _usage(given: Json) -> Usage:
    cached = {
        "cacheReadTokens": given.get("cachedReadTokens"),
        "cacheWriteTokens": given.get("cachedWriteTokens"),
    }
    return read_usage(given | cached)
