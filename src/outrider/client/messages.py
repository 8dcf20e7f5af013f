"""Builds the parts of requests: a new session, and a message that has been checked against the limits."""

from __future__ import annotations

import os

from outrider.core import limits
from outrider.core.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from outrider.client.keywords import StrPath
    from outrider.client.pool import ConnectionPool

_ID_CHARS = "0123456789abcdef-"
_ID_LENGTHS = range(12, 37)
_IMAGE_SIGNATURES = {"png": b"\x89PNG", "jpeg": b"\xff\xd8\xff", "gif": b"GIF8", "webp": b"WEBP"}
_WEBP_SIGNATURE_OFFSET = 8  # It follows the RIFF header.


def new_id() -> str:
    """Make the id of a request. The client chooses it, so that asking twice does the work once."""
    return os.urandom(8).hex()


def new_session(title: str | None, repo: StrPath) -> dict[str, object]:
    """Describe a session that is to be made, as the daemon's `NewSession`."""
    from uuid import uuid4

    return {"uid": str(uuid4()), "title": title, "repo": repo, "cwd": working_folder()}


def repo_filter(repo: StrPath | None) -> dict[str, object]:
    """Give the parameters that narrow a list to one repository, whose path may be relative."""
    return {"repo": repo, "cwd": working_folder() if repo else "/"}


def working_folder() -> str:
    folder = working_folder_if_any()
    if folder is None:
        raise UsageError("The current folder no longer exists.", "Change to one that does.")
    return folder


def working_folder_if_any() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def send_request(
    pool: ConnectionPool,
    text: str,
    *,
    images: Sequence[StrPath] = (),
    env: Mapping[str, str] | None = None,
    debug: bool = False,
    when: str = "now",
    id: str | None = None,
) -> dict[str, object]:
    """Check a message, and describe it as the daemon's `SendRequest`. With no `env`, the client's is used."""
    if id is not None and not _is_id(id):
        raise UsageError(
            f"{id!r:.100} cannot be a run's id.", "Give a UUID, or 12 to 36 lower-case hex digits."
        )
    if not isinstance(text, str) or not text.strip():
        raise UsageError("The message is empty, or is not text.", "Say what the agent should do.")
    if len(text) > limits.MESSAGE_BYTES or len(_encoded(text)) > limits.MESSAGE_BYTES:
        raise too_long()
    if isinstance(images, str) or len(images) > limits.IMAGES:
        raise UsageError(f"A message takes a list of at most {limits.IMAGES} images.", "Send fewer.")
    message = {"text": text, "images": [_image(os.fspath(image)) for image in images]}
    if env is None:
        env = pool.chosen_env
    return {
        "id": id or new_id(),
        "message": message,
        "env": dict(os.environ if env is None else env),
        "chose_env": env is not None,
        "caller": pool.caller,
        "when": when,
        "debug": debug,
        "cwd": working_folder_if_any(),
    }


def _is_id(text: object) -> bool:
    if not isinstance(text, str) or len(text) not in _ID_LENGTHS:
        return False
    return not text.startswith("-") and all(char in _ID_CHARS for char in text)


def too_long() -> UsageError:
    """Make the error for a message that is past the limit."""
    return UsageError(
        f"The message is larger than {limits.MESSAGE_BYTES // limits.MIB} MiB.",
        "Put the material in a file, and name that file in the message.",
    )


def not_utf8() -> UsageError:
    """Make the error for a message in another encoding."""
    return UsageError("The message is not UTF-8 text.", "Save it as UTF-8.")


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise not_utf8() from None


def _image(source: str) -> dict[str, str]:
    """Describe an image by its address, or read it from its file."""
    from binascii import b2a_base64

    if source.startswith(("https://", "http://")):
        return {"url": source}
    try:
        with open(source, "rb") as file:
            data = file.read(limits.IMAGE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise UsageError(f"Cannot read the image {source}: {reason}.", "Check its path.") from None
    if len(data) > limits.IMAGE_BYTES:
        raise UsageError(f"The image {source} is larger than 15 MB.", "Scale it down.")
    for kind, signature in _IMAGE_SIGNATURES.items():
        offset = _WEBP_SIGNATURE_OFFSET if kind == "webp" else 0
        if data.startswith(signature, offset):
            return {"data": b2a_base64(data, newline=False).decode(), "mimeType": f"image/{kind}"}
    raise UsageError(f"{source} is not a PNG, JPEG, GIF or WebP image.", "Convert it to one of those.")
