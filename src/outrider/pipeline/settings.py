"""The pipeline's settings: the user's and the base's `pipeline.toml`, and the limits that variables set."""

import os
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from outrider.core import limits
from outrider.core.errors import SettingsError, UsageError
from outrider.core.options import convert
from outrider.core.wording import nearest
from outrider.host.paths import Home
from outrider.host.settings import read_table

PROJECT_FILE = ".outrider/pipeline.toml"

Count = Annotated[int, Meta(ge=1)]
Name = Annotated[str, Meta(pattern=r"^[^<>\x00-\x1f]{1,200}\Z")]

_MOST_DIGITS = 6
_READING_TOOLS = tuple(f"*:{verb}*" for verb in ("get", "list", "read", "search", "view"))


class Role(NamedTuple):
    """How a stage's agent runs, unless the settings say otherwise."""

    family: str = ""  # Of models. Empty for Cursor's default.
    mcp: tuple[str, ...] = _READING_TOOLS  # Patterns for the MCP tools that it may call.
    writes: bool = False  # It may edit files.
    minutes: float = 10


ROLES = {
    "triage": Role("sonnet"),
    "create_issue_draft": Role(mcp=()),
    "create_spec": Role(),
    "implement": Role("grok", writes=True, minutes=30),
    "create_pr_draft": Role(mcp=()),
    "review": Role("opus"),
    "triage_threads": Role("sonnet"),
    "fix": Role("sonnet", writes=True),
}


class PipelineSettings(Struct, forbid_unknown_fields=True):
    """What `pipeline.toml` can set."""

    bot_name: Name = "Outrider"
    bot_email: Name = "outrider@noreply.invalid"
    bots: list[str] = []  # Those that may trigger and instruct, as `name[bot]`.
    models: dict[str, str] = {}  # By stage: a family, or an id.
    fallback_models: dict[str, str] = {}  # By family.
    minutes: dict[str, Annotated[float, Meta(gt=0, le=100_000)]] = {}
    mcp: dict[str, list[str]] = {}
    token_budget: Count = 30_000_000
    max_refusals: Count = 10
    max_inline_comments: Annotated[int, Meta(ge=0)] = 10
    max_files: Count = 100
    max_patch_bytes: Count = 4 * limits.MIB
    protected: list[str] = []  # These three hold CODEOWNERS patterns.
    unprotected: list[str] = []
    fixtures: list[str] = []  # May hold what only looks like a secret, but never one of ours.

    def role(self, stage: str) -> Role:
        usual = ROLES[stage]
        return Role(
            self.models.get(stage, usual.family),
            tuple(self.mcp.get(stage, usual.mcp)),
            usual.writes,
            self.minutes.get(stage, usual.minutes),
        )


def load(home: Home, project: dict[str, Any]) -> PipelineSettings:
    """The project's settings over the user's, except that it adds to `protected`, and can only lower the budget."""
    path = os.path.join(home.config, "pipeline.toml")
    user = read_table(path)
    _validate(path, user)
    _validate(PROJECT_FILE, project)
    if "mcp" in project:
        raise SettingsError(f"{PROJECT_FILE}: a repository cannot set 'mcp'.", f"Move it to {path}.")
    merged = user | project
    for key in user.keys() & project.keys():
        if isinstance(user[key], dict):
            merged[key] = user[key] | project[key]
        elif key == "protected":
            merged[key] = user[key] + project[key]
        elif key == "token_budget":
            merged[key] = min(user[key], project[key])
    return convert(merged, PipelineSettings)


def _validate(path: str, values: dict[str, Any]) -> None:
    try:
        settings = convert(values, PipelineSettings, "setting")
    except UsageError as error:
        raise SettingsError(f"{path}: {error.cause}", error.cure) from None
    for stage in (*settings.models, *settings.minutes, *settings.mcp):
        if stage not in ROLES:
            cure = f"{nearest(stage, ROLES)}Choose from: {', '.join(ROLES)}."
            raise SettingsError(f"{path}: no stage with an agent is called {stage!r}.", cure)
    for bot in settings.bots:
        if not bot.lower().endswith("[bot]"):
            raise SettingsError(f"{path}: {bot!r} in `bots` is a person's name.", f"Write {bot}[bot].")


class StageLimits(NamedTuple):
    """Limits for each stage. Each command reads them anew, so a stage that met one can resume under a higher."""

    runs: int
    agents: int  # Conversations, each with a new clone.
    attempts: int  # For one run or request that fails in a way that may pass.

    @classmethod
    def read(cls) -> "StageLimits":
        return cls(
            _number("CURSOR_MAX_RUNS_PER_STAGE", 20),
            _number("CURSOR_MAX_AGENTS_PER_STAGE", 3),
            _number("RETRY_MAX_ATTEMPTS", 2),
        )


def _number(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not (text.isdecimal() and len(text) <= _MOST_DIGITS and int(text) > 0):
        raise UsageError(f"{name} is not a whole number above 0.", f"Correct it, or unset it for {default}.")
    return int(text)
