"""Plays Linear, with one workspace. A user named `outsider` writes through an integration."""

import re
import uuid

from outrider.testing.forge.common import WORKSPACE, Json, Refusal, id_of, now
from outrider.testing.forge.graphql import connection


class Linear:
    """The workspace's teams, labels and issues."""

    def __init__(self, teams: list[str]) -> None:
        self.issues: list[Json] = []
        self._teams = {id_of(key): {"id": id_of(key), "key": key} for key in teams}
        self._labels = [
            {"id": id_of(name), "name": name, "isGroup": False, "team": None} for name in ("Bug", "Feature")
        ]

    def root(self, user: str) -> Json:
        """Return the top of the GraphQL schema, as `user` sees it."""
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
            "children": connection(
                [child for child in self.issues if child["parent"] == issue["identifier"]]
            ),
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
        for issue in self.issues:
            if id in (issue["id"], issue["identifier"]):
                return issue
        raise Refusal(404, "Entity not found: Issue")

    def _create(self, user: str, input: Json) -> Json:
        labels = {label["id"]: label["name"] for label in self._labels}
        if input["teamId"] not in self._teams or not set(input.get("labelIds", [])) <= set(labels):
            raise Refusal(400, "Argument Validation Error")
        id = input.get("id") or str(uuid.uuid4())
        if uuid.UUID(id).version != 4 or any(issue["id"] == id for issue in self.issues):
            raise Refusal(400, "The id is taken, or is no v4 UUID")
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
            "title": input["title"],
            "description": input.get("description") or None,
            "labels": [labels[id] for id in input.get("labelIds", [])],
            "comments": [],
            "attachments": {},
            **_authorship(user, "creator", "externalUserCreator"),
        }
        self.issues.append(issue)
        return issue

    def _comment(self, user: str, input: Json) -> Json:
        issue = self._find(input["issueId"])
        comment: Json = {
            "id": input.get("id") or str(uuid.uuid4()),
            "url": f"{issue['url']}#comment-{len(issue['comments'])}",
            "body": input["body"],
            "editedAt": None,
        }
        comment |= _authorship(user, "user", "externalUser")
        issue["comments"].append(comment)
        return comment

    def _attach(self, input: Json) -> Json:
        self._find(input["issueId"])["attachments"][input["url"]] = input["title"]
        return {"success": True}


def _authorship(user: str, member: str, outsider: str) -> Json:
    """Say who wrote something, and when. `member` and `outsider` name the field for each kind of author."""
    author = {outsider if user == "outsider" else member: {"name": user}}
    return {"createdAt": now(), member: None, outsider: None, "botActor": None} | author
