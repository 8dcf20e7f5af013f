"""Runs one command of the user's in a sandbox of its own, on this process's streams."""

import os
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec import Struct

from outrider.core.secret_variables import CURSOR_KEYS
from outrider.host import files
from outrider.host.git.command import top_level
from outrider.host.paths import Home, private_folder
from outrider.host.process import agent_environment
from outrider.host.sandbox import allowances, build, explain, git, levels, new_settings
from outrider.host.sandbox.policy import OFF, Policy
from outrider.host.sandbox.start import Sandboxed
from outrider.host.sandbox.terminal import Relay
from outrider.host.workspace.folder_copy import delete_folder

_PASSED_SIGNALS = (
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
# As a shell has them.
_NOT_EXECUTABLE = 126
_NOT_FOUND = 127
_KILLED = 128

# Puts a held host to the user. It takes the hold's id and the host, and runs as `Relay.interject` says.
AskAboutHost = Callable[[Relay, str, str], None]


class Outcome(Struct):
    level: str
    exit_code: int = 0
    notes: list[str] = []


def run(
    home: Home,
    argv: Sequence[str],
    cwd: str,
    asked: str | None,
    *,
    stdout: int,
    tell: Callable[[str], None],
    ask: AskAboutHost,
) -> Outcome:
    """The workspace is the checkout that holds `cwd`, or else that folder. `tell` takes what cannot wait."""
    workspace = top_level(cwd) or cwd
    outcome = Outcome(levels.for_command(home, workspace, os.environ, asked))
    if outcome.level == OFF:
        _run_to_its_end(None, argv, os.environ, cwd, stdout, ask, outcome)
        return outcome
    without_keys = {name: value for name, value in os.environ.items() if name not in CURSOR_KEYS}
    env, withheld = agent_environment.environment_for_agent(home, without_keys)
    if levels.is_inside_already(outcome.level):
        _run_to_its_end(None, argv, env, cwd, stdout, ask, outcome)
        return outcome
    if note := allowances.untrusted_note(home, workspace):
        tell(note)
    with _own_folder(home, outcome.notes) as folder:
        policy = build.policy_for(
            home, outcome.level, workspace, env, folder=folder, cwd=cwd, programs=argv[:1]
        )
        git.prepare(policy, workspace, git.folder_in(folder))
        new_settings.watch(folder, workspace, cwd)
        output = _run_to_its_end(policy, argv, env, cwd, stdout, ask, outcome)
        if outcome.exit_code != 0:
            if blocked := explain.likely_cause(policy, output, os.environ):
                outcome.notes.append(blocked.note(home.settings))
            if missed := [name for name in withheld if name in output]:
                outcome.notes.append(agent_environment.withheld_note(home, missed))
    return outcome


def _run_to_its_end(
    policy: Policy | None,
    argv: Sequence[str],
    env: Mapping[str, str],
    cwd: str,
    stdout: int,
    ask: AskAboutHost,
    outcome: Outcome,
) -> str:
    """Set the outcome's exit code, and return the end of the command's output."""
    with Relay(stdout) as relay:
        try:
            sandboxed = Sandboxed(
                policy,
                argv,
                env,
                cwd=cwd,
                terminal=relay.terminal,
                on_hold=lambda hold_id, host: relay.interject(lambda: ask(relay, hold_id, host)),
                tied=True,
                stdin=relay.streams[0],
                stdout=relay.streams[1],
                stderr=relay.streams[2],
            )
        except (FileNotFoundError, PermissionError) as error:
            outcome.exit_code = _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
            outcome.notes.append(
                f"Cannot start {argv[0]}: {error.strerror}. For shell code, use sh -c 'CODE'."
            )
            return ""
        with sandboxed:
            _pass_signals_to(sandboxed.process.pid)
            relay.copy_until_exit(sandboxed.process.pid)
    code = sandboxed.process.returncode
    outcome.exit_code = code if code >= 0 else _KILLED - code
    return relay.last_output.decode(errors="replace")


def _pass_signals_to(pid: int) -> None:
    def pass_on(number: int, _frame: object) -> None:
        from outrider.host.process.terminate import signal_tree

        signal_tree(pid, number)

    for number in _PASSED_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, pass_on)


@contextmanager
def _own_folder(home: Home, notes: list[str]) -> Iterator[str]:
    """A folder for the private home and git. Afterwards, also finish for the commands that were killed."""
    parent = private_folder(os.path.join(home.state, "sandbox", "commands"))
    folder = os.path.join(parent, os.urandom(6).hex())
    lock = files.lock(f"{folder}.lock", wait=True)
    assert lock is not None
    try:
        yield private_folder(folder)
    finally:
        os.close(lock)
        for name in os.listdir(parent):
            if not name.endswith(".lock"):
                notes += _finish_if_ended(home, os.path.join(parent, name))


def _finish_if_ended(home: Home, folder: str) -> list[str]:
    lock = files.lock(f"{folder}.lock")
    if lock is None:
        return []
    try:
        notes = git.finish(home, git.folder_in(folder)) + new_settings.notes(folder)
        delete_folder(folder)
        files.remove(f"{folder}.lock")
        return notes
    finally:
        os.close(lock)
