"""One call at one gate, from the payload to the answer. The daemon and a hook alone both come this way."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from functools import cached_property, lru_cache, partial

from outrider.core.capabilities import capabilities_of
from outrider.core.redaction import Redactor, secrets_in
from outrider.core.wording import one_line
from outrider.guard import caller, read_only_lock
from outrider.guard.cursor import permission_mode
from outrider.guard.cursor.payloads import EVENTS, GATES, OWN_GATES, decode, from_hook
from outrider.guard.entry import Entry, clean
from outrider.guard.policy import Match, Policy, Verdict, kept_policy
from outrider.guard.record import chain, new_entry
from outrider.guard.run_context import REVIEW, RunContext, pick
from outrider.guard.secrets import fingerprints
from outrider.guard.secrets.secret_files import is_secret
from outrider.guard.secrets.withholding import Withholding, withholding
from outrider.guard.shell.working_folder import is_unknown
from outrider.guard.shell_folder.from_hooks import Following
from outrider.host.files import private
from outrider.host.paths import Home
from outrider.host.process.own_processes import RUN_ID_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Any

    from outrider.guard.record.store import Record

SUPERVISED = "supervised"
# Refusals that come from no policy file, and that no exception lifts.
FIXED = ("bad-input", "guard-error", "safely", "reviewer-reads-only", "mcp-allow-list", SUPERVISED)
_SHOWN_CHARS = 4000


class HookInput:
    """What a hook process was given. `parent` is its parent's pid."""

    def __init__(
        self,
        event: str,
        scope: str,
        began: float,
        parent: int,
        user_home: str,
        env: Mapping[str, str],
        data: bytes,
    ) -> None:
        self.event = event
        self.scope = scope
        self.began = began
        self.parent = parent
        self.user_home = user_home
        self.env = env
        self.data = data
        self.is_watched = False  # A daemon follows the stream of its run, and has read it up to this call.


