"""GitHub's issues, as a `Tracker`."""

from __future__ import annotations

import re
from collections.abc import Collection
from datetime import datetime
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec.structs import replace

from outrider.core.errors import UsageError
from outrider.pipeline import ticket_pictures
from outrider.pipeline.forge.download_attachments import Uploads
from outrider.pipeline.forge.github import queries
from outrider.pipeline.forge.http_reply import checks_reply_shape
from outrider.pipeline.forge.protocol import vet
from outrider.pipeline.forge.tracker import NewTicket, Ticket
from outrider.pipeline.forge.types import Address

if TYPE_CHECKING:
    from outrider.pipeline.forge.github.client import GitHub

_UPLOAD_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_UPLOAD_HOSTS = (
    r"(?:user-images|private-user-images|raw)\.githubusercontent\.com"
    r"|github-production-user-asset-6210df\.s3\.amazonaws\.com"
)


class GitHubIssues:
    """The issues of any repository on the server of `ours`, which is the repository that the work changes.

    New issues go to `ours`, and a bare `#12` refers to it. Its writers and the `bots` are trusted, whichever
    repository they wrote in.
    """

    def __init__(self, ours: GitHub, bots: Collection[str]) -> None:
        self._ours = ours
        self._bots = bots

    def read(self, address: Address, *, as_of: datetime | None = None) -> Ticket:
        github = self._repository_of(address)
        number = int(address.id)
        title, description = github.title_and_description(number)
        if description.url.endswith(f"/pull/{number}"):
            raise UsageError(f"#{number} is a pull request, not an issue.", "Review it, or give an issue.")
        description, *comments = vet(self._ours, [description, *github.comments(number)], as_of, self._bots)
        return Ticket(
            Address("github", address.id, github.api.repo, description.url),
            title,
            description,
            tuple(comments),
            private=github.repository.private,
        )

    @checks_reply_shape
    def as_it_stood(self, ticket: Ticket, when: datetime) -> Ticket | None:
        api = self._repository_of(ticket.address).api
        number = int(ticket.address.id)
        description = ticket.description
        if description.written_at > when:
            # Each edit's `diff` is the whole text after it, and the oldest is the text as it was first written.
            edits = api.nodes(queries.EDITS, "issue.userContentEdits", number=number)
            earlier_edits = [edit for edit in edits if datetime.fromisoformat(edit["editedAt"]) <= when]
            last_edit = max(earlier_edits, key=lambda edit: edit["editedAt"], default=None)
            if last_edit is None or last_edit["deletedAt"]:
                return None
            description = replace(description, body=last_edit["diff"] or "")
        renamings = api.nodes(
            queries.RENAMINGS, "issue.timelineItems", number=number, kinds=["RENAMED_TITLE_EVENT"]
        )
        for renaming in renamings:
            if datetime.fromisoformat(renaming["createdAt"]) > when:
                return replace(ticket, title=renaming["previousTitle"], description=description)
        return replace(ticket, description=description)

    @checks_reply_shape
    def sub_tasks(self, address: Address, *, as_of: datetime | None = None) -> list[Ticket]:
        api = self._repository_of(address).api
        tickets = []
        for node in api.nodes(queries.SUB_ISSUES, "issue.subIssues", number=int(address.id)):
            repository = node["repository"]
            (description,) = vet(self._ours, [queries.authored_text(node)], as_of, self._bots)
            ticket = Ticket(
                Address("github", str(node["number"]), repository["nameWithOwner"], node["url"]),
                node["title"],
                description,
                private=repository["isPrivate"],
                done=node["closed"],
            )
            tickets.append(ticket)
        return tickets

    def download(self, address: Address, url: str) -> bytes:
        # No token opens a private upload, but the ticket's HTML has an address for it that is signed.
        if upload_id := _UPLOAD_ID.search(url):
            html = self._repository_of(address).rendered(int(address.id))
            signed = (
                shown for shown in ticket_pictures.in_html(html) if upload_id[0] in shown and "?" in shown
            )
            url = next(signed, url)
        urls = self._ours.api.urls
        server = re.escape(urlsplit(urls.server).netloc)
        return Uploads("GitHub", urls.rest, rf"(?:media\.)?{server}|{_UPLOAD_HOSTS}", {}).fetch(url)

    def comment(self, address: Address, body: str, *, key: str) -> str:
        return self._repository_of(address).comment(int(address.id), body, key=key)

    def create(self, ticket: NewTicket, *, key: str, since: datetime) -> Address:
        return self._ours.create_issue(ticket.title, ticket.body, ticket.labels, key=key, since=since)

    def link(self, address: Address, url: str, title: str) -> None:
        self.comment(address, f"Pull request: {url}", key=f"link {url}")

    def _repository_of(self, address: Address) -> GitHub:
        if address.namespace in ("", self._ours.api.repo):
            return self._ours
        return self._ours.other_repository(address.namespace)
