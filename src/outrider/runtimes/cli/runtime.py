"""The `cli` runtime. It starts `cursor-agent -p` once for each message, under a keeper process."""

import asyncio
import hashlib
import os
from contextlib import aclosing
from shlex import join, quote
from typing import NamedTuple

from msgspec import Struct

from outrider.core import allowed_tools, states
from outrider.core.errors import ConversationLost, NotInstalled, NotSignedIn, OutriderError, Unsupported
from outrider.core.events import note
from outrider.core.next_steps import (
    Option,
    advice,
    explained,
)
from outrider.core.redaction import REDACTED, secrets_in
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
from outrider.host import trust
from outrider.host.cursor import cli
from outrider.host.git import stalled_commands
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.process import agent_environment, caller
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.host.process.terminate import end_marked
from outrider.host.settings import user_settings
from outrider.runtimes import agent_sandbox, framing
from outrider.runtimes.agent_exit import AgentExit, snapshot_request
from outrider.runtimes.cli import failures, spool
from outrider.runtimes.cli.keeper_client import KeeperClient
from outrider.runtimes.cli.probe import Prober, private_config
from outrider.runtimes.cli.stream_parser import CliPosition, CliStreamParser

_OWN_CONFIG = advice(
    "Cursor's sign-in does not work from a private config folder here, so this session uses your own; a ",
    Option("model"),
    " becomes your default there.",
)
_NEW_CHAT = "The earlier run ended before Cursor saved a chat, so this message starts the conversation."
_DISK_FULL = "room on the disk, which is full; the agent is paused until then"


class CliStart(Struct):
    """One start of the CLI. It is stored first, so that a later daemon can carry on with it."""

    config: str  # Cursor's config folder.
    private: bool  # That folder is the session's own, and not the user's.
    resume: str | None  # The chat to continue.


class _Ending(NamedTuple):
    """What the end of one start of the CLI means for the run."""

    status: str
    error: OutriderError | None = None
    transient: bool = False


class CliRuntime(Runtime):
    def __init__(self, home: Home) -> None:
        self.home = home
        self.prober = Prober()

    async def prepare(self, spec: RunSpec, conversation: Conversation, env: Env) -> Prepared:
        assert spec.location.cwd
        allowed_tools.allowed(spec.options.tools, spec.options.mode)
        path = cli.find(env, user_settings(self.home).cursor_agent)
        trust.require(self.home, spec.location.repo, spec.location.cwd)
        resumes = _chat_to_resume(spec, conversation)
        build, private = await self.prober.check(path, env, private_config(spec))
        allowed_tools.for_build(spec.options.tools, spec.options.mode, build)
        given = agent_environment.environment_for_agent(self.home, env)
        in_private_folder = conversation.details["config"] == private_config(spec) if resumes else private
        placement = await asyncio.to_thread(
            agent_sandbox.place_cursor, self.home, spec, path, given.env, private=in_private_folder
        )
        details = {"program": path, "private": private, "build": build}
        return Prepared(details, withheld=given.withheld, sandbox=placement)

    def execution(self, spec: RunSpec, journal: Journal) -> "CliExecution":
        return CliExecution(self, spec, journal)


