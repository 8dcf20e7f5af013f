"""What agents must answer with. All of it is a model's word: nothing here is published as it is."""

import json
import re
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from outrider.pipeline.forge.types import Side

TEXT_CHARS = 50_000

Kind = Literal["feature", "bug", "chore"]
Line = Annotated[str, Meta(pattern=r"\S", max_length=250)]
Text = Annotated[str, Meta(pattern=r"\S", max_length=TEXT_CHARS)]
Reply = Annotated[str, Meta(max_length=TEXT_CHARS)]
Path = Annotated[str, Meta(min_length=1, max_length=4096)]
Number = Annotated[int, Meta(ge=1, le=10**9)]

_OPENING = re.compile(r'\{\s*"(\w*)')
_MOST_BROKEN = 200
# Models write null for a field that they mean to leave out.
_DECODER = json.JSONDecoder(
    strict=False, object_hook=lambda got: {k: v for k, v in got.items() if v is not None}
)


class Triage(Struct):
    decision: Literal["proceed", "no_change", "needs_detail"]
    kind: Kind
    reason: Text
    size: Literal["small", "normal"] = "normal"
    title: Line | None = None


class IssueDraft(Struct):
    title: Line
    body: Text
    kind: Kind = "feature"


class Spec(Struct):
    spec: Text


class Change(Struct):
    summary: Text
    no_change_needed: bool = False


class PullDraft(Struct):
    title: Line
    body: Text
    commit_subject: Line | None = None
    commit_body: Reply = ""
    labels: list[Line] = []


class Remark(Struct):
    path: Path
    line: Number
    body: Text
    severity: Literal["high", "medium", "low"] = "medium"
    side: Side = "RIGHT"
    start_line: Number | None = None
    suggestion: Annotated[str, Meta(max_length=10_000)] | None = None

    def __post_init__(self) -> None:
        # Models write "" for no suggestion, which GitHub would offer as a deletion of the lines.
        if not (self.suggestion or "").strip():
            self.suggestion = None


class Deletion(Struct):
    path: Path
    reason: Text


# Findings under another name would be lost, and the review would look clean.
class Review(Struct, forbid_unknown_fields=True):
    verdict: Literal["approve", "comment", "request_changes"]
    summary: Text
    findings: Annotated[list[Remark], Meta(max_length=500)] = []
    deletions: Annotated[list[Deletion], Meta(max_length=500)] = []


class Choice(Struct):
    thread: Number
    action: Literal["fix", "answer", "decline", "ask", "nothing"]
    reply: Reply = ""

    def __post_init__(self) -> None:
        if self.action in ("answer", "decline", "ask") and not self.reply.strip():
            raise ValueError(f"`{self.action}` needs a `reply`")


class ThreadTriage(Struct):
    threads: Annotated[list[Choice], Meta(min_length=1)]
    labels: list[Line] = []


class Fix(Struct):
    thread: Number
    files: list[Path]  # Those that were changed for it.
    reply: Reply = ""
    met: Annotated[
        Literal["wholly", "partly", "not"], Meta(description="Always say how much of the thread you met")
    ] = "wholly"
    reworded: Annotated[bool, Meta(description="You changed the title or the description for it")] = False

    def __post_init__(self) -> None:
        if self.met != "wholly" and not self.reply.strip():
            raise ValueError("a thread that is not wholly met needs a `reply` that says what is left")


class Replacement(Struct):
    old: Annotated[Reply, Meta(description="Exact text that is once in the pull request's description")]
    new: Reply


class Fixes(Struct):
    commit_title: Line
    threads: Annotated[list[Fix], Meta(min_length=1)]
    commit_body: Reply = ""
    pull_title: Line | None = None
    description_edits: Annotated[list[Replacement], Meta(max_length=100)] = []


A = TypeVar("A", bound=Struct)


def request(kind: type[Struct]) -> str:
    """Models follow a plain object more surely than a reference to one, so the top is written out."""
    (_,), parts = msgspec.json.schema_components([kind])
    schema = parts.pop(kind.__name__) | ({"$defs": parts} if parts else {})
    return (
        "End your last message with one JSON object, in a ```json block, that fits this schema. "
        f"Put it in the message itself, not in a file or a plan.\n{json.dumps(schema, separators=(',', ':'))}"
    )


def parse(message: str, kind: type[A]) -> A:
    """The last JSON object with a field of `kind`. Raises ValueError, in words for the agent.

    An earlier one never stands in for it: that may be a draft, or a quotation of someone else's text.
    """
    found: object = ValueError("it holds no valid JSON object with the schema's fields")
    at, broken, fields = 0, 0, set(kind.__struct_fields__)
    while opening := _OPENING.search(message, at):
        try:
            value, at = _DECODER.raw_decode(message, opening.start())
        except (ValueError, RecursionError) as error:
            if (broken := broken + 1) > _MOST_BROKEN:
                raise ValueError("it holds too much broken JSON") from None
            at = opening.end()
            if opening[1] in fields:
                at = max(getattr(error, "pos", 0), at)
                found = ValueError(f"its JSON is not valid: {error}")
        else:
            found = value if fields & value.keys() else found
    if isinstance(found, ValueError):
        raise found
    try:
        return msgspec.json.decode(json.dumps(found), type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"its JSON does not fit the schema: {error}") from None
