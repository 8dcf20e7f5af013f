"""The address of Cursor's REST API, what its refusals mean, and single blocking requests outside a run."""

import re
from contextlib import suppress
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.request import (
    HTTPRedirectHandler,
    HTTPSHandler,
    OpenerDirector,
    ProxyHandler,
    Request,
    build_opener,
)

from outrider.core import json_text, limits
from outrider.core.errors import NotSignedIn, ServiceError
from outrider.core.json_text import mapping, string
from outrider.core.next_steps import (
    USE_THE_CLI,
    Note,
    Option,
    advice,
)
from outrider.core.repository_urls import FORGES
from outrider.core.runtime import Env
from outrider.core.version import VERSION
from outrider.core.wording import one_line
from outrider.host import network
from outrider.host.cursor.api_key import KEY, is_key

KEY_CURE = (
    "Set CURSOR_API_KEY to a user or service-account key from cursor.com/dashboard,"
    " or keep one with `outrider login --key`."
)
WORKER_KEY_CURE = (
    "Set CURSOR_API_KEY to a user's own key from cursor.com/dashboard, or keep one with `outrider login --key`."
    " Workers take no other kind."
)
NETWORK_CURE = "Check the network, any proxy and CURSOR_BACKEND_URL."
_CONNECT = (
    f"Connect this repository's forge at cursor.com/dashboard, with access to it. Cursor takes {FORGES}."
)
_OTHER_KEY = "Use another kind of key from cursor.com/dashboard: a user's, or a service account's."
_CURES: dict[str, Note] = {
    "invalid_model": advice(Option("model", verb="Pass"), " with an id from `outrider models`."),
    "invalid_branch_name": advice(
        "Push the branch", Option("branch", aside=", or name another with {}"), "."
    ),
    "repository_access": _CONNECT,
    "integration_not_connected": _CONNECT,
    "usage_limit_exceeded": "Raise the limit at cursor.com/dashboard.",
    "plan_required": "Cloud agents need a paid plan; see cursor.com/dashboard.",
    "feature_unavailable": advice("This account lacks that feature; ask a team admin, or ", USE_THE_CLI, "."),
    "role_forbidden": "Ask a team admin for a role that may use cloud agents.",
    "key_not_supported": _OTHER_KEY,
    "service_account_required": _OTHER_KEY,
    "user_required": _OTHER_KEY,
    "agent_archived": "Unarchive the agent at cursor.com/agents, or start a new session.",
    "agent_not_found": "The agent was deleted, and its conversation with it. Start a new session.",
    "agent_busy": "A run that was started elsewhere is still going. Send the message again once it has ended.",
}
_ADDRESS = "https://api.cursor.com"
_TIMEOUT_S = 15


class Refusal(NamedTuple):
    """An error reply of the API, in words for the user."""

    code: str  # Empty if it was not Cursor that answered.
    cause: str
    cure: Note
    message: str  # The service's own words.


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would carry the key to another address."""

    def redirect_request(self, *args: object, **kwargs: object) -> None:
        return None


def service_address(env: Env) -> str:
    """Return the API's address for this caller. Raises unless there is a key, and both are fit for a request."""
    key = env.get(KEY, "").strip()
    address = env.get("CURSOR_BACKEND_URL", "").strip() or _ADDRESS
    if not key:
        raise NotSignedIn("Cursor's cloud needs an API key, and CURSOR_API_KEY is not set.", KEY_CURE)
    if not is_key(key):
        raise NotSignedIn("CURSOR_API_KEY holds characters that no key has.", KEY_CURE)
    if not re.fullmatch(r"https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:/[\w./-]*)?", address, re.ASCII):
        raise ServiceError(
            "CURSOR_BACKEND_URL is not a plain address.", f"Write it as {_ADDRESS}, or unset it."
        )
    return address.rstrip("/")


def headers(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}", "User-Agent": f"outrider/{VERSION}"}


def refusal(status: int, reason: str | None, body: object, request: str | None) -> Refusal:
    """Explain an error reply. `request` is its `x-request-id`, which Cursor's support asks for."""
    error = mapping(mapping(body).get("error")) or mapping(body)  # A failed key check is flat.
    code = string(error.get("code"))
    message = one_line(string(error.get("message")) or reason or "", 500).rstrip(".")
    status_and_code = f"{status} {code}".strip()
    request_note = f" (request {request})" if request else ""
    cause = f"Cursor answered {status_and_code}: {message}{request_note}."
    if status == 401:
        cure: Note = KEY_CURE
    elif status in (408, 429) or status >= 500:
        cure = _CURES.get(code, "Try again later.")
    else:
        cure = _CURES.get(code, "Correct that, and try again." if code else NETWORK_CURE)
    if link := one_line(string(error.get("helpUrl")), 500):
        cure = advice(cure, f" See {link}")
    return Refusal(code, cause, cure, message)


def get(env: Env, path: str) -> dict[str, Any]:
    """Make one GET request, and return its JSON object.

    Raises NotSignedIn only if there is no key or it was refused. A ServiceError says nothing about the key.
    """
    address = service_address(env)
    request = Request(address + path, None, headers(env[KEY].strip()))
    try:
        with _opener(address).open(request, None, _TIMEOUT_S) as reply:
            return mapping(json_text.loads(reply.read(limits.PAGE_BYTES)))
    except HTTPError as error:
        body = None
        with error, suppress(OSError, HTTPException, ValueError):
            body = json_text.loads(error.read(limits.PAGE_BYTES))
        if error.code == 401:
            raise NotSignedIn("Cursor refused the API key.", KEY_CURE) from None
        refused = refusal(error.code, error.reason, body, error.headers["x-request-id"])
        raise ServiceError(refused.cause, refused.cure) from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        reason = one_line(getattr(cause, "strerror", None) or type(cause).__name__, 100)
        raise ServiceError(f"Cursor at {address} cannot be reached ({reason}).", NETWORK_CURE) from None
    except ValueError:
        raise ServiceError(f"Cursor at {address} sent a reply that is not JSON.", NETWORK_CURE) from None


def _opener(address: str) -> OpenerDirector:
    route = network.route_to(address)
    proxies = dict.fromkeys(("http", "https"), route.proxy) if route.proxy else {}
    return build_opener(_NoRedirects, ProxyHandler(proxies), HTTPSHandler(context=route.tls))


def require_users_key(me: dict[str, Any]) -> None:
    """Refuse a service account's key. `me` is Cursor's answer to /v1/me, in which such an account has no user."""
    if not (me.get("userId") or me.get("userEmail")):
        raise NotSignedIn("The API key is a service account's, which workers refuse.", WORKER_KEY_CURE)


def key_owner(env: Env) -> str:
    """Ask whose key it is: the user's email, or the key's name for a service account."""
    me = get(env, "/v1/me")
    owner = string(me.get("userEmail")) or string(me.get("apiKeyName"))
    return one_line(owner, 100) or "an unnamed account"
