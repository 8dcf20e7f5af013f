"""Turns the CLI's failures, which it reports only in prose, into errors with cures."""

import re

from outrider.core.errors import (
    ConversationLost,
    NotInstalled,
    NotSignedIn,
    OutriderError,
    ServiceError,
    SettingsError,
    Untrusted,
)
from outrider.core.next_steps import (
    Note,
    Option,
    advice,
)
from outrider.core.wording import one_line
from outrider.host.cursor.cli import ESCAPES, SIGN_IN, SIGNED_OUT

_LINES_QUOTED = 8
_UPDATE = "Run `cursor-agent update`; if that does not help, update Outrider."


class SignedOut(NotSignedIn):
    """The CLI found no sign-in, as opposed to a key that Cursor refused."""


# Each row is a pattern, the error's class, its cause and its cure. The first pattern that matches wins.
_KNOWN: tuple[tuple[str, type[OutriderError], str, Note], ...] = (
    (SIGNED_OUT, SignedOut, "Cursor's CLI is signed out, or its sign-in has expired", SIGN_IN),
    (
        "API key is invalid",
        NotSignedIn,
        "Cursor refused the API key",
        "Set CURSOR_API_KEY to a valid key, or unset it and run `cursor-agent login`.",
    ),
    (
        "Workspace Trust Required",
        Untrusted,
        "Cursor does not trust this folder",
        "Run `cursor-agent` there once, and accept its question.",
    ),
    (
        "Cannot use this model|AI Model Not Found",
        ServiceError,
        "Cursor refused the model",
        advice(Option("model", verb="Pass"), " with an id from `outrider models`."),
    ),
    (
        "ActionRequiredError|not included in your weekly usage|Free plans can only use",
        ServiceError,
        "Your Cursor plan or usage limit stopped the run",
        advice("Choose another ", Option("model"), ", or raise the limit at cursor.com/dashboard."),
    ),
    (
        r"NonRetriableError|RetriableError: \[invalid_argument\]",
        ServiceError,
        "Cursor refused the request, and would again",
        _UPDATE,
    ),
    ("Invalid --allowed-tools", NotInstalled, "This build of the CLI lacks a tool on the list", _UPDATE),
    ("unknown option", NotInstalled, "This build of the CLI lacks an option that Outrider needs", _UPDATE),
    (
        "is already in use|chat ID must be a UUID",
        ConversationLost,
        "Cursor cannot open this session's chat",
        "Close any other program that has it open, or start a new session.",
    ),
    (
        r"cli\.json|[Ss]chema validation",
        SettingsError,
        "Cursor refused its settings",
        "Correct .cursor/cli.json, which must be strict JSON and hold only `permissions`.",
    ),
    (
        "(?i)headless.*(disabled|not allowed|turned off)",
        ServiceError,
        "Your team has turned off headless use of the CLI",
        advice("Ask a team admin, or ", Option("runtime", "cloud", verb="use"), "."),
    ),
)


def explain(output: str, exit_code: int | None) -> tuple[OutriderError, bool]:
    """Return the error that `output` stands for, and whether another attempt could end differently."""
    # One build mirrors its events on stderr, and the agent's own words must not be taken for the CLI's.
    # Not `splitlines`, which also cuts at characters that JSON leaves unescaped.
    lines = [line.strip() for line in re.split("[\r\n]", ESCAPES.sub("", output))]
    lines = [line for line in lines if line and not line.startswith('{"type"')]
    for pattern, error_class, cause, cure in _KNOWN:
        for line in lines:
            if re.search(pattern, line):
                return error_class(f"{cause}: {_quote(line)}", cure), False
    for line in lines:
        if "RetriableError" in line:
            cause = f"The CLI lost its connection to Cursor: {_quote(line)}"
            return ServiceError(cause, "Check the network and any proxy, then send the message again."), True
    cause = f"Cursor's CLI {describe_early_end(lines, exit_code)}"
    cure = advice("Send the message again", Option("debug", aside="; {} shows all that it prints"), ".")
    return OutriderError(cause, cure), bool(exit_code)


def describe_early_end(lines: list[str], exit_code: int | None) -> str:
    """Say how an agent ended and what it printed last, in words that follow the agent's name."""
    if exit_code is None:
        how = "failed"
    elif exit_code < 0:
        how = f"was killed by signal {-exit_code}"
    else:
        how = f"exited with code {exit_code}"
    if not lines:
        return f"{how} before it finished, and said nothing."
    last_words = " ".join(lines[-_LINES_QUOTED:])
    return f"{how} before it finished: {_quote(last_words)}"


def _quote(line: str) -> str:
    return f'"{one_line(line, 500)}".'
