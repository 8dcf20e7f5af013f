"""The API's errors."""

from aiohttp import web

_USUAL_CODES = {
    400: "validation_error",
    401: "unauthorized",
    403: "feature_unavailable",
    404: "agent_not_found",
    409: "agent_busy",
    410: "stream_expired",
    429: "rate_limit_exceeded",
    500: "internal_error",
}
_ENDPOINT_CODES = {
    (404, "run"): "run_not_found",
    (404, "cancel"): "run_not_found",
    (404, "stream"): "run_not_found",
    (409, "create"): "agent_id_conflict",
    (409, "cancel"): "run_not_cancellable",
    (409, "stream"): "stream_unavailable",
}


class Refusal(Exception):
    """An error reply of the API."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    def response(self) -> web.Response:
        error = {"code": self.code, "message": str(self)}
        # A failed key check is answered before the API proper, in a shape of its own.
        return web.json_response(error if self.code == "error" else {"error": error}, status=self.status)


def invalid(message: str) -> Refusal:
    return Refusal(400, "validation_error", message)


def usual_code(status: int, endpoint: str) -> str:
    return _ENDPOINT_CODES.get((status, endpoint)) or _USUAL_CODES.get(status, "upstream_error")
