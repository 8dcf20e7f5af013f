"""Declares what a caller can ask of the service: its options, and faults."""

from typing import Literal, TypedDict

Endpoint = Literal[
    "create", "follow_up", "steer", "agents", "agent", "archive", "unarchive", "delete", "runs", "run",
    "cancel", "stream", "agent_stream", "usage", "models", "me",
]  # fmt: skip

Routing = Literal["normal", "never", "refused", "forbidden"]


class ServiceOptions(TypedDict, total=False):
    """How the service behaves. docs/testing.md describes each option."""

    heartbeat_s: float
    creating_s: float
    result_delay_s: float
    cancel_delay_s: float
    usage_delay_s: float
    unrouted_s: float
    truncate_bytes: int | None
    service_account: bool


DEFAULT_OPTIONS = ServiceOptions(
    heartbeat_s=10,
    creating_s=0.02,
    result_delay_s=0.05,
    cancel_delay_s=0.05,
    usage_delay_s=0,
    unrouted_s=0.5,
    truncate_bytes=None,
    service_account=False,
)


class Fault(TypedDict, total=False):
    """What goes wrong with one request. docs/testing.md describes each field."""

    status: int
    code: str
    retry_after: int
    body: str
    lose_reply: bool
    delay_s: float
    # Streams.
    cut_after: int
    reset: bool
    error: str
    last_event_id: Literal["ignore", "refuse"]
    # Create and follow-up.
    creating_s: float
    # Cancel.
    no_effect: bool
