"""The Python API's list of models."""

from __future__ import annotations

from outrider.core import replies

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.client.operations import ClientBase
    from outrider.client.pool import Steps


def models(
    client: ClientBase, runtime: str | None = None, *, refresh: bool = False
) -> Steps[replies.ModelList]:
    """List the account's `models`, each family together, with `notes` on any list that is old or missing."""
    return replies.ModelList.of((yield "models.listing", {"runtime": runtime, "refresh": refresh}))
