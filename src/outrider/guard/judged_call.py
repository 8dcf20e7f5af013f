"""One call or event on its way through the guard: its verdict, and what is shown, stored and answered."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from functools import cached_property, partial

from outrider.core.wording import one_line
from outrider.guard import dialects, hook_events, hosts
from outrider.guard.policy import Match, Verdict
from outrider.guard.record import chain, new_entry
from outrider.guard.secrets.secret_files import is_secret
from outrider.guard.secrets.withholding import Withholding, withholding
from outrider.guard.shell.working_folder import is_unknown
from outrider.host.files import private

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from outrider.guard.entry import Entry
    from outrider.guard.record.store import Record
    from outrider.guard.run_context import RunContext, RunNote
    from outrider.guard.shell_folder.from_hooks import HookRoute
    from outrider.host.paths import Home

_SHOWN_CHARS = 4000
_NOTE_TITLE_CHARS = 200
_CHANGING_TOOLS = ("Shell", "Write", "Delete", "Move")


class JudgedCall:
    """A call, or another event of a hook. `source` says where it was seen: hook, acp, check, stream or network."""

    def __init__(
        self,
        home: Home,
        raw_payload: bytes | dict[str, object],
        entry: Entry,
        context: RunContext | None,
        source: str,
    ) -> None:
        self.home = home
        self.entry = entry
        self.context = context  # Of the delegated run that made the call, if one did.
        self.source = source
        self.dialect = dialects.of_event(entry.event)
        self.event_kind = dialects.kind_of(entry.event)
        self.raw_payload = raw_payload  # Bytes if they could not be decoded.
        self.payload = self.dialect.read(raw_payload if isinstance(raw_payload, dict) else {})
        self.scope = source  # For a hook, as in `HookInput`.
        self.began = time.time()
        self.secrets: frozenset[str] = frozenset()
        self.verdict: Verdict | None = None  # None for an event that can stop nothing.
        self.asks_for_lock = False  # It is a prompt with /safely.
        # For a hold that the agent, or another gate of ours, will put to a person: ASK or ALLOW.
        self.deferred_answer = ""
        self.remark = ""  # Added to the verdict's message.
        self.route: HookRoute | None = None
        self.is_rescued = False

    @property
    def needs_rescue(self) -> bool:
        """Whether it may destroy something of which `guard/rescue` has yet to make a copy."""
        is_gated = self.verdict is not None and self.source in ("hook", "acp")
        return is_gated and bool(self.entry.dangers) and not self.is_rescued

    @cached_property
    def withholding(self) -> Withholding | None:
        """What may not be stored, if the call reads or writes a file that holds secrets."""
        return withholding(self.entry, partial(is_secret, self.home, self.entry))

    @cached_property
    def id(self) -> str:
        """The decision's id. A retry that joins a hold takes that hold's id."""
        return new_entry.entry_id(self.raw_payload, self.entry)

    @property
    def stops(self) -> bool:
        return self.verdict is not None and self.verdict.stops

    @property
    def passes(self) -> bool:
        """Whether this gate lets the call go on, if only to someone who will ask a person."""
        return not self.stops or bool(self.deferred_answer)

    @property
    def run(self) -> str:
        """The id of the delegated run, or nothing."""
        return self.context.run if self.context else ""

    @property
    def session(self) -> str:
        """The run's session, or else the agent's conversation."""
        if self.context and self.context.session:
            return self.context.session
        return self.entry.conversation

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is the same for the same call, at each of its gates and on a retry."""
        entry = self.entry
        identity = [entry.workspace, entry.tool, entry.mcp_tool, self._identifying_input() or None]
        return chain.digest(json.dumps(identity, sort_keys=True, default=str).encode())

    def _identifying_input(self) -> object:
        entry = self.entry
        if entry.tool == "Shell":
            return entry.command, entry.cwd
        if entry.tool == "Read":
            return entry.reads
        if entry.tool == "Task":
            return self.payload.subagent_task()
        arguments = self.payload.arguments()
        if entry.tool == "MCP" and self.source != "hook" and isinstance(arguments, dict):
            return arguments.get("args")
        return arguments

    @cached_property
    def storable_arguments(self) -> object:
        arguments = self.payload.arguments()
        return self.withholding.arguments(arguments) if self.withholding else arguments

    @cached_property
    def title(self) -> str:
        """The call in a line for a person, who cannot judge a relative path without its folder."""
        title = self._bare_title(self.withholding)
        if folders := self._other_folders():
            title += f" (in {' or '.join(folders)})"
        return title

    def _bare_title(self, withheld: Withholding | None) -> str:
        entry = self.entry
        subject = withheld.command(entry.command) if withheld else entry.command
        if entry.mcp_tool:
            subject = f"{entry.mcp_server or '?'}:{entry.mcp_tool} {json.dumps(self.storable_arguments)}"
        paths = ", ".join((entry.writes + entry.deletes) or entry.reads)
        return self.for_display(f"{entry.tool}: {subject or paths or entry.url}".removesuffix(": "))

    def for_display(self, text: str) -> str:
        """Return `text` redacted, and cut to what a person can be shown."""
        # Redaction sees well past the cut, so that the cut leaves no half of a secret.
        shown = self.redacted(text[: 3 * _SHOWN_CHARS])
        if len(shown) <= _SHOWN_CHARS:
            return shown
        return f"{shown[:_SHOWN_CHARS]} (and more: {len(text):,} characters in all)"

    def redacted(self, text: str) -> str:
        redactor = new_entry.cached_redactor(self.secrets)
        return redactor.text(text) if redactor.suspect(json.dumps(text).encode()) else text

    def record_details(self) -> dict[str, Any]:
        """Return what `Record.add` takes beside the payload, the entry and the verdict."""
        trace = self.context.trace if self.context else ""
        notes = {"trace": trace, "remark": self.remark, "answer": self.deferred_answer}
        return {
            "secrets": self.secrets,
            "withholding": self.withholding,
            "source": self.source,
            "run": self.run,
            "notes": {name: value for name, value in notes.items() if value},
            "ts": self.began,
        }

    def conclude(self) -> None:
        """Once the verdict is final, store where the command will leave the shell, or else refuse it."""
        if not (self.route and self.verdict):
            return
        is_stored = self.route.store_answer(passes=self.passes)
        if not is_stored and not self.stops:
            reason = "The command changes the shell's folder, and the guard cannot store which it is."
            cure = f"Put the command in brackets, or ask the user to make {self.home.state} writable."
            refusal = Match("block", "guard-error", reason, cure, layer="built-in")
            self.verdict = Verdict([refusal], self.verdict.problems)

    def write_to_record(self, record: Record) -> None:
        record.add(self.raw_payload, self.entry, self.verdict, **self.record_details())
        self.append_run_note()

    def append_run_note(self) -> RunNote | None:
        """Leave a note for the run's monitor, in a file that a later daemon reads too. Also return it."""
        if self.context is None:
            return None
        note: RunNote = {"source": self.source, "event": self.entry.event}
        if self.verdict:
            note.update(self._verdict_note(self.verdict))
        elif self.event_kind != hook_events.SESSION_START:
            return None
        if self.source == hosts.SOURCE or (self.source == "hook" and self.context.hooked):
            path = self.context.notes_file(self.home)
            with suppress(OSError), open(path, "ab", 0, opener=private) as file:
                file.write(json.dumps(note).encode() + b"\n")
        return note

    def _verdict_note(self, verdict: Verdict) -> RunNote:
        entry = self.entry
        rule = verdict.rule or None
        why = verdict.reason
        lifted = next((match for match in verdict.matches if match.lifted_by), None)
        if lifted:
            rule = rule or lifted.rule
            why = why or f"Allowed by {lifted.lifted_by}."
        if verdict.action == "allow" and entry.command and entry.writes:
            # Only the run knows which files git ignores, and its `tool_use` event has what may be shown.
            title = self._bare_title(Withholding(entry, writes=True, reads=False))
        else:
            title = self.title
        return {
            "id": self.id,
            "call": self.fingerprint,
            "call_id": entry.call_id or f"{self.began}",
            "is_named": bool(entry.call_id),
            "verdict": verdict.action,
            "rule": rule,
            "text": " - ".join(filter(None, (one_line(title, _NOTE_TITLE_CHARS), why))),
            "reason": why,
            "changes": entry.tool in _CHANGING_TOOLS,
            "passes": self.passes,
            "problems": verdict.problems,
        }

    def message(self) -> str:
        """Return what the agent and the user are told of the verdict."""
        assert self.verdict
        # The id is a hash of the whole payload, so it is worked out only if it will be shown.
        decision_id = self.id if self.verdict.rule else ""
        sentences = [self.verdict.message(decision_id), self._folder_hint(), self.remark]
        sentences += (f"Warning: {problem}" for problem in self.verdict.problems)
        text = " ".join(filter(None, sentences))
        return self.redacted(text) if text else ""

    def _other_folders(self) -> list[str]:
        """Return where a stopped command would have run, unless that is surely the workspace."""
        if not (self.route and self.stops):
            return []
        folders = list(dict.fromkeys(position.folder for position in self.route.starts))
        return [] if folders == [self.entry.workspace] else folders

    def _folder_hint(self) -> str:
        """Say where the shell is. The agent may have forgotten, or not know that we cannot tell."""
        folders = self._other_folders()
        if not folders or any(map(is_unknown, folders)):
            return ""
        if len(folders) == 1:
            return f"The shell is in {folders[0]}."
        return f"The shell may be in {' or '.join(folders)}. To settle that, `cd` to an absolute path first."

    def answer(self) -> bytes:
        """Return what the hook prints."""
        if self.verdict is None:
            return self.dialect.event_answer(self.entry.event, self.remark)
        if self.deferred_answer == hook_events.ALLOW:
            return self.dialect.gate_answer(hook_events.ALLOW, "")  # The gate that asks gives the message.
        permission = hook_events.DENY if self.stops else hook_events.ALLOW
        return self.dialect.gate_answer(self.deferred_answer or permission, self.message())
