"""Runs a round's checks, and repeats them until each result is of the files as they are."""

import glob
import os
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress

from msgspec import structs

from outrider.core.errors import OutriderError
from outrider.core.events import ToolResult, note
from outrider.core.runtime import Stopped
from outrider.core.wording import one_line
from outrider.host.git.command import Git, readable
from outrider.host.git.threads import in_thread
from outrider.host.snapshots.compare import Change, ChangeKind
from outrider.host.snapshots.session_snapshots import Snapshots
from outrider.sessions.path_lists import path_list
from outrider.sessions.run.live import LiveRun
from outrider.sessions.run.user_commands import CHECK, Site, execute
from outrider.sessions.store.rows import Check, RunRow
from outrider.sessions.workspace import setup_commands

# Files can change under a check, and under its second run too if someone is still typing.
_MOST_RUNS = 3
_CODE_OR_SETTINGS = re.compile(
    r"\.(py|[cm]?[jt]sx?|go|rs|rb|php|java|c|cc|cpp|h|sh|toml|ini|cfg)$|(^|/)\.env"
)


async def run_one(live: LiveRun, site: Site, call_id: str, command: str) -> tuple[ToolResult, Check]:
    """Run one check. Return the event that tells of its end, which is not stored yet, and its result."""
    timeout_s = live.run.options.check_timeout_s or 0
    event, excerpt, blocked = await execute(live, site, CHECK, call_id, command, timeout_s, {})
    check = Check(
        command,
        exited_well=event.status == "ok",
        refused=event.status == "refused",
        excerpt=excerpt,
        blocked=blocked,
    )
    return event, check


async def run_here(live: LiveRun, site: Site, snapshots: Snapshots) -> None:
    """Run the checks in the session's folder, and again those under which a file changed."""
    run = live.run
    already_rewritten = len(run.rewritten)
    await _save_with_snapshot(live, snapshots, run.checks)
    while True:
        number = _next_due(run)
        if number is None:
            break
        event, check = await _run_and_watch(live, site, snapshots, number)
        checks = [*run.checks[:number], check, *run.checks[number + 1 :]]
        await _save_with_snapshot(live, snapshots, checks, event)
    if rewritten := run.rewritten[already_rewritten:]:
        await live.announce(note(f"The checks changed: {path_list(rewritten)}"))


async def run_on_branch(live: LiveRun, site: Site, snapshots: Snapshots) -> None:
    """Run each check on the files of a commit. One that rewrites them fails, since the commit lacks that."""
    start = await live.unless_stopped(in_thread(snapshots.take))
    commands = _commands(live.run)
    for number in range(len(live.run.checks), len(commands)):
        event, check = await run_one(live, site, _call_id(live.run, number, runs=1), commands[number])
        rewritten = await live.unless_stopped(in_thread(_restore, snapshots, start, site.top))
        if rewritten and check.passed:
            reason = f"It rewrote files, and the branch lacks that change: {path_list(rewritten)}"
            check = structs.replace(check, exited_well=False, excerpt=reason)
            await live.announce(note(f"The check `{one_line(check.command, 200)}` did not pass. {reason}"))
        async with live.changing(event) as run:
            run.checks = [*run.checks, check]


def latest_snapshot(run: RunRow) -> str | None:
    """Return the files of a run in the phase CHECKING, as they were last seen. Outside git there is none."""
    assert run.outcome
    return run.outcome.end_snapshot


def forget_bytecode(top: str, paths: Iterable[str]) -> None:
    """Delete these files' bytecode, which Python still uses if one changed within a second and kept its size."""
    for path in paths:
        folder, name = os.path.split(os.path.join(top, path))
        if not name.endswith(".py"):
            continue
        module = glob.escape(name.removesuffix(".py"))
        for cached in glob.glob(os.path.join(glob.escape(folder), "__pycache__", f"{module}.*.pyc")):
            with suppress(OSError):
                os.unlink(cached)


def _commands(run: RunRow) -> list[str]:
    return run.options.checks or []


def _call_id(run: RunRow, number: int, runs: int) -> str:
    first = f"check-{run.fix_round.number + 1}-{number + 1}"
    return first if runs == 1 else f"{first}-{runs}"


def _next_due(run: RunRow) -> int | None:
    """Return the number of a check that has not run in this round, or else of one whose result is outdated."""
    if len(run.checks) < len(_commands(run)):
        return len(run.checks)
    for number, check in enumerate(run.checks):
        if check.outdated and check.runs < _MOST_RUNS:
            return number
    return None


