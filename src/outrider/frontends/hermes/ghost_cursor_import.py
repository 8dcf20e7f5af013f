"""Takes over the sessions of the ghost_cursor plugin, whose files are only read."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from outrider.client.blocking import Client
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import OutriderError, TitleTaken
from outrider.core.json_text import mapping, string
from outrider.frontends.hermes.bridge import caller_prefix
from outrider.host.config_edit.jsonc import Document

NAME = "ghost_cursor"


class GhostSession(NamedTuple):
    """A session as ghost_cursor stored it."""

    title: str
    agent: str  # Cursor's id for the cloud agent.
    repo: str
    runtime: str
    chat_key: str  # The Hermes chat that it belongs to.


def handles(hermes_home: str) -> list[GhostSession]:
    """Read those of ghost_cursor's sessions that have an agent to continue."""
    path = os.path.join(hermes_home, "state", f"{NAME}_handles.json")
    found = []
    for title, value in mapping(Document.read(path).get()).items():
        entry = {name: string(field) for name, field in mapping(value).items()}
        agent = entry.get("cursor_session_id")
        repo = entry.get("repo", "")
        runtime = entry.get("runtime", "")
        if capabilities_of(runtime).works_on_vm and not os.path.isdir(repo):
            repo = entry.get("repo_url") or repo
        if agent and repo and capabilities_of(runtime).is_cloud_agent:
            found.append(GhostSession(title, agent, repo, runtime, entry.get("session_key", "")))
    return found


def take_over(hermes_home: str, found: list[GhostSession]) -> Iterator[str]:
    """Make each a session of ours, and yield a line about it. One that fails does not hold up the rest."""
    for handle in found:
        with Client(caller=caller_prefix(hermes_home) + handle.chat_key) as client:
            try:
                yield f"Took over {_take_over_one(client, handle)!r}."
            except OutriderError as error:
                yield f"Left {handle.title!r}: {error.cause}"


def _take_over_one(client: Client, handle: GhostSession) -> str:
    """Return the new session's title, which gets the end of the agent's id if it is taken."""
    try:
        return client.take_over(handle.agent, handle.title, handle.repo, runtime=handle.runtime).session
    except TitleTaken:
        title = f"{handle.title[:70]} {handle.agent[-8:]}"
        return client.take_over(handle.agent, title, handle.repo, runtime=handle.runtime).session
