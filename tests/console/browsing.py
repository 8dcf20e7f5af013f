"""The installed console as a process, and Chromium to look at it."""

import json
import shutil
import signal
import subprocess
from contextlib import contextmanager
from functools import cached_property
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.support import OUTRIDER

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


class Console:
    def __init__(self, *args):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen([OUTRIDER, "console", *args], text=True, **pipes)
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.process.communicate()[1]
        parts = urlsplit(self.address)
        self.port = parts.port
        self.origin = f"http://{parts.netloc}"
        self.token = parts.query.partition("=")[2]

    @cached_property
    def _entry(self):
        return self.request(f"/?token={self.token}")

    @property
    def cookie(self):
        return {"Cookie": self._entry[0].headers["Set-Cookie"].partition(";")[0]}

    @property
    def key(self):
        return {"X-Outrider-Key": self._entry[1].partition('data-key="')[2].partition('"')[0]}

    @property
    def static(self):
        return self._entry[1].partition('rel="icon" href="')[2].partition("/icon.svg")[0]

    @property
    def headers(self):
        return self.cookie | self.key | {"Origin": self.origin}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.log = self.process.communicate(timeout=30)[1]
        assert self.process.returncode == 0, self.log
        assert "Traceback" not in self.log, self.log
        assert self.token not in self.log

    def request(self, path, headers=None, body=None):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            reply = connection.getresponse()
            return reply, reply.read().decode()
        finally:
            connection.close()

    def get(self, path, status=200):
        reply, text = self.request(f"/api{path}", self.headers)
        assert reply.status == status, text
        return text

    def post(self, path, status=200, **fields):
        reply, text = self.request(f"/api{path}", self.headers, json.dumps(fields))
        assert reply.status == status, text
        return json.loads(text)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        try:
            yield browser
        finally:
            browser.close()


def visit(page, console, path):
    """Go to a view, and wait until it is drawn."""
    if not page.url.startswith(console.origin):
        page.goto(f"{console.address}#{path}", wait_until="commit")
    else:
        page.evaluate("""path => new Promise(done => {
            addEventListener("hashchange", () => done(), {once: true});
            location.hash === "#" + path ? dispatchEvent(new Event("hashchange")) : location.hash = path;
        })""", path)  # fmt: skip
    page.wait_for_selector("main:not([aria-busy]) > *")


def group(page, name):
    """One of the sidebar's groups of sessions."""
    return page.get_by_role("region", name=name, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def chord(page, key):
    """Press an acting key, once its control has been on the page for long enough to take it."""
    page.wait_for_selector(f"[data-chord='{key}']:not([aria-disabled], [aria-busy])")
    page.keyboard.press(f"Alt+Shift+{key}")
