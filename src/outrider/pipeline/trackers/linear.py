"""Linear, as a `Tracker`. It reads LINEAR_API_KEY, LINEAR_TEAM_ID (a team's key or id) and LINEAR_API_URL."""

import hashlib
import uuid
from collections.abc import Iterator, Mapping
from datetime import datetime

from msgspec.structs import replace

from outrider.core.errors import ForgeError
from outrider.core.wording import one_line
from outrider.pipeline.forge.download_attachments import Uploads
from outrider.pipeline.forge.http import JsonClient, Refused, RetryPolicy, find_token
from outrider.pipeline.forge.http_reply import Json, checks_reply_shape
from outrider.pipeline.forge.service_urls import url_from_env
from outrider.pipeline.forge.tracker import NewTicket, Ticket, require_same_workspace
from outrider.pipeline.forge.types import Address, AuthoredText
from outrider.pipeline.trackers.addresses import address_of_page

_TITLE_CHARS = 255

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
    """One Linear workspace, which the key picks."""

    def __init__(self, env: Mapping[str, str], retry_policy: RetryPolicy) -> None:
        token = find_token("Linear", env, "LINEAR_API_KEY")
        is_oauth = token.value.startswith("lin_oauth_")
        headers = {"Authorization": f"Bearer {token.value}" if is_oauth else token.value}
        url = url_from_env(env, "LINEAR_API_URL", "https://api.linear.app/graphql")
        self._http = JsonClient("Linear", token, headers, retry_policy, graphql=url)
        self._uploads = Uploads("Linear", url, r"uploads\.linear\.app", headers)
        self._team = env.get("LINEAR_TEAM_ID", "").strip().lower()

    @checks_reply_shape
    def read(self, address: Address, *, as_of: datetime | None = None) -> Ticket:
        self._require_our_workspace(address)
        issue = self._http.graphql(_ISSUE, id=address.id)["issue"]
        nodes = sorted(self._comments(address), key=lambda node: node["createdAt"])
        comments = tuple(_authored_text(node, as_of) for node in nodes)
        return replace(_ticket(issue, as_of), comments=comments)

    @checks_reply_shape
    def as_it_stood(self, ticket: Ticket, when: datetime) -> Ticket | None:
        # Linear says that a description was edited, but not what it was before.
        for change in self._http.nodes(_HISTORY, "issue.history", id=ticket.address.id):
            reworded = change["updatedDescription"] or change["toTitle"]
            if reworded and datetime.fromisoformat(change["updatedAt"]) > when:
                return None
        return ticket

    @checks_reply_shape
    def sub_tasks(self, address: Address, *, as_of: datetime | None = None) -> list[Ticket]:
        children = self._http.nodes(_CHILDREN, "issue.children", id=address.id)
        return [_ticket(child, as_of) for child in sorted(children, key=lambda child: child["createdAt"])]

    def download(self, address: Address, url: str) -> bytes:
        return self._uploads.fetch(url)

    @checks_reply_shape
    def comment(self, address: Address, body: str, *, key: str) -> str:
        self._require_our_workspace(address)
        id = _id_for(key)

        def find() -> str | None:
            return next((comment["url"] for comment in self._comments(address) if comment["id"] == id), None)

        def create() -> str:
            fields = {"id": id, "issueId": address.id, "body": body}
            payload = self._http.graphql(_COMMENT, repeatable=False, input=fields)["commentCreate"]
            _require_success(payload)
            return str(payload["comment"]["url"])

        return self._http.find_or_create(find, create)

    @checks_reply_shape
    def create(self, ticket: NewTicket, *, key: str, since: datetime) -> Address:
        id = _id_for(key)

        def find() -> Address | None:
            try:
                return _address(self._http.graphql(_ISSUE, id=id)["issue"])
            except Refused as refusal:
                if refusal.status != 404:
                    raise
                return None

        def create() -> Address:
            team = self._team_id()
            fields = {
                "id": id,
                "teamId": team,
                "title": one_line(ticket.title, _TITLE_CHARS),
                "description": ticket.body,
                "labelIds": self._label_ids((*ticket.labels, ticket.kind), team),
            }
            payload = self._http.graphql(_CREATE, repeatable=False, input=fields)["issueCreate"]
            _require_success(payload)
            return _address(payload["issue"])

        return self._http.find_or_create(find, create)

    @checks_reply_shape
    def link(self, address: Address, url: str, title: str) -> None:
        self._require_our_workspace(address)
        fields = {"issueId": address.id, "url": url, "title": title}
        _require_success(self._http.graphql(_LINK, input=fields)["attachmentCreate"])

    def _comments(self, address: Address) -> Iterator[Json]:
        return self._http.nodes(_COMMENTS, "issue.comments", id=address.id)

    def _require_our_workspace(self, address: Address) -> None:
        if address.namespace:
            require_same_workspace(address, self._http.graphql(_WORKSPACE)["organization"]["urlKey"])

    def _team_id(self) -> str:
        """The team that LINEAR_TEAM_ID names, or the only one if that is not set."""
        teams = list(self._http.nodes(_TEAMS, "teams"))
        fitting = [team for team in teams if self._team in ("", team["id"], team["key"].lower())]
        if len(fitting) != 1:
            keys = ", ".join(team["key"] for team in teams)
            raise ForgeError(
                "LINEAR_TEAM_ID does not name one of Linear's teams.", f"Set it to one of: {keys}."
            )
        return str(fitting[0]["id"])

    def _label_ids(self, names: tuple[str, ...], team: str) -> list[str]:
        """The ids of those of these labels that the team can use."""
        wanted = {name.casefold() for name in names}
        ids = []
        for label in self._http.nodes(_LABELS, "issueLabels"):
            is_usable = not label["isGroup"] and label["team"] in (None, {"id": team})
            if is_usable and label["name"].casefold() in wanted:
                ids.append(label["id"])
        return ids


def _require_success(payload: Json) -> None:
    if not payload["success"]:
        raise Refused("Linear did not make the change, and gave no reason.", "Check the key's permissions.")


def _address(issue: Json) -> Address:
    return address_of_page("linear", issue["identifier"], issue["url"])


def _id_for(key: str) -> str:
    """Linear lets us choose a new item's id, and refuses one that is taken."""
    digest = hashlib.sha256(f"outrider {key}".encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=4))


def _ticket(issue: Json, as_of: datetime | None) -> Ticket:
    as_a_comment = issue | {
        "body": issue["description"],
        "user": issue["creator"],
        "externalUser": issue["externalUserCreator"],
    }
    done = bool(issue.get("completedAt") or issue.get("canceledAt"))
    return Ticket(_address(issue), issue["title"], _authored_text(as_a_comment, as_of), done=done)


def _authored_text(comment: Json, as_of: datetime | None) -> AuthoredText:
    outsider = comment["externalUser"] or comment["botActor"]
    author = outsider or comment["user"] or {}
    is_by_a_member = bool(comment["user"]) and not outsider
    written_at = datetime.fromisoformat(comment.get("editedAt") or comment["createdAt"])
    return AuthoredText(
        author=author.get("name") or "",
        body=comment["body"] or "",
        written_at=written_at,
        url=comment["url"],
        trusted=is_by_a_member and (as_of is None or written_at <= as_of),
    )
