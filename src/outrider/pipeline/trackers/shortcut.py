"""Shortcut. Reads SHORTCUT_API_TOKEN, SHORTCUT_WORKFLOW (a name or id) and SHORTCUT_API_URL."""

from collections.abc import Mapping
from datetime import datetime

from outrider.core.errors import ForgeError
from outrider.core.wording import one_line
from outrider.pipeline.forge import http
from outrider.pipeline.forge.github import urls
from outrider.pipeline.forge.http import Json, RetryPolicy
from outrider.pipeline.forge.types import Address, AuthoredText
from outrider.pipeline.forge.uploads import Uploads
from outrider.pipeline.trackers.addresses import without_title
from outrider.pipeline.trackers.tracker import NewTicket, Ticket, check_workspace

_OUR_ID = "outrider:"  # Starts the `external_id` of what we make.


class Shortcut:
    """Its authors are members' ids."""

    def __init__(self, env: Mapping[str, str], patience: RetryPolicy) -> None:
        credential = http.token("Shortcut", env, "SHORTCUT_API_TOKEN")
        url = urls.address(env, "SHORTCUT_API_URL", "https://api.app.shortcut.com/api/v3")
        headers = {"Shortcut-Token": credential[1]}
        self._web = http.JsonClient("Shortcut", credential, headers, patience, rest=url)
        self._uploads = Uploads("Shortcut", url, r"media\.app\.shortcut\.com", headers)
        self._workflow = env.get("SHORTCUT_WORKFLOW", "").strip()

    @http.shaped
    def read(self, address: Address, *, as_of: datetime | None = None) -> Ticket:
        return _ticket(self._story(address), as_of)

    @http.shaped
    def as_it_stood(self, ticket: Ticket, when: datetime) -> Ticket | None:
        """A story says only when anything about it last changed."""
        story = self._story(ticket.address)
        changed_at = datetime.fromisoformat(story["updated_at"] or story["created_at"])
        return ticket if changed_at <= when else None

    @http.shaped
    def sub_tasks(self, address: Address, *, as_of: datetime | None = None) -> list[Ticket]:
        below = self._story(Address("shortcut", address.id)).get("sub_task_story_ids", [])
        return [_ticket(self._story(Address("shortcut", str(id))), as_of) for id in below]

    def download(self, address: Address, url: str) -> bytes:
        return self._uploads.fetch(url)

    @http.shaped
    def comment(self, address: Address, body: str, *, key: str) -> str:
        fields = {"text": body[:100_000], "external_id": f"{_OUR_ID}{key}"}

        def find() -> str | None:
            comments = self._story(address)["comments"]
            return next((c["app_url"] for c in comments if c["external_id"] == fields["external_id"]), None)

        def create() -> str:
            return str(self._web.create(f"/stories/{int(address.id)}/comments", fields)["app_url"])

        return self._web.once(find, create)

    @http.shaped
    def create(self, draft: NewTicket, *, key: str, since: datetime) -> Address:
        ours = {"external_id": f"{_OUR_ID}{key}"}

        def create() -> Address:
            fields = {
                "name": one_line(draft.title, 512),
                "description": draft.body[:100_000],
                "story_type": draft.kind,
                "workflow_state_id": self._first_state(),
            }
            return _address(self._web.create("/stories", fields | ours))

        return self._web.once(
            lambda: next(map(_address, self._web.search("/stories/search", ours)), None), create
        )

    @http.shaped
    def link(self, address: Address, url: str, title: str) -> None:
        if url not in (links := self._story(address)["external_links"]):
            self._web.write("PUT", f"/stories/{int(address.id)}", {"external_links": [*links, url]})

    def _story(self, address: Address) -> Json:
        if address.place:
            check_workspace(address, self._web.get("/member")["workspace2"]["url_slug"])
        return dict(self._web.get(f"/stories/{int(address.id)}"))

    def _first_state(self) -> int:
        wanted = self._workflow.casefold() or str(
            self._web.get("/member")["workspace2"]["default_workflow_id"]
        )
        workflows = self._web.get("/workflows")
        for workflow in workflows:
            if wanted in (str(workflow["id"]), workflow["name"].casefold()):
                return int(workflow["default_state_id"])
        names = ", ".join(workflow["name"] for workflow in workflows)
        raise ForgeError(
            f"Shortcut has no workflow {wanted!r}.", f"Set SHORTCUT_WORKFLOW to one of: {names}."
        )


def _address(story: Json) -> Address:
    url = without_title(story["app_url"])
    return Address("shortcut", str(story["id"]), url.split("/")[3], url)


def _ticket(story: Json, as_of: datetime | None) -> Ticket:
    def passage(item: Json, author: str | None, body: str, written: str, *, member: bool) -> AuthoredText:
        at = datetime.fromisoformat(written)
        trusted = member and not (as_of and at > as_of)
        return AuthoredText(
            author=author or "", body=body, written_at=at, url=item["app_url"], trusted=trusted
        )

    comments = []
    slack_threads = {comment["id"] for comment in story["comments"] if comment["linked_to_slack"]}
    for comment in sorted(story["comments"], key=lambda each: each["created_at"]):
        if comment["text"] and not comment["deleted"]:
            written = comment["updated_at"] or comment["created_at"]
            member = _is_by_a_member(comment, story, slack_threads)
            comments.append(passage(comment, comment["author_id"], comment["text"], written, member=member))
    # What is synced from another tool bears a member's name, whoever wrote it.
    member = not story.get("synced_item")
    description = passage(story, story["requested_by_id"], _body(story), story["created_at"], member=member)
    return Ticket(_address(story), story["name"], description, tuple(comments), done=story["completed"])


def _body(story: Json) -> str:
    """The description, then the tasks, and the pictures that are attached."""
    lines = [story["description"]]
    for task in story["tasks"]:
        lines.append(f"- [{'x' if task['complete'] else ' '}] {task['description']}")
    for file in story["files"]:
        if file["url"] and file["content_type"].startswith("image/"):
            lines.append(f"\n![attached](<{file['url']}>)")
    return "\n".join(lines)


def _is_by_a_member(comment: Json, story: Json, slack_threads: set[int]) -> bool:
    """A comment that comes from another tool bears a member's name too, and has no `synced_item` to say so."""
    if not comment["author_id"]:
        return False
    if comment["external_id"] and not comment["external_id"].startswith(_OUR_ID):
        return False
    if comment["linked_to_slack"] or comment.get("parent_id") in slack_threads:
        return False
    # The integration that made the story writes its comments under the same name.
    return not (story.get("synced_item") and comment["author_id"] == story["requested_by_id"])
