"""Taking over the sessions of ghost_cursor, whose files are only read."""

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


class Handle(NamedTuple):
    title: str
    agent: str
    repo: str
    runtime: str
    key: str


def handles(hermes_home: str) -> list[Handle]:
    """Those that have an agent to continue."""
    path = os.path.join(hermes_home, "state", f"{NAME}_handles.json")
    found = []
    for title, value in mapping(Document.read(path).get()).items():
        entry = {name: string(field) for name, field in mapping(value).items()}
        repo, runtime = entry.get("repo", ""), entry.get("runtime", "")
        if capabilities_of(runtime).works_on_vm and not os.path.isdir(repo):
            repo = entry.get("repo_url") or repo
        if (agent := entry.get("cursor_session_id")) and repo and capabilities_of(runtime).is_cloud_agent:
            found.append(Handle(title, agent, repo, runtime, entry.get("session_key", "")))
    return found


def take_over(hermes_home: str, found: list[Handle]) -> Iterator[str]:
    """A line for each. One that fails does not hold up the rest."""
    for handle in found:
        with Client(caller=caller_prefix(hermes_home) + handle.key) as client:
            try:
                yield f"Took over {_session(client, handle)!r}."
            except OutriderError as error:
                yield f"Left {handle.title!r}: {error.cause}"


def _session(client: Client, handle: Handle) -> str:
    try:
        return client.take_over(handle.agent, handle.title, handle.repo, runtime=handle.runtime).session
    except TitleTaken:
        title = f"{handle.title[:70]} {handle.agent[-8:]}"
        return client.take_over(handle.agent, title, handle.repo, runtime=handle.runtime).session
