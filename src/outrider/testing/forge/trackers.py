"""Linear and Shortcut, each with one workspace. A user named `outsider` writes through an integration."""

import re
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
            "issue": self._issue,
            "issueUpdate": lambda id, input: {"success": True, "issue": self._update(id, input)},
            "issueCreate": lambda input: {"success": True, "issue": self._create(user, input)},
            "commentCreate": lambda input: {"success": True, "comment": self._comment(user, input)},
            "attachmentCreate": self._attach,
        }

    def _issue(self, id: str) -> Json:
        issue = self._find(id)
        return issue | {
            "comments": connection(issue["comments"][::-1]),
            "children": connection([each for each in self.issues if each["parent"] == issue["identifier"]]),
            "history": connection(issue["history"]),
        }

    def _update(self, id: str, input: Json) -> Json:
        issue = self._find(id)
        change = {
            "updatedAt": now(),
            "updatedDescription": "description" in input,
            "toTitle": input.get("title"),
        }
        issue["history"].append(change)
        issue.update(input)
        return issue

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
        slug = "-".join(re.findall("[a-z0-9]+", input["title"].lower()))
        issue: Json = {
            "id": id,
            "identifier": identifier,
            "url": f"https://linear.app/{WORKSPACE}/issue/{identifier}/{slug}",
            "parent": input.get("parentId") and self._find(input["parentId"])["identifier"],
            "history": [],
            "completedAt": None,
            "canceledAt": None,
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
            "id": input.get("id") or str(uuid.uuid4()),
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
        fields = _story_fields(call.body, "external_id", "project_id", "parent_story_id")
        if not fields.get("name") or ("workflow_state_id" in fields) == ("project_id" in fields):
            raise No(400, "Give a name, and exactly one of workflow_state_id and project_id.")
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
            found(self.stories.get(parent), "Resource not found.")["sub_task_story_ids"].append(id)
        self.stories[id] = story | {"labels": [], "tasks": [], "comments": [], "external_links": []} | fields
        return self.stories[id]

    def search_stories(self, call: Call) -> list[Json]:
        stories = (story for story in self.stories.values() if call.body.items() <= story.items())
        return [{name: story[name] for name in ("id", "name", "app_url")} for story in stories]

    def story(self, call: Call) -> Json:
        return found(self.stories.get(call.id), "Resource not found.")

    def edit_story(self, call: Call) -> Json:
        self.story(call).update(_story_fields(call.body), updated_at=now())
        return self.story(call)

    def create_story_comment(self, call: Call) -> Json:
        """An outsider's bears the name of the member who set up the integration, and the other tool's id."""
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
        raise No(400, f"The request included invalid or missing parameters: {', '.join(unknown)}.")
    if len(body.get("name", "")) > 512 or len(body.get("description", "")) > 100_000:
        raise No(400, "The name or the description is too long.")
    if body.get("workflow_state_id", 100) not in (100, 200):
        raise No(422, "There is no such workflow state.")
    return body
