"""Serves the files that people attach to tickets, with each service's own check of access."""

import html
import re
import uuid

from aiohttp import web

from outrider.testing.forge.common import Json

PATHS = {"github": "/user-attachments/assets", "linear": "/linear/uploads", "shortcut": "/shortcut/media"}
_SIGNATURE = "signed-by-the-stand-in"


class Uploads:
    """The attached files, by their paths."""

    def __init__(self, url: str, options: Json) -> None:
        self._url = url
        self._options = options
        self._files: dict[str, bytes] = {}

    def add(self, service: str, data: bytes) -> str:
        path = f"{PATHS[service]}/{uuid.uuid4()}"
        self._files[path] = data
        return self._url + path

    def rendered(self, markdown: str) -> str:
        """As much of GitHub's HTML as concerns uploads: each is shown from a signed address."""
        addresses = re.findall(rf"{re.escape(self._url + PATHS['github'])}/[\w-]+", markdown)
        return "".join(f'<img src="{html.escape(address)}?jwt={_SIGNATURE}">' for address in addresses)

    def answer(self, service: str, request: web.Request, *, has_token: bool) -> web.Response:
        """A tracker wants its token. GitHub takes none, and wants a signature if the repository is private."""
        allowed = has_token
        if service == "github":
            allowed = not self._options["private"] or request.query.get("jwt") == _SIGNATURE
        if not allowed or request.path not in self._files:
            return web.Response(status=404)
        return web.Response(body=self._files[request.path])
