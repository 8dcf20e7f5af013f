"""Reads the user's files of Cursor's settings, to see what a sandbox must show of them."""

import os
from typing import Any

from outrider.core.errors import OutriderError
from outrider.core.json_text import mapping
from outrider.host.config_edit.jsonc import Document


def read_object(path: str) -> dict[str, Any]:
    """Return the file's JSON object. A file that is missing or broken holds nothing, as for Cursor."""
    try:
        return mapping(Document.read(path).get()) if os.path.isfile(path) else {}
    except (OutriderError, OSError):
        return {}
