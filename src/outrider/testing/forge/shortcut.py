"""Plays Shortcut, with one workspace. A user named `outsider` writes through an integration."""

from outrider.testing.forge.common import WORKSPACE, Json, Refusal, RestCall, id_of, now, require_found

ROUTES = {
    "member": "GET /member",
    "workflows": "GET /workflows",
    "create_story": "POST /stories",
    "search_stories": "POST /stories/search",
    "story": r"GET /stories/{id:\d+}",
    "edit_story": r"PUT /stories/{id:\d+}",
    "create_story_comment": r"POST /stories/{id:\d+}/comments",
}
CREATED = {"create_story", "search_stories", "create_story_comment"}
_STORY_FIELDS = {"name", "description", "story_type", "labels", "workflow_state_id", "external_links"}


class Shortcut:
    """The workspace's stories. Each route is answered by the method of its name."""

    def __init__(self) -> None:
        self.stories: dict[int, Json] = {}

    def member(self, call: RestCall) -> Json:
        return {"id": id_of(call.user), "workspace2": {"url_slug": WORKSPACE, "default_workflow_id": 2}}

    def workflows(self, _: RestCall) -> list[Json]:
        return [
            {"id": id, "name": name, "default_state_id": id * 100}
            for id, name in ((1, "Design"), (2, "Engineering"))
        ]

    def create_story(self, call: RestCall) -> Json:
        fields = _story_fields(call.body, "external_id", "project_id", "parent_story_id")
        if not fields.get("name") or ("workflow_state_id" in fields) == ("project_id" in fields):
            raise Refusal(400, "Give a name, and exactly one of workflow_state_id and project_id.")
        id = len(self.stories) + 1
        story = {"id": id, "app_url": f"https://app.shortcut.com/{WORKSPACE}/story/{id}", "created_at": now()}
        story |= {
            "description": "",
            "story_type": "feature",
            "external_id": None,
            "updated_at": story["created_at"],
            "completed": False,
            "files": [],
            "sub_task_story_ids": [],
            "requested_by_id": id_of(call.user),
        }
        if call.user == "outsider":
            story["synced_item"] = {"external_id": str(id), "url": "https://example.com/synced"}
        if parent := fields.get("parent_story_id"):
            require_found(self.stories.get(parent), "Resource not found.")["sub_task_story_ids"].append(id)
        self.stories[id] = story | {"labels": [], "tasks": [], "comments": [], "external_links": []} | fields
        return self.stories[id]

    def search_stories(self, call: RestCall) -> list[Json]:
        stories = (story for story in self.stories.values() if call.body.items() <= story.items())
        return [{name: story[name] for name in ("id", "name", "app_url")} for story in stories]

    def story(self, call: RestCall) -> Json:
        return require_found(self.stories.get(call.id), "Resource not found.")

    def edit_story(self, call: RestCall) -> Json:
        self.story(call).update(_story_fields(call.body), updated_at=now())
        return self.story(call)

    def create_story_comment(self, call: RestCall) -> Json:
        """An outsider's comment names the member who set up the integration, and has the other tool's id."""
        story = self.story(call)
        story["updated_at"] = now()
        comment = {
            "id": len(story["comments"]) + 1,
            "text": call.body["text"],
            "author_id": id_of(call.user),
            "external_id": "synced" if call.user == "outsider" else call.body.get("external_id"),
            "parent_id": call.body.get("parent_id"),
            "linked_to_slack": False,
            "deleted": False,
            "app_url": story["app_url"],
            "created_at": story["updated_at"],
            "updated_at": None,
        }
        story["comments"].append(comment)
        return comment


def _story_fields(body: Json, *also: str) -> Json:
    if unknown := body.keys() - _STORY_FIELDS - {*also}:
        raise Refusal(400, f"The request included invalid or missing parameters: {', '.join(unknown)}.")
    if len(body.get("name", "")) > 512 or len(body.get("description", "")) > 100_000:
        raise Refusal(400, "The name or the description is too long.")
    if body.get("workflow_state_id", 100) not in (100, 200):
        raise Refusal(422, "There is no such workflow state.")
    return body
