"""Picks the tracker that holds a ticket: the forge's own issues, Linear or Shortcut."""

from collections.abc import Collection, Mapping

from outrider.pipeline.forge.protocol import Forge
from outrider.pipeline.forge.tracker import NewTicket, Tracker
from outrider.pipeline.forge.types import TrackerName
from outrider.pipeline.trackers.addresses import mentioned, parse, without_title
from outrider.pipeline.trackers.linear import Linear
from outrider.pipeline.trackers.shortcut import Shortcut

__all__ = ["NewTicket", "Tracker", "connect", "for_new_tickets", "mentioned", "parse", "without_title"]


def for_new_tickets(env: Mapping[str, str]) -> TrackerName:
    """The tracker in which tickets are created: a separate one if its token is set, else the forge's."""
    if env.get("SHORTCUT_API_TOKEN", "").strip():
        return "shortcut"
    if env.get("LINEAR_API_KEY", "").strip():
        return "linear"
    return "github"


def connect(name: TrackerName, env: Mapping[str, str], forge: Forge, bots: Collection[str] = ()) -> Tracker:
    if name == "linear":
        return Linear(env, forge.retry_policy)
    if name == "shortcut":
        return Shortcut(env, forge.retry_policy)
    return forge.issues(bots)
