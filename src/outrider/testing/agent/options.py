"""Declares the options of the stand-in for `cursor-agent`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from outrider.testing.agent.failures import FAILURES


class Options(NamedTuple):
    """How the stand-in behaves. docs/testing.md describes each option."""

    version: str = "2026.10.01-e373342"
    models: Sequence[str] | None = None
    verbatim: bool = False
    ignore_hooks: bool = False
    fault_runs: int | None = None
    signed_out: bool = False
    own_config_only: bool | str = False
    expired: bool = False
    bad_key: bool = False
    failure: str | None = None
    mirror_stderr: bool = False
    never_exit: bool = False
    leave_child: str | None = None
    ignore_term: bool = False
    ignore_cancel: bool = False
    die_mid_line: bool | int = False

    def without_faults(self) -> "Options":
        return Options(self.version, self.models, self.verbatim, self.ignore_hooks)


def check(options: dict[str, Any]) -> None:
    """Raise if an option has an unknown name or value."""
    for name in options:
        if name not in Options._fields:
            raise TypeError(f"CursorAgent has no option {name!r}. Use one of: {', '.join(Options._fields)}.")
    for name, choices in (("failure", tuple(FAILURES)), ("leave_child", ("group", "session"))):
        if options.get(name) not in (None, *choices):
            raise ValueError(f"{name} cannot be {options[name]!r}. Use one of: {', '.join(choices)}.")
