"""Bringing what a session's worktree or branch has gained into the user's tree, and taking that out again."""

from functools import partial
from typing import NamedTuple

from msgspec import structs

from outrider.core.errors import RepositoryError, Unsupported
from outrider.core.next_steps import Command, Note, advice
from outrider.core.wording import command, one_line
from outrider.host.apply.change_plan import Plan, Result
from outrider.host.git import readable, top_level
from outrider.host.git.fetch import Remote
from outrider.host.git.origin import origin_address
from outrider.host.git.threads import in_thread
from outrider.host.process import caller
from outrider.host.snapshots.compare import Change
from outrider.sessions.changes import applied_files, cloud_branch, commit, net_change, transaction
from outrider.sessions.changes.applied_files import Taken
from outrider.sessions.changes.transaction import ChangeRequest, Planned
from outrider.sessions.store.rows import Applied, ChangeOperation, Fetch, RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor


class Request(NamedTuple):
    """What an apply wants besides the merge."""

    cwd: str
    commit: str | None  # The message: None for no commit, and empty for the session's title.
    force: bool  # Commit though the checks did not pass.
    ignored: bool  # Bring the files that git ignores too.


class _Source(NamedTuple):
    """The user's work tree, and snapshots of where the agent's work began and of how it stands."""

    top: str
    start: str
    now: str
    notes: list[str]


async def apply(
    supervisor: Supervisor, session: SessionRow, terms: ChangeRequest, request: Request
) -> ChangeOperation:
    move = transaction.repeated(session, terms)
    if move is None:
        runs = supervisor.store.runs_of(session.number)
        source = await in_thread(_source, supervisor, session, runs, request)
        if request.commit is not None:
            snapshots = net_change.snapshots_of(supervisor.home, session)
            vouching = in_thread(commit.vouch, snapshots, session, runs, source.now, force=request.force)
            source.notes.extend(await vouching)
        decide = partial(_plan_apply, session, runs, terms, request, source)
        session, move = await transaction.carry_out(supervisor, session, source.top, terms, decide)
    if request.commit is None:
        return move
    return await commit.commit(supervisor, session, move, request.commit or session.title)


async def unapply(supervisor: Supervisor, session: SessionRow, terms: ChangeRequest) -> ChangeOperation:
    if move := transaction.repeated(session, terms):
        return move
    if not session.applies:
        if session.applied_snapshot:
            cause = f"{session.title!r} was applied by a version that kept no copy of your files."
            raise Unsupported(
                cause, f"Reverse it with: {command('diff', session.title, '--all')} | git apply -R"
            )
        return ChangeOperation(terms.id, "unapplied", session.repo, [], None)
    top = session.repo if session.place.cwd else session.applies[-1].repo
    decide = partial(_plan_unapply, session, supervisor.store.shown_run(session.number))
    _, move = await transaction.carry_out(supervisor, session, top, terms, decide)
    return move


def _source(supervisor: Supervisor, session: SessionRow, runs: list[RunRow], request: Request) -> _Source:
    """Blocks."""
    if session.worktree:
        start = session.worktree.start
        now = net_change.snapshot_now(net_change.snapshots_of(supervisor.home, session), session, start)
        return _Source(session.worktree.origin, start, now, [])
    if branch := next((run.branch for run in reversed(runs) if run.branch), None):
        top = _checkout_for(session, request.cwd)
        snapshots = net_change.snapshots_of(supervisor.home, session, top)
        try:
            _, fork, tip = cloud_branch.fetch(Remote(top), snapshots, branch, runs[0])
        except RepositoryError as error:
            # The branch may have been deleted since an apply that was then taken back.
            last = session.last_fetch
            if last is None or last.run != runs[-1].id:
                raise
            return _Source(
                top, last.fork, last.tip, [f"This is the branch as it was last applied. {error.cause}"]
            )
        return _Source(top, fork, tip, [])
    if not session.options.worktree and any(run.options.writes_here for run in runs):
        raise Unsupported(
            f"{session.title!r} works in {session.place.repo} itself, so there is nothing to merge.",
            advice("To take its change back, or restore it, use ", Command("undo", session.title), "."),
        )
    raise Unsupported(
        f"{session.title!r} has no worktree, and pushed no branch.", "There is nothing to apply."
    )


def _checkout_for(session: SessionRow, cwd: str) -> str:
    """A session that was made from an address applies to the checkout that the caller is in."""
    if session.place.cwd:
        return session.place.repo
    top = top_level(cwd)
    address = origin_address(top) if top else None
    if top and address and address.url.lower() == session.place.repo.lower():
        return top
    raise RepositoryError(f"{cwd} is not a checkout of {session.place.repo}.", "Run this in one.")


