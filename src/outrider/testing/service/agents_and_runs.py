"""Declares agents and runs, and how the API shows them."""

import asyncio
import math
import time
import uuid
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from outrider.testing.script import Turn
from outrider.testing.service.stream_history import History, Ids

Json = dict[str, Any]
ENDED = ("FINISHED", "CANCELLED", "ERROR", "EXPIRED")


class Site(NamedTuple):
    """Where an agent's tools act, and the path under which the stream shows that folder."""

    root: Path
    shown: str
    machine: str | None = None  # The name of the self-hosted worker that runs them.


class Prompt(NamedTuple):
    """A prompt's text, and the turn of the script that answers it."""

    text: str
    turn: Turn


@dataclass(eq=False)
class Agent:
    """A cloud agent: one conversation, with its runs."""

    id: str
    body: Json
    site: Site
    created: float = field(default_factory=time.time)
    archived: bool = False
    runs: list["Run"] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)
    queued: deque[Prompt] = field(default_factory=deque)
    pushed: Json = field(default_factory=dict)
    step_id: int = 0
    ids: Ids = field(default_factory=Ids)

    @property
    def repos(self) -> list[Json]:
        return [repo | {"url": repo["url"].split("://")[-1]} for repo in self.body.get("repos", [])]

    @property
    def git(self) -> Json | None:
        branches = [{"repoUrl": repo["url"]} | self.pushed for repo in self.repos]
        return {"branches": branches} if branches else None

    def summary(self) -> Json:
        return without_none(
            id=self.id,
            name=self.body.get("name") or self.body["prompt"]["text"][:100],
            status="ARCHIVED" if self.archived else "ACTIVE",
            env=self.body.get("env", {"type": "cloud"}),
            url=f"https://cursor.com/agents/{self.id}",
            createdAt=iso(self.created),
            updatedAt=iso(self.runs[-1].updated),
            latestRunId=self.runs[-1].id,
            metadata=self.body.get("metadata"),
        )

    def detail(self) -> Json:
        flags = ("workOnCurrentBranch", "autoCreatePR", "skipReviewerRequest")
        return (
            self.summary()
            | {flag: self.body.get(flag, False) for flag in flags}
            | without_none(repos=self.repos, customSubagents=self.body.get("customSubagents"))
        )


@dataclass(eq=False)
class Run:
    """One prompt's work, from CREATING to its result."""

    id: str
    agent: Agent
    prompt: Prompt
    history: History
    status: str = "CREATING"
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    reply: str = ""
    error: str = ""
    duration_ms: int | None = None
    recorded_git: Json | None = None
    input_tokens: int = 1200
    output_tokens: int = 80
    usage_known_at: float = math.inf
    usage_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    steerable: bool = False
    steers: deque[Prompt] = field(default_factory=deque)
    task: asyncio.Task[None] | None = None

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def recorded(self) -> bool:
        """Whether the run opens with a recording, which brings its own first frames."""
        return bool(self.prompt.turn) and self.prompt.turn[0]["step"] == "replay"

    def move_to(self, status: str) -> None:
        self.status = status
        self.updated = time.time()
        self.history.wake()

    def outcome(self, reply_key: str) -> Json:
        """Describe how the run stands. The stream and the API have different names for its reply."""
        has_reply = self.status == "FINISHED" and self.reply
        return without_none(
            status=self.status,
            durationMs=self.duration_ms,
            git=self.recorded_git or self.agent.git,
            error={"message": self.error} if self.error else None,
            **{reply_key: self.reply if has_reply else None},
        )

    def detail(self) -> Json:
        times = {"createdAt": iso(self.created), "updatedAt": iso(self.updated)}
        return {"id": self.id, "agentId": self.agent.id} | times | self.outcome("result")

    def usage(self) -> Json:
        known = time.time() >= self.usage_known_at
        taken = self.input_tokens if known else 0
        given = self.output_tokens if known else 0
        counts = {"inputTokens": taken, "outputTokens": given, "cacheWriteTokens": 0, "cacheReadTokens": 0}
        return without_none(
            id=self.id,
            usageUuid=self.usage_id if known else None,
            usage=counts | {"totalTokens": taken + given},
        )


def without_none(**fields: object) -> Json:
    """Return the fields that are not None. Cursor leaves out what it does not have, and never sends null."""
    return {name: value for name, value in fields.items() if value is not None}


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
