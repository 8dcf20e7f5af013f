"""What a caller or a settings file can choose about a run."""

import re
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, structs

from outrider.core.agent_tools import tool_list
from outrider.core.capabilities import DEFAULT_RUNTIME, RUNTIME_NAMES, capabilities_of
from outrider.core.errors import UsageError
from outrider.core.states import MODES
from outrider.core.wording import nearest, one_line

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
_MODEL = re.compile(r"(\w[\w./:-]*)(?:\[((?:[\w.-]+=[\w.-]+)(?:,[\w.-]+=[\w.-]+)*)?\])?", re.ASCII)


class Options(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """None leaves the choice to the next source: the session, the project, the user, the default."""

    runtime: str | None = None
    agent: str | None = None
    model: str | None = None
    mode: str | None = None
    tools: list[str] | None = None
    inactivity_timeout_s: Seconds | None = None
    max_wall_s: Seconds | None = None
    branch: str | None = None
    pool: str | None = None
    open_pr: bool | None = None
    unguarded: bool | None = None
    checks: list[str] | None = None
    check_timeout_s: Seconds | None = None
    fix_rounds: Annotated[int, Meta(ge=0, le=100)] | None = None
    worktree: bool | None = None
    worktree_copy: list[str] | None = None
    # For programs such as the pipeline; no settings file sets these.
    own_checkout: bool | None = None  # The caller made this checkout, so the guard may add to its hooks.json.
    stage: str | None = None  # What rules see as `entry.stage`.
    trace: str | None = None  # Recorded with each decision.
    mcp_allow: list[str] | None = None  # The only MCP tools that may be called: SERVER, or SERVER:TOOL.
    policy_ref: str | None = None  # A commit whose .outrider/policy.toml applies too.

    def __post_init__(self) -> None:
        self.runtime = choice("runtime", self.runtime, RUNTIME_NAMES)
        self.mode = choice("mode", self.mode, MODES)
        if self.tools is not None:
            self.tools = tool_list(self.tools)
        if any(not check.strip() for check in self.checks or ()):
            raise UsageError("A check is empty.", "Give a shell command.")
        for name in ("agent", "branch", "pool", "checks", "worktree_copy", "stage", "trace", "policy_ref"):
            if "\0" in "".join(getattr(self, name) or ""):
                raise UsageError(f"The option {name!r} holds a NUL character.", "Use only text.")
        if self.model is not None:
            split_model(self.model)

    @property
    def writes_here(self) -> bool:
        return capabilities_of(self.runtime).works_here and self.mode != "plan"

    def unlimited(self) -> "Options":
        return structs.replace(self, inactivity_timeout_s=0, max_wall_s=0, checks=None)

    def over(self, *weaker: "Options") -> "Options":
        sources = (self, *weaker)
        given = (structs.asdict(source).items() for source in reversed(sources))
        return Options(**{name: value for items in given for name, value in items if value is not None})


class Definition(Struct, frozen=True):
    """A named agent. A session keeps the one that it began with."""

    options: Options
    instructions: str = ""


def choice(name: str, value: str | None, known: tuple[str, ...]) -> str | None:
    if value is None or (value := value.strip().lower()) in known:
        return value
    raise UsageError(
        f"There is no {name} {one_line(value, 100)!r}.",
        f"{nearest(value, known)}Choose from: {', '.join(known)}.",
    )


def split_model(model: str) -> tuple[str, dict[str, str]]:
    """`id[key=value,...]` as its id and parameters."""
    match = _MODEL.fullmatch(model)
    if match is None:
        raise UsageError(
            f"{model!r} is not a model id.", "Write ID, or ID[key=value,key=value] with no spaces."
        )
    return match[1], dict(pair.split("=") for pair in (match[2] or "").split(",") if pair)


DEFAULTS = Options(
    runtime=DEFAULT_RUNTIME,
    mode="agent",
    inactivity_timeout_s=600,
    max_wall_s=0,
    check_timeout_s=600,
    fix_rounds=2,
    unguarded=False,
)

S = TypeVar("S", bound=Struct)


def convert(values: dict[str, Any], kind: type[S], noun: str = "option") -> S:
    """`values` as a `kind`, or a UsageError that says which is wrong."""
    for name in values:
        if name not in kind.__struct_fields__:
            known = kind.__struct_fields__
            raise UsageError(
                f"There is no {noun} {name!r}.", f"{nearest(name, known)}The {noun}s are: {', '.join(known)}."
            )
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).replace(" | null", "").partition(" - at `$.")
        name = f"The {noun} {where.rstrip('`')!r}" if where else f"One {noun}"
        raise UsageError(f"{name} has a wrong value: {problem}.", "Correct it.") from None