def _plan_apply(
    session: SessionRow,
    runs: list[RunRow],
    terms: ChangeRequest,
    request: Request,
    source: _Source,
    plan: Plan,
) -> Planned:
    taken = applied_files.taken_so_far(plan, session, source.start)
    whole = applied_files.offered(plan, taken, source.start, source.now)
    offered = applied_files.new_since(taken, whole)
    if terms.everything:
        offered |= {path: change for path, change in whole.items() if change.old != change.new}
    seen = applied_files.without_ignored(offered)
    wanted = offered if request.ignored else seen
    if request.commit is not None:
        commit.require_no_own_edits(plan, session, seen)

    last_run = runs[-1] if runs else None
    if wanted:
        record = Applied(
            table=plan.remember(_merge_all(plan, wanted, taken)),
            repo=source.top,
            run=last_run.id if last_run else None,
            left_out=list(map(readable, plan.conflicts)),
            ignored=sorted(map(readable, wanted.keys() - seen.keys())),
        )
        session = structs.replace(session, applies=[*session.applies, record])
    if last_run and not session.worktree:
        session = structs.replace(session, last_fetch=Fetch(last_run.id, source.start, source.now))

    not_wanted = {path: change for path, change in offered.items() if path not in wanted}
    notes: list[Note] = [*source.notes, *_left_behind(plan, session, source.start, source.now, not_wanted)]
    again = Command("apply", session.title, _switches(terms, request), ticked=False)
    cure = transaction.conflict_cure(Command("diff", session.title, ("all",)), again)
    return Planned("applied", session, last_run, notes, cure)


def _merge_all(plan: Plan, wanted: dict[bytes, Change], taken: dict[bytes, Taken]) -> dict[bytes, Taken]:
    """Plan the merge of these changes, and say what it does with each file."""
    before = {path: plan.current(path) for path in wanted}
    # A new file is no more open than the umask of whoever applies it allows, whatever the agent's was.
    umask = caller.current().umask
    for path in wanted.keys() & plan.permissions.keys():
        if not before[path]:
            plan.permissions[path] &= ~umask
    plan.accept({path: _merged(plan, path, change, taken.get(path)) for path, change in wanted.items()})
    rows = {}
    for path, change in wanted.items():
        after = plan.current(path)
        brought = plan.merged(path, before[path], taken[path].base if path in taken else change.old, after)
        rows[path] = Taken(before[path], after, change.new, change.new if brought.conflict else brought.entry)
    return rows


def _merged(plan: Plan, path: bytes, change: Change, earlier: Taken | None) -> Result:
    """The merge is from what applies really brought, which spares the user's own lines.

    That would raise again a conflict that was settled before. The agent's change since then is merged instead.
    """
    mine = plan.current(path)
    if earlier and change.old == earlier.source != earlier.base:
        result = plan.merged(path, earlier.base, mine, change.new)
        if not result.conflict:
            return result
    return plan.merged(path, change.old, mine, change.new)


def _left_behind(
    plan: Plan, session: SessionRow, start: str, now: str, ignored: dict[bytes, Change]
) -> list[Note]:
    notes: list[Note] = []
    lacking = [readable(path) for path, change in sorted(ignored.items()) if plan.current(path) != change.new]
    if lacking:
        fact = f"Git ignores these, so they were not applied: {one_line(', '.join(lacking), 500)}."
        again = Command("apply", session.title, ("ignored",), ticked=False)
        notes.append(advice(fact, " To bring them too: ", again))
    if too_large := plan.snapshots.past_limit(start, now):
        notes.append(
            f"These ignored files are too large to be applied: {one_line(', '.join(too_large), 500)}"
        )
    if repositories := plan.snapshots.new_repositories(start, now):
        notes.append(f"New nested repositories are not applied: {one_line(', '.join(repositories), 500)}")
    return notes


def _switches(terms: ChangeRequest, request: Request) -> tuple[str, ...]:
    chosen = {"all": terms.everything, "ignored": request.ignored}
    return tuple(name for name, is_chosen in chosen.items() if is_chosen)


def _plan_unapply(session: SessionRow, last_run: RunRow | None, plan: Plan) -> Planned:
    """An apply that changed no file is passed over, on the way to one that did."""
    applies, notes = list(session.applies), []
    back: dict[bytes, Change] = {}
    while applies and not back:
        last = applies.pop()
        rows = applied_files.taken_by(plan, [last])
        back = {path: Change(row.after, row.before) for path, row in rows.items() if row.after != row.before}
        if back and last.commit:
            notes.append(f"Its commit {last.commit[:12]} stays. Your files now differ from it.")
    plan.merge(back, exact=True)
    again = Command("unapply", session.title, ticked=False)
    cure = transaction.conflict_cure(Command("diff", session.title, ("all",)), again)
    return Planned("unapplied", structs.replace(session, applies=applies), last_run, notes, cure)
