"""A stand-in for the `cursor-agent` executable."""

from outrider.testing.agent.call_log import Call
from outrider.testing.agent.control import CursorAgent

__all__ = ["Call", "CursorAgent"]
