"""The options that a caller or a settings file can choose for a run, and the checks of their values."""

import re
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, structs

from outrider.core.allowed_tools import tool_list
from outrider.core.capabilities import DEFAULT_RUNTIME, RUNTIME_NAMES, capabilities_of
from outrider.core.errors import UsageError
from outrider.core.states import MODES, SANDBOX_LEVELS
from outrider.core.wording import nearest, one_line

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
_MODEL = re.compile(r"(\w[\w./:-]*)(?:\[((?:[\w.-]+=[\w.-]+)(?:,[\w.-]+=[\w.-]+)*)?\])?", re.ASCII)
# These reach paths and the arguments of programs, where a NUL character cannot go.
_TEXT_OPTIONS = ("agent", "branch", "pool", "checks", "worktree_copy", "stage", "trace", "policy_ref")


class Options(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The options of a session or a run. client/keywords.py declares the same ones for the Python API.

    None leaves the choice to the next source: the session, the project, the user, and the default.
    """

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
    sandbox: str | None = None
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
    sandbox_only_tighter: bool | None = None  # An agent chose `sandbox`, so it may not lower the level.

    def __post_init__(self) -> None:
        self.runtime = choice("runtime", self.runtime, RUNTIME_NAMES)
        self.mode = choice("mode", self.mode, MODES)
        self.sandbox = choice("sandbox level", self.sandbox, SANDBOX_LEVELS)
        if self.tools is not None:
            self.tools = tool_list(self.tools)
        if any(not check.strip() for check in self.checks or ()):
            raise UsageError("A check is empty.", "Give a shell command.")
        for name in _TEXT_OPTIONS:
            text_or_texts = getattr(self, name) or ""
            if "\0" in "".join(text_or_texts):
                raise UsageError(f"The option {name!r} holds a NUL character.", "Use only text.")
        if self.model is not None:
            split_model(self.model)

    @property
    def writes_here(self) -> bool:
        """Whether the run can change files on this machine."""
        return capabilities_of(self.runtime).works_here and self.mode != "plan"

    def unlimited(self) -> "Options":
        """Return these options without time limits and without checks."""
        return structs.replace(self, inactivity_timeout_s=0, max_wall_s=0, checks=None)

    def over(self, *weaker: "Options") -> "Options":
        """Return these options, with each open choice taken from the first of `weaker` that makes it."""
        chosen: dict[str, Any] = {}
        for source in (self, *weaker):
            for name, value in structs.asdict(source).items():
                if value is not None:
                    chosen.setdefault(name, value)
        return Options(**chosen)


class Definition(Struct, frozen=True):
    """A named agent's options and instructions. A session keeps the definition that it began with."""

    options: Options
    instructions: str = ""


def choice(name: str, value: str | None, known: tuple[str, ...]) -> str | None:
    """Return `value` as it is spelt in `known`, or raise an error that lists the choices. None passes."""
    if value is None:
        return None
    value = value.strip().lower()
    if value in known:
        return value
    raise UsageError(
        f"There is no {name} {one_line(value, 100)!r}.",
        f"{nearest(value, known)}Choose from: {', '.join(known)}.",
    )


def split_model(model: str) -> tuple[str, dict[str, str]]:
    """Split `id[key=value,...]` into the id and its parameters."""
    match = _MODEL.fullmatch(model)
    if match is None:
        raise UsageError(
            f"{model!r} is not a model id.", "Write ID, or ID[key=value,key=value] with no spaces."
        )
    model_id, in_brackets = match.groups()
    pairs = in_brackets.split(",") if in_brackets else []
    return model_id, dict(pair.split("=") for pair in pairs)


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
    """Make a struct of that `kind` from `values`, or raise a UsageError that says which value is wrong."""
    known = kind.__struct_encode_fields__
    for name in values:
        if name not in known:
            raise UsageError(
                f"There is no {noun} {name!r}.", f"{nearest(name, known)}The {noun}s are: {', '.join(known)}."
            )
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        # msgspec words it as: Expected `float | null`, got `str` - at `$.max_wall_s`
        problem, _, where = str(error).replace(" | null", "").partition(" - at `$.")
        name = f"The {noun} {where.rstrip('`')!r}" if where else f"One {noun}"
        raise UsageError(f"{name} has a wrong value: {problem}.", "Correct it.") from None
