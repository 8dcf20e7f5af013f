"""Gives a call its verdict, by the policy and by its run's limits. The daemon and a lone hook both use this."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache

from outrider.core.redaction import secrets_in
from outrider.guard import dialects, hook_events, read_only_lock
from outrider.guard.entry import UNASKED_MODE, UNKNOWN_MODE, Entry, disk
from outrider.guard.judged_call import JudgedCall
from outrider.guard.policy import Match, Policy, Verdict, cached_policy
from outrider.guard.run_context import REVIEW_PREFIX, WORKER_PREFIX, RunContext, find_context
from outrider.guard.shell_folder.from_hooks import HookRoute
from outrider.host.paths import Home
from outrider.host.process.own_processes import RUN_ID_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping

    from outrider.guard.hook_events import HookInput
    from outrider.guard.secrets.withholding import Withholding
    from outrider.host.sandbox.hooks.view import SandboxView

SUPERVISED = "supervised"  # A run's mode, and the rule that holds its calls.
# Refusals that come from no policy file, and that no exception lifts.
FIXED_RULES = ("bad-input", "guard-error", "safely", "reviewer-reads-only", "mcp-allow-list", SUPERVISED)

_JUDGED_EVENTS = (*hook_events.GATES, hook_events.UNKNOWN)
# Our hook is not started at the tool gate for the calls that meet one of these.
_SOLE_GATES = (hook_events.SHELL_GATE, hook_events.READ_GATE)


def judge_hook(home: Home, hook: HookInput, known_runs: Callable[[], Iterable[RunContext]]) -> JudgedCall:
    """Judge a hook's payload by the rules alone. `holds.Hold` then applies exceptions and approvals."""
    sandbox = _sandbox_of(hook)
    with disk.seen_from(sandbox):
        call = _read_hook(home, hook, known_runs(), sandbox)
    call.scope = hook.scope
    call.began = hook.began
    call.secrets = _secrets_among(*hook.env.items())
    entry = call.entry
    if context := call.context:
        from outrider.guard.secrets import fingerprints

        in_payload = fingerprints.found_in(call.raw_payload, context.secret_prints, context.run)
        call.secrets = call.secrets.union(in_payload)
    if call.route:
        call.route.note_pause(entry)
        # In a run no hook comes between two equal commands, so only an id tells them apart.
        if context and not entry.call_id:
            entry.call_id = call.route.call_name
    if call.event_kind in _JUDGED_EVENTS:
        if context is None:
            entry.permission_mode = call.dialect.permission_mode(hook, call.payload) or entry.permission_mode
        judge(call, env=hook.env)
    elif call.event_kind == hook_events.PROMPT:
        call.asks_for_lock = read_only_lock.is_asked_for(call.payload)
    return call


def _sandbox_of(hook: HookInput) -> SandboxView | None:
    if not hook.sandbox:
        return None
    from outrider.host.sandbox.hooks.view import SandboxView

    return SandboxView.read(hook.sandbox)


def _read_hook(
    home: Home, hook: HookInput, runs: Iterable[RunContext], sandbox: SandboxView | None
) -> JudgedCall:
    """Find the hook's run, and describe its call. A sandbox settles the run and the tree, whatever the payload says."""
    dialect = dialects.of_event(hook.event)
    raw_payload: bytes | dict[str, object] = hook.data
    with suppress(ValueError):  # The entry then has the flaw.
        raw_payload = dialect.decode(hook.data)
    context = route = None
    tree = start = ""
    user_home = hook.user_home
    if isinstance(raw_payload, dict):
        payload = dialect.read(raw_payload)
        workspace = payload.workspace()
        run_variable = hook.env.get(RUN_ID_VARIABLE, "")
        if sandbox:
            runs = [run for run in runs if run.is_in(sandbox)]
            workspace = tree = sandbox.tree
            start = sandbox.cwd
        context = find_context(runs, run_variable, payload.conversation(), workspace)
        # The agent may start below the top of its tree, and all of the tree is its workspace.
        if sandbox:
            user_home = sandbox.user_home
        elif context and context.tree and workspace in ("", context.cwd, context.tree):
            tree = context.tree
            start = context.cwd
            user_home = context.user_home or user_home
        is_cli = payload.surface() == "cli" and not run_variable.startswith(WORKER_PREFIX)
        route = HookRoute(home, hook, payload, context, is_cli=is_cli)
    entry = dialect.entry(hook, raw_payload, user_home=user_home, tree=tree, start=start, route=route)
    call = JudgedCall(home, raw_payload, entry, context, "hook")
    call.route = route
    return call


def judge(call: JudgedCall, *, refresh: bool = True, env: Mapping[str, str] | None = None) -> Verdict:
    """Set the call's verdict, and return it. With `refresh`, changed policy files are read again first.

    `env` is the agent's environment, if that is known.
    """
    if call.entry.asks_for_files:
        from outrider.guard import sandbox_level

        sandbox_level.note_loosening(call.home, call.entry, env or {})
    with disk.seen_from(call.entry.sandbox):
        verdict = _find_verdict(call, refresh=refresh)
    if verdict.matches and call.withholding:
        _withhold(call.withholding, call.entry, verdict)
    call.verdict = verdict
    return verdict


def _withhold(withholding: Withholding, entry: Entry, verdict: Verdict) -> None:
    """Keep the text that the call writes to a secret file out of its verdict, which is stored."""
    for match in (verdict, *verdict.matches):
        match.subject = withholding.command(match.subject)
        if match.wrapped and withholding.command(entry.command) != entry.command:
            from outrider.guard.policy import contain

            match.wrapped = contain.IN_GENERAL


