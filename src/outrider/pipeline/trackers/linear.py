"""Linear. Reads LINEAR_API_KEY, LINEAR_TEAM_ID (a team's key or id) and LINEAR_API_URL."""

import hashlib
import uuid
from collections.abc import Iterator, Mapping
from datetime import datetime

from msgspec.structs import replace

from outrider.core.errors import ForgeError
from outrider.core.wording import one_line
from outrider.pipeline.forge import http
from outrider.pipeline.forge.github import urls
from outrider.pipeline.forge.http import Json, Refused, RetryPolicy
from outrider.pipeline.forge.types import Address, AuthoredText
from outrider.pipeline.forge.uploads import Uploads
from outrider.pipeline.trackers.addresses import without_title
from outrider.pipeline.trackers.tracker import NewTicket, Ticket, check_workspace

_PAGE = "pageInfo{hasNextPage endCursor}"
_WORKSPACE = "query{organization{urlKey}}"
_FIELDS = "identifier url title description createdAt creator{name} externalUserCreator{name} botActor{name}"
_ISSUE = "query($id:String!){issue(id:$id){" + _FIELDS + "}}"
_CHILDREN = (
    "query($id:String!,$after:String){issue(id:$id){children(first:100,after:$after){"
    f"{_PAGE} nodes{{{_FIELDS} completedAt canceledAt}}}}}}}}"
)
_HISTORY = (
    "query($id:String!,$after:String){issue(id:$id){history(first:100,after:$after){"
    + _PAGE
    + " nodes{updatedAt updatedDescription toTitle}}}}"
)
_COMMENTS = (
    "query($id:String!,$after:String){issue(id:$id){comments(first:100,after:$after){"
    + _PAGE
    + " nodes{id url body createdAt editedAt user{name} externalUser{name} botActor{name}}}}}"
)
_TEAMS = "query($after:String){teams(first:100,after:$after){" + _PAGE + " nodes{id key}}}"
_LABELS = (
    "query($after:String){issueLabels(first:100,after:$after){" + _PAGE + " nodes{id name isGroup team{id}}}}"
)
_CREATE = "mutation($input:IssueCreateInput!){issueCreate(input:$input){success issue{identifier url}}}"
_COMMENT = "mutation($input:CommentCreateInput!){commentCreate(input:$input){success comment{url}}}"
_LINK = "mutation($input:AttachmentCreateInput!){attachmentCreate(input:$input){success}}"


