"""Whose fault a failed check is: whether it failed before the change too, and whether it only lacks set-up."""

import os
import re
from pathlib import PurePosixPath

from msgspec import structs

from outrider.core import missing
from outrider.core.errors import OutriderError
from outrider.core.events import note
from outrider.core.missing import Missing, missing_in
from outrider.core.wording import one_line
from outrider.host.git import Git
from outrider.host.paths import Home
from outrider.host.snapshots import Snapshots
from outrider.host.stalls import GitEnded
from outrider.host.threads import in_thread
from outrider.sessions import checks, set_up
from outrider.sessions.live import LiveRun
from outrider.sessions.records import Before, Check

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
        async with set_up.of_snapshot(home, live, snapshots, start) as site:
            # A check may need what an earlier one builds.
            for number, earlier in enumerate(run.checks[: due[-1] + 1]):
                _, check = await checks.run_one(live, site, f"before-{os.urandom(4).hex()}", earlier.command)
                if not check.refused and (number in due or earlier.command not in found):
                    found[check.command] = Before(not check.passed, _missing(check, site.top))
    except GitEnded:
        raise
    except OutriderError as error:
        await live.announce(note(f"Whether the checks failed before the change is unknown. {error.cause}"))
    await live.update(before=found | run.before)


async def explain(live: LiveRun, top: str, earlier_work: str) -> None:
    """Add to each failed check, which ran in the checkout `top`, what its run before the change shows.

    `earlier_work` is what the session's earlier runs wrote. Like the message, it names what is the agent's job.
    """
    task = f"{(await live.own_words()).text}\n{earlier_work}"
    explained = []
    for check in live.run.checks:
        if check.failed:
            before = live.run.before.get(check.command, Before())
            check = await in_thread(_explained, check, before, task, top, live.session.repo)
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


def _missing(check: Check, top: str) -> list[Missing]:
    return missing_in(check.excerpt.replace(f"{top}/", ""))


def _explained(check: Check, before: Before, task: str, top: str, origin: str) -> Check:
    lacking = _missing(check, top)
    if before.failed is None:
        # With nothing to compare, only a program that no agent would write is surely not its fault.
        not_the_agents = [
            each for each in lacking if _is_installed_program(each) or each.kind == missing.START
        ]
    else:
        not_the_agents = [each for each in lacking if each in before.missing]
    causes = [each for each in not_the_agents if _is_for_set_up(each, task, origin)]
    needs_set_up = one_line(str(causes[0]), 200) if causes and not_the_agents == lacking else ""
    # Where only the earlier run lacked something of the user's, its failure says nothing about the change.
    unfair = any(each not in lacking and _is_for_set_up(each, task, origin) for each in before.missing)
    failed_before = None if before.failed and unfair else before.failed
    return structs.replace(check, needs_set_up=needs_set_up, failed_before=failed_before)


def _is_installed_program(lacked: Missing) -> bool:
    return lacked.kind == missing.PROGRAM and "/" not in lacked.name


def _is_for_set_up(lacked: Missing, task: str, origin: str) -> bool:
    """Whether a set-up would supply it. Otherwise it is a file that the agent could write."""
    name = lacked.name
    if lacked.kind in (missing.SERVICE, missing.VARIABLE, missing.START) or _is_installed_program(lacked):
        return True
    if _is_ignored(origin, name):
        return lacked.kind != missing.FILE or os.path.lexists(os.path.join(origin, name))
    if lacked.kind == missing.FILE:
        return os.path.basename(name).startswith(".env")
    if lacked.kind == missing.MODULE:
        return _is_to_install(name, task, origin)
    return not _is_named_in(task, PurePosixPath(name).name)


def _is_to_install(module: str, task: str, origin: str) -> bool:
    """Whether a missing module is a dependency, or the project itself, and not one that is yet to be written."""
    package, _, inside = module.partition(".")
    if not package or module.endswith((".js", ".mjs", ".cjs", ".ts")):
        return False  # A path to a file of the project's.
    paths = (Git(origin).ask("ls-files", "--", f"*{package}/*", f"*{package}.py") or "").splitlines()
    own = [path for path in paths if package in PurePosixPath(path.removesuffix(".py")).parts]
    is_own = bool(own)
    if is_own and not any(os.path.exists(os.path.join(origin, path)) for path in own):
        return False  # An earlier run deleted it.
    if inside:
        return not is_own or inside.endswith(("_version", "_pb2"))
    return is_own or _is_declared(origin, package) or not _is_named_in(task, package)


def _is_declared(origin: str, package: str) -> bool:
    files = ("*pyproject.toml", "*requirements*.txt", "*setup.py", "*setup.cfg", "*package.json")
    return Git(origin).ask("grep", "--quiet", "-iwF", "-e", package, "--", *files) is not None


def _is_named_in(task: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", task))


def _is_ignored(origin: str, name: str) -> bool:
    return os.path.isdir(origin) and Git(origin).ask("check-ignore", "--", name) is not None