async def _run_and_watch(
    live: LiveRun, site: Site, snapshots: Snapshots, number: int
) -> tuple[ToolResult, Check]:
    """Run one check, and mark its result as outdated if a tracked file was written to meanwhile."""
    run = live.run
    is_repeat = number < len(run.checks)
    runs = run.checks[number].runs + 1 if is_repeat else 1
    if is_repeat and site.workspace:
        await setup_commands.refresh(live, site.workspace)
    began_ns = time.time_ns()
    try:
        event, check = await run_one(live, site, _call_id(run, number, runs), _commands(run)[number])
    except Stopped:
        # It may have changed the files that earlier checks passed on.
        with suppress(OutriderError):
            await _save_with_snapshot(live, snapshots, run.checks)
        raise
    written = []
    # A file may have been changed and changed back. Some checks do that each time, so only once is it doubted.
    if not is_repeat and check.passed and run.start_snapshot:
        written = await in_thread(_written_since, site.top, began_ns)
    return event, structs.replace(check, runs=runs, outdated=written)


async def _save_with_snapshot(
    live: LiveRun, snapshots: Snapshots, checks: list[Check], *events: ToolResult
) -> None:
    """Store the results so far together with the files as they are now, which may outdate those results."""
    start = live.run.start_snapshot
    last = latest_snapshot(live.run)
    if not (start and last):
        async with live.changing(*events) as run:
            run.checks = checks
        return

    now = await in_thread(snapshots.take, start)
    by_raw_path = await in_thread(snapshots.compare, last, now)
    changed = {readable(path): change for path, change in by_raw_path.items()}
    artifacts = _artifacts_among(changed, live.session.check_artifacts)
    rewritten = [path for path in changed if path not in artifacts]
    sources = [path for path in rewritten if changed[path].kind is not ChangeKind.IGNORED]
    code = await _changed_code(live.spec.location.repo, changed)
    if artifacts:
        async with live.changing_session() as session:
            session.check_artifacts = session.check_artifacts | artifacts
    async with live.changing(*events) as run:
        assert run.outcome
        run.outcome = structs.replace(run.outcome, end_snapshot=now)
        run.checks = [_outdated_by(check, sources, code) for check in checks]
        run.rewritten = list(dict.fromkeys([*run.rewritten, *rewritten]))


def _artifacts_among(changed: dict[str, Change], known: dict[str, str]) -> dict[str, str]:
    """Pick the files that appeared while the checks ran, and the known artifacts that nobody else has edited."""
    return {
        path: change.new.decode()
        for path, change in changed.items()
        if not change.old or known.get(path) == change.old.decode()
    }


async def _changed_code(top: str, changed: dict[str, Change]) -> list[str]:
    """Pick the code and the settings, less the output of a build, and forget the bytecode of all of it."""
    code = [path for path in changed if _CODE_OR_SETTINGS.search(path)]
    forget_bytecode(top, code)
    ignored = [path for path in code if changed[path].kind is ChangeKind.IGNORED]
    if not ignored:
        return code
    built = await in_thread(_apart_from_sources, top, ignored)
    return [path for path in code if path not in built]


def _outdated_by(check: Check, sources: list[str], code: list[str]) -> Check:
    """Mark a result as outdated by the changed files.

    A check may write a new or ignored file each time that it runs. So that counts only if it is code, and once.
    """
    if check.refused:
        return check
    if sources:
        return structs.replace(check, outdated=sources)
    if code and check.runs == 1:
        return structs.replace(check, outdated=code)
    return check


def _apart_from_sources(top: str, paths: list[str]) -> set[str]:
    """Pick the paths whose folder holds no tracked file, as is so for the output of a build."""
    source_folders = {os.path.dirname(readable(name)) for name in _tracked(top)}
    source_folders.add("")
    return {path for path in paths if os.path.dirname(path) not in source_folders}


def _tracked(top: str) -> list[bytes]:
    return Git(top).run("ls-files", "-z").split(b"\0")[:-1]


def _written_since(top: str, began_ns: int) -> list[str]:
    """Return the tracked files that were written to since then, whatever they hold now."""
    now_ns = time.time_ns()
    written = []
    for name in _tracked(top):
        with suppress(OSError):
            found = os.lstat(os.fsencode(top) + b"/" + name)
            if began_ns <= found.st_mtime_ns <= now_ns and not stat.S_ISDIR(found.st_mode):
                written.append(readable(name))
    return written


def _restore(snapshots: Snapshots, start: str, top: str) -> list[str]:
    """Put back the files that were changed or deleted since `start`, and return their paths."""
    changed = snapshots.compare(start, snapshots.take(start))
    paths = [path for path, change in changed.items() if change.old and change.kind is not ChangeKind.IGNORED]
    if paths:
        names = b"".join(path + b"\0" for path in paths)
        Git(top).attempt("checkout-index", "--force", "-z", "--stdin", stdin=names)
        forget_bytecode(top, map(os.fsdecode, paths))
    return [readable(path) for path in paths]
