"""What follows a failed check: trying it on the files from before the change, and telling the agent."""

import os
import re

from outrider.core.errors import OutriderError
from outrider.core.events import note
from outrider.core.missing_dependencies import Missing, errors_in, missing_in
from outrider.host.git.stalled_commands import GitEnded
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.snapshots import Snapshots
from outrider.sessions.checks import failure_cause, run_checks
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.rows import Before, Check
from outrider.sessions.workspace import setup_commands

_FAILED_BEFORE = "It failed before your change too."
_PASSED_BEFORE = "It passed before your change."


async def try_before(home: Home, live: LiveRun, snapshots: Snapshots, start: str) -> None:
    """Run the failed checks on the snapshot `start`, in a workspace of their own. Once a run is enough."""
    run = live.run
    failed = [number for number, check in enumerate(run.checks) if check.failed]
    due = [number for number in failed if run.checks[number].command not in run.before]
    if not due:
        return
    found = dict.fromkeys((run.checks[number].command for number in due), Before())
    try:
        async with setup_commands.of_snapshot(home, live, snapshots, start) as site:
            # A check may need what an earlier one builds.
            for number, earlier in enumerate(run.checks[: due[-1] + 1]):
                _, check = await run_checks.run_one(
                    live, site, f"before-{os.urandom(4).hex()}", earlier.command
                )
                if not check.refused and (number in due or earlier.command not in found):
                    found[check.command] = _as_before(check, site.top)
    except GitEnded:
        raise
    except OutriderError as error:
        await live.announce(note(f"Whether the checks failed before the change is unknown. {error.cause}"))
    await live.update(before=found | run.before)


async def keep_as_before(live: LiveRun, top: str) -> None:
    """For checks that ran in `top` when the run had changed nothing: they need no second try."""
    found = {check.command: _as_before(check, top) for check in live.run.checks if check.failed}
    if found:
        await live.update(before=found | live.run.before)


async def explain(live: LiveRun, top: str, earlier_work: str) -> None:
    """Add to each failed check, which ran in the checkout `top`, what its run before the change shows.

    `earlier_work` is what the session's earlier runs wrote. Like the message, it names what is the agent's job.
    """
    task = f"{(await live.user_message()).text}\n{earlier_work}"
    explained = []
    for check in live.run.checks:
        if check.failed:
            before = live.run.before.get(check.command, Before())
            check = await in_thread(
                failure_cause.explained, check, _missing(check, top), before, task, live.session.repo
            )
        explained.append(check)
    await live.update(checks=explained)


def complaint(failed: list[Check]) -> str:
    """The message that starts a fix round."""
    parts = ["I ran the project's checks on your change, and they failed."]
    for check in failed:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+", check.excerpt + "`")))
        parts.append(f"$ {check.command}\n{fence}\n{check.excerpt.rstrip()}\n{fence}")
        if check.failed_before is not None:
            parts.append(_FAILED_BEFORE if check.failed_before else _PASSED_BEFORE)
    parts.append("Fix the cause. Do not delete, skip or weaken a test or a check to make it pass.")
    return "\n\n".join(parts)


def _as_before(check: Check, top: str) -> Before:
    return Before(not check.passed, _missing(check, top), errors_in(check.excerpt))


def _missing(check: Check, top: str) -> list[Missing]:
    return missing_in(check.excerpt.replace(f"{top}/", ""))
