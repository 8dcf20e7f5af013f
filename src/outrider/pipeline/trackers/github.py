"""GitHub's issues as a tracker."""

from collections.abc import Collection
from datetime import datetime

from outrider.core.errors import UsageError
from outrider.pipeline.forge.github import GitHub
from outrider.pipeline.forge.records import Address
from outrider.pipeline.trackers.tracker import Draft, Ticket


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
            Address("github", address.id, github.repo, description.url), title, description, (*comments,)
        )

    def create(self, draft: Draft, *, key: str, since: datetime) -> Address:
        number, url = self._home.create_issue(draft.title, draft.body, draft.labels, key=key, since=since)
        return Address("github", str(number), self._home.repo, url)

    def link(self, address: Address, url: str, title: str) -> None:
        self._holder(address).comment(int(address.id), f"Pull request: {url}", key=f"link {url}")

    def _holder(self, address: Address) -> GitHub:
        return self._home.beside(address.place or self._home.repo)
