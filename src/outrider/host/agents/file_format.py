"""Reads and writes an agent's file. The format is Rho's, with `mode` and our runtimes added."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from outrider.core import allowed_tools, states
from outrider.core.capabilities import RUNTIME_NAMES, capabilities_of
from outrider.core.errors import UsageError
from outrider.core.options import Definition, Options, choice, split_model
from outrider.core.wording import nearest, one_line
from outrider.host.agents.frontmatter import Field, FrontMatter

_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_NAME_CHARS = 64
_DESCRIPTION_CHARS = 1024
_KEYS = ("id", "description", "runtime", "mode", "tools", "model", "model-policy", "prompt")
_PART_OF_MODEL_CURE = "It is part of the model's id: pick one from `outrider models`."
_CURES_FOR_RHO_KEYS = {
    "reasoning": _PART_OF_MODEL_CURE,
    "fast": _PART_OF_MODEL_CURE,
    "provider": "Remove it: Cursor provides the models.",
    "auth": "Remove it, and use `outrider login`.",
}
_LIST_TOOLS_CURE = "List them, as in `tools: [read, grep, glob, edit, shell]`."


def checked_name(name: str) -> str:
    if len(name) > _NAME_CHARS or not _NAME.fullmatch(name):
        raise UsageError(
            f"{one_line(name, 80)!r} cannot be an agent's id.",
            f"Use up to {_NAME_CHARS} lower-case letters, digits and single hyphens.",
        )
    return name


def name_of(front_matter: FrontMatter, stem: str) -> str:
    """Return the agent's `id`, or else `stem`, which is its file's name without the ending."""
    field = front_matter.fields.get("id")
    with _errors_at(front_matter, field.line if field else front_matter.line):
        return checked_name(front_matter.text(field).lower() if field else stem)


def read_agent(front_matter: FrontMatter, *, shipped: bool = False) -> tuple[str, Definition]:
    """Return the description and the definition. A shipped agent may list no tools, to run on every runtime."""
    for key, field in front_matter.fields.items():
        if key not in _KEYS:
            cure = _CURES_FOR_RHO_KEYS.get(key) or f"{nearest(key, _KEYS)}The keys are: {', '.join(_KEYS)}."
            raise front_matter.error_at(field.line, f"An agent has no key {one_line(key, 60)!r}.", cure)
    _check_prompt(front_matter)
    runtime = _choice(front_matter, "runtime", (*RUNTIME_NAMES, "cursor"))
    options = Options(
        runtime="cli" if runtime == "cursor" else runtime,
        mode=_choice(front_matter, "mode", states.MODES),
        model=_model(front_matter),
    )
    if listed := front_matter.fields.get("tools"):
        options.tools = _tools(front_matter, listed, options.mode)
    elif not shipped and not capabilities_of(options.runtime).is_cloud_agent:
        raise front_matter.error_at(front_matter.line, "`tools` is missing.", _LIST_TOOLS_CURE)
    return _description(front_matter), Definition(options, front_matter.body)


def agent_text(description: str, options: Options, instructions: str) -> str:
    """Write the text of a file that `read_agent` reads back as these values."""
    values = {
        "description": json.dumps(description, ensure_ascii=False),
        "runtime": options.runtime,
        "mode": options.mode,
        "model": options.model,
        "tools": f"[{', '.join(options.tools)}]" if options.tools else None,
    }
    head = "".join(f"{key}: {value}\n" for key, value in values.items() if value)
    return f"---\n{head}---\n{instructions.strip()}\n"


@contextmanager
def _errors_at(front_matter: FrontMatter, line: int) -> Iterator[None]:
    """Turn a UsageError in the block into an error that names this line of the file."""
    try:
        yield
    except UsageError as error:
        raise front_matter.error_at(line, one_line(error.cause, 300), error.cure) from None


def _check_prompt(front_matter: FrontMatter) -> None:
    field = front_matter.fields.get("prompt")
    if field is None:
        return
    prompt = front_matter.text(field).lower()
    if prompt != "extend":
        raise front_matter.error_at(
            field.line,
            f"`prompt: {one_line(prompt, 60)}` is not possible: Cursor's own prompt can only be extended.",
            "Write `prompt: extend`, or leave it out.",
        )


def _choice(front_matter: FrontMatter, key: str, known: tuple[str, ...]) -> str | None:
    field = front_matter.fields.get(key)
    if field is None:
        return None
    with _errors_at(front_matter, field.line):
        return choice(key, front_matter.text(field), known)


def _description(front_matter: FrontMatter) -> str:
    field = front_matter.fields.get("description")
    description = front_matter.prose(field) if field else ""
    if not 0 < len(description) <= _DESCRIPTION_CHARS:
        problem = "too long" if description else "missing"
        raise front_matter.error_at(
            field.line if field else front_matter.line,
            f"`description` is {problem}.",
            f"Say what the agent is for, in up to {_DESCRIPTION_CHARS} characters.",
        )
    return description


def _model(front_matter: FrontMatter) -> str | None:
    field = front_matter.fields.get("model")
    policy = _choice(front_matter, "model-policy", ("inherit", "select"))
    if policy and (policy == "select") != bool(field):
        preposition = "without" if field else "with"
        raise front_matter.error_at(
            front_matter.fields["model-policy"].line,
            f"`model-policy: {policy}` goes {preposition} a `model`.",
            "Remove `model-policy`.",
        )
    if field is None:
        return None
    if field.written.lstrip(" \t\n'\"").startswith("@"):
        raise front_matter.error_at(
            field.line, "Cursor does not know an @alias.", "Write an exact id from `outrider models`."
        )
    with _errors_at(front_matter, field.line):
        model = front_matter.text(field)
        split_model(model)
    return model


def _tools(front_matter: FrontMatter, field: Field, mode: str | None) -> list[str]:
    items = front_matter.items(field)
    if not items:
        raise front_matter.error_at(field.line, "`tools` is empty.", _LIST_TOOLS_CURE)
    for line, name in items:
        if name.strip().lower() == "all":
            raise front_matter.error_at(
                line, "`tools: all` would take in tools that are not safe to delegate.", _LIST_TOOLS_CURE
            )
        with _errors_at(front_matter, line):
            allowed_tools.tool_list([name])
    listed = allowed_tools.tool_list([name for _, name in items])
    with _errors_at(front_matter, field.line):
        allowed_tools.allowed(listed, mode)
    return listed
