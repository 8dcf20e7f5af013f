"""`apply` brings what a session's worktree or branch has gained into the user's tree; `unapply` takes it out."""

from copy import copy
from functools import partial
from typing import NamedTuple

from outrider.core.errors import RepositoryError, Unsupported
from outrider.core.next_steps import Command, Note, advice
from outrider.core.wording import command
from outrider.host.apply.change_plan import ChangePlan, MergedEntry
from outrider.host.git.command import readable, top_level
from outrider.host.git.fetch import RemoteReader
from outrider.host.git.origin import origin_address
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.process import caller
from outrider.host.snapshots.compare import Change
from outrider.sessions.changes import applied_files, cloud_branch, commit, net_change, transaction
from outrider.sessions.changes.applied_files import AppliedFile
from outrider.sessions.changes.transaction import ChangeRequest, Planned
from outrider.sessions.path_lists import path_list
from outrider.sessions.store.rows import Applied, ChangeOperation, Fetch, RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor


class ApplyOptions(NamedTuple):
    """What an apply is to do besides the merge."""

    cwd: str
    commit: str | None  # The message: None for no commit, and empty for the session's title.
    force: bool  # Commit though the checks did not pass.
    ignored: bool  # Bring the files that git ignores too.


class _Source(NamedTuple):
    """The agent's work, and where it is to go."""

    top: str  # The user's work tree.
    start: str  # A snapshot of where the agent's work began.
    now: str  # A snapshot of how it stands.
    notes: list[str]


async def apply(
    supervisor: Supervisor, session: SessionRow, request: ChangeRequest, options: ApplyOptions
) -> ChangeOperation:
    """Merge into the user's tree what the agent has changed since the last apply, and commit it if asked to."""
    operation = transaction.already_done(session, request)
    if operation is None:
        runs = supervisor.store.runs_of(session.number)
        source = await in_thread(_find_source, supervisor.home, session, runs, options.cwd)
        if options.commit is not None:
            snapshots = net_change.snapshots_of(supervisor.home, session)
            notes = await in_thread(
                commit.require_passed_checks, snapshots, session, runs, source.now, force=options.force
            )
            source.notes.extend(notes)
        decide = partial(_plan_apply, session, runs, request, options, source)
        session, operation = await transaction.carry_out(supervisor, session, source.top, request, decide)
    if options.commit is None:
        return operation
    return await commit.commit(supervisor, session, operation, options.commit or session.title)


async def unapply(supervisor: Supervisor, session: SessionRow, request: ChangeRequest) -> ChangeOperation:
    """Take the last apply back out of the user's tree."""
    if operation := transaction.already_done(session, request):
        return operation
    if not session.applies:
        if session.applied_snapshot:
            raise Unsupported(
                f"{session.title!r} was applied by a version that kept no copy of your files.",
                f"Reverse it with: {command('diff', session.title, '--all')} | git apply -R",
            )
        return ChangeOperation(request.id, "unapplied", session.repo, [], None)
    top = session.repo if session.location.cwd else session.applies[-1].repo
    decide = partial(_plan_unapply, session, supervisor.store.shown_run(session.number))
    done = await transaction.carry_out(supervisor, session, top, request, decide)
    return done.operation


def _find_source(home: Home, session: SessionRow, runs: list[RunRow], cwd: str) -> _Source:
    """Take a snapshot of the session's worktree, or fetch its branch. It blocks."""
    if session.worktree:
        start = session.worktree.start
        now = net_change.snapshot_now(net_change.snapshots_of(home, session), session, start)
        return _Source(session.worktree.origin, start, now, [])
    if branches := [run.branch for run in runs if run.branch]:
        return _fetch_source(home, session, runs, branches[-1], _checkout_for(session, cwd))
    if not session.options.worktree and any(run.options.writes_here for run in runs):
        raise Unsupported(
            f"{session.title!r} works in {session.location.repo} itself, so there is nothing to merge.",
            advice("To take its change back, or restore it, use ", Command("undo", session.title), "."),
        )
    raise Unsupported(
        f"{session.title!r} has no worktree, and pushed no branch.", "There is nothing to apply."
    )


def _fetch_source(home: Home, session: SessionRow, runs: list[RunRow], branch: str, top: str) -> _Source:
    snapshots = net_change.snapshots_of(home, session, top)
    try:
        fetched = cloud_branch.fetch(RemoteReader(top), snapshots, branch, runs[0])
    except RepositoryError as error:
        # The branch may have been deleted since an apply that was then taken back.
        last = session.last_fetch
        if last is None or last.run != runs[-1].id:
            raise
        note = f"This is the branch as it was last applied. {error.cause}"
        return _Source(top, last.fork, last.tip, [note])
    return _Source(top, fetched.fork, fetched.end, [])


def _checkout_for(session: SessionRow, cwd: str) -> str:
    """Return the session's checkout. One that was made from an address applies to the one that the caller is in."""
    if session.location.cwd:
        return session.location.repo
    top = top_level(cwd)
    address = origin_address(top) if top else None
    if top and address and address.url.lower() == session.location.repo.lower():
        return top
    raise RepositoryError(f"{cwd} is not a checkout of {session.location.repo}.", "Run this in one.")


