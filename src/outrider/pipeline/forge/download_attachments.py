"""Fetching what people have uploaded to a forge or a tracker, and nothing from anywhere else."""

import re
from collections.abc import Mapping
from http.client import HTTPException
from typing import NamedTuple
from urllib import request
from urllib.parse import quote, urljoin, urlsplit

from outrider.core import limits
from outrider.core.errors import ForgeError
from outrider.pipeline.forge import http
from outrider.pipeline.forge.service_urls import is_loopback

_MOST_REDIRECTS = 4


class _Download(NamedTuple):
    status: int
    redirect: str | None
    data: bytes


class Uploads:
    """One service's files. `hosts` is a pattern for the hosts that keep them, and `headers` go only there.

    A stand-in, whose `api` is on loopback, keeps the files itself.
    """

    def __init__(self, service: str, api: str, hosts: str, headers: Mapping[str, str]) -> None:
        self._service = service
        self._headers = headers
        self._origins = f"https://(?:{hosts})"
        if is_loopback(api):
            parts = urlsplit(api)
            self._origins = re.escape(f"{parts.scheme}://{parts.netloc}")

    def fetch(self, url: str) -> bytes:
        """Give the file, or raise a ForgeError whose cause says why it cannot be had."""
        for _ in range(_MOST_REDIRECTS):
            if not re.match(f"{self._origins}/", url, re.IGNORECASE | re.ASCII):
                raise ForgeError(f"it is not kept on {self._service}")
            download = self._get(url)
            if download.status == 200:
                return download.data
            if not download.redirect:
                raise ForgeError(f"{self._service} answered {download.status}")
            url = urljoin(url, download.redirect)
        raise ForgeError(f"{self._service} redirected it {_MOST_REDIRECTS} times")

    def _get(self, url: str) -> _Download:
        try:
            get = request.Request(quote(url, safe=":/?&=%+@,;#"), headers=dict(self._headers))
            with http.make_opener(url).open(get, timeout=http.TIMEOUT_S) as response:
                data = response.read(limits.IMAGE_BYTES + 1)
        except (OSError, HTTPException, ValueError):
            raise ForgeError(f"{self._service} did not answer") from None
        if len(data) > limits.IMAGE_BYTES:
            raise ForgeError(f"it is larger than {limits.IMAGE_BYTES // 1_000_000} MB")
        return _Download(response.status, response.headers["Location"], data)