def _find_verdict(call: JudgedCall, *, refresh: bool) -> Verdict:
    entry = call.entry
    entry.permission_mode = entry.permission_mode or UNKNOWN_MODE
    if context := call.context:
        entry.stage = context.stage
        entry.permission_mode = UNASKED_MODE if context.mode == "agent" else context.mode
    policy = _policy_for(call)
    _adjust_effects_for_caller(call)
    by_policy = policy.decide(entry, refresh=refresh)
    if call.event_kind in _SOLE_GATES and any(rule.has_condition for rule in policy.rules):
        by_policy = _with_tool_gate_matches(policy, entry, by_policy)
    matches = [*_binding_matches(call, by_policy.matches), *_fixed_matches(call, by_policy)]
    return by_policy if matches == by_policy.matches else Verdict(matches, by_policy.problems)


def _policy_for(call: JudgedCall) -> Policy:
    folders = call.entry.roots
    if context := call.context:
        is_on_another_machine = call.source == "stream" and context.capabilities.works_on_vm
        folders = context.policies if is_on_another_machine else folders + context.policies
    return cached_policy(call.home.config, call.home.state, *folders)


def _adjust_effects_for_caller(call: JudgedCall) -> None:
    """Apply what depends on who calls: where a delegated run may write, and which edits are the agent's own."""
    entry = call.entry
    if not (entry.writes or entry.deletes or entry.losses):
        return
    from outrider.guard import own_edits

    if call.context:
        from outrider.guard import other_checkouts

        other_checkouts.keep_out(call.home, entry, call.context)
    if call.source == "stream":
        # The call has run, so the disk no longer shows what it discarded.
        for command in entry.losses:
            entry.add_effect("git-discard", command)
    elif call.session and call.source != "check":
        own_edits.excuse(call.home, call.session, entry)
        own_edits.note(call.home, call.session, entry, call.payload.arguments())


def _with_tool_gate_matches(policy: Policy, entry: Entry, verdict: Verdict) -> Verdict:
    """Add the rules whose condition asks for the tool gate, at which our hook does not see this call."""
    own_event = entry.event
    entry.event = dialects.event_for(hook_events.TOOL_GATE)
    at_tool_gate = policy.decide(entry, refresh=False)
    entry.event = own_event
    known = {(match.layer, match.rule) for match in verdict.matches}
    others = [match for match in at_tool_gate.matches if (match.layer, match.rule) not in known]
    return Verdict([*verdict.matches, *others], verdict.problems)


def _binding_matches(call: JudgedCall, matches: list[Match]) -> list[Match]:
    """Leave out the matches that do not bind an unguarded run, or the user's own command."""
    if _is_unguarded(call):
        matches = [match for match in matches if match.layer == "system" or match.rule in FIXED_RULES]
    if call.source == "check":
        from outrider.guard.allowed_in_user_commands import standing

        matches = standing(matches, is_set_up=call.payload.tool_name() == "set_up")
    return matches


def _is_unguarded(call: JudgedCall) -> bool:
    context = call.context
    if context is None or not context.unguarded or call.source == "stream":
        return False
    if call.source != "hook":
        return True
    # A variable alone must not switch the guard off, so for a hook the conversation has to be the run's.
    return bool(context.conversation) and context.conversation == call.entry.conversation


def _fixed_matches(call: JudgedCall, by_policy: Verdict) -> Iterator[Match]:
    """Yield the limits that come from /safely or from the run's options, and from no policy file."""
    entry = call.entry
    may_write = not read_only_lock.is_read_only(entry)
    if may_write and call.source == "hook" and read_only_lock.is_locked(call.home, entry, call.payload):
        reason = "This conversation is locked to read-only tools by /safely."
        yield Match("block", "safely", reason, "Ask the user to start a new conversation.", layer="built-in")
    context = call.context
    if context is None:
        return
    if context.run.startswith(REVIEW_PREFIX) and (by_policy.stops or may_write):
        reason = "A reviewer only reads, and is never held."
        yield Match("block", "reviewer-reads-only", reason, layer="system")
    if entry.tool == "MCP" and context.mcp_allow is not None and not _is_allowed_mcp_tool(call, context):
        reason = f"This run may call only these MCP tools: {', '.join(context.mcp_allow) or 'none'}."
        yield Match("block", "mcp-allow-list", reason, layer="built-in")
    # Under ACP the agent asks first, and its request is the gate.
    supervising_source = "acp" if context.capabilities.asks_permission else "hook"
    if may_write and context.mode == SUPERVISED and call.source == supervising_source:
        reason = "In supervised mode each call waits for a person."
        yield Match("hold", SUPERVISED, reason, decider="person", layer="built-in")


def _is_allowed_mcp_tool(call: JudgedCall, context: RunContext) -> bool:
    from fnmatch import fnmatchcase

    entry = call.entry
    # The tool gate names no server. The MCP gate that follows does, but a worker is not known to have that.
    has_mcp_gate = context.capabilities.has_mcp_hook
    is_server_checked_later = (
        call.event_kind == hook_events.TOOL_GATE and not entry.mcp_server and has_mcp_gate
    )
    for pattern in context.mcp_allow or ():
        server, _, tool = pattern.partition(":")
        server_fits = is_server_checked_later or fnmatchcase(entry.mcp_server, server)
        if server_fits and fnmatchcase(entry.mcp_tool, tool or "*"):
            return True
    return False


@lru_cache(maxsize=16)
def _secrets_among(*variables: tuple[str, str]) -> frozenset[str]:
    return frozenset(secrets_in(dict(variables)))
