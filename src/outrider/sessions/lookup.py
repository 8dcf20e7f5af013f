"""Finds what a caller has named: a session, or a location to work in."""

import os

from outrider.core import limits
from outrider.core.errors import RepositoryError, UnknownSession, UsageError
from outrider.core.next_steps import (
    SessionList,
    advice,
)
from outrider.core.repository_urls import FORGES, looks_like_address
from outrider.core.runtime import RunLocation
from outrider.core.wording import nearest, one_line
from outrider.host.git.command import top_level
from outrider.host.git.origin import address_in, require_reachable
from outrider.host.process import caller
from outrider.sessions.store.database import SessionFilter, Store
from outrider.sessions.store.rows import RunRow, SessionRow

_MOST_TITLES_LISTED = 5
_MOST_TITLES_COMPARED = 2000


def find_session(store: Store, name: str) -> tuple[SessionRow, RunRow | None]:
    """Find a session by its id, its title, a run's id, its conversation's id, or the start of its title.

    If `name` is a run's id, that run comes with it.
    """
    name = name.strip()
    if session := store.session_by_uid(name) or store.session_by_title(name):
        return session, None
    run = store.run(name.lower())
    session = store.session_by_number(run.session) if run else None
    if session:
        return session, run
    if session := store.session_by_conversation(name.lower()) or store.session_by_conversation(name):
        return session, None
    found = store.sessions_starting(name, _MOST_TITLES_LISTED + 1) if name else []
    if len(found) == 1:
        return found[0], None
    if found:
        titles = ", ".join(repr(session.title) for session in found[:_MOST_TITLES_LISTED])
        if len(found) > _MOST_TITLES_LISTED:
            titles += " and more"
        raise UnknownSession(f"Several sessions start with {name!r}: {titles}.", "Give more of the title.")
    known = (session.title for session in store.recent_sessions(SessionFilter(), 0, _MOST_TITLES_COMPARED))
    raise UnknownSession(
        f"There is no session {one_line(name, 100)!r}.",
        advice(nearest(name, known), SessionList(one_line(name, 100)), " shows them."),
    )


def find_location(repo: str, cwd: str, *, gone_ok: bool = False) -> tuple[RunLocation, str | None]:
    """Return where `repo` leads from `cwd`, and the branch if it is an address that names one. It blocks."""
    if "\0" in repo or len(repo) > limits.PATH_CHARS:
        raise UsageError(
            f"{one_line(repo, 100)!r} cannot be a path.", "Give a folder, or a repository's address."
        )
    path = os.path.realpath(os.path.join(cwd, caller.expanduser(repo)))
    if not os.path.isdir(path) and looks_like_address(repo):
        address = address_in(repo, cwd if os.path.isdir(cwd) else "/")
        if address is None:
            raise RepositoryError(
                f"That is not the address of a repository on {FORGES}.",
                "Write it as you would clone it, such as https://github.com/OWNER/NAME.",
            )
        return RunLocation(require_reachable(address).url, None, in_git=True), address.branch
    top = None if gone_ok and not os.path.isdir(path) else top_level(path)
    return RunLocation(top or path, path, in_git=top is not None), None
