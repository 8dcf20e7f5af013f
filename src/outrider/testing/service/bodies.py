"""Declares what a request's body may hold. Any other field is refused, and so is null."""

import base64
from typing import Annotated, Literal, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import UNSET, Meta, UnsetType

from outrider.testing.service.models import check_model
from outrider.testing.service.refusals import Refusal, invalid

MAX_IMAGE_BYTES = 15 * 1024 * 1024
_BUILT_IN_SUBAGENTS = ("explore", "shell", "debug", "computerUse", "cursorGuide")

Text = Annotated[str, Meta(min_length=1)]
Name = Annotated[str, Meta(min_length=1, max_length=100)]
Url = Annotated[str, Meta(pattern=r"^https?://\S+$")]
AgentId = Annotated[str, Meta(pattern=r"^bc-[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$")]
Variables = Annotated[dict[Text, Text], Meta(max_length=50)]


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


class Body(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    pass


class Dimension(Body):
    width: Annotated[int, Meta(ge=1)]
    height: Annotated[int, Meta(ge=1)]


class Image(Body):
    data: Text = ""
    mime_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"] | UnsetType = UNSET
    url: Url = ""
    dimension: Dimension | UnsetType = UNSET

    def __post_init__(self) -> None:
        is_inline = self.data and self.mime_type and not self.url
        is_linked = self.url and not self.data and not self.mime_type
        _require(is_inline or is_linked, "Give data with mimeType, or url alone")
        _require(len(base64.b64decode(self.data, validate=True)) <= MAX_IMAGE_BYTES, "The image is too large")


class Prompt(Body):
    text: Text
    images: Annotated[list[Image], Meta(max_length=5)] = []


class Parameter(Body):
    id: Text
    value: Text


class Model(Body):
    id: Text
    params: list[Parameter] = []

    def __post_init__(self) -> None:
        check_model(self.id, [(parameter.id, parameter.value) for parameter in self.params])


class Environment(Body):
    type: Literal["cloud", "pool", "machine"]
    name: Text = ""
    id: Text = ""


class Repository(Body):
    url: Text
    starting_ref: Text = ""
    pr_url: Url = ""


class McpAuth(Body, rename=None):
    CLIENT_ID: Text
    CLIENT_SECRET: str = ""
    scopes: list[Text] = []


class McpServer(Body):
    name: Text
    type: Literal["stdio", "http", "sse"] | UnsetType = UNSET
    command: Text = ""
    args: list[str] = []
    env: dict[str, str] = {}
    url: Url = ""
    headers: dict[str, str] = {}
    auth: McpAuth | UnsetType = UNSET

    def __post_init__(self) -> None:
        stdio = self.command or self.args or self.env or self.type == "stdio"
        remote = self.url or self.headers or self.auth or self.type in ("http", "sse")
        _require((self.command and not remote) or (self.url and not stdio), "Give either command or url")
        _require("@" not in urlsplit(self.url).netloc, "The url may not hold user info")


class Subagent(Body):
    name: Name
    description: Annotated[str, Meta(min_length=1, max_length=1000)]
    prompt: Annotated[str, Meta(min_length=1, max_length=8192)]
    model: Text | Model = "inherit"

    def __post_init__(self) -> None:
        _require(self.name not in _BUILT_IN_SUBAGENTS, "The name is that of a built-in subagent")


class Steer(Body):
    prompt: Prompt
    delivery: Literal["steer"]


class FollowUp(Body):
    prompt: Prompt
    model: Model | UnsetType = UNSET
    mode: Literal["agent", "plan"] = "agent"
    env_vars: Variables = {}
    mcp_servers: Annotated[list[McpServer], Meta(max_length=50)] = []

    def __post_init__(self) -> None:
        names = {server.name for server in self.mcp_servers}
        _require(len(names) == len(self.mcp_servers), "The names of mcpServers must differ")
        for name, value in self.env_vars.items():
            _require(not name.startswith("CURSOR_"), "A name in envVars may not start with CURSOR_")
            _require(len(name.encode()) <= 255 and len(value.encode()) <= 4096, "A variable is too long")


class Create(FollowUp):
    name: Name = ""
    agent_id: AgentId = ""
    env: Environment = msgspec.field(default_factory=lambda: Environment("cloud"))
    repos: Annotated[list[Repository], Meta(max_length=500)] = []
    work_on_current_branch: bool = False
    auto_create_pr: bool = msgspec.field(default=False, name="autoCreatePR")
    skip_reviewer_request: bool = False
    custom_subagents: Annotated[list[Subagent], Meta(max_length=20)] = []
    # Cursor's SDK sends these three, which its OpenAPI file lacks.
    metadata: dict[str, str] = {}
    run_env_vars: Variables = {}
    open_as_cursor_github_app: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(not (self.agent_id and self.env_vars), "agentId cannot be combined with envVars")
        _require(self.env.type != "machine" or len(self.repos) == 1, "A machine takes exactly one repository")
        named = self.env.type == "cloud" and self.env.name
        _require(not (named and self.repos), "A named cloud environment cannot be combined with repos")


B = TypeVar("B", bound=Body)


def checked(body: object, shape: type[B]) -> B:
    """Return `body` as a `shape`, or refuse the request."""
    if body is None:
        raise Refusal(400, "missing_body", "The request has no body.")
    try:
        return msgspec.convert(body, shape)
    except msgspec.ValidationError as error:
        raise invalid(str(error)) from None
