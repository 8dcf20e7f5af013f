"""Runs on `cursor-agent -p`: one process a message, each under a keeper."""

import asyncio
import hashlib
import os
from contextlib import aclosing
from shlex import join, quote

from msgspec import Struct

from outrider.core import agent_tools, states
from outrider.core.errors import ConversationLost, NotInstalled, NotSignedIn, OutriderError, Unsupported
from outrider.core.events import note
from outrider.core.next_steps import (
    Option,
    advice,
    explained,
)
from outrider.core.redaction import REDACTED as MASK
from outrider.core.redaction import secrets_in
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
from outrider.host.paths import Home, snapshot_folder
from outrider.host.process import agent_environment, caller
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.host.process.terminate import end_marked
from outrider.host.settings import user_settings
from outrider.runtimes import framing
from outrider.runtimes.cli import failures, spool
from outrider.runtimes.cli.keeper_client import Exit, KeeperClient
from outrider.runtimes.cli.probe import Prober, private_config
from outrider.runtimes.cli.stream_parser import Position, StreamParser

_OWN_CONFIG = advice(
    "Cursor's sign-in does not work from a private config folder here, so this session uses your own; a ",
    Option("model"),
    " becomes your default there.",
)
_NEW_CHAT = "The earlier run ended before Cursor saved a chat, so this message starts the conversation."
_DISK_FULL = "room on the disk, which is full; the agent is paused until then"


class Launch(Struct):
    """The intent to start the CLI once."""

    config: str
    private: bool
    resume: str | None


class CliRuntime(Runtime):
    def __init__(self, home: Home) -> None:
        self.home = home
        self.prober = Prober()

    async def prepare(self, task: RunSpec, conversation: Conversation, env: Env) -> Prepared:
        assert task.place.cwd
        agent_tools.allowed(task.options.tools, task.options.mode)
        path = cli.find(env, user_settings(self.home).cursor_agent)
        trust.require(self.home, task.place.repo, task.place.cwd)
        _chat_to_resume(task, conversation)
        build, private = await self.prober.check(path, env, private_config(task))
        agent_tools.for_build(task.options.tools, task.options.mode, build)
        return Prepared(
            {"program": path, "private": private, "build": build},
            withheld=agent_environment.launch(self.home, env).withheld,
        )

    def execution(self, task: RunSpec, journal: Journal) -> "CliExecution":
        return CliExecution(self, task, journal)


