"""What one agent's file may say. The format is Rho's, with `mode` and our runtimes added."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from outrider.core import agent_tools, states
from outrider.core.capabilities import RUNTIME_NAMES, capabilities_of
from outrider.core.errors import UsageError
from outrider.core.options import Definition, Options, choice, split_model
from outrider.core.wording import nearest, one_line
from outrider.host.agents.frontmatter import Field, FrontMatter

_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_NAME_CHARS = 64
_DESCRIPTION_CHARS = 1024
_KEYS = ("id", "description", "runtime", "mode", "tools", "model", "model-policy", "prompt")
_IN_THE_ID = "It is part of the model's id: pick one from `outrider models`."
_RHO_ONLY = {
    "reasoning": _IN_THE_ID,
    "fast": _IN_THE_ID,
    "provider": "Remove it: Cursor provides the models.",
    "auth": "Remove it, and use `outrider login`.",
}
_LIST_THEM = "List them, as in `tools: [read, grep, glob, edit, shell]`."


def checked_name(name: str) -> str:
    if len(name) > _NAME_CHARS or not _NAME.fullmatch(name):
        raise UsageError(
            f"{one_line(name, 80)!r} cannot be an agent's id.",
            f"Use up to {_NAME_CHARS} lower-case letters, digits and single hyphens.",
        )
    return name


def name_of(page: FrontMatter, stem: str) -> str:
    field = page.fields.get("id")
    with _at(page, field.line if field else page.line):
        return checked_name(page.text(field).lower() if field else stem)


def read_agent(page: FrontMatter, *, shipped: bool = False) -> tuple[str, Definition]:
    """The description and the definition. Shipped agents list no tools, so as to run on every runtime."""
    for key, field in page.fields.items():
        if key not in _KEYS:
            cure = _RHO_ONLY.get(key) or f"{nearest(key, _KEYS)}The keys are: {', '.join(_KEYS)}."
            raise page.fault(field.line, f"An agent has no key {one_line(key, 60)!r}.", cure)
    if (told := page.fields.get("prompt")) and (prompt := page.text(told).lower()) != "extend":
        raise page.fault(
            told.line,
            f"`prompt: {one_line(prompt, 60)}` is not possible: Cursor's own prompt can only be extended.",
            "Write `prompt: extend`, or leave it out.",
        )
    runtime = _choice(page, "runtime", (*RUNTIME_NAMES, "cursor"))
    options = Options(
        runtime="cli" if runtime == "cursor" else runtime,
        mode=_choice(page, "mode", states.MODES),
        model=_model(page),
    )
    if listed := page.fields.get("tools"):
        options.tools = _tools(page, listed, options.mode)
    elif not shipped and not capabilities_of(options.runtime).is_cloud_agent:
        raise page.fault(page.line, "`tools` is missing.", _LIST_THEM)
    return _description(page), Definition(options, page.body)


def agent_text(description: str, options: Options, instructions: str) -> str:
    """The file that `read_agent` reads back as these."""
    values = {
        "description": json.dumps(description, ensure_ascii=False),
        "runtime": options.runtime,
        "mode": options.mode,
        "model": options.model,
        "tools": options.tools and f"[{', '.join(options.tools)}]",
    }
    head = "".join(f"{key}: {value}\n" for key, value in values.items() if value)
    return f"---\n{head}---\n{instructions.strip()}\n"


@contextmanager
def _at(page: FrontMatter, line: int) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise page.fault(line, one_line(error.cause, 300), error.cure) from None


def _choice(page: FrontMatter, key: str, known: tuple[str, ...]) -> str | None:
    if (field := page.fields.get(key)) is None:
        return None
    with _at(page, field.line):
        return choice(key, page.text(field), known)


def _description(page: FrontMatter) -> str:
    field = page.fields.get("description")
    description = page.prose(field) if field else ""
    if not 0 < len(description) <= _DESCRIPTION_CHARS:
        raise page.fault(
            field.line if field else page.line,
            f"`description` is {'too long' if description else 'missing'}.",
            f"Say what the agent is for, in up to {_DESCRIPTION_CHARS} characters.",
        )
    return description


def _model(page: FrontMatter) -> str | None:
    field = page.fields.get("model")
    policy = _choice(page, "model-policy", ("inherit", "select"))
    if policy and (policy == "select") != bool(field):
        raise page.fault(
            page.fields["model-policy"].line,
            f"`model-policy: {policy}` goes {'without' if field else 'with'} a `model`.",
            "Remove `model-policy`.",
        )
    if field is None:
        return None
    if field.written.lstrip(" \t\n'\"").startswith("@"):
        raise page.fault(
            field.line, "Cursor does not know an @alias.", "Write an exact id from `outrider models`."
        )
    with _at(page, field.line):
        split_model(model := page.text(field))
    return model


def _tools(page: FrontMatter, field: Field, mode: str | None) -> list[str]:
    items = page.items(field)
    if not items:
        raise page.fault(field.line, "`tools` is empty.", _LIST_THEM)
    for line, name in items:
        if name.strip().lower() == "all":
            raise page.fault(
                line, "`tools: all` would take in tools that are not safe to delegate.", _LIST_THEM
            )
        with _at(page, line):
            agent_tools.tool_list([name])
    listed = agent_tools.tool_list([name for _, name in items])
    with _at(page, field.line):
        agent_tools.allowed(listed, mode)
    return listed
