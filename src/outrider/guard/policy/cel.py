"""Checks and evaluates a rule's `when`. It is the only module that uses the CEL library, and is loaded late."""

from __future__ import annotations

import re
import sys
from functools import cache

from outrider.core.errors import PolicyError
from outrider.core.wording import nearest
from outrider.guard.entry import LISTS, TEXTS, Entry

try:
    from cel_expr_python import cel  # type: ignore[import-untyped]
except ImportError:
    raise PolicyError(
        "`when` needs cel-expr-python, which is not installed: it has no build for Python 3.15 or later.",
        "Install Outrider with Python 3.14, or write the rule without `when`.",
    ) from None

_CAUSE_CHARS = 200
_TEXT = cel.Type.STRING
_FIELDS = {
    **dict.fromkeys(TEXTS, _TEXT),
    **dict.fromkeys(LISTS, cel.Type.List(_TEXT)),
    "commands": cel.Type.List(cel.Type.Map(_TEXT, cel.Type.DYN)),
}
_COMMAND_FIELDS = {"program": _TEXT, "args": cel.Type.List(_TEXT)}
_STRING = r"""(?:[rR](?:"[^"]*"|'[^']*')|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
# A field of a name or of an indexed item: `c.program`, `commands[0].args`. Strings and comments match too,
# without a group, so that nothing inside them is taken for a field.
_SELECTION = rf"{_STRING}|//.*|\b(?:([A-Za-z_]\w*)|(?<=\w)\])\s*\.\s*([A-Za-z_]\w*)\b(?!\s*\()"


@cache
def _environment() -> cel.Env:
    variables = {f"entry.{name}": kind for name, kind in _FIELDS.items()}
    variables |= {f"command_{name}": kind for name, kind in _COMMAND_FIELDS.items()}
    if "google" in sys.modules or not sys.flags.no_site:
        return cel.NewEnv(variables=variables)
    # The library does without protobuf, but imports it wherever it is installed. That doubles a hook's time.
    sys.modules["google"] = None  # type: ignore[assignment]
    try:
        return cel.NewEnv(variables=variables)
    finally:
        del sys.modules["google"]


def compile_condition(source: str) -> bytes:
    """Check a condition, and return it in the form that `load` takes. Raises PolicyError."""
    from outrider.guard.policy.compiler import check_effect  # Slow to import, and a hook only loads.

    if re.search(r"\bhas\s*\(\s*entry\b", re.sub(_STRING, "", source)):
        raise PolicyError("Every field of `entry` is always there.", 'Compare it with "" instead of has().')
    # The checker sees a command as a map. A second reading, with its fields as variables, checks their types.
    typed = re.sub(_SELECTION, _check_field, source)
    expression = _compile(source)
    if _compile(typed).return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise PolicyError("`when` must be true or false.", "Compare the value with something.")
    # A bad regular expression shows only when it is evaluated.
    for literal in re.findall(rf"\.matches\(\s*({_STRING})\s*\)", source):
        _as_bool(_compile(f'"".matches({literal})').eval(data={}))
    for literal in re.findall(rf"({_STRING})\s+in\s+entry\.effects\b", source):
        check_effect(literal.strip("\"'"))
    return bytes(expression.serialize())


def _check_field(found: re.Match[str]) -> str:
    """Refuse a field that does not exist. Return the text to check, with a command's field as a typed variable."""
    owner, field = found.groups()
    if field is None:
        return found[0]
    known = _FIELDS if owner == "entry" else _COMMAND_FIELDS
    if field not in known:
        if owner not in ("entry", None) and field in _FIELDS:
            raise PolicyError(f"There is no {owner}.{field}.", f"Did you mean 'entry.{field}'?")
        subject = "`entry`" if owner == "entry" else "A command"
        raise PolicyError(
            f"{subject} has no field {field!r}.",
            f"{nearest(field, known)}Its fields are: {', '.join(known)}.",
        )
    return found[0] if owner in ("entry", None) else f"command_{field}"


def _compile(source: str) -> cel.Expression:
    try:
        return _environment().compile(source)
    except RuntimeError as error:
        cause = re.sub(r"^.*?<input>:\S+ | \(in container ''\)", "", str(error).partition("\n")[0])
        unknown = re.search(r"undeclared reference to '(\w+)", cause)
        hint = nearest(f"entry.{unknown[1]}", [f"entry.{name}" for name in _FIELDS]) if unknown else ""
        raise PolicyError(f"`when` is not valid: {cause}.", hint.strip()) from None


def load(condition: bytes | str) -> cel.Expression:
    """Make an expression of a stored condition. One that is text could not be checked when its file was read."""
    compiled = compile_condition(condition) if isinstance(condition, str) else condition
    return _environment().deserialize(compiled)


def bind(entry: Entry) -> cel.Activation:
    """Return the entry's fields as the variables of an expression."""
    return _environment().Activation({f"entry.{name}": value for name, value in entry.fields().items()})


def holds(expression: cel.Expression, entry: cel.Activation) -> bool:
    """Whether the condition is true of the entry. Raises PolicyError if it fails."""
    return _as_bool(expression.eval(entry))


def _as_bool(result: cel.Value) -> bool:
    value = result.value()
    if isinstance(value, bool):
        return value
    # The library returns an error as a value, and a truthy one.
    if result.type() != cel.Type.ERROR:
        raise PolicyError("`when` failed: it is neither true nor false.")
    cause = str(value)[:_CAUSE_CHARS].removeprefix("UNKNOWN: ").removeprefix("INVALID_ARGUMENT: ")
    raise PolicyError(f"`when` failed: {cause}.")
