"""`pipeline.toml`, the user's and the base branch's, and the gates that variables set."""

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

_READS = tuple(f"*:{verb}*" for verb in ("get", "list", "read", "search", "view"))


class Role(NamedTuple):
    """How a stage's agent runs, unless the settings say otherwise."""

    family: str = ""
    mcp: tuple[str, ...] = _READS
    writes: bool = False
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


class Settings(Struct, forbid_unknown_fields=True):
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


def load(home: Home, project: dict[str, Any]) -> Settings:
    """The project's settings over the user's."""
    path = os.path.join(home.config, "pipeline.toml")
    own, theirs = _checked(path, read_table(path)), _checked(PROJECT_FILE, project)
    if "mcp" in theirs:
        raise SettingsError(f"{PROJECT_FILE}: a repository cannot set 'mcp'.", f"Move it to {path}.")
    merged = own | theirs
    for key in own.keys() & theirs.keys():
        if isinstance(own[key], dict):
            merged[key] = own[key] | theirs[key]
        elif key == "protected":
            merged[key] = own[key] + theirs[key]
        elif key == "token_budget":
            merged[key] = min(own[key], theirs[key])
    return convert(merged, Settings)


def _checked(path: str, values: dict[str, Any]) -> dict[str, Any]:
    try:
        settings = convert(values, Settings, "setting")
    except UsageError as error:
        raise SettingsError(f"{path}: {error.cause}", error.cure) from None
    for stage in (*settings.models, *settings.minutes, *settings.mcp):
        if stage not in ROLES:
            cure = f"{nearest(stage, ROLES)}Choose from: {', '.join(ROLES)}."
            raise SettingsError(f"{path}: no stage with an agent is called {stage!r}.", cure)
    for bot in settings.bots:
        if not bot.lower().endswith("[bot]"):
            raise SettingsError(f"{path}: {bot!r} in `bots` is a person's name.", f"Write {bot}[bot].")
    return values


class StageLimits(NamedTuple):
    """Read afresh by each command, so that a stage which met one can be resumed under a higher."""

    runs: int
    agents: int
    attempts: int

    @classmethod
    def read(cls) -> "StageLimits":
        return cls(
            _number("CURSOR_MAX_RUNS_PER_STAGE", 20),
            _number("CURSOR_MAX_AGENTS_PER_STAGE", 3),
            _number("RETRY_MAX_ATTEMPTS", 2),
        )


def _number(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not (text.isdecimal() and len(text) < 7 and int(text) > 0):
        raise UsageError(f"{name} is not a whole number above 0.", f"Correct it, or unset it for {default}.")
    return int(text)
