"""Fetching what people have uploaded to a forge or a tracker, and nothing from anywhere else."""

import re
from collections.abc import Mapping
from http.client import HTTPException
from urllib import request
from urllib.parse import quote, urljoin, urlsplit

from outrider.core import limits
from outrider.core.errors import ForgeError
from outrider.pipeline.forge import http
from outrider.pipeline.forge.github.urls import is_loopback

_REDIRECTS = 4


class Uploads:
    """One service's files. `hosts` is a pattern for the hosts that keep them, and `headers` go only there.

    A stand-in, whose `api` is on loopback, keeps them itself.
    """

    def __init__(self, service: str, api: str, hosts: str, headers: Mapping[str, str]) -> None:
        self._service = service
        self._headers = headers
        self._origins = f"https://(?:{hosts})"
        if is_loopback(api):
            self._origins = re.escape("://".join(urlsplit(api)[:2]))

    def fetch(self, url: str) -> bytes:
        """Raises a ForgeError whose cause says why the file cannot be had."""
        for _ in range(_REDIRECTS):
            if not re.match(f"{self._origins}/", url, re.IGNORECASE | re.ASCII):
                raise ForgeError(f"it is not kept on {self._service}")
            status, location, data = self._get(url)
            if status == 200:
                return data
            if not location:
                raise ForgeError(f"{self._service} answered {status}")
            url = urljoin(url, location)
        raise ForgeError(f"{self._service} redirected it {_REDIRECTS} times")

    def _get(self, url: str) -> tuple[int, str | None, bytes]:
        try:
            asked = request.Request(quote(url, safe=":/?&=%+@,;#"), headers=dict(self._headers))
            with http.opener(url).open(asked, timeout=http.TIMEOUT_S) as response:
                data = response.read(limits.IMAGE_BYTES + 1)
        except (OSError, HTTPException, ValueError):
            raise ForgeError(f"{self._service} did not answer") from None
        if len(data) > limits.IMAGE_BYTES:
            raise ForgeError(f"it is larger than {limits.IMAGE_BYTES // 1_000_000} MB")
        return response.status, response.headers["Location"], data
