"""The ways in which the CLI gives up. None of them writes a result."""

from typing import NamedTuple


class Failure(NamedTuple):
    """What the CLI prints when it gives up, and how it exits."""

    text: str
    after_init: bool = False
    retries: int = 0
    exit_code: int | None = 1  # None: it never exits.
    on_stdout: bool = False


class Failed(Exception):
    """Ends the stand-in with a failure."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


UNEXPECTED = "Error: command failed unexpectedly."
_TRUST = (
    "\x1b[33m⚠ Workspace Trust Required\x1b[39m\n  Is this folder trusted?\n    {}\n  Pass --trust if it is."
)

# `{}` stands for the value that was refused.
FAILURES = {
    "signed_out": Failure("Error: Authentication required. Run 'agent login', or set CURSOR_API_KEY."),
    "bad_key": Failure("\x1b[33m⚠ Warning: The provided API key is invalid.\x1b[0m"),
    "untrusted": Failure(_TRUST),
    "untrusted_exit_0": Failure(_TRUST, exit_code=0),
    "untrusted_hang": Failure(_TRUST, exit_code=None),
    "bad_model": Failure("Cannot use this model: {}. Available models: {available}"),
    "usage_limit": Failure(
        f"ActionRequiredError: This model is not included in your weekly usage\n{UNEXPECTED}", after_init=True
    ),
    "free_plan": Failure(f"ActionRequiredError: Free plans can only use Auto\n{UNEXPECTED}", after_init=True),
    "transport": Failure("RetriableError: [unavailable] read ECONNRESET", after_init=True, retries=3),
    "invalid_argument": Failure("RetriableError: [invalid_argument] {}", after_init=True, retries=3),
    "bare": Failure("T: [internal] the stream was closed", after_init=True),
    "unknown_option": Failure("error: unknown option '{}'"),
    "invalid_tools": Failure("Invalid --allowed-tools value(s): {}. Expected one of: {available}"),
    "session_in_use": Failure('Error: Session ID "{}" is already in use.'),
    "bad_chat_id": Failure("Error: chat ID must be a UUID"),
    "bad_project_config": Failure(
        'Invalid project config at {}: schema validation failed. [\n  {{"code": "unrecognized_keys"}}\n]',
        on_stdout=True,
    ),
}


def failed(name: str, value: str = "...", available: str = "...") -> Failed:
    """Return the exception for one of FAILURES, with its text filled in."""
    failure = FAILURES[name]
    return Failed(failure._replace(text=failure.text.format(value, available=available)))
