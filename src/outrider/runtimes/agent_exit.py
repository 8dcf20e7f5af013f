"""What the daemon asks a keeper or a reaper to note when its agent ends, and how the daemon reads that note."""

import msgspec
from msgspec import Struct, field

from outrider.core.runtime import RunSpec
from outrider.host import files
from outrider.host.paths import snapshot_folder


class AgentExit(Struct):
    """How an agent's process ended. A reaper knows only the first three fields."""

    ended: float | None = None
    end_snapshot: str | None = field(default=None, name="closing")
    git_stalled: str | None = None  # Why there is no end snapshot, if git had to be ended.
    code: int | None = None
    stopped: bool = False  # The keeper ended the agent on request.
    error: str | None = None  # Why the agent did not start.


def snapshot_request(spec: RunSpec, start_snapshot: str | None) -> dict[str, str] | None:
    """Describe the end snapshot for end_snapshot.py. A run with no start snapshot needs none."""
    if not start_snapshot:
        return None
    return {
        "top": spec.location.repo,
        "folder": snapshot_folder(spec.session_folder),
        "opening": start_snapshot,  # Keepers of every version read it by this name.
    }


def read_exit(path: str) -> AgentExit | None:
    data = files.read_if_there(path)
    return msgspec.json.decode(data, type=AgentExit) if data else None
