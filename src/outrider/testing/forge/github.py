"""Plays GitHub's REST API for one repository."""

import itertools
from collections import defaultdict

from outrider.testing.forge.common import Json, Refusal, RestCall, now, require_found
from outrider.testing.forge.remote import Remote, hunk_at
from outrider.testing.forge.uploads import Uploads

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
_MAX_LISTED_FILES = 3000
_SIZES = {"title": 256, "body": 65_536}


def _invalid(message: str) -> Refusal:
    return Refusal(422, "Validation Failed", {"resource": "Issue", "code": "custom", "message": message})


class GitHub:
    """The repository's issues, pull requests and people. Each route is answered by the method of its name."""

    def __init__(self, url: str, remote: Remote, options: Json, uploads: Uploads) -> None:
        self.remote = remote
        self.options = options
        self.page = f"{url}/{options['repo']}"
        self.permissions = {options["bot"]: "write", "maintainer": "admin"}  # Teams are `org/slug`.
        self.issues: dict[int, Json] = {}  # Pull requests too.
        self.threads: dict[str, Json] = {}
        self.labels: dict[str, str] = {}
        self.milestones: list[Json] = []
        self.approvals: defaultdict[int, list[Json]] = defaultdict(list)  # By a workflow's run.
        self.uploads = uploads
        self._texts: defaultdict[str, dict[int, Json]] = defaultdict(dict)
        self._ids = itertools.count(5_000_000_001)

    def is_named(self, name: str) -> bool:
        return name.lower() in (self.options["repo"].lower(), self.options["former_name"].lower())

    def may_write(self, user: str) -> bool:
        return self.permissions.get(user.lower()) in ("admin", "write")

    def add_text(self, kind: str, user: str, fields: Json, page: str) -> Json:
        """Store something that a user wrote: an issue, a comment or a review."""
        id = next(self._ids)
        text: Json = {
            "id": id,
            "user": user,
            "body": _check_sizes(fields).get("body") or "",
            "created_at": now(),
            "edited_at": None,
            "edits": [],
            "url": f"{page}#{kind}-{id}",
        }
        self._texts[kind][id] = text
        return text

    def current_pull(self, number: int) -> Json:
        """Return a pull request, with its branches' latest commits."""
        pull = require_found(self.issues.get(number))
        if "head" not in pull:
            raise Refusal(404, "Not Found")
        tips = self.remote.branches()
        for end in ("head", "base"):
            if pull[end] in tips:
                pull[f"{end}_sha"] = tips[pull[end]]
        return pull

    def repository(self, _: RestCall) -> Json:
        return {
            "full_name": self.options["repo"],
            "default_branch": self.options["default_branch"],
            "clone_url": self.remote.path.as_uri(),
            "private": self.options["private"],
        }

    def run_approvals(self, call: RestCall) -> list[Json]:
        return self.approvals[call.id]

    def permission(self, call: RestCall) -> Json:
        if call.name.lower() not in self.permissions:
            raise Refusal(404, f"{call.name} is not a user")
        return {"permission": self.permissions[call.name.lower()]}

    def create_issue(self, call: RestCall) -> Json:
        if not self.options["has_issues"]:
            raise Refusal(410, "Issues are disabled for this repo")
        issue = self._open(call, "issues")
        if self.may_write(call.user):
            self._label(issue, call.body.get("labels", []))
        return self._issue(issue)

    def edit_issue(self, call: RestCall) -> Json:
        issue = require_found(self.issues.get(call.id))
        if call.body.get("milestone") not in (None, *range(1, len(self.milestones) + 1)):
            raise _invalid("milestone is invalid")
        return self._issue(self._edit(issue, call, "title", "state", "milestone"))

    def create_comment(self, call: RestCall) -> Json:
        issue = require_found(self.issues.get(call.id))
        if not call.body.get("body"):
            raise _invalid("Body cannot be blank")
        comment = self.add_text("issuecomment", call.user, call.body, issue["url"])
        issue["comments"].append(comment)
        return _text_json(comment)

    def edit_comment(self, call: RestCall) -> Json:
        return _text_json(self._edit(require_found(self._texts["issuecomment"].get(call.id)), call))

    def list_labels(self, _: RestCall) -> list[Json]:
        return [{"name": name} for name in self.labels.values()]

    def add_labels(self, call: RestCall) -> list[Json]:
        self._need_write(call)
        issue = require_found(self.issues.get(call.id))
        self._label(issue, call.body["labels"])
        return [{"name": name} for name in issue["labels"]]

    def list_milestones(self, call: RestCall) -> list[Json]:
        return _in_state(self.milestones, call)

    def create_milestone(self, call: RestCall) -> Json:
        made = {"id": next(self._ids), "number": len(self.milestones) + 1, "state": "open", "due_on": None}
        self.milestones.append(made | call.body)
        return self.milestones[-1]

    def list_pulls(self, call: RestCall) -> list[Json]:
        owner, has_owner, branch = call.query.get("head", "").partition(":")
        if has_owner and owner.lower() != self.options["repo"].split("/")[0].lower():
            return []
        pulls = [issue for issue in reversed(self.issues.values()) if "head" in issue]
        if has_owner:
            pulls = [pull for pull in pulls if pull["head"] == branch and not pull["fork"]]
        return [self._pull(self.current_pull(pull["number"])) for pull in _in_state(pulls, call)]

    def create_pull(self, call: RestCall) -> Json:
        owner, _, head = call.body["head"].rpartition(":")
        base = call.body["base"]
        tips = self.remote.branches()
        fork = owner not in ("", self.options["repo"].split("/")[0])
        if call.user == self.options["bot"] and not self.options["may_open_pulls"]:
            raise Refusal(403, "GitHub Actions is not permitted to create or approve pull requests.")
        if call.body.get("draft") and not self.options["drafts"]:
            raise _invalid("Draft pull requests are not supported in this repository.")
        for end, branch in (("head", head), ("base", base)):
            if branch not in tips:
                raise Refusal(
                    422, "Validation Failed", {"resource": "PullRequest", "field": end, "code": "invalid"}
                )
        for other in self.issues.values():
            if [other.get(key) for key in ("head", "base", "fork", "state")] == [head, base, fork, "open"]:
                raise _invalid(f"A pull request already exists for {head}.")
        if self.remote.is_ancestor(tips[head], tips[base]):
            raise _invalid(f"No commits between {base} and {head}")
        pull = self._open(call, "pull")
        pull.update(head=head, base=base, fork=fork, draft=call.body.get("draft", False))
        pull.update(reviews=[], threads=[], reviewers=[])
        self.remote.git.run("symbolic-ref", f"refs/pull/{pull['number']}/head", f"refs/heads/{head}")
        return self.pull(call._replace(id=pull["number"]))

    def pull(self, call: RestCall) -> Json:
        pull = self.current_pull(call.id)
        return self._pull(pull) | {"changed_files": len(self._diff(pull, pull["head_sha"]))}

    def edit_pull(self, call: RestCall) -> Json:
        self._edit(self.current_pull(call.id), call, "title", "state")
        return self.pull(call)

    def files(self, call: RestCall) -> list[Json]:
        pull = self.current_pull(call.id)
        return list(self._diff(pull, pull["head_sha"]).values())[:_MAX_LISTED_FILES]

    def request_reviewers(self, call: RestCall) -> Json:
        self._need_write(call)
        pull = self.current_pull(call.id)
        owner = self.options["repo"].split("/")[0]
        teams = [f"{owner}/{team}" for team in call.body.get("team_reviewers", [])]
        names = call.body.get("reviewers", []) + teams
        if pull["user"] in names:
            raise Refusal(422, "Review cannot be requested from pull request author.")
        if not all(map(self.may_write, names)):
            raise Refusal(422, "Reviews may only be requested from collaborators.")
        pull["reviewers"] = list(dict.fromkeys(pull["reviewers"] + names))
        return self._pull(pull)

    def create_review(self, call: RestCall) -> Json:
        pull = self.current_pull(call.id)
        comments = call.body.get("comments", [])
        commit = call.body.get("commit_id") or pull["head_sha"]
        state = _REVIEW_STATES[call.body.get("event")]
        if state in ("APPROVED", "CHANGES_REQUESTED") and call.user == pull["user"]:
            raise Refusal(422, "Unprocessable Entity", "Can not approve your own pull request")
        if not self.remote.is_ancestor(commit, pull["head_sha"]):
            raise Refusal(422, "Unprocessable Entity", "The commitOID is not part of the pull request")
        hunks = [_hunk_of_comment(self._diff(pull, commit), _check_sizes(comment)) for comment in comments]
        review = self.add_text("pullrequestreview", call.user, call.body, pull["url"])
        pull["reviews"].append(review)
        review["state"] = state
        for comment, hunk in zip(comments, hunks, strict=True):
            first = self.add_text("discussion", call.user, comment, pull["url"])
            first["state"] = "PENDING" if state == "PENDING" else "SUBMITTED"
            thread = {"id": f"PRRT_{first['id']}", "pull": call.id, "commit": commit, "hunk": hunk}
            thread |= {"side": "RIGHT", "resolved": False, "comments": [first]}
            thread |= {key: value for key, value in comment.items() if key != "body"}
            pull["threads"].append(self.threads.setdefault(thread["id"], thread))
        return _text_json(review)

    def edit_review(self, call: RestCall) -> Json:
        return _text_json(
            self._edit(require_found(self._texts["pullrequestreview"].get(int(call.name))), call)
        )

    def _open(self, call: RestCall, kind: str) -> Json:
        if not call.body.get("title"):
            raise _invalid("title cannot be blank")
        number = len(self.issues) + 1
        issue = self.add_text(kind, call.user, call.body, "")
        self.issues[number] = issue
        issue.update(number=number, title=call.body["title"], url=f"{self.page}/{kind}/{number}")
        issue.update(state="open", labels=[], milestone=None, comments=[], renamings=[], sub_issues=[])
        return issue

    def _edit(self, item: Json, call: RestCall, *names: str) -> Json:
        if item["user"] != call.user:
            self._need_write(call)
        if "body" in _check_sizes(call.body):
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
        stored_names = [self.labels.setdefault(name.lower(), name) for name in names]
        issue["labels"] = list(dict.fromkeys(issue["labels"] + stored_names))

    def _need_write(self, call: RestCall) -> None:
        if not self.may_write(call.user):
            raise Refusal(403, "Resource not accessible by integration")

    def _diff(self, pull: Json, commit: str) -> dict[str, Json]:
        return self.remote.diff(f"{pull['base_sha']}...{commit}")

    def _issue(self, issue: Json) -> Json:
        return _text_json(issue) | {
            **{name: issue[name] for name in ("number", "title", "state")},
            "body": issue["body"] or None,
            "labels": [{"name": name} for name in issue["labels"]],
            "milestone": issue["milestone"] and self.milestones[issue["milestone"] - 1],
        }

    def _pull(self, pull: Json) -> Json:
        base_repo = self.options["repo"]
        fork_repo = f"{pull['user']}/{base_repo.split('/')[1]}"
        head_repo = fork_repo if pull["fork"] else base_repo
        return self._issue(pull) | {
            "base": {"ref": pull["base"], "sha": pull["base_sha"], "repo": {"full_name": base_repo}},
            "head": {"ref": pull["head"], "sha": pull["head_sha"], "repo": {"full_name": head_repo}},
            "draft": pull["draft"],
        }


def _in_state(items: list[Json], call: RestCall) -> list[Json]:
    """Return the items in the state that the request asks for, by default the open ones."""
    state = call.query.get("state", "open")
    return [item for item in items if state in ("all", item["state"])]


def _text_json(text: Json) -> Json:
    return {"id": text["id"], "html_url": text["url"], "body": text["body"], "user": {"login": text["user"]}}


def _check_sizes(fields: Json) -> Json:
    for name, most in _SIZES.items():
        if len(fields.get(name) or "") > most:
            raise _invalid(f"{name} is too long (maximum is {most} characters)")
    return fields


def _hunk_of_comment(files: dict[str, Json], comment: Json) -> str:
    last: int = comment["line"]
    patch = files.get(comment["path"], {}).get("patch", "")
    hunk = hunk_at(patch, comment.get("side", "RIGHT"), comment.get("start_line", last), last)
    if hunk is None or comment.get("start_line", 0) >= last:
        raise Refusal(422, "Unprocessable Entity", "Line could not be resolved")
    return hunk
