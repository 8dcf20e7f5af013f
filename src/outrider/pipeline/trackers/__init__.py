"""GitHub, Linear and Shortcut behind one protocol."""

from collections.abc import Collection, Mapping

from outrider.pipeline.forge.github.client import GitHub
from outrider.pipeline.forge.types import TrackerName
from outrider.pipeline.trackers.addresses import mentioned, parse, without_title
from outrider.pipeline.trackers.github import Issues
from outrider.pipeline.trackers.linear import Linear
from outrider.pipeline.trackers.shortcut import Shortcut
from outrider.pipeline.trackers.tracker import NewTicket, Tracker

__all__ = ["NewTicket", "Tracker", "connect", "for_new_tickets", "mentioned", "parse", "without_title"]


def for_new_tickets(env: Mapping[str, str]) -> TrackerName:
    if env.get("SHORTCUT_API_TOKEN", "").strip():
        return "shortcut"
    return "linear" if env.get("LINEAR_API_KEY", "").strip() else "github"


def connect(name: TrackerName, env: Mapping[str, str], github: GitHub, bots: Collection[str] = ()) -> Tracker:
    if name == "github":
        return Issues(github, bots)
    return (Linear if name == "linear" else Shortcut)(env, github.web.patience)
