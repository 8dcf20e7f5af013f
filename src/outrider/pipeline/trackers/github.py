"""GitHub's issues as a tracker."""

import re
from collections.abc import Collection
from datetime import datetime
from urllib.parse import urlsplit

from msgspec.structs import replace

from outrider.core.errors import UsageError
from outrider.pipeline import screenshots
from outrider.pipeline.forge import http
from outrider.pipeline.forge.github import queries
from outrider.pipeline.forge.github.client import GitHub
from outrider.pipeline.forge.types import Address
from outrider.pipeline.forge.uploads import Uploads
from outrider.pipeline.trackers.tracker import NewTicket, Ticket

_UPLOAD_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_UPLOAD_HOSTS = (
    r"(?:user-images|private-user-images|raw)\.githubusercontent\.com"
    r"|github-production-user-asset-6210df\.s3\.amazonaws\.com"
)


class Issues:
    """New issues go to `home`, to which a bare `#12` refers. `bots` count as writers."""

    def __init__(self, home: GitHub, bots: Collection[str]) -> None:
        self._home, self._bots = home, bots

    def read(self, address: Address, *, as_of: datetime | None = None) -> Ticket:
        github, number = self._holder(address), int(address.id)
        title, description = github.issue(number)
        if description.url.endswith(f"/pull/{number}"):
            raise UsageError(f"#{number} is a pull request, not an issue.", "Review it, or give an issue.")
        # What counts is write access to the repository that the work will change.
        said = [description, *github.comments(number)]
        description, *comments = self._home.vet(said, as_of=as_of, bots=self._bots)
        return Ticket(
            Address("github", address.id, github.repo, description.url),
            title,
            description,
            tuple(comments),
            private=github.repository.private,
        )

    @http.shaped
    def as_it_stood(self, ticket: Ticket, when: datetime) -> Ticket | None:
        github, number = self._holder(ticket.address), int(ticket.address.id)
        description = ticket.description
        if description.written_at > when:
            # Each edit's `diff` is the whole text after it, and the oldest is the text as it was first written.
            edits = github.nodes(queries.EDITS, "issue.userContentEdits", number=number)
            earlier = [edit for edit in edits if datetime.fromisoformat(edit["editedAt"]) <= when]
            last = max(earlier, key=lambda edit: edit["editedAt"], default=None)
            if last is None or last["deletedAt"]:
                return None
            description = replace(description, body=last["diff"] or "")
        renamings = github.nodes(
            queries.RENAMINGS, "issue.timelineItems", number=number, kinds=["RENAMED_TITLE_EVENT"]
        )
        later = (each for each in renamings if datetime.fromisoformat(each["createdAt"]) > when)
        title = next((each["previousTitle"] for each in later), ticket.title)
        return replace(ticket, title=title, description=description)

    @http.shaped
    def sub_tasks(self, address: Address, *, as_of: datetime | None = None) -> list[Ticket]:
        found = []
        for node in self._holder(address).nodes(
            queries.SUB_ISSUES, "issue.subIssues", number=int(address.id)
        ):
            holder = node["repository"]
            (description,) = self._home.vet([queries.passage(node)], as_of=as_of, bots=self._bots)
            below = Address("github", str(node["number"]), holder["nameWithOwner"], node["url"])
            found.append(
                Ticket(below, node["title"], description, private=holder["isPrivate"], done=node["closed"])
            )
        return found

    def download(self, address: Address, url: str) -> bytes:
        """No token opens a private upload, but the ticket's HTML has an address for it that is signed."""
        if upload := _UPLOAD_ID.search(url):
            shown = screenshots.in_html(self._holder(address).rendered(int(address.id)))
            signed = (each for each in shown if upload[0] in each and "?" in each)
            url = next(signed, url)
        addresses = self._home.addresses
        server = re.escape(urlsplit(addresses.server).netloc)
        return Uploads("GitHub", addresses.rest, rf"(?:media\.)?{server}|{_UPLOAD_HOSTS}", {}).fetch(url)

    def comment(self, address: Address, body: str, *, key: str) -> str:
        return self._holder(address).comment(int(address.id), body, key=key)

    def create(self, draft: NewTicket, *, key: str, since: datetime) -> Address:
        number, url = self._home.create_issue(draft.title, draft.body, draft.labels, key=key, since=since)
        return Address("github", str(number), self._home.repo, url)

    def link(self, address: Address, url: str, title: str) -> None:
        self.comment(address, f"Pull request: {url}", key=f"link {url}")

    def _holder(self, address: Address) -> GitHub:
        if address.place in ("", self._home.repo):
            return self._home
        return self._home.beside(address.place)
