"""Shortcut. Reads SHORTCUT_API_TOKEN, SHORTCUT_WORKFLOW (a name or id) and SHORTCUT_API_URL."""

from collections.abc import Mapping
from datetime import datetime

from outrider.core.errors import ForgeError
from outrider.core.wording import one_line
from outrider.pipeline.forge import hosts, web
from outrider.pipeline.forge.records import Address, Passage
from outrider.pipeline.forge.web import Json, Patience
from outrider.pipeline.trackers.tracker import Draft, Ticket, check_workspace


class Shortcut:
    """Its authors are members' ids."""

    def __init__(self, env: Mapping[str, str], patience: Patience) -> None:
        credential = web.token("Shortcut", env, "SHORTCUT_API_TOKEN")
        url = hosts.address(env, "SHORTCUT_API_URL", "https://api.app.shortcut.com/api/v3")
        self._web = web.Web("Shortcut", credential, {"Shortcut-Token": credential[1]}, patience, rest=url)
        self._workflow = env.get("SHORTCUT_WORKFLOW", "").strip()

    @web.shaped
    def read(self, address: Address, *, as_of: datetime | None = None) -> Ticket:
        story = self._story(address)

        def passage(item: Json, author: str | None, body: str, written: str) -> Passage:
            at = datetime.fromisoformat(written)
            # What is synced from another tool bears a member's name, whoever wrote it.
            trusted = bool(author) and not item.get("synced_item") and not (as_of and at > as_of)
            return Passage(
                author=author or "", body=body, written_at=at, url=item["app_url"], trusted=trusted
            )

        tasks = (f"- [{'x' if task['complete'] else ' '}] {task['description']}" for task in story["tasks"])
        body = "\n".join([story["description"], *tasks])
        comments = tuple(
            passage(each, each["author_id"], each["text"], each["updated_at"] or each["created_at"])
            for each in sorted(story["comments"], key=lambda each: each["created_at"])
            if each["text"] and not each["deleted"]
        )
        description = passage(story, story["requested_by_id"], body, story["created_at"])
        return Ticket(_address(story), story["name"], description, comments)

    @web.shaped
    def create(self, draft: Draft, *, key: str, since: datetime) -> Address:
        ours = {"external_id": f"outrider:{key}"}

        def create() -> Address:
            fields = {
                "name": one_line(draft.title, 512),
                "description": draft.body[:100_000],
                "story_type": draft.kind,
                "labels": [{"name": name} for name in draft.labels],
                "workflow_state_id": self._first_state(),
            }
            return _address(self._web.create("/stories", fields | ours))

        return self._web.once(
            lambda: next(map(_address, self._web.search("/stories/search", ours)), None), create
        )

    @web.shaped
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
    return Address("shortcut", str(story["id"]), story["app_url"].split("/")[3], story["app_url"])
