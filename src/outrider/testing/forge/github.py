"""GitHub's REST API for one repository. Each public method answers the route of its name."""

import itertools
from collections import defaultdict

from outrider.testing.forge.bare import Bare, hunk_at
from outrider.testing.forge.uploads import Uploads
from outrider.testing.forge.wire import Call, Json, No, found, now

ROUTES = {
    "repository": "GET ",
    "permission": "GET /collaborators/{name}/permission",
    "run_approvals": r"GET /actions/runs/{id:\d+}/approvals",
    "create_issue": "POST /issues",
    "edit_issue": r"PATCH /issues/{id:\d+}",
    "create_comment": r"POST /issues/{id:\d+}/comments",
    "edit_comment": r"PATCH /issues/comments/{id:\d+}",
    "list_labels": "GET /labels",
    "add_labels": r"POST /issues/{id:\d+}/labels",
    "list_milestones": "GET /milestones",
    "create_milestone": "POST /milestones",
    "list_pulls": "GET /pulls",
    "create_pull": "POST /pulls",
    "pull": r"GET /pulls/{id:\d+}",
    "edit_pull": r"PATCH /pulls/{id:\d+}",
    "files": r"GET /pulls/{id:\d+}/files",
    "request_reviewers": r"POST /pulls/{id:\d+}/requested_reviewers",
    "create_review": r"POST /pulls/{id:\d+}/reviews",
    "edit_review": r"PUT /pulls/{id:\d+}/reviews/{name:\d+}",
}
CREATED = {"create_issue", "create_comment", "create_milestone", "create_pull", "request_reviewers"}
# A review with no event is a draft.
_REVIEW_STATES = {
    None: "PENDING",
    "COMMENT": "COMMENTED",
    "APPROVE": "APPROVED",
    "REQUEST_CHANGES": "CHANGES_REQUESTED",
}
_SIZES = {"title": 256, "body": 65_536}


def _invalid(message: str) -> No:
    return No(422, "Validation Failed", {"resource": "Issue", "code": "custom", "message": message})


