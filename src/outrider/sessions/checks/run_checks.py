"""Running a round's checks until each result is of the files as they are."""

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
from outrider.host.git import Git, readable
from outrider.host.git.threads import in_thread
from outrider.host.snapshots import Snapshots
from outrider.host.snapshots.compare import Kind
from outrider.sessions.run.live import LiveRun
from outrider.sessions.run.user_commands import CHECK, Site, execute
from outrider.sessions.store.rows import Check
from outrider.sessions.workspace import setup_commands

# Files can change under a check, and under its second run too if someone is still typing.
_MOST_RUNS = 3
_CODE_OR_SETTINGS = re.compile(
    r"\.(py|[cm]?[jt]sx?|go|rs|rb|php|java|c|cc|cpp|h|sh|toml|ini|cfg)$|(^|/)\.env"
)


async def run_one(live: LiveRun, site: Site, call_id: str, command: str) -> tuple[ToolResult, Check]:
    timeout_s = live.run.options.check_timeout_s or 0
    result, excerpt = await execute(live, site, CHECK, call_id, command, timeout_s, {})
    return result, Check(command, result.status == "ok", result.status == "refused", excerpt)


async def run_here(live: LiveRun, site: Site, snapshots: Snapshots) -> None:
    """Run the checks in the session's folder, and again those under which a file changed."""
    run = live.run
    rewritten_before = len(run.rewritten)
    await _look(live, snapshots)
    while (number := _due(live)) is not None:
        runs = run.checks[number].runs + 1 if number < len(run.checks) else 1
        if runs > 1 and site.workspace:
            await setup_commands.refresh(live, site.workspace)
        began_ns = time.time_ns()
        try:
            result, check = await run_one(live, site, _call_id(live, number, runs), _commands(live)[number])
        except Stopped:
            # It may have changed the files that earlier checks passed on.
            with suppress(OutriderError):
                await _look(live, snapshots)
            raise
        # A file may have been changed and changed back. Some checks do that each time, so only once is it doubted.
        doubted = runs == 1 and check.passed and run.start_snapshot
        written = await in_thread(_written_since, site.top, began_ns) if doubted else []
        check = structs.replace(check, runs=runs, outdated=written)
        checks = [*run.checks[:number], check, *run.checks[number + 1 :]]
        await _look(live, snapshots, checks, result)
    if rewritten := run.rewritten[rewritten_before:]:
        await live.announce(note(f"The checks changed: {_named(rewritten)}"))


async def run_on_branch(live: LiveRun, site: Site, snapshots: Snapshots) -> None:
    """Run each check on the files of a commit. One that rewrites them fails, since the commit lacks that."""
    start = await live.unless_stopped(in_thread(snapshots.take))
    for number in range(len(live.run.checks), len(_commands(live))):
        result, check = await run_one(live, site, _call_id(live, number, 1), _commands(live)[number])
        rewritten = await live.unless_stopped(in_thread(_restore, snapshots, start, site.top))
        if rewritten and check.passed:
            complaint = f"It rewrote files, and the branch lacks that change: {_named(rewritten)}"
            check = structs.replace(check, exited_well=False, excerpt=complaint)
            await live.announce(note(f"The check `{one_line(check.command, 200)}` did not pass. {complaint}"))
        await live.update(result, checks=[*live.run.checks, check])


def forget_bytecode(top: str, paths: Iterable[str]) -> None:
    """Python would go on using the bytecode of a file that changed within one second and kept its size."""
    for path in paths:
        folder, name = os.path.split(os.path.join(top, path))
        if name.endswith(".py"):
            pattern = os.path.join(glob.escape(folder), "__pycache__", f"{glob.escape(name[:-3])}.*.pyc")
            for cached in glob.glob(pattern):
                with suppress(OSError):
                    os.unlink(cached)


def _commands(live: LiveRun) -> list[str]:
    return live.run.options.checks or []


