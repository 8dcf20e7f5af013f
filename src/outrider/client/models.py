"""The Python API for models."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.client.operations import ClientBase
    from outrider.client.pool import Steps
    from outrider.client.results import AttrDict


def models(client: ClientBase, runtime: str | None = None, *, refresh: bool = False) -> Steps[AttrDict]:
    """The account's `models`, each family together, and `notes` on any list that is old or missing."""
    listing: AttrDict = yield "models.listing", {"runtime": runtime, "refresh": refresh}
    return listing