class GitHub:
    def __init__(self, url: str, bare: Bare, habits: Json, uploads: Uploads) -> None:
        self.bare, self.habits, self.page = bare, habits, f"{url}/{habits['repo']}"
        self.permissions = {habits["bot"]: "write", "maintainer": "admin"}  # Teams are `org/slug`.
        self.issues: dict[int, Json] = {}  # Pull requests too.
        self.threads: dict[str, Json] = {}
        self.labels: dict[str, str] = {}
        self.milestones: list[Json] = []
        self.approvals: defaultdict[int, list[Json]] = defaultdict(list)  # By a workflow's run.
        self.uploads = uploads
        self._texts: defaultdict[str, dict[int, Json]] = defaultdict(dict)
        self._ids = itertools.count(5_000_000_001)

    def goes_by(self, name: str) -> bool:
        return name.lower() in (self.habits["repo"].lower(), self.habits["former_name"].lower())

    def writes(self, user: str) -> bool:
        return self.permissions.get(user.lower()) in ("admin", "write")

    def text(self, kind: str, user: str, fields: Json, page: str) -> Json:
        """Something that a user wrote."""
        id = next(self._ids)
        made = {"id": id, "user": user, "body": _sized(fields).get("body") or "", "created_at": now()}
        self._texts[kind][id] = made = made | {"edited_at": None, "edits": [], "url": f"{page}#{kind}-{id}"}
        return made

    def current(self, number: int) -> Json:
        """A pull request, with its branches' latest commits."""
        pull, tips = self.issues.get(number, {}), self.bare.branches()
        found(pull if "head" in pull else None)
        pull.update({f"{end}_sha": tips[pull[end]] for end in ("head", "base") if pull[end] in tips})
        return pull

    def repository(self, _: Call) -> Json:
        return {
            "full_name": self.habits["repo"],
            "default_branch": self.habits["default_branch"],
            "clone_url": self.bare.path.as_uri(),
            "private": self.habits["private"],
        }

    def run_approvals(self, call: Call) -> list[Json]:
        return self.approvals[call.id]

    def permission(self, call: Call) -> Json:
        if call.name.lower() not in self.permissions:
            raise No(404, f"{call.name} is not a user")
        return {"permission": self.permissions[call.name.lower()]}

    def create_issue(self, call: Call) -> Json:
        if not self.habits["has_issues"]:
            raise No(410, "Issues are disabled for this repo")
        issue = self._open(call, "issues")
        if self.writes(call.user):
            self._label(issue, call.body.get("labels", []))
        return self._issue(issue)

    def edit_issue(self, call: Call) -> Json:
        issue = found(self.issues.get(call.id))
        if call.body.get("milestone") not in (None, *range(1, len(self.milestones) + 1)):
            raise _invalid("milestone is invalid")
        return self._issue(self._edit(issue, call, "title", "state", "milestone"))

    def create_comment(self, call: Call) -> Json:
        issue = found(self.issues.get(call.id))
        if not call.body.get("body"):
            raise _invalid("Body cannot be blank")
        issue["comments"].append(comment := self.text("issuecomment", call.user, call.body, issue["url"]))
        return _written(comment)

    def edit_comment(self, call: Call) -> Json:
        return _written(self._edit(found(self._texts["issuecomment"].get(call.id)), call))

    def list_labels(self, _: Call) -> list[Json]:
        return [{"name": name} for name in self.labels.values()]

    def add_labels(self, call: Call) -> list[Json]:
        self._need_write(call)
        self._label(issue := found(self.issues.get(call.id)), call.body["labels"])
        return [{"name": name} for name in issue["labels"]]

    def list_milestones(self, call: Call) -> list[Json]:
        return [each for each in self.milestones if call.query.get("state", "open") in ("all", each["state"])]

    def create_milestone(self, call: Call) -> Json:
        made = {"id": next(self._ids), "number": len(self.milestones) + 1, "state": "open", "due_on": None}
        self.milestones.append(made | call.body)
        return self.milestones[-1]

    def list_pulls(self, call: Call) -> list[Json]:
        owner, owned, branch = call.query.get("head", "").partition(":")
        if owned and owner.lower() != self.habits["repo"].split("/")[0].lower():
            return []
        return [
            self._pull(self.current(number))
            for number, each in reversed(self.issues.items())
            if "head" in each and (not owned or (each["head"] == branch and not each["fork"]))
            if call.query.get("state", "open") in ("all", each["state"])
        ]

    def create_pull(self, call: Call) -> Json:
        owner, _, head = call.body["head"].rpartition(":")
        base, tips = call.body["base"], self.bare.branches()
        fork = owner not in ("", self.habits["repo"].split("/")[0])
        if call.user == self.habits["bot"] and not self.habits["may_open_pulls"]:
            raise No(403, "GitHub Actions is not permitted to create or approve pull requests.")
        if call.body.get("draft") and not self.habits["drafts"]:
            raise _invalid("Draft pull requests are not supported in this repository.")
        for end, branch in (("head", head), ("base", base)):
            if branch not in tips:
                raise No(
                    422, "Validation Failed", {"resource": "PullRequest", "field": end, "code": "invalid"}
                )
        for each in self.issues.values():
            if [each.get(key) for key in ("head", "base", "fork", "state")] == [head, base, fork, "open"]:
                raise _invalid(f"A pull request already exists for {head}.")
        if self.bare.git.ask("merge-base", "--is-ancestor", tips[head], tips[base]) is not None:
            raise _invalid(f"No commits between {base} and {head}")
        pull = self._open(call, "pull")
        pull.update(head=head, base=base, fork=fork, draft=call.body.get("draft", False))
        pull.update(reviews=[], threads=[], reviewers=[])
        self.bare.git.run("symbolic-ref", f"refs/pull/{pull['number']}/head", f"refs/heads/{head}")
        return self.pull(call._replace(id=pull["number"]))

    def pull(self, call: Call) -> Json:
        pull = self.current(call.id)
        return self._pull(pull) | {"changed_files": len(self._diff(pull, pull["head_sha"]))}

    def edit_pull(self, call: Call) -> Json:
        self._edit(self.current(call.id), call, "title", "state")
        return self.pull(call)

    def files(self, call: Call) -> list[Json]:
        pull = self.current(call.id)
        return list(self._diff(pull, pull["head_sha"]).values())[:3000]

    def request_reviewers(self, call: Call) -> Json:
        self._need_write(call)
        pull, owner = self.current(call.id), self.habits["repo"].split("/")[0]
        names = call.body.get("reviewers", []) + [f"{owner}/{t}" for t in call.body.get("team_reviewers", [])]
        if pull["user"] in names:
            raise No(422, "Review cannot be requested from pull request author.")
        if not all(map(self.writes, names)):
            raise No(422, "Reviews may only be requested from collaborators.")
        pull["reviewers"] = list(dict.fromkeys(pull["reviewers"] + names))
        return self._pull(pull)

    def create_review(self, call: Call) -> Json:
        pull, comments = self.current(call.id), call.body.get("comments", [])
        commit = call.body.get("commit_id") or pull["head_sha"]
        state = _REVIEW_STATES[call.body.get("event")]
        if state in ("APPROVED", "CHANGES_REQUESTED") and call.user == pull["user"]:
            raise No(422, "Unprocessable Entity", "Can not approve your own pull request")
        if (
            self.bare.git.ask("merge-base", "--is-ancestor", "--end-of-options", commit, pull["head_sha"])
            is None
        ):
            raise No(422, "Unprocessable Entity", "The commitOID is not part of the pull request")
        hunks = [_anchor(self._diff(pull, commit), _sized(comment)) for comment in comments]
        pull["reviews"].append(review := self.text("pullrequestreview", call.user, call.body, pull["url"]))
        review["state"] = state
        for comment, hunk in zip(comments, hunks, strict=True):
            first = self.text("discussion", call.user, comment, pull["url"])
            first["state"] = "PENDING" if state == "PENDING" else "SUBMITTED"
            thread = {"id": f"PRRT_{first['id']}", "pull": call.id, "commit": commit, "hunk": hunk}
            thread |= {"side": "RIGHT", "resolved": False, "comments": [first]}
            thread |= {key: value for key, value in comment.items() if key != "body"}
            pull["threads"].append(self.threads.setdefault(thread["id"], thread))
        return _written(review)

    def edit_review(self, call: Call) -> Json:
        return _written(self._edit(found(self._texts["pullrequestreview"].get(int(call.name))), call))

    def _open(self, call: Call, kind: str) -> Json:
        if not call.body.get("title"):
            raise _invalid("title cannot be blank")
        number = len(self.issues) + 1
        self.issues[number] = issue = self.text(kind, call.user, call.body, "")
        issue.update(number=number, title=call.body["title"], url=f"{self.page}/{kind}/{number}")
        issue.update(state="open", labels=[], milestone=None, comments=[], renamings=[], sub_issues=[])
        return issue

    def _edit(self, item: Json, call: Call, *names: str) -> Json:
        if item["user"] != call.user:
            self._need_write(call)
        if "body" in _sized(call.body):
            # The history starts at the first edit, with the text as it was first written.
            item["edits"] = item["edits"] or [{"editedAt": item["created_at"], "diff": item["body"]}]
            item.update(body=call.body["body"], edited_at=now())
            item["edits"].append({"editedAt": item["edited_at"], "diff": item["body"]})
        if "title" in names and "title" in call.body:
            item["renamings"].append({"createdAt": now(), "previousTitle": item["title"]})
        item.update({name: call.body[name] for name in names if name in call.body})
        return item

    def _label(self, issue: Json, names: list[str]) -> None:
        if any(len(name) > 50 for name in names):
            raise _invalid("name is too long (maximum is 50 characters)")
        proper = [self.labels.setdefault(name.lower(), name) for name in names]
        issue["labels"] = list(dict.fromkeys(issue["labels"] + proper))

    def _need_write(self, call: Call) -> None:
        if not self.writes(call.user):
            raise No(403, "Resource not accessible by integration")

    def _diff(self, pull: Json, commit: str) -> dict[str, Json]:
        return self.bare.diff(f"{pull['base_sha']}...{commit}")

    def _issue(self, issue: Json) -> Json:
        return _written(issue) | {
            **{name: issue[name] for name in ("number", "title", "state")},
            "body": issue["body"] or None,
            "labels": [{"name": name} for name in issue["labels"]],
            "milestone": issue["milestone"] and self.milestones[issue["milestone"] - 1],
        }

    def _pull(self, pull: Json) -> Json:
        home = self.habits["repo"]
        holders = {"base": home, "head": f"{pull['user']}/{home.split('/')[1]}" if pull["fork"] else home}
        ends = {
            e: {"ref": pull[e], "sha": pull[f"{e}_sha"], "repo": {"full_name": holders[e]}} for e in holders
        }
        return self._issue(pull) | ends | {"draft": pull["draft"]}


def _written(text: Json) -> Json:
    return {"id": text["id"], "html_url": text["url"], "body": text["body"], "user": {"login": text["user"]}}


def _sized(fields: Json) -> Json:
    for name, most in _SIZES.items():
        if len(fields.get(name) or "") > most:
            raise _invalid(f"{name} is too long (maximum is {most} characters)")
    return fields


def _anchor(files: dict[str, Json], comment: Json) -> str:
    last: int = comment["line"]
    patch = files.get(comment["path"], {}).get("patch", "")
    hunk = hunk_at(patch, comment.get("side", "RIGHT"), comment.get("start_line", last), last)
    if hunk is None or comment.get("start_line", 0) >= last:
        raise No(422, "Unprocessable Entity", "Line could not be resolved")
    return hunk