def _call_id(live: LiveRun, number: int, runs: int) -> str:
    first = f"check-{live.run.round + 1}-{number + 1}"
    return first if runs == 1 else f"{first}-{runs}"


def _due(live: LiveRun) -> int | None:
    """The next check to run: one that has not run in this round, or else one whose result is outdated."""
    checks = live.run.checks
    if len(checks) < len(_commands(live)):
        return len(checks)
    again = (number for number, check in enumerate(checks) if check.outdated and check.runs < _MOST_RUNS)
    return next(again, None)


async def _look(
    live: LiveRun, snapshots: Snapshots, checks: list[Check] | None = None, *ended: ToolResult
) -> None:
    """Store the results so far together with the files as they are now, which may outdate those results.

    A file that appeared meanwhile is litter: nobody's change, unless someone then edits it.
    """
    run = live.run
    assert run.outcome
    checks = run.checks if checks is None else checks
    if not (run.start_snapshot and (last := run.outcome.closing)):
        await live.update(*ended, checks=checks)
        return
    now = await in_thread(snapshots.take, run.start_snapshot)
    changed = {
        readable(raw): change for raw, change in (await in_thread(snapshots.compare, last, now)).items()
    }
    litter, rewritten = dict(live.session.check_artifacts), []
    for path, change in changed.items():
        if not change.old or litter.get(path) == change.old.decode():
            litter[path] = change.new.decode()
        else:
            rewritten.append(path)
    sources = [path for path in rewritten if changed[path].kind is not Kind.IGNORED]
    code = list(filter(_CODE_OR_SETTINGS.search, changed))
    forget_bytecode(live.spec.place.repo, code)
    ignored = [path for path in code if changed[path].kind is Kind.IGNORED]
    if ignored:
        built = await in_thread(_apart_from_sources, live.spec.place.repo, ignored)
        code = [path for path in code if path not in built]
    checks = [_outdated_by(check, sources, code) for check in checks]
    if litter != live.session.check_artifacts:
        await live.update_session(check_artifacts=litter)
    await live.update(
        *ended,
        checks=checks,
        rewritten=list(dict.fromkeys([*run.rewritten, *rewritten])),
        outcome=structs.replace(run.outcome, closing=now),
    )


def _outdated_by(check: Check, sources: list[str], code: list[str]) -> Check:
    """A check may write a new or ignored file each time that it runs. So that counts only if it is code, and once."""
    files = sources or (code if check.runs == 1 else [])
    return structs.replace(check, outdated=files) if files and not check.refused else check


def _apart_from_sources(top: str, paths: list[str]) -> set[str]:
    """Those of the `paths` whose folder holds no tracked file, as is so for the output of a build."""
    folders = {"", *(os.path.dirname(readable(name)) for name in _tracked(top))}
    return {path for path in paths if os.path.dirname(path) not in folders}


def _tracked(top: str) -> list[bytes]:
    return Git(top).run("ls-files", "-z").split(b"\0")[:-1]


def _written_since(top: str, began_ns: int) -> list[str]:
    """The tracked files that were written to since then, whatever they hold now."""
    written, now_ns = [], time.time_ns()
    for name in _tracked(top):
        with suppress(OSError):
            found = os.lstat(os.fsencode(top) + b"/" + name)
            if began_ns <= found.st_mtime_ns <= now_ns and not stat.S_ISDIR(found.st_mode):
                written.append(readable(name))
    return written


def _restore(snapshots: Snapshots, start: str, top: str) -> list[str]:
    """Put back the files that were changed or deleted since `start`, and return their paths."""
    changed = snapshots.compare(start, snapshots.take(start))
    paths = [
        os.fsdecode(path)
        for path, change in changed.items()
        if change.old and change.kind is not Kind.IGNORED
    ]
    if paths:
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        Git(top).attempt("checkout-index", "--force", "-z", "--stdin", stdin=names)
        forget_bytecode(top, paths)
    return [readable(os.fsencode(path)) for path in paths]


def _named(paths: list[str]) -> str:
    return one_line(", ".join(paths), 500)
