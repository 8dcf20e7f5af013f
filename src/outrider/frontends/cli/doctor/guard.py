"""The doctor's checks of the guard: its hooks, and what it enforces. The console shows them too."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from outrider.core.errors import SettingsError
from outrider.core.wording import count, duration
from outrider.guard import read_only_lock
from outrider.guard.cursor import permission_mode
from outrider.guard.cursor.hooks_file import REGISTERED, HooksFile
from outrider.guard.launcher import trouble_starting
from outrider.guard.policy import Policy, repository_top
from outrider.guard.record import health
from outrider.host.cursor.hook_command import PROJECT, USER, interpreter_of, scope_of
from outrider.host.diagnostics import FAULT, OK, WARNING, Diagnosis, failed
from outrider.host.paths import Home
from outrider.host.settings import user_settings

_NOT_INSTALLED = (
    "Not installed: delegated runs are guarded, but not the editor, nor a cursor-agent that you start."
)
_UNCOVERED = (
    "Agents on Cursor's VMs and other ACP agents (observed only), what scripts and MCP servers do inside,"
    " text typed into a running shell, and attached images. The guard is not a sandbox."
)


def hooks(home: Home) -> Iterator[Diagnosis]:
    """Check the user's hooks file and this repository's, and whether Cursor has called the hook."""
    scopes = {os.path.expanduser("~"): USER}
    scopes.setdefault(repository_top(os.getcwd()), PROJECT)
    findings = []
    for folder, scope in scopes.items():
        if finding := _check_hooks_file(HooksFile(home, folder), scope):
            findings.append(finding)
    if findings:
        yield from findings
        yield _last_call(home)
    else:
        yield Diagnosis("guard", WARNING, _NOT_INSTALLED, "Run `outrider guard install`.")


def _check_hooks_file(file: HooksFile, scope: str) -> Diagnosis | None:
    """Check our entries in one hooks file. Return None if it has none."""
    flag = " --project" if scope == PROJECT else ""
    reinstall = f"Run `outrider guard install{flag}` again."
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
        return Diagnosis(
            "guard", FAULT, f"{file.path} starts the hook of another home, or an edited one.", reinstall
        )
    for python in pythons:
        if trouble := trouble_starting(file.home, python):
            detail = f"The commands in {file.path} do not start, so Cursor blocks every call: {trouble}"
            return Diagnosis("guard", FAULT, detail, reinstall)
    events = {event for event, _ in entries}
    if not events.issuperset(REGISTERED) or not file.guards(scope):
        return Diagnosis("guard", FAULT, f"Some entries in {file.path} are missing or weakened.", reinstall)
    detail = f"On {len(events)} events in {file.path}, and the commands resolve."
    if len(events) > len(REGISTERED):
        detail += f" An older version wrote them, and they start twice as many processes. {reinstall}"
    return Diagnosis("guard", OK, detail)


def _last_call(home: Home) -> Diagnosis:
    last = health.last_hook_call(home)
    if last is None:
        return Diagnosis(
            "last call", WARNING, "No call from Cursor has arrived yet.", "Restart Cursor, and send a prompt."
        )
    ago = duration(max(time.time() - last.ts_ms / 1000, 0))
    caller = f"{last.surface} {last.version}" if last.surface else last.version
    return Diagnosis("last call", OK, f"{ago} ago, from Cursor {caller}.")


def posture(home: Home) -> Iterator[Diagnosis]:
    """Describe what the guard enforces here, and what it does not."""
    yield _run_mode()
    yield from _rules(home)
    yield _exceptions(home)
    with suppress(SettingsError):  # The check of the settings reports that.
        if user_settings(home).unguarded:
            cure = "Remove `unguarded` from config.toml."
            yield Diagnosis("guard", WARNING, "Delegated runs are only observed.", cure)
    yield Diagnosis("not covered", OK, _UNCOVERED)


def _run_mode() -> Diagnosis:
    user_home = os.path.expanduser("~")
    app = permission_mode.of_app(user_home, os.environ)
    cli = permission_mode.of_cli(user_home, os.environ)
    if app == permission_mode.ALLOWLIST:
        effect = "Cursor asks about a held command"
    else:
        effect = "holds wait for `outrider guard approve`"
    names = permission_mode.NAMES
    detail = f"App: {names[app]}, so {effect}. CLI: {names[cli]}, unless flags say otherwise."
    return Diagnosis("run mode", OK, detail)


def _rules(home: Home) -> Iterator[Diagnosis]:
    policy = Policy(home, repository_top(os.getcwd()))
    rules_by_layer = Counter(rule.layer for rule in policy.rules)
    layers = ", ".join(f"{number} {layer}" for layer, number in rules_by_layer.items())
    detail = f"In force: {layers}."
    if lifted := {name for rule in policy.rules for name in rule.lifts}:
        detail += f" Lifted in part or whole: {', '.join(sorted(lifted))}."
    yield Diagnosis("rules", OK, detail)
    for problem in policy.problems:
        yield Diagnosis("rules", FAULT, problem, "Mend it; `outrider guard test` checks it.")


def _exceptions(home: Home) -> Diagnosis:
    granted = health.count_exceptions_in_force(home)
    locked = len(read_only_lock.locks(home))
    detail = f"{count(granted, 'exception')} in force; {count(locked, 'conversation')} locked by /safely."
    return Diagnosis("exceptions", OK, detail)