def _plan_apply(
    session: SessionRow,
    runs: list[RunRow],
    request: ChangeRequest,
    options: ApplyOptions,
    source: _Source,
    plan: ChangePlan,
) -> Planned:
    applied_before = applied_files.applied_so_far(plan, session, source.start)
    whole = applied_files.offered(plan, applied_before, source.start, source.now)
    offered = applied_files.new_since(applied_before, whole)
    if request.everything:
        offered |= {path: change for path, change in whole.items() if change.old != change.new}
    not_ignored = applied_files.without_ignored(offered)
    wanted = offered if options.ignored else not_ignored
    if options.commit is not None:
        commit.require_no_own_edits(plan, session, not_ignored)

    after = copy(session)
    last_run = runs[-1] if runs else None
    if wanted:
        merged = _merge_all(plan, wanted, applied_before)
        applied = Applied(
            table=plan.save_versions(merged),
            repo=source.top,
            run=last_run.id if last_run else None,
            left_out=list(map(readable, plan.conflicts)),
            ignored=sorted(map(readable, wanted.keys() - not_ignored.keys())),
        )
        after.applies = [*session.applies, applied]
    if last_run and not session.worktree:
        after.last_fetch = Fetch(last_run.id, source.start, source.now)

    not_wanted = {path: change for path, change in offered.items() if path not in wanted}
    notes: list[Note] = [*source.notes, *_notes_on_unapplied(plan, session, source, not_wanted)]
    again = Command("apply", session.title, _switches(request, options), ticked=False)
    cure = transaction.conflict_cure(Command("diff", session.title, ("all",)), again)
    return Planned("applied", after, last_run, notes, cure)


def _merge_all(
    plan: ChangePlan, wanted: dict[bytes, Change], applied_before: dict[bytes, AppliedFile]
) -> dict[bytes, AppliedFile]:
    """Plan the merge of these changes, and return what it does with each file."""
    before = {path: plan.current(path) for path in wanted}
    # A new file is no more open than the umask of whoever applies it allows, whatever the agent's was.
    umask = caller.current().umask
    for path in wanted.keys() & plan.permissions.keys():
        if not before[path]:
            plan.permissions[path] &= ~umask
    plan.accept(
        {path: _merge(plan, path, change, applied_before.get(path)) for path, change in wanted.items()}
    )

    files = {}
    for path, change in wanted.items():
        after = plan.current(path)
        old_base = applied_before[path].base if path in applied_before else change.old
        brought = plan.merge_file(path, before[path], old_base, after)
        new_base = change.new if brought.conflict else brought.entry
        files[path] = AppliedFile(before[path], after, change.new, new_base)
    return files


def _merge(plan: ChangePlan, path: bytes, change: Change, earlier: AppliedFile | None) -> MergedEntry:
    """Merge one file, with what earlier applies really brought as the base. That spares the user's own lines.

    It could raise again a conflict that was settled before. Then only the agent's change since is merged.
    """
    mine = plan.current(path)
    if earlier and change.old == earlier.source and earlier.source != earlier.base:
        result = plan.merge_file(path, earlier.base, mine, change.new)
        if not result.conflict:
            return result
    return plan.merge_file(path, change.old, mine, change.new)


def _notes_on_unapplied(
    plan: ChangePlan, session: SessionRow, source: _Source, ignored: dict[bytes, Change]
) -> list[Note]:
    notes: list[Note] = []
    lacking = [readable(path) for path in sorted(ignored) if plan.current(path) != ignored[path].new]
    if lacking:
        fact = f"Git ignores these, so they were not applied: {path_list(lacking)}."
        again = Command("apply", session.title, ("ignored",), ticked=False)
        notes.append(advice(fact, " To bring them too: ", again))
    if too_large := plan.snapshots.past_limit(source.start, source.now):
        notes.append(f"These ignored files are too large to be applied: {path_list(too_large)}")
    if repositories := plan.snapshots.new_repositories(source.start, source.now):
        notes.append(f"New nested repositories are not applied: {path_list(repositories)}")
    return notes


def _switches(request: ChangeRequest, options: ApplyOptions) -> tuple[str, ...]:
    chosen = {"all": request.everything, "ignored": options.ignored}
    return tuple(name for name, is_chosen in chosen.items() if is_chosen)


def _plan_unapply(session: SessionRow, last_run: RunRow | None, plan: ChangePlan) -> Planned:
    """Plan to reverse the last apply. One that changed no file is passed over, on the way to one that did."""
    after = copy(session)
    after.applies = list(session.applies)
    notes = []
    reversal: dict[bytes, Change] = {}
    while after.applies and not reversal:
        last = after.applies.pop()
        for path, file in applied_files.applied_by(plan, [last]).items():
            if file.after != file.before:
                reversal[path] = Change(file.after, file.before)
        if reversal and last.commit:
            notes.append(f"Its commit {last.commit[:12]} stays. Your files now differ from it.")
    plan.merge(reversal, exact=True)
    again = Command("unapply", session.title, ticked=False)
    cure = transaction.conflict_cure(Command("diff", session.title, ("all",)), again)
    return Planned("unapplied", after, last_run, notes, cure)
