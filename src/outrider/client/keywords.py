"""The keyword options of the Python API, for type checkers and editors. docs/python.md describes them.

The daemon checks the values with `core.options.Options`, which needs msgspec; a test holds the two together.
None leaves a choice to the next source: the session, the project's settings, the user's, and the default.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

StrPath = str | os.PathLike[str]
# Not Sequence[str], which would accept one string where a list of them is meant.
Strings = list[str] | tuple[str, ...]

Runtime = Literal["cli", "local", "cloud", "acp"]
Mode = Literal["agent", "plan", "supervised"]
SandboxLevel = Literal["strict", "files", "off"]
EventKind = Literal[
    "prompt", "content", "reasoning", "tool_use", "tool_result", "file_diff", "decision", "lifecycle"
]


class RunOptions(TypedDict, total=False):
    """The options that a session or a single message can have."""

    model: str | None
    mode: Mode | None
    tools: Strings | None
    inactivity_timeout_s: float | None
    max_wall_s: float | None
    checks: Strings | None
    check_timeout_s: float | None
    fix_rounds: int | None
    unguarded: bool | None
    sandbox: SandboxLevel | None
    # These are for programs such as the pipeline.
    own_checkout: bool | None
    stage: str | None
    trace: str | None
    mcp_allow: Strings | None
    policy_ref: str | None
    sandbox_only_tighter: bool | None


class SessionOptions(RunOptions, total=False):
    """The options of `create_session`."""

    runtime: Runtime | None
    agent: str | None
    worktree: bool | None
    worktree_copy: Strings | None
    branch: str | None
    pool: str | None
    open_pr: bool | None


class _MessageOptions(TypedDict, total=False):
    images: Sequence[StrPath]
    env: Mapping[str, str] | None
    id: str | None
    debug: bool


class StartOptions(SessionOptions, _MessageOptions, total=False):
    """The options of `run` and `start`."""

    title: str | None
    repo: StrPath


class SendOptions(RunOptions, _MessageOptions, total=False):
    """The options of `send`."""

    queue: bool
    steer: bool


class RaceOptions(SessionOptions, total=False):
    """The options of `race` and `start_race`."""

    models: Sequence[str]
    agents: Sequence[str]
    n: int | None
    first: bool
    repo: StrPath
    env: Mapping[str, str] | None


class PageOptions(TypedDict, total=False):
    """The options of `pages`."""

    kind: EventKind | None
    limit: int
    whole: bool  # Join the fragments of streamed text.
    frames: bool  # Also give the agent's raw output, for a run in debug mode.
    wait_s: float  # How long the daemon may hold back an empty page.