class Linear:
    def __init__(self, env: Mapping[str, str], patience: RetryPolicy) -> None:
        _, key = credential = http.token("Linear", env, "LINEAR_API_KEY")
        headers = {"Authorization": f"Bearer {key}" if key.startswith("lin_oauth_") else key}
        url = urls.address(env, "LINEAR_API_URL", "https://api.linear.app/graphql")
        self._web = http.JsonClient("Linear", credential, headers, patience, graphql=url)
        self._uploads = Uploads("Linear", url, r"uploads\.linear\.app", headers)
        self._team = env.get("LINEAR_TEAM_ID", "").strip().lower()

    @http.shaped
    def read(self, address: Address, *, as_of: datetime | None = None) -> Ticket:
        self._check(address)
        issue = self._web.graphql(_ISSUE, id=address.id)["issue"]
        comments = sorted(self._comments(address), key=lambda comment: comment["createdAt"])
        return replace(_ticket(issue, as_of), comments=tuple(_passage(each, as_of) for each in comments))

    @http.shaped
    def as_it_stood(self, ticket: Ticket, when: datetime) -> Ticket | None:
        """Linear says that a description was edited, but not what it was before."""
        for change in self._web.nodes(_HISTORY, "issue.history", id=ticket.address.id):
            reworded = change["updatedDescription"] or change["toTitle"]
            if reworded and datetime.fromisoformat(change["updatedAt"]) > when:
                return None
        return ticket

    @http.shaped
    def sub_tasks(self, address: Address, *, as_of: datetime | None = None) -> list[Ticket]:
        children = self._web.nodes(_CHILDREN, "issue.children", id=address.id)
        return [_ticket(child, as_of) for child in sorted(children, key=lambda child: child["createdAt"])]

    def download(self, address: Address, url: str) -> bytes:
        return self._uploads.fetch(url)

    @http.shaped
    def comment(self, address: Address, body: str, *, key: str) -> str:
        self._check(address)
        fields = {"id": _id_for(key), "issueId": address.id, "body": body}

        def find() -> str | None:
            return next((each["url"] for each in self._comments(address) if each["id"] == fields["id"]), None)

        def create() -> str:
            made = self._web.graphql(_COMMENT, repeatable=False, input=fields)["commentCreate"]
            return str(_succeeded(made)["comment"]["url"])

        return self._web.once(find, create)

    @http.shaped
    def create(self, draft: NewTicket, *, key: str, since: datetime) -> Address:
        id = _id_for(key)

        def find() -> Address | None:
            try:
                return _address(self._web.graphql(_ISSUE, id=id)["issue"])
            except Refused as refusal:
                if refusal.status != 404:
                    raise
                return None

        def create() -> Address:
            team = self._team_id()
            fields = {
                "id": id,
                "teamId": team,
                "title": one_line(draft.title, 255),
                "description": draft.body,
            }
            labels = {"labelIds": self._label_ids((*draft.labels, draft.kind), team)}
            made = self._web.graphql(_CREATE, repeatable=False, input=fields | labels)["issueCreate"]
            return _address(_succeeded(made)["issue"])

        return self._web.once(find, create)

    @http.shaped
    def link(self, address: Address, url: str, title: str) -> None:
        self._check(address)
        fields = {"issueId": address.id, "url": url, "title": title}
        _succeeded(self._web.graphql(_LINK, input=fields)["attachmentCreate"])

    def _comments(self, address: Address) -> Iterator[Json]:
        return self._web.nodes(_COMMENTS, "issue.comments", id=address.id)

    def _check(self, address: Address) -> None:
        if address.place:
            check_workspace(address, self._web.graphql(_WORKSPACE)["organization"]["urlKey"])

    def _team_id(self) -> str:
        teams = list(self._web.nodes(_TEAMS, "teams"))
        fitting = [team for team in teams if self._team in ("", team["id"], team["key"].lower())]
        if len(fitting) != 1:
            keys = ", ".join(team["key"] for team in teams)
            raise ForgeError(
                "LINEAR_TEAM_ID does not name one of Linear's teams.", f"Set it to one of: {keys}."
            )
        return str(fitting[0]["id"])

    def _label_ids(self, names: tuple[str, ...], team: str) -> list[str]:
        wanted = {name.casefold() for name in names}
        return [
            label["id"]
            for label in self._web.nodes(_LABELS, "issueLabels")
            if label["name"].casefold() in wanted and not label["isGroup"]
            if label["team"] in (None, {"id": team})
        ]


def _succeeded(payload: Json) -> Json:
    if not payload["success"]:
        raise Refused("Linear did not make the change, and gave no reason.", "Check the key's permissions.")
    return payload


def _address(issue: Json) -> Address:
    url = without_title(issue["url"])
    return Address("linear", issue["identifier"], url.split("/")[3], url)


def _id_for(key: str) -> str:
    """Linear lets us choose a new item's id, and refuses one that is taken."""
    return str(uuid.UUID(bytes=hashlib.sha256(f"outrider {key}".encode()).digest()[:16], version=4))


def _ticket(issue: Json, as_of: datetime | None) -> Ticket:
    said = {
        "body": issue["description"],
        "user": issue["creator"],
        "externalUser": issue["externalUserCreator"],
    }
    done = bool(issue.get("completedAt") or issue.get("canceledAt"))
    return Ticket(_address(issue), issue["title"], _passage(issue | said, as_of), done=done)


def _passage(node: Json, as_of: datetime | None) -> AuthoredText:
    outsider = node["externalUser"] or node["botActor"]
    written_at = datetime.fromisoformat(node.get("editedAt") or node["createdAt"])
    return AuthoredText(
        author=(outsider or node["user"] or {}).get("name") or "",
        body=node["body"] or "",
        written_at=written_at,
        url=node["url"],
        trusted=bool(node["user"]) and not outsider and not (as_of and written_at > as_of),
    )
