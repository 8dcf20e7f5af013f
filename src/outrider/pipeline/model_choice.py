"""Picking a stage's model: the newest of its family that has no special setting, such as `fast`."""

import re
import threading
from collections.abc import Mapping
from contextlib import suppress

from outrider.client.blocking import Client
from outrider.core.errors import OutriderError

WAIT_S = 20

_SETTINGS = {"thinking", "fast", "mini", "nano", "none", "minimal", "low", "medium", "high", "xhigh", "max"}
# A part of a version. A date is longer, and the size of a context ends in `m`.
_VERSION_PART = r"(?<!\d)\d{1,3}(?![\dm])"


def is_family(name: str) -> bool:
    """Whether this names a family, such as `sonnet`, and not one model."""
    return name.isalpha() and name not in ("auto", "default")


def newest(family: str, names: Mapping[str, str]) -> str | None:
    """The id of the family's newest plain model. `names` are the models' names, by id.

    Only the name shows that a model is plain: "Claude Opus 5" has the id claude-opus-5-high.
    """
    in_family = [id for id in names if family.lower() in _words(id)]
    plain = [id for id in in_family if _words(names[id]).isdisjoint(_SETTINGS)]
    return max(plain, key=_version, default=None)


def listed(client: Client, runtime: str, wait_s: float = WAIT_S) -> dict[str, str]:
    """The names of the account's models by id, less those that retain data. Empty if Cursor is too slow."""
    names: dict[str, str] = {}

    def ask() -> None:
        with suppress(OutriderError):
            names.update(
                {model.id: model.name for model in client.models(runtime).models if not model.no_zdr}
            )

    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(wait_s)
    return names.copy()


def _version(id: str) -> list[int]:
    return [int(number) for number in re.findall(_VERSION_PART, id)]


def _words(text: str) -> set[str]:
    return set(re.split(r"[^a-z0-9]+", text.lower()))