class JudgedCall:
    """`source` is hook, acp, check or stream. `verdict` is None for an event that can stop nothing."""

    def __init__(
        self,
        home: Home,
        payload: bytes | dict[str, object],
        entry: Entry,
        orders: RunContext | None,
        source: str,
    ) -> None:
        self.home = home
        self.payload = payload
        self.fields = payload if isinstance(payload, dict) else {}
        self.entry = entry
        self.orders = orders
        self.source = source
        self.scope = source
        self.began = time.time()
        self.secrets: frozenset[str] = frozenset()
        self.verdict: Verdict | None = None
        self.locks = False
        # For a hold that Cursor, or another gate of ours, will put to a person: `ask` or `allow`.
        self.handed_on = ""
        self.remark = ""
        self.following: Following | None = None
        self.is_rescued = False

    @property
    def needs_rescue(self) -> bool:
        """Whether it may destroy something of which `guard/rescue` has yet to keep a copy."""
        is_gated = self.verdict is not None and self.source in ("hook", "acp")
        return is_gated and bool(self.entry.dangers) and not self.is_rescued

    @cached_property
    def private(self) -> Withholding | None:
        """What may not be stored, if the call reads or writes a file that holds secrets."""
        return withholding(self.entry, partial(is_secret, self.home, self.entry))

    @cached_property
    def id(self) -> str:
        """The decision's. A retry that joins a hold takes that hold's."""
        return new_entry.entry_id(self.payload, self.entry)

    @property
    def stops(self) -> bool:
        return bool(self.verdict and self.verdict.stops)

    @property
    def session(self) -> str:
        return (self.orders and self.orders.session) or self.entry.conversation

    @property
    def arguments(self) -> object:
        given = self.fields.get("tool_input")
        with suppress(ValueError, RecursionError):
            given = json.loads(given) if isinstance(given, str) else given
        return given

    @cached_property
    def call(self) -> str:
        """The same for the same call, at each of its gates and on a retry."""
        entry, given = self.entry, self.arguments
        if entry.tool == "Shell":
            given = entry.command, entry.cwd
        elif entry.tool == "Read":
            given = entry.reads
        elif entry.tool == "Task":
            given = given.get("prompt") if isinstance(given, dict) else self.fields.get("task")
        elif entry.tool == "MCP" and self.source != "hook" and isinstance(given, dict):
            given = given.get("args")
        whole = [entry.workspace, entry.tool, entry.mcp_tool, given or None]
        return chain.digest(json.dumps(whole, sort_keys=True, default=str).encode())

    @cached_property
    def storable_arguments(self) -> object:
        return self.private.arguments(self.arguments) if self.private else self.arguments

    @cached_property
    def title(self) -> str:
        """For a person, who cannot judge a relative path without its folder."""
        folders = self._other_folders()
        return self._title(self.private) + (f" (in {' or '.join(folders)})" if folders else "")

    def _title(self, private: Withholding | None) -> str:
        entry = self.entry
        subject = private.command(entry.command) if private else entry.command
        if entry.mcp_tool:
            subject = f"{entry.mcp_server or '?'}:{entry.mcp_tool} {json.dumps(self.storable_arguments)}"
        paths = ", ".join(entry.writes + entry.deletes or entry.reads)
        return self.shown(f"{entry.tool}: {subject or paths or entry.url}".removesuffix(": "))

    def shown(self, whole: str) -> str:
        shown = self.redacted(whole[: 3 * _SHOWN_CHARS])
        more = f" (and more: {len(whole):,} characters in all)" if len(shown) > _SHOWN_CHARS else ""
        return shown[:_SHOWN_CHARS] + more

    def redacted(self, text: str) -> str:
        redactor = _redactor(self.secrets)
        return redactor.text(text) if redactor.suspect(json.dumps(text).encode()) else text

    def details(self) -> dict[str, Any]:
        """What `Record.add` takes beside the payload, the entry and the verdict."""
        notes = {"trace": self.orders and self.orders.trace, "remark": self.remark, "answer": self.handed_on}
        return {
            "secrets": self.secrets,
            "private": self.private,
            "source": self.source,
            "run": self.orders.run if self.orders else "",
            "notes": {name: value for name, value in notes.items() if value},
            "ts": self.began,
        }

    def conclude(self) -> None:
        """The verdict is final. Note where a command that may run will leave the shell."""
        if not (self.following and self.verdict):
            return
        if not self.following.answered(passes=not self.stops or bool(self.handed_on)) and not self.stops:
            reason = "The command changes the shell's folder, and the guard cannot store which it is."
            cure = f"Put the command in brackets, or ask the user to make {self.home.state} writable."
            refusal = Match("block", "guard-error", reason, cure, layer="built-in")
            self.verdict = Verdict([refusal], self.verdict.problems)

    def keep(self, record: Record) -> None:
        record.add(self.payload, self.entry, self.verdict, **self.details())
        self.tell_run()

    def tell_run(self) -> dict[str, Any] | None:
        """Leave a line for the run's watch, which a later daemon reads too. Also returns it."""
        if self.orders is None or not (self.verdict or self.entry.event == "sessionStart"):
            return None
        note: dict[str, Any] = {"source": self.source, "event": self.entry.event}
        if verdict := self.verdict:
            lifted = next((match for match in verdict.matches if match.lifted_by), None)
            why = verdict.reason or (f"Allowed by {lifted.lifted_by}." if lifted else "")
            # Only the run knows which files git ignores, and its `tool_use` event has what may be shown.
            is_bare = verdict.action == "allow" and self.entry.command and self.entry.writes
            title = self._title(Withholding(self.entry, writes=True, reads=False)) if is_bare else self.title
            note |= {
                "id": self.id,
                "call": self.call,
                "call_id": self.entry.call_id or f"{self.began}",
                "is_named": bool(self.entry.call_id),
                "verdict": verdict.action,
                "rule": verdict.rule or (lifted and lifted.rule),
                "text": " - ".join(filter(None, (one_line(title, 200), why))),
                "reason": why,
                "changes": self.entry.tool in ("Shell", "Write", "Delete", "Move"),
                "passes": not verdict.stops or bool(self.handed_on),
                "problems": verdict.problems,
            }
        if self.source == "hook" and self.orders.hooked:
            with suppress(OSError), open(self.orders.notes(self.home), "ab", 0, opener=private) as file:
                file.write(json.dumps(note).encode() + b"\n")
        return note

    def message(self) -> str:
        assert self.verdict
        name = self.id if self.verdict.rule else ""  # It is a hash of the whole payload.
        said = [self.verdict.message(name), self._whereabouts(), self.remark]
        said += (f"Warning: {problem}" for problem in self.verdict.problems)
        text = " ".join(filter(None, said))
        return text and self.redacted(text)

    def _other_folders(self) -> list[str]:
        """Where a command that is stopped would have run, unless that is surely the workspace."""
        starts = self.following.starts if self.following and self.stops else []
        folders = list(dict.fromkeys(position.folder for position in starts))
        return [] if folders == [self.entry.workspace] else folders

    def _whereabouts(self) -> str:
        """The agent may have forgotten where its shell is, or not know that we cannot tell."""
        folders = self._other_folders()
        if not folders or any(map(is_unknown, folders)):
            return ""
        if len(folders) == 1:
            return f"The shell is in {folders[0]}."
        return f"The shell may be in {' or '.join(folders)}. To settle that, `cd` to an absolute path first."

    def answer(self) -> bytes:
        """What the hook prints."""
        answer: dict[str, object] = {}
        if self.verdict:
            answer["permission"] = self.handed_on or ("deny" if self.stops else "allow")
            # Cursor gives the model only `user_message`.
            if self.handed_on != "allow" and (message := self.message()):
                answer |= {"user_message": message, "agent_message": message}
        elif self.entry.event == "beforeSubmitPrompt":
            answer = {"continue": False, "user_message": self.remark} if self.remark else {"continue": True}
        return json.dumps(answer).encode()


