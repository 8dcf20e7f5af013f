"""What follows a failed check: trying it on the files from before the change, and telling the agent."""

import os
import re

from outrider.core.errors import OutriderError
from outrider.core.events import note
from outrider.core.missing_dependencies import Missing, errors_in, missing_in
from outrider.host.git.stalled_commands import GitEnded
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.snapshots.session_snapshots import Snapshots
from outrider.sessions.checks import failure_cause, run_checks
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.rows import Baseline, Check
from outrider.sessions.workspace import setup_commands

_FAILED_BEFORE = "It failed before your change too."
_PASSED_BEFORE = "It passed before your change."
_SHORTEST_FENCE = 3


async def find_baselines(home: Home, live: LiveRun, snapshots: Snapshots, start: str) -> None:
    """Run the failed checks on the snapshot `start`, in a workspace of their own. Once in a run is enough."""
    checks = live.run.checks
    due = [
        number
        for number, check in enumerate(checks)
        if check.failed and check.command not in live.run.baselines
    ]
    if not due:
        return
    found = {checks[number].command: Baseline() for number in due}
    try:
        async with setup_commands.of_snapshot(home, live, snapshots, start) as site:
            # A check may need what an earlier one builds, so those run too.
            for number in range(due[-1] + 1):
                command = checks[number].command
                _, check = await run_checks.run_one(live, site, f"before-{os.urandom(4).hex()}", command)
                if not check.refused and (number in due or command not in found):
                    found[command] = _baseline(check, site.top)
    except GitEnded:
        raise
    except OutriderError as error:
        await live.announce(note(f"Whether the checks failed before the change is unknown. {error.cause}"))
    await _add_baselines(live, found)


async def keep_as_baselines(live: LiveRun, top: str) -> None:
    """Spare the failed checks a second try, since they ran in `top` when the run had changed nothing."""
    found = {check.command: _baseline(check, top) for check in live.run.checks if check.failed}
    if found:
        await _add_baselines(live, found)


async def explain(live: LiveRun, top: str, earlier_work: str) -> None:
    """Add to each failed check, which ran in the checkout `top`, what its baseline shows.

    `earlier_work` is what the session's earlier runs wrote. Like the message, it names what is the agent's job.
    """
    message = await live.user_message()
    task = f"{message.text}\n{earlier_work}"
    explained = []
    for check in live.run.checks:
        if check.failed:
            baseline = live.run.baselines.get(check.command, Baseline())
            missing = _missing(check, top)
            check = await in_thread(
                failure_cause.explained, check, missing, baseline, task, live.session.repo
            )
        explained.append(check)
    async with live.changing() as run:
        run.checks = explained


def fix_prompt(failed: list[Check]) -> str:
    """Write the message that starts a fix round."""
    parts = ["I ran the project's checks on your change, and they failed."]
    for check in failed:
        fence = _fence_for(check.excerpt)
        parts.append(f"$ {check.command}\n{fence}\n{check.excerpt.rstrip()}\n{fence}")
        if check.failed_before is not None:
            parts.append(_FAILED_BEFORE if check.failed_before else _PASSED_BEFORE)
    parts.append("Fix the cause. Do not delete, skip or weaken a test or a check to make it pass.")
    return "\n\n".join(parts)


def _fence_for(text: str) -> str:
    """Return a Markdown fence that is longer than any row of backticks in the text."""
    longest = max(map(len, re.findall("`+", text + "`")))
    return "`" * max(_SHORTEST_FENCE, longest + 1)


async def _add_baselines(live: LiveRun, found: dict[str, Baseline]) -> None:
    async with live.changing() as run:
        run.baselines = found | run.baselines


def _baseline(check: Check, top: str) -> Baseline:
    return Baseline(not check.passed, _missing(check, top), errors_in(check.excerpt))


def _missing(check: Check, top: str) -> list[Missing]:
    return missing_in(check.excerpt.replace(f"{top}/", ""))
