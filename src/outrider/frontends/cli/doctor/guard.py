"""What `doctor` says of the guard."""

import os
import time
from collections import Counter
from collections.abc import Iterator

from outrider.core.errors import SettingsError
from outrider.core.wording import count, duration
from outrider.guard import read_only_lock
from outrider.guard.cursor import permission_mode
from outrider.guard.cursor.hooks_file import REGISTERED, HooksFile
from outrider.guard.launcher import trouble_starting
from outrider.guard.policy import Policy, repository_top
from outrider.guard.record import health
from outrider.host.cursor.hook_command import PROJECT, USER, interpreter_of, scope_of
from outrider.host.diagnostics import FAULT, OK, WARNING, Finding, failed
from outrider.host.paths import Home
from outrider.host.settings import user_settings

_UNCOVERED = (
    "Agents on Cursor's VMs and other ACP agents (observed only), what scripts and MCP servers do inside,"
    " text typed into a running shell, and attached images. The guard is not a sandbox."
)


def hooks(home: Home) -> Iterator[Finding]:
    own = os.path.expanduser("~")
    places = {own: USER} | {top: PROJECT for top in [repository_top(os.getcwd())] if top != own}
    findings = [
        found for folder, scope in places.items() if (found := _registered(HooksFile(home, folder), scope))
    ]
    absent = (
        "Not installed: delegated runs are guarded, but not the editor, nor a cursor-agent that you start."
    )
    yield from findings or [Finding("guard", WARNING, absent, "Run `outrider guard install`.")]
    if findings:
        yield _last_call(home)


def _registered(file: HooksFile, scope: str) -> Finding | None:
    again = f"Run `outrider guard install{' --project' * (scope == PROJECT)}` again."
    entries = []
    try:
        entries = [(event, entry) for event, entry in file.own() if scope_of(entry) == scope]
        file.load()
        if entries and scope == PROJECT:
            file.require_unlinked()
    except SettingsError as error:
        return failed("guard", error, FAULT if entries else WARNING)
    if not entries:
        return None
    pythons = {interpreter_of(file.home, event, entry) for event, entry in entries}
    if "" in pythons:
        return Finding(
            "guard", FAULT, f"{file.path} starts the hook of another home, or an edited one.", again
        )
    if trouble := next(filter(None, (trouble_starting(file.home, python) for python in pythons)), ""):
        detail = f"The commands in {file.path} do not start, so Cursor blocks every call: {trouble}"
        return Finding("guard", FAULT, detail, again)
    events = {event for event, _ in entries}
    if not events.issuperset(REGISTERED) or not file.guards(scope):
        return Finding("guard", FAULT, f"Some entries in {file.path} are missing or weakened.", again)
    detail = f"On {len(events)} events in {file.path}, and the commands resolve."
    if len(events) > len(REGISTERED):
        detail += f" An older version wrote them, and they start twice as many processes. {again}"
    return Finding("guard", OK, detail)


def _last_call(home: Home) -> Finding:
    last = health.last_hook_call(home)
    if last is None:
        return Finding(
            "last call", WARNING, "No call from Cursor has arrived yet.", "Restart Cursor, and send a prompt."
        )
    ago = duration(max(time.time() - last.ts_ms / 1000, 0))
    return Finding(
        "last call", OK, f"{ago} ago, from Cursor {' '.join(filter(None, (last.surface, last.version)))}."
    )


def posture(home: Home) -> Iterator[Finding]:
    own = os.path.expanduser("~")
    app, cli = permission_mode.of_app(own, os.environ), permission_mode.of_cli(own, os.environ)
    asks = (
        "Cursor asks about a held command"
        if app == permission_mode.ALLOWLIST
        else "holds wait for `outrider guard approve`"
    )
    yield Finding(
        "run mode",
        OK,
        f"App: {permission_mode.NAMES[app]}, so {asks}. CLI: {permission_mode.NAMES[cli]}, unless flags say otherwise.",
    )
    policy = Policy(home, repository_top(os.getcwd()))
    layers = ", ".join(
        f"{number} {layer}" for layer, number in Counter(rule.layer for rule in policy.rules).items()
    )
    lifted = sorted({name for rule in policy.rules for name in rule.lifts})
    yield Finding(
        "rules", OK, f"In force: {layers}." + f" Lifted in part or whole: {', '.join(lifted)}." * bool(lifted)
    )
    for problem in policy.problems:
        yield Finding("rules", FAULT, problem, "Mend it; `outrider guard test` checks it.")
    granted = health.count_exceptions_in_force(home)
    locked = len(read_only_lock.locks(home))
    detail = f"{count(granted, 'exception')} in force; {count(locked, 'conversation')} locked by /safely."
    yield Finding("exceptions", OK, detail)
    try:
        if user_settings(home).unguarded:
            yield Finding(
                "guard", WARNING, "Delegated runs are only observed.", "Remove `unguarded` from config.toml."
            )
    except SettingsError:
        pass  # The check of the settings says so.
    yield Finding("not covered", OK, _UNCOVERED)
