"""Linear and Shortcut, each with one workspace. A user named `outsider` writes through an integration."""

import uuid

from outrider.testing.forge.wire import Call, Json, No, connection, found, now

WORKSPACE = "example"
SHORTCUT_ROUTES = {
    "member": "GET /member",
    "workflows": "GET /workflows",
    "create_story": "POST /stories",
    "search_stories": "POST /stories/search",
    "story": r"GET /stories/{id:\d+}",
    "edit_story": r"PUT /stories/{id:\d+}",
    "create_story_comment": r"POST /stories/{id:\d+}/comments",
}
SHORTCUT_CREATED = {"create_story", "search_stories", "create_story_comment"}
_STORY_FIELDS = {"name", "description", "story_type", "labels", "workflow_state_id", "external_links"}


def id_of(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


class Linear:
    def __init__(self, teams: list[str]) -> None:
        self.issues: list[Json] = []
        self._teams = {id_of(key): {"id": id_of(key), "key": key} for key in teams}
        self._labels = [
            {"id": id_of(n), "name": n, "isGroup": False, "team": None} for n in ("Bug", "Feature")
        ]

    def root(self, user: str) -> Json:
        return {
            "organization": {"urlKey": WORKSPACE},
            "teams": connection(list(self._teams.values())),
            "issueLabels": connection(self._labels),
            "issue": lambda id: (issue := self._find(id)) | {"comments": connection(issue["comments"][::-1])},
            "issueCreate": lambda input: {"success": True, "issue": self._create(user, input)},
            "commentCreate": lambda input: {"success": True, "comment": self._comment(user, input)},
            "attachmentCreate": self._attach,
        }

    def _find(self, id: str) -> Json:
        return found(
            next((i for i in self.issues if id in (i["id"], i["identifier"])), None),
            "Entity not found: Issue",
        )

    def _create(self, user: str, input: Json) -> Json:
        labels = {label["id"]: label["name"] for label in self._labels}
        if input["teamId"] not in self._teams or not set(input.get("labelIds", [])) <= set(labels):
            raise No(400, "Argument Validation Error")
        id = input.get("id") or str(uuid.uuid4())
        if uuid.UUID(id).version != 4 or any(issue["id"] == id for issue in self.issues):
            raise No(400, "The id is taken, or is no v4 UUID")
        identifier = f"{self._teams[input['teamId']]['key']}-{len(self.issues) + 1}"
        issue = {
            "id": id,
            "identifier": identifier,
            "url": f"https://linear.app/{WORKSPACE}/issue/{identifier}",
        }
        self.issues.append(
            issue
            | {"title": input["title"], "description": input.get("description") or None}
            | {"labels": [labels[id] for id in input.get("labelIds", [])], "comments": [], "attachments": {}}
            | _written(user, "creator", "externalUserCreator")
        )
        return self.issues[-1]

    def _comment(self, user: str, input: Json) -> Json:
        issue = self._find(input["issueId"])
        comment = {
            "url": f"{issue['url']}#comment-{len(issue['comments'])}",
            "body": input["body"],
            "editedAt": None,
        }
        issue["comments"].append(comment := comment | _written(user, "user", "externalUser"))
        return comment

    def _attach(self, input: Json) -> Json:
        self._find(input["issueId"])["attachments"][input["url"]] = input["title"]
        return {"success": True}


def _written(user: str, member: str, outsider: str) -> Json:
    author = {outsider if user == "outsider" else member: {"name": user}}
    return {"createdAt": now(), member: None, outsider: None, "botActor": None} | author


class Shortcut:
    """Each public method answers the route of its name."""

    def __init__(self) -> None:
        self.stories: dict[int, Json] = {}

    def member(self, call: Call) -> Json:
        return {"id": id_of(call.user), "workspace2": {"url_slug": WORKSPACE, "default_workflow_id": 2}}

    def workflows(self, _: Call) -> list[Json]:
        return [
            {"id": id, "name": name, "default_state_id": id * 100}
            for id, name in ((1, "Design"), (2, "Engineering"))
        ]

    def create_story(self, call: Call) -> Json:
        fields = _story_fields(call.body, "external_id", "project_id")
        if not fields.get("name") or ("workflow_state_id" in fields) == ("project_id" in fields):
            raise No(400, "Give a name, and exactly one of workflow_state_id and project_id.")
        id = len(self.stories) + 1
        story = {"id": id, "app_url": f"https://app.shortcut.com/{WORKSPACE}/story/{id}", "created_at": now()}
        story |= {
            "description": "",
            "story_type": "feature",
            "external_id": None,
            "requested_by_id": id_of(call.user),
        }
        if call.user == "outsider":
            story["synced_item"] = {"external_id": str(id), "url": "https://example.com/synced"}
        self.stories[id] = story | {"labels": [], "tasks": [], "comments": [], "external_links": []} | fields
        return self.stories[id]

    def search_stories(self, call: Call) -> list[Json]:
        stories = (story for story in self.stories.values() if call.body.items() <= story.items())
        return [{name: story[name] for name in ("id", "name", "app_url")} for story in stories]

    def story(self, call: Call) -> Json:
        return found(self.stories.get(call.id), "Resource not found.")

    def edit_story(self, call: Call) -> Json:
        self.story(call).update(_story_fields(call.body))
        return self.story(call)

    def create_story_comment(self, call: Call) -> Json:
        story, author = self.story(call), None if call.user == "outsider" else id_of(call.user)
        comment = {
            "text": call.body["text"],
            "author_id": author,
            "deleted": False,
            "app_url": story["app_url"],
        }
        story["comments"].append(comment := comment | {"created_at": now(), "updated_at": None})
        return comment


def _story_fields(body: Json, *also: str) -> Json:
    if unknown := body.keys() - _STORY_FIELDS - {*also}:
        raise No(400, f"The request included invalid or missing parameters: {', '.join(unknown)}.")
    if len(body.get("name", "")) > 512 or len(body.get("description", "")) > 100_000:
        raise No(400, "The name or the description is too long.")
    if body.get("workflow_state_id", 100) not in (100, 200):
        raise No(422, "There is no such workflow state.")
    return body