class CliExecution:
    def __init__(self, runtime: CliRuntime, task: RunSpec, journal: Journal) -> None:
        assert task.place.cwd
        self._runtime = runtime
        self._task = task
        self._cwd = task.place.cwd
        self._journal = journal
        self.resumable = False

    async def steer(self, message: Message) -> str:
        raise Unsupported("Cursor's CLI takes no input during a run.")

    async def run(self) -> Outcome:
        launch = self._journal.state(Launch) or await self._intend(private=self._journal.prepared["private"])
        outcome, error = await self._play(launch)
        if isinstance(error, NotSignedIn | NotInstalled):
            self._runtime.prober.forget()
            # `status` can say yes where a run says no. No model was called, so trying again is free.
            if launch.private and not launch.resume and isinstance(error, failures.SignedOut):
                outcome, _ = await self._play(await self._intend(private=False))
        return outcome

    async def _intend(self, *, private: bool) -> Launch:
        journal, conversation = self._journal, self._journal.conversation
        env = await journal.unless_stopped(journal.environment())
        resume = _chat_to_resume(self._task, conversation)
        config = private_config(self._task) if private else cli.user_config(env)
        if resume:
            config = conversation.details["config"]
        elif conversation.details.get("run", self._task.run) != self._task.run:
            await journal.announce(note(_NEW_CHAT))
        launch = Launch(config, config == private_config(self._task), resume)
        await journal.save(launch, None if resume else Conversation(details={"run": self._task.run}))
        return launch

    async def _play(self, launch: Launch) -> tuple[Outcome, OutriderError | None]:
        name = f"{self._journal.attempt}-{'private' if launch.private else 'shared'}"
        kept = KeeperClient(os.path.join(self._task.folder, name))
        position = self._journal.cursor(Position)
        if position is None or position.spool != name:
            position = Position(name)
        # Twice if the daemon that began this died while it was giving the keeper its orders.
        for _ in range(2):
            if not kept.alive and not kept.started:
                await self._start(kept, launch)
            self.resumable = True
            await self._follow(kept, launch, position)
            if kept.started:
                break
        self.resumable = False
        record = kept.exit()
        if record is None:
            await asyncio.to_thread(end_marked, self._task.run)
        await self._link(launch, position)
        status, error, transient = self._judge(kept, launch, position, record)
        outcome = Outcome(
            status,
            str(error) if error else None,
            transient,
            advice=explained(error),
            usage=position.usage,
            closing=record.closing if record else None,
            ended=record.ended if record else None,
            git_stalled=record.git_stalled if record else None,
        )
        return outcome, error

    async def _start(self, kept: KeeperClient, launch: Launch) -> None:
        journal, task = self._journal, self._task
        env = await journal.unless_stopped(journal.environment())
        # Again, since the repository may have changed while the run was queued.
        trust.require(self._runtime.home, task.place.repo, self._cwd)
        if launch.private:
            await asyncio.to_thread(cli.refresh_config, launch.config, env)
        snapshot = {
            "top": task.place.repo,
            "folder": snapshot_folder(task.session_folder),
            "opening": journal.opening,
        }
        given = agent_environment.launch(self._runtime.home, env).env
        own_config = launch.config == cli.user_config(env)
        orders: dict[str, object] = {
            "argv": self._command(launch),
            "cwd": self._cwd,
            "env": cli.child_environment(given, None if own_config else launch.config)
            | {RUN_ID_VARIABLE: task.run, "PWD": self._cwd},
            "caller": caller.current().fields(),
            "mark": task.run,
            "secrets": secrets_in(env),
            "mask": MASK,
            "snapshot": snapshot if journal.opening else None,
        }
        await asyncio.to_thread(kept.start, (await journal.message()).text, orders)

    def _command(self, launch: Launch) -> list[str]:
        options = self._task.options
        names = agent_tools.for_build(options.tools, options.mode, self._journal.prepared.get("build", ""))
        allowed = ",".join(name + agent_tools.SUFFIX for name in names)
        return [
            self._journal.prepared["program"],
            *("-p", "--output-format", "stream-json", "--stream-partial-output", "--trust"),
            *(("--model", options.model) if options.model else ()),
            *(("--mode", "plan") if options.mode == "plan" else ("--force",)),
            *("--allowed-tools", allowed),
            *(("--resume", launch.resume) if launch.resume else ()),
        ]

    async def _follow(self, kept: KeeperClient, launch: Launch, position: Position) -> None:
        journal = self._journal
        parser = StreamParser(position, self._task.place.repo, self._cwd)
        stopper = asyncio.create_task(journal.stopping.wait())
        stopper.add_done_callback(lambda task: None if task.cancelled() else kept.stop())
        output = kept.output(position.offset, self._heed)
        try:
            async with aclosing(output):
                async for chunk in output:
                    items = await framing.parse(parser, chunk)
                    if _strayed(launch, position):
                        kept.stop()
                    await self._link(launch, position)
                    await journal.record(items, position, active=True, frames=parser.frames)
                    await self._erase_private(kept, position)
            await journal.record(parser.finish(), position, active=False)
            await self._erase_private(kept, position)
        except Exception:
            kept.stop()  # Nobody would be watching it.
            raise
        finally:
            stopper.cancel()
            self._heed(spool.GOING)

    def _heed(self, sign: bytes) -> None:
        self._journal.wait_for(_DISK_FULL if sign == spool.DISK_FULL else None)
        stalled_commands.report(stalled=sign == spool.GIT_STALLED)

    async def _erase_private(self, kept: KeeperClient, position: Position) -> None:
        stored = self._journal.cursor(Position) if await self._journal.must_erase() else None
        if stored and stored.spool == position.spool:
            await asyncio.to_thread(kept.erase, stored.offset)

    async def _link(self, launch: Launch, position: Position) -> None:
        """Tie the session to its chat once that is known, and again once it holds work."""
        known = self._journal.conversation
        if not position.chat or _strayed(launch, position):
            return
        if known.id == position.chat and ("worked" in known.details or not position.worked):
            return
        if not launch.private and known.id is None:
            await self._journal.announce(note(_OWN_CONFIG))
        resume = join((self._journal.prepared["program"], "--resume", position.chat))
        reopen = f"cd {quote(self._cwd)} && CURSOR_CONFIG_DIR={quote(launch.config)} {resume}"
        details = (
            known.details
            | {"config": launch.config, "reopen": reopen}
            | ({"worked": "yes"} if position.worked else {})
        )
        await self._journal.save(launch, Conversation(position.chat, details=details))

    def _judge(
        self, kept: KeeperClient, launch: Launch, position: Position, record: Exit | None
    ) -> tuple[str, OutriderError | None, bool]:
        if _strayed(launch, position):
            cause = "Cursor opened another chat in place of this session's, so the run was stopped."
            return states.FAILED, ConversationLost(cause, "Start a new session."), False
        # After a result the exit code means nothing: the keeper may have had to end the process.
        if position.finished and not position.failed:
            return states.COMPLETED, None, False
        if record is None:
            cause = "The agent's process is gone and left no result: it was killed, or the machine restarted."
            return states.FAILED, OutriderError(cause, "Send a message to carry on."), False
        if record.error:
            return states.FAILED, OutriderError(f"{record.error}.", "Mend that, and send it again."), False
        complaints = f"{kept.complaints()}\n{self._journal.last_error or ''}"
        error, transient = failures.explain(complaints, None if position.failed else record.code)
        # Some builds say why they cannot begin, and then hang.
        if record.stopped and (position.chat or type(error) is OutriderError):
            return states.CANCELLED, None, False
        return states.FAILED, error, transient


def _strayed(launch: Launch, position: Position) -> bool:
    return bool(launch.resume and position.chat and position.chat != launch.resume)


def _chat_to_resume(task: RunSpec, conversation: Conversation) -> str | None:
    """`--resume` starts an empty chat, in silence, unless this file is there."""
    if conversation.id is None:
        return None
    folder = hashlib.md5(os.fsencode(task.place.cwd or ""), usedforsecurity=False).hexdigest()
    chat = os.path.join(conversation.details["config"], "chats", folder, conversation.id, "store.db")
    if os.path.exists(chat):
        return conversation.id
    if "worked" in conversation.details:
        raise ConversationLost(
            f"Cursor's chat for {task.title!r} is gone ({chat}), so a follow-up would start from nothing.",
            "Restore that file, or start a new session.",
        )
    return None