class CliExecution:
    """One attempt at a run on the CLI."""

    def __init__(self, runtime: CliRuntime, spec: RunSpec, journal: Journal) -> None:
        assert spec.location.cwd
        self._runtime = runtime
        self._spec = spec
        self._cwd = spec.location.cwd
        self._journal = journal
        self.resumable = False

    async def steer(self, message: Message) -> str:
        raise Unsupported("Cursor's CLI takes no input during a run.")

    async def run(self) -> Outcome:
        cli_start = self._journal.state(CliStart) or await self._plan_cli_start(
            private=self._journal.prepared["private"]
        )
        outcome, error = await self._run_cli(cli_start)
        if isinstance(error, NotSignedIn | NotInstalled):
            self._runtime.prober.forget()
            if self._spec.sandbox.agent != states.SANDBOX_OFF:
                agent_sandbox.forget_sign_in(self._runtime.home)
            # `status` can say yes where a run says no. No model was called, so trying again is free.
            elif cli_start.private and not cli_start.resume and isinstance(error, failures.SignedOut):
                outcome, _ = await self._run_cli(await self._plan_cli_start(private=False))
        return outcome

    async def _plan_cli_start(self, *, private: bool) -> CliStart:
        """Choose the config folder and the chat to resume, and store that choice."""
        journal = self._journal
        conversation = self._journal.conversation
        env = await journal.unless_stopped(journal.environment())
        resume = _chat_to_resume(self._spec, conversation)
        config = private_config(self._spec) if private else cli.user_config(env)
        if resume:
            config = conversation.details["config"]
        elif conversation.details.get("run", self._spec.run) != self._spec.run:
            await journal.announce(note(_NEW_CHAT))
        cli_start = CliStart(config, config == private_config(self._spec), resume)
        await journal.save(cli_start, None if resume else Conversation(details={"run": self._spec.run}))
        return cli_start

    async def _run_cli(self, cli_start: CliStart) -> tuple[Outcome, OutriderError | None]:
        """Start the CLI unless it has been started, and follow it to its end."""
        config_kind = "private" if cli_start.private else "shared"
        name = f"{self._journal.attempt}-{config_kind}"
        keeper = KeeperClient(os.path.join(self._spec.folder, name))
        position = self._journal.cursor(CliPosition)
        if position is None or position.spool != name:
            position = CliPosition(name)
        # A second pass is needed if an earlier daemon died while it was sending the keeper its request.
        for _ in range(2):
            if not keeper.alive and not keeper.started:
                await self._start(keeper, cli_start)
            self.resumable = True
            await self._follow(keeper, cli_start, position)
            if keeper.started:
                break
        self.resumable = False
        agent_exit = keeper.exit()
        if agent_exit is None:
            await asyncio.to_thread(end_marked, self._spec.run)
        agent_sandbox.discard_settings(self._spec)
        await self._save_chat(cli_start, position)
        status, error, transient = self._judge(keeper, cli_start, position, agent_exit)
        agent_exit = agent_exit or AgentExit()
        outcome = Outcome(
            status,
            str(error) if error else None,
            transient,
            advice=explained(error),
            usage=position.usage,
            end_snapshot=agent_exit.end_snapshot,
            ended=agent_exit.ended,
            git_stalled=agent_exit.git_stalled,
        )
        return outcome, error

    async def _start(self, keeper: KeeperClient, cli_start: CliStart) -> None:
        journal = self._journal
        spec = self._spec
        env = await journal.unless_stopped(journal.environment())
        # Trust is checked again, since the repository may have changed while the run was queued.
        trust.require(self._runtime.home, spec.location.repo, self._cwd)
        if cli_start.private:
            await asyncio.to_thread(cli.refresh_config, cli_start.config, env)
        given = agent_environment.environment_for_agent(self._runtime.home, env).env
        config = None if cli_start.config == cli.user_config(env) else cli_start.config
        agent_env = cli.child_environment(given, config) | {RUN_ID_VARIABLE: spec.run, "PWD": self._cwd}
        argv = self._command(cli_start)
        sandbox = await journal.unless_stopped(
            in_thread(agent_sandbox.plan, self._runtime.home, spec, argv, agent_env, is_cursor=True)
        )
        request: dict[str, object] = {
            "argv": argv,
            "sandbox": sandbox.to_json() if sandbox else None,
            "cwd": self._cwd,
            "env": agent_env,
            "caller": caller.current().fields(),
            "mark": spec.run,
            "secrets": secrets_in(env),
            "mask": REDACTED,
            "snapshot": snapshot_request(spec, journal.start_snapshot),
        }
        message = await journal.message()
        await asyncio.to_thread(keeper.start, message.text, request)

    def _command(self, cli_start: CliStart) -> list[str]:
        options = self._spec.options
        prepared = self._journal.prepared
        command = [
            prepared["program"],
            "-p",
            "--output-format",
            "stream-json",
            "--stream-partial-output",
            "--trust",
        ]
        if options.model:
            command += ["--model", options.model]
        command += ["--mode", "plan"] if options.mode == "plan" else ["--force"]
        build = prepared.get("build", "")
        command += agent_sandbox.cursor_flags(self._spec.sandbox.agent, build)
        tools = allowed_tools.for_build(options.tools, options.mode, build)
        command += ["--allowed-tools", ",".join(tool + allowed_tools.SUFFIX for tool in tools)]
        if cli_start.resume:
            command += ["--resume", cli_start.resume]
        return command

    async def _follow(self, keeper: KeeperClient, cli_start: CliStart, position: CliPosition) -> None:
        """Store the agent's output as events until the keeper is gone, and pass on a stop."""
        journal = self._journal
        parser = CliStreamParser(position, self._spec.location.repo, self._cwd)
        stopper = asyncio.create_task(journal.stopping.wait())
        stopper.add_done_callback(lambda waiting: None if waiting.cancelled() else keeper.stop())
        output = keeper.output(position.offset, self._on_keeper_signal)
        try:
            async with aclosing(output):
                async for chunk in output:
                    items = await framing.parse(parser, chunk)
                    if _opened_other_chat(cli_start, position):
                        keeper.stop()
                    await self._save_chat(cli_start, position)
                    await journal.store_events(items, position, active=True, frames=parser.frames)
                    await self._erase_private(keeper, position)
            await journal.store_events(parser.finish(), position, active=False)
            await self._erase_private(keeper, position)
        except Exception:
            keeper.stop()  # Nobody would be watching it.
            raise
        finally:
            stopper.cancel()
            self._on_keeper_signal(spool.PROGRESSING)

    def _on_keeper_signal(self, signal: bytes) -> None:
        self._journal.wait_for(_DISK_FULL if signal == spool.DISK_FULL else None)
        stalled_commands.report(stalled=signal == spool.GIT_STALLED)

    async def _erase_private(self, keeper: KeeperClient, position: CliPosition) -> None:
        """Erase the spool's raw copy of stored events, if they held a private file's content."""
        stored = self._journal.cursor(CliPosition) if await self._journal.must_erase() else None
        if stored and stored.spool == position.spool:
            await asyncio.to_thread(keeper.erase, stored.offset)

    async def _save_chat(self, cli_start: CliStart, position: CliPosition) -> None:
        """Tie the session to its chat once that is known, and again once it holds work."""
        known = self._journal.conversation
        if not position.chat or _opened_other_chat(cli_start, position):
            return
        if known.id == position.chat and ("worked" in known.details or not position.worked):
            return
        if not cli_start.private and known.id is None:
            await self._journal.announce(note(_OWN_CONFIG))
        resume = join((self._journal.prepared["program"], "--resume", position.chat))
        reopen = f"cd {quote(self._cwd)} && CURSOR_CONFIG_DIR={quote(cli_start.config)} {resume}"
        details = known.details | {"config": cli_start.config, "reopen": reopen}
        if position.worked:
            details["worked"] = "yes"
        await self._journal.save(cli_start, Conversation(position.chat, details=details))

    def _judge(
        self, keeper: KeeperClient, cli_start: CliStart, position: CliPosition, agent_exit: AgentExit | None
    ) -> _Ending:
        if _opened_other_chat(cli_start, position):
            cause = "Cursor opened another chat in place of this session's, so the run was stopped."
            return _Ending(states.FAILED, ConversationLost(cause, "Start a new session."))
        # After a result the exit code means nothing: the keeper may have had to end the process.
        if position.finished and not position.failed:
            return _Ending(states.COMPLETED)
        if agent_exit is None:
            cause = "The agent's process is gone and left no result: it was killed, or the machine restarted."
            return _Ending(states.FAILED, OutriderError(cause, "Send a message to carry on."))
        if agent_exit.error:
            return _Ending(
                states.FAILED, OutriderError(f"{agent_exit.error}.", "Mend that, and send it again.")
            )
        output = f"{keeper.error_output()}\n{self._journal.last_error or ''}"
        exit_code = None if position.failed else agent_exit.code
        error, transient = failures.explain(output, exit_code)
        # Some builds say why they cannot begin, and then hang. That reason is worth more than "cancelled".
        has_known_cause = type(error) is not OutriderError
        if agent_exit.stopped and (position.chat or not has_known_cause):
            return _Ending(states.CANCELLED)
        return _Ending(states.FAILED, error, transient)


def _opened_other_chat(cli_start: CliStart, position: CliPosition) -> bool:
    return bool(cli_start.resume and position.chat and position.chat != cli_start.resume)


def _chat_to_resume(spec: RunSpec, conversation: Conversation) -> str | None:
    """Return the session's chat if Cursor still has its file. Without that, `--resume` silently starts an empty one."""
    if conversation.id is None:
        return None
    folder = hashlib.md5(os.fsencode(spec.location.cwd or ""), usedforsecurity=False).hexdigest()
    chat = os.path.join(conversation.details["config"], "chats", folder, conversation.id, "store.db")
    if os.path.exists(chat):
        return conversation.id
    if "worked" in conversation.details:
        raise ConversationLost(
            f"Cursor's chat for {spec.title!r} is gone ({chat}), so a follow-up would start from nothing.",
            "Restore that file, or start a new session.",
        )
    return None
