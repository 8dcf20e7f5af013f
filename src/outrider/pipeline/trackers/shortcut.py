"""Shortcut, as a `Tracker`. It reads SHORTCUT_API_TOKEN, SHORTCUT_WORKFLOW (a name or id) and SHORTCUT_API_URL."""

from collections.abc import Mapping
from datetime import datetime

from outrider.core.errors import ForgeError
from outrider.core.wording import one_line
from outrider.pipeline.forge.download_attachments import Uploads
from outrider.pipeline.forge.http import JsonClient, RetryPolicy, find_token
from outrider.pipeline.forge.http_reply import Json, checks_reply_shape
from outrider.pipeline.forge.service_urls import url_from_env
from outrider.pipeline.forge.tracker import NewTicket, Ticket, require_same_workspace
from outrider.pipeline.forge.types import Address, AuthoredText
from outrider.pipeline.trackers.addresses import address_of_page

_OUR_ID = "outrider:"  # Starts the `external_id` of what we make.
_TITLE_CHARS = 512
_TEXT_CHARS = 100_000


class Shortcut:
    """One Shortcut workspace. The authors of its texts are given by their members' ids."""

    def __init__(self, env: Mapping[str, str], retry_policy: RetryPolicy) -> None:
        token = find_token("Shortcut", env, "SHORTCUT_API_TOKEN")
        url = url_from_env(env, "SHORTCUT_API_URL", "https://api.app.shortcut.com/api/v3")
        headers = {"Shortcut-Token": token.value}
        self._http = JsonClient("Shortcut", token, headers, retry_policy, rest=url)
        self._uploads = Uploads("Shortcut", url, r"media\.app\.shortcut\.com", headers)
        self._workflow = env.get("SHORTCUT_WORKFLOW", "").strip()

    @checks_reply_shape
    def read(self, address: Address, *, as_of: datetime | None = None) -> Ticket:
        return _ticket(self._story(address), as_of)

    @checks_reply_shape
    def as_it_stood(self, ticket: Ticket, when: datetime) -> Ticket | None:
        # A story says only when anything about it last changed.
        story = self._story(ticket.address)
        changed_at = datetime.fromisoformat(story["updated_at"] or story["created_at"])
        return ticket if changed_at <= when else None

    @checks_reply_shape
    def sub_tasks(self, address: Address, *, as_of: datetime | None = None) -> list[Ticket]:
        ids = self._story(Address("shortcut", address.id)).get("sub_task_story_ids", [])
        return [self.read(Address("shortcut", str(id)), as_of=as_of) for id in ids]

    def download(self, address: Address, url: str) -> bytes:
        return self._uploads.fetch(url)

    @checks_reply_shape
    def comment(self, address: Address, body: str, *, key: str) -> str:
        external_id = f"{_OUR_ID}{key}"

        def find() -> str | None:
            for comment in self._story(address)["comments"]:
                if comment["external_id"] == external_id:
                    return str(comment["app_url"])
            return None

        def create() -> str:
            fields = {"text": body[:_TEXT_CHARS], "external_id": external_id}
            return str(self._http.create(f"/stories/{int(address.id)}/comments", fields)["app_url"])

        return self._http.find_or_create(find, create)

    @checks_reply_shape
    def create(self, ticket: NewTicket, *, key: str, since: datetime) -> Address:
        external_id = f"{_OUR_ID}{key}"

        def find() -> Address | None:
            stories = self._http.search("/stories/search", {"external_id": external_id})
            return next(map(_address, stories), None)

        def create() -> Address:
            fields = {
                "name": one_line(ticket.title, _TITLE_CHARS),
                "description": ticket.body[:_TEXT_CHARS],
                "story_type": ticket.kind,
                "workflow_state_id": self._first_state(),
                "external_id": external_id,
            }
            return _address(self._http.create("/stories", fields))

        return self._http.find_or_create(find, create)

    @checks_reply_shape
    def link(self, address: Address, url: str, title: str) -> None:
        links = self._story(address)["external_links"]
        if url not in links:
            self._http.write("PUT", f"/stories/{int(address.id)}", {"external_links": [*links, url]})

    def _story(self, address: Address) -> Json:
        if address.namespace:
            require_same_workspace(address, self._workspace()["url_slug"])
        return dict(self._http.get(f"/stories/{int(address.id)}"))

    def _workspace(self) -> Json:
        return dict(self._http.get("/member")["workspace2"])

    def _first_state(self) -> int:
        """The state in which a new story starts, in the chosen workflow or the workspace's default."""
        wanted = self._workflow.casefold() or str(self._workspace()["default_workflow_id"])
        workflows = self._http.get("/workflows")
        for workflow in workflows:
            if wanted in (str(workflow["id"]), workflow["name"].casefold()):
                return int(workflow["default_state_id"])
        names = ", ".join(workflow["name"] for workflow in workflows)
        raise ForgeError(
            f"Shortcut has no workflow {wanted!r}.", f"Set SHORTCUT_WORKFLOW to one of: {names}."
        )


def _address(story: Json) -> Address:
    return address_of_page("shortcut", str(story["id"]), story["app_url"])


def _ticket(story: Json, as_of: datetime | None) -> Ticket:
    created_at = datetime.fromisoformat(story["created_at"])
    # What is synced from another tool bears a member's name, whoever wrote it.
    is_by_a_member = not story.get("synced_item")
    description = AuthoredText(
        author=story["requested_by_id"] or "",
        body=_body(story),
        written_at=created_at,
        url=story["app_url"],
        trusted=is_by_a_member and (as_of is None or created_at <= as_of),
    )
    return Ticket(
        _address(story), story["name"], description, _comments(story, as_of), done=story["completed"]
    )


def _comments(story: Json, as_of: datetime | None) -> tuple[AuthoredText, ...]:
    slack_threads = {comment["id"] for comment in story["comments"] if comment["linked_to_slack"]}
    texts = []
    for comment in sorted(story["comments"], key=lambda comment: comment["created_at"]):
        if comment["deleted"] or not comment["text"]:
            continue
        written_at = datetime.fromisoformat(comment["updated_at"] or comment["created_at"])
        text = AuthoredText(
            author=comment["author_id"] or "",
            body=comment["text"],
            written_at=written_at,
            url=comment["app_url"],
            trusted=_is_by_a_member(comment, story, slack_threads) and (as_of is None or written_at <= as_of),
        )
        texts.append(text)
    return tuple(texts)


def _body(story: Json) -> str:
    """The description, then the checklist, and the pictures that are attached."""
    lines = [story["description"]]
    for item in story["tasks"]:
        tick = "x" if item["complete"] else " "
        lines.append(f"- [{tick}] {item['description']}")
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
