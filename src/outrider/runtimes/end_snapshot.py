"""The snapshot that a keeper or a reaper takes as its agent ends, when there may be no daemon to take it."""

from collections.abc import Mapping

from outrider.core.errors import OutriderError
from outrider.host.git.stalled_commands import GitStalled
from outrider.host.snapshots.session_snapshots import Snapshots


def take_end_snapshot(request: Mapping[str, str] | None) -> dict[str, str]:
    """Take the snapshot of agent_exit.snapshot_request, and return the result as stored fields of `AgentExit`."""
    if request is None:
        return {}
    try:
        return {"closing": Snapshots(request["top"], request["folder"]).take(request["opening"])}
    except GitStalled as error:
        return {"git_stalled": str(error)}
    except (OutriderError, OSError):
        return {}  # The daemon tries again, and reports why not.
