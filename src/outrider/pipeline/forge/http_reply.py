"""Reading a service's HTTP reply: its errors, and the pause that its rate limit asks for. No I/O."""

import re
import time
from collections.abc import Callable
from email.message import Message
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from outrider.core import json_text
from outrider.core.errors import ForgeError

P = ParamSpec("P")
T = TypeVar("T")
Json = dict[str, Any]

_UNSTATED_PAUSE_S = 60
_RATE_LIMIT_IN_WORDS = r"\bRATE_?LIMITED\b|(?i:rate limit\b)|submitted too quickly"


class HttpReply(NamedTuple):
    status: int
    headers: Message
    body: Any  # None unless it is JSON.

    @property
    def errors(self) -> list[Json]:
        """The errors that the body lists. GitHub's can be objects or plain strings."""
        listed = json_text.mapping(self.body).get("errors")
        if not listed:
            return []
        if not isinstance(listed, list):
            listed = [listed]
        return [error if isinstance(error, dict) else {"message": error} for error in listed]

    @property
    def error_text(self) -> str:
        """All that the body says about what went wrong, as one text."""
        phrases = [json_text.mapping(self.body).get("message")]
        for error in self.errors:
            extensions = json_text.mapping(error.get("extensions"))
            phrases += [error.get(key) for key in ("type", "field", "code", "message")]
            phrases += [extensions.get(key) for key in ("type", "code", "userPresentableMessage")]
        return ": ".join(dict.fromkeys(str(phrase) for phrase in phrases if phrase))

    def rate_limit_pause_s(self, earlier_pauses: int) -> float | None:
        """How long a rate limit asks us to wait, or None if this reply is not about a rate limit."""
        if not self._is_rate_limit():
            return None
        stated_s = self._number("retry-after")
        if stated_s is not None:
            return stated_s
        github_reset_s = self._number("x-ratelimit-reset")
        linear_reset_ms = self._number("x-ratelimit-requests-reset") or 0
        reset_at = github_reset_s or linear_reset_ms / 1000
        if reset_at and self._allowance_is_spent():
            return max(reset_at - time.time(), 0) + 1
        return _UNSTATED_PAUSE_S * 2.0**earlier_pauses

    def _is_rate_limit(self) -> bool:
        # GraphQL says so in words, with a status of 200 or 400.
        if self.status == 429 or re.search(_RATE_LIMIT_IN_WORDS, self.error_text):
            return True
        return self.status == 403 and (self._allowance_is_spent() or "retry-after" in self.headers)

    def _allowance_is_spent(self) -> bool:
        return "0" in (self.headers["x-ratelimit-remaining"], self.headers["x-ratelimit-requests-remaining"])

    def _number(self, header: str) -> float | None:
        value = self.headers.get(header, "")
        return float(value) if re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", value) else None


def checks_reply_shape(reader: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function that expects the vendor's schema, so that other JSON gives a clear error."""

    @wraps(reader)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return reader(*args, **kwargs)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise ForgeError(
                f"The reply to {reader.__qualname__} is JSON of the wrong shape ({type(error).__name__}).",
                "Check the service's address, and any proxy on the way.",
            ) from error

    return checked