def hear(home: Home, delivery: HookInput, runs: Callable[[], Iterable[RunContext]]) -> JudgedCall:
    """Judge a hook's payload by the rules alone. Exceptions and holds are `holds.Hold`'s."""
    payload: bytes | dict[str, object] = delivery.data
    orders, env, user_home = None, delivery.env, delivery.user_home
    seen, start, following, surface = payload, "", None, ""
    with suppress(ValueError):
        seen = payload = decode(delivery.data)
    if isinstance(payload, dict):
        roots = payload.get("workspace_roots")
        root = clean(roots[0]) if isinstance(roots, list) and roots else ""
        orders = pick(runs(), env.get(RUN_ID_VARIABLE, ""), clean(payload.get("conversation_id")), root)
        # The agent may start below the top of its tree, and all of the tree is its workspace.
        if orders and orders.tree and root in ("", orders.cwd, orders.tree):
            seen, start = payload | {"workspace_roots": [orders.tree]}, orders.cwd
            user_home = orders.user_home or user_home
        surface = new_entry.surface(clean(payload.get("cursor_version")))
        is_cli = surface == "cli" and not env.get(RUN_ID_VARIABLE, "").startswith("worker-")
        following = Following(home, delivery, payload, orders, is_cli=is_cli)
    workspace = env.get("CURSOR_PROJECT_DIR", "")
    entry = from_hook(
        seen, delivery.event, workspace=workspace, user_home=user_home, start=start, route=following
    )
    case = JudgedCall(home, payload, entry, orders, "hook")
    case.scope, case.began, case.secrets = delivery.scope, delivery.began, _secrets(*env.items())
    if orders:
        case.secrets = case.secrets.union(fingerprints.found_in(payload, orders.secret_prints, orders.run))
    if following:
        case.following = following
        following.note(entry)
        # In a run no hook comes between two equal commands, so only an id tells them apart.
        if orders and not entry.call_id:
            entry.call_id = following.call_name
    if entry.event in GATES or entry.event not in EVENTS:
        if orders is None and surface == "app":
            entry.permission_mode = permission_mode.of_app(user_home, env)
        elif orders is None and surface == "cli":
            entry.permission_mode = permission_mode.of_cli(user_home, env, delivery.parent)
        judge(case)
    case.locks = entry.event == "beforeSubmitPrompt" and read_only_lock.is_asked_for(case.fields)
    return case


