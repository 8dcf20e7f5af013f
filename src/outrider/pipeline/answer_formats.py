"""The JSON that each stage's agent must answer with, and how it is found in the agent's message.

All of it is a model's word, so nothing here is published as it is. The classes' names and docstrings become
part of the schema in the prompt, which is why they are described in comments.
"""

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

_OBJECT_START = re.compile(r'\{\s*"(\w*)')  # With the name of its first field.
_MOST_BROKEN_OBJECTS = 200


# The answer of `triage`.
class Triage(Struct):
    decision: Literal["proceed", "no_change", "needs_detail"]
    kind: Kind
    reason: Text
    size: Literal["small", "normal"] = "normal"
    title: Line | None = None


# The answer of `create_issue_draft`.
class IssueDraft(Struct):
    title: Line
    body: Text
    kind: Kind = "feature"


# The answer of `create_spec`.
class Spec(Struct):
    spec: Text


# The answer of `implement`.
class Change(Struct):
    summary: Text
    no_change_needed: bool = False


# The answer of `create_pr_draft`.
class PullDraft(Struct):
    title: Line
    body: Text
    commit_subject: Line | None = None
    commit_body: Reply = ""
    labels: list[Line] = []


# One finding of a review.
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


# A file that a review recommends deleting.
class Deletion(Struct):
    path: Path
    reason: Text


# The answer of `review`. Unknown fields are refused: findings under another name would be lost, and the
# review would look clean.
class Review(Struct, forbid_unknown_fields=True):
    verdict: Literal["approve", "comment", "request_changes"]
    summary: Text
    findings: Annotated[list[Remark], Meta(max_length=500)] = []
    deletions: Annotated[list[Deletion], Meta(max_length=500)] = []


# What to do about one open thread.
class Choice(Struct):
    thread: Number
    action: Literal["fix", "answer", "decline", "ask", "nothing"]
    reply: Reply = ""

    def __post_init__(self) -> None:
        if self.action in ("answer", "decline", "ask") and not self.reply.strip():
            raise ValueError(f"`{self.action}` needs a `reply`")


# The answer of `triage_threads`.
class ThreadTriage(Struct):
    threads: Annotated[list[Choice], Meta(min_length=1)]
    labels: list[Line] = []


# What was done for one open thread.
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


# One edit to a pull request's description.
class Replacement(Struct):
    old: Annotated[Reply, Meta(description="Exact text that is once in the pull request's description")]
    new: Reply


# The answer of `fix`.
class Fixes(Struct):
    commit_title: Line
    threads: Annotated[list[Fix], Meta(min_length=1)]
    commit_body: Reply = ""
    pull_title: Line | None = None
    description_edits: Annotated[list[Replacement], Meta(max_length=100)] = []


A = TypeVar("A", bound=Struct)


def request(kind: type[Struct]) -> str:
    """The end of a prompt, which asks for an answer of this kind."""
    _, definitions = msgspec.json.schema_components([kind])
    # Models follow a plain object more surely than a reference to one, so the top is written out.
    schema = definitions.pop(kind.__name__)
    if definitions:
        schema["$defs"] = definitions
    return (
        "End your last message with one JSON object, in a ```json block, that fits this schema. "
        f"Put it in the message itself, not in a file or a plan.\n{json.dumps(schema, separators=(',', ':'))}"
    )


def parse(message: str, kind: type[A]) -> A:
    """Read the last JSON object that has a field of `kind`. Raises ValueError, worded for the agent.

    An earlier object never stands in for it: that may be a first try, or a quotation of someone else's text.
    """
    answer = _last_object(message, set(kind.__struct_fields__))
    try:
        return msgspec.json.decode(json.dumps(answer), type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"its JSON does not fit the schema: {error}") from None


def _last_object(message: str, fields: set[str]) -> dict[str, object]:
    """The last object with one of these fields. Raises ValueError if there is none, or that one is broken."""
    decoder = json.JSONDecoder(strict=False, object_hook=_without_nulls)
    last: dict[str, object] | None = None
    problem = "it holds no valid JSON object with the schema's fields"
    position = 0
    broken_objects = 0
    while start := _OBJECT_START.search(message, position):
        try:
            value, position = decoder.raw_decode(message, start.start())
        except (ValueError, RecursionError) as error:
            broken_objects += 1
            if broken_objects > _MOST_BROKEN_OBJECTS:
                raise ValueError("it holds too much broken JSON") from None
            position = start.end()
            if start[1] in fields:
                # An object nested in the broken answer must not be taken for the answer.
                position = max(getattr(error, "pos", 0), position)
                last = None
                problem = f"its JSON is not valid: {error}"
        else:
            if fields & value.keys():
                last = value
    if last is None:
        raise ValueError(problem)
    return last


def _without_nulls(fields: dict[str, object]) -> dict[str, object]:
    """Models write null for a field that they mean to leave out."""
    return {name: value for name, value in fields.items() if value is not None}
