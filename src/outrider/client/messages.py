"""A message as it goes to the daemon, checked against the limits first."""

from __future__ import annotations

import os

from outrider.core import limits
from outrider.core.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    StrPath = str | os.PathLike[str]

_ID_CHARS = "0123456789abcdef-"
_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"WEBP": "webp"}


def draft(title: str | None, repo: StrPath) -> dict[str, object]:
    from uuid import uuid4

    return {"uid": str(uuid4()), "title": title, "repo": repo, "cwd": working_folder()}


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


def letter(
    text: str,
    images: Sequence[StrPath],
    env: Mapping[str, str] | None,
    caller: str | None,
    debug: bool,
    when: str = "now",
    id: str | None = None,
) -> dict[str, object]:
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
    return {
        "id": id or os.urandom(8).hex(),
        "message": message,
        "env": dict(os.environ if env is None else env),
        "chose_env": env is not None,
        "caller": caller,
        "when": when,
        "debug": debug,
        "cwd": working_folder_if_any(),
    }


def _is_id(text: object) -> bool:
    return isinstance(text, str) and 12 <= len(text) <= 36 and text[0] != "-" and not text.strip(_ID_CHARS)


def too_long() -> UsageError:
    return UsageError(
        f"The message is larger than {limits.MESSAGE_BYTES // limits.MIB} MiB.",
        "Put the material in a file, and name that file in the message.",
    )


def not_utf8() -> UsageError:
    return UsageError("The message is not UTF-8 text.", "Save it as UTF-8.")


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise not_utf8() from None


def _image(source: str) -> dict[str, str]:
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
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature, 8 if kind == "webp" else 0):
            return {"data": b2a_base64(data, newline=False).decode(), "mimeType": f"image/{kind}"}
    raise UsageError(f"{source} is not a PNG, JPEG, GIF or WebP image.", "Convert it to one of those.")