def judge(case: JudgedCall, *, afresh: bool = True) -> Verdict:
    entry, orders, home = case.entry, case.orders, case.home
    entry.permission_mode = entry.permission_mode or permission_mode.UNKNOWN
    if orders:
        entry.stage = orders.stage
        entry.permission_mode = permission_mode.EVERYTHING if orders.mode == "agent" else orders.mode
    folders = (
        [*entry.roots]
        if case.source != "stream" or not orders or not capabilities_of(orders.runtime).works_on_vm
        else []
    )
    policy = kept_policy(home.config, home.state, *folders, *(orders.policies if orders else ()))
    caller.consider(case)
    ruled = policy.decide(entry, afresh=afresh)
    if entry.event in OWN_GATES and any(rule.has_condition for rule in policy.rules):
        ruled = _with_first_gate(policy, entry, ruled)
    matches = ruled.matches
    # A variable alone must not switch the guard off, so for a hook the conversation has to be the run's.
    if orders and orders.unguarded and case.source != "stream" and _is_surely_of(case, orders):
        matches = [match for match in matches if match.layer == "system" or match.rule in FIXED]
    if case.source == "check":
        from outrider.guard.user_commands import standing

        matches = standing(matches, is_set_up=case.fields.get("tool_name") == "set_up")
    extra = list(_fences(case, ruled))
    case.verdict = Verdict([*matches, *extra], ruled.problems) if extra or matches != ruled.matches else ruled
    if case.verdict.matches and case.private:
        for match in (case.verdict, *case.verdict.matches):
            match.subject = case.private.command(match.subject)
    return case.verdict


def _with_first_gate(policy: Policy, entry: Entry, ruled: Verdict) -> Verdict:
    """A rule may ask for the event preToolUse, at which our hook does not see this call."""
    event, entry.event = entry.event, "preToolUse"
    earlier = policy.decide(entry, afresh=False)
    entry.event = event
    known = {(match.layer, match.rule) for match in ruled.matches}
    others = [match for match in earlier.matches if (match.layer, match.rule) not in known]
    return Verdict([*ruled.matches, *others], ruled.problems)


def _is_surely_of(case: JudgedCall, orders: RunContext) -> bool:
    return case.source != "hook" or bool(
        orders.conversation and orders.conversation == case.entry.conversation
    )


def _fences(case: JudgedCall, ruled: Verdict) -> Iterator[Match]:
    entry, orders = case.entry, case.orders
    if (
        case.source == "hook"
        and not read_only_lock.is_read_only(entry)
        and read_only_lock.is_locked(case.home, entry, case.fields)
    ):
        reason = "This conversation is locked to read-only tools by /safely."
        yield Match("block", "safely", reason, "Ask the user to start a new conversation.", layer="built-in")
    if orders is None:
        return
    if orders.run.startswith(REVIEW) and (ruled.stops or not read_only_lock.is_read_only(entry)):
        yield Match(
            "block", "reviewer-reads-only", "A reviewer only reads, and is never held.", layer="system"
        )
    if entry.tool == "MCP" and orders.mcp_allow is not None and not _is_listed(entry, orders):
        reason = f"This run may call only these MCP tools: {', '.join(orders.mcp_allow) or 'none'}."
        yield Match("block", "mcp-allow-list", reason, layer="built-in")
    # Under ACP the agent asks first, and its request is the gate.
    if (
        orders.mode == SUPERVISED
        and not read_only_lock.is_read_only(entry)
        and case.source == ("acp" if capabilities_of(orders.runtime).asks_permission else "hook")
    ):
        yield Match(
            "hold", SUPERVISED, "In supervised mode each call waits for a person.", "", "person", "built-in"
        )


def _is_listed(entry: Entry, orders: RunContext) -> bool:
    from fnmatch import fnmatchcase

    # preToolUse names no server. The MCP gate that follows does, but a worker is not known to have that.
    later = (
        entry.event == "preToolUse" and not entry.mcp_server and capabilities_of(orders.runtime).has_mcp_hook
    )
    patterns = (pattern.partition(":") for pattern in orders.mcp_allow or ())
    return any(
        (later or fnmatchcase(entry.mcp_server, server)) and fnmatchcase(entry.mcp_tool, tool or "*")
        for server, _, tool in patterns
    )


@lru_cache(maxsize=16)
def _secrets(*variables: tuple[str, str]) -> frozenset[str]:
    return frozenset(secrets_in(dict(variables)))


_redactor = lru_cache(maxsize=64)(Redactor)
