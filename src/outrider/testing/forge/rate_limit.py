"""Plays a rate limit, in each service's own way."""

import math
import time
from dataclasses import dataclass

from aiohttp import web


@dataclass
class RateLimit:
    """Lets `after` more requests through, then refuses all for `seconds`."""

    seconds: float
    after: int
    secondary: bool  # GitHub's other kind of limit, which does not say when it ends.
    ends_at: float = 0  # Set by the first request that is refused.

    def refuses_next_request(self) -> bool:
        self.after -= 1
        if self.after >= 0:
            return False
        if not self.ends_at:
            self.ends_at = time.time() + self.seconds
        return time.time() < self.ends_at

    def response(self, service: str, graphql: bool) -> web.Response:
        if service == "shortcut":
            return web.Response(status=429, text="Too many requests")
        if service == "linear":
            return self._linear_response()
        if self.secondary:
            return web.json_response({"message": "You have exceeded a secondary rate limit."}, status=403)
        headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(math.ceil(self.ends_at))}
        error = {"message": "API rate limit exceeded"}
        if graphql:
            return web.json_response({"errors": [error | {"type": "RATE_LIMITED"}]}, headers=headers)
        return web.json_response(error, status=403, headers=headers)

    def _linear_response(self) -> web.Response:
        error = {
            "message": "Rate limit exceeded",
            "extensions": {"type": "ratelimited", "code": "RATELIMITED"},
        }
        headers = {
            "x-ratelimit-requests-remaining": "0",
            "x-ratelimit-requests-reset": str(int(self.ends_at * 1000)),
        }
        return web.json_response({"errors": [error]}, status=400, headers=headers)
