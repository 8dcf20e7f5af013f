"""Git as the call that is being judged sees it. In a sandbox, HEAD, the index and the refs are private."""

from __future__ import annotations

from outrider.guard.entry import disk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.host.git.command import Git


def agents_git(directory: str, settings: tuple[str, ...] = ()) -> Git:
    from outrider.host.git.command import Git

    return Git(directory, variables=_location(directory), settings=settings)


def agents_git_folder(top: str) -> str | None:
    """Return a git folder that has the agent's index for that checkout, or None if the agent has no sandbox."""
    return _location(top).get("GIT_DIR")


def _location(directory: str) -> dict[str, str]:
    sandbox = disk.current_sandbox()
    if sandbox is None or not sandbox.git_folder:
        return {}
    from outrider.host.sandbox.git import guard_queries

    return guard_queries.location(sandbox.git_folder, directory)
