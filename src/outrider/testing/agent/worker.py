"""`cursor-agent worker ... start`: does the calls that the stand-in service sends it.

It has one thread, so that each call can be a fork: a process group that a cancel can end. It stays while its
link is down, and leaves when its data folder is removed.
"""

import json
import os
import select
import signal
import socket
import subprocess
import time
import traceback
import uuid
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

from outrider.host.files import lock
from outrider.testing.agent.failures import Failed, Failure, failed
from outrider.testing.agent.hooks import Hooks
from outrider.testing.agent.invocation import STDOUT, Invocation, write
from outrider.testing.agent.toolbox import BACKGROUND, Toolbox
from outrider.testing.workspace import kill_group

_POLL_S = 0.1
_READ_BYTES = 1 << 24
_METRIC_PREFIX = "cursor_self_hosted_worker_"


class WorkspaceHooks(Hooks):
    """The project's hooks alone. A real worker is not known to load the user's, so nothing may depend on that."""

    def __init__(self, invocation: Invocation, chat: str) -> None:
        super().__init__(invocation, chat)
        self._hooks = [hook for hook in self._hooks if hook.cwd != Path.home() / ".cursor"]


class Worker:
    """Keeps a link to the service, and forks for each call that comes over it."""

    def __init__(self, invocation: Invocation, name: str) -> None:
        self.connected = False
        self.sessions = 0
        self.sessions_ended = 0
        self._invocation = invocation
        self._name = name
        self._link: socket.socket | None = None
        self._port = 0
        self._unread = b""
        self._calls: dict[str, int] = {}  # The process of each call that is under way.

    def serve(self, management: HTTPServer | None, lock_file: Path, inherited: list[int]) -> None:
        """Work until the lock file is removed. A call's process closes the `inherited` descriptors."""
        while lock_file.exists():
            if self._link is None:
                self._link = self._connect()
            watched = [source.fileno() for source in (self._link, management) if source]
            ready, _, _ = select.select(watched, [], [], _POLL_S)
            if self._link and self._link.fileno() in ready:
                self._read(self._link, inherited + watched)
            elif management and ready:
                management.handle_request()
            for call, pid in list(self._calls.items()):
                if os.waitpid(pid, os.WNOHANG)[0]:
                    del self._calls[call]
        for pid in self._calls.values():
            kill_group(pid)

    def _connect(self) -> socket.socket | None:
        """Ask the service for its workers' port, and register there. Return None if it cannot be reached."""
        address = urlsplit(os.environ.get("CURSOR_BACKEND_URL", ""))
        if address.hostname != "127.0.0.1":
            return None
        key = self._invocation.args.get("--api-key") or os.environ.get("CURSOR_API_KEY")
        root = self._invocation.root
        try:
            api = HTTPConnection(address.netloc, timeout=5)
            api.request("GET", "/stand-in/worker", headers={"Authorization": f"Bearer {key}"})
            reply = api.getresponse()
            if reply.status == 401:
                raise failed("bad_key")
            self._port = int(reply.read())
            api.close()
            origin = subprocess.run(
                ["git", "config", "remote.origin.url"], cwd=root, capture_output=True, text=True
            )
            return self._send(name=self._name, repo=origin.stdout.strip(), root=str(root))
        except (OSError, HTTPException, ValueError):
            return None

    def _send(self, **message: object) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self._port))
        connection.sendall(json.dumps(message).encode() + b"\n")
        return connection

    def _read(self, link: socket.socket, inherited: list[int]) -> None:
        data = b""
        with suppress(ConnectionError):
            data = link.recv(_READ_BYTES)
        self.connected = bool(data)
        if not data:
            link.close()
            self._link = None
            self._unread = b""
            self.sessions = 0
            time.sleep(_POLL_S)
        *lines, self._unread = (self._unread + data).split(b"\n")
        for message in map(json.loads, lines):
            if message["sessions"] < self.sessions:
                self.sessions_ended += 1
            self.sessions = message["sessions"]
            if message.get("cancel") in self._calls:
                kill_group(self._calls[message["cancel"]])
            elif "call" in message:
                pid = os.fork()
                if pid == 0:
                    self._perform(message, inherited)
                self._calls[message["call"]] = pid
                with suppress(OSError):
                    os.setpgid(pid, pid)

    def _perform(self, message: dict[str, Any], inherited: list[int]) -> NoReturn:
        try:
            os.setpgid(0, 0)
            for descriptor in inherited:
                os.close(descriptor)
            invocation = self._invocation
            step = message["step"]
            if "path" in step:
                step["path"] = str(invocation.root / step["path"])
            toolbox = Toolbox(invocation, WorkspaceHooks(invocation, message["agent"]), ask=lambda *_: True)
            outcome = toolbox.use(message["call"], step)
            if outcome.error == BACKGROUND:
                outcome = outcome._replace(error="timeout")
            self._send(call=message["call"], outcome=outcome).close()
            toolbox.wait(None)
        except Exception:  # noqa: BLE001 - A fork must never return into the worker's loop.
            traceback.print_exc()
        os._exit(0)

    def page(self, path: str) -> str | None:
        """Return a page of the management server, or None if there is no such page."""
        health = {"status": "ok", "timestamp": time.time()}
        metrics = {
            "connected": int(self.connected),
            "session_active": int(self.sessions > 0),
            "last_activity_unix_seconds": int(time.time()),
            'session_ends_total{reason="stream_end"}': self.sessions_ended,
        }
        return {
            "/healthz": json.dumps(health),
            "/readyz": json.dumps(health | {"connected": self.connected, "claimed": self.sessions > 0}),
            "/metrics": "".join(f"{_METRIC_PREFIX}{name} {value}\n" for name, value in metrics.items()),
        }.get(path)


def _management_server(worker: Worker, address: str) -> HTTPServer:
    class Handler(BaseHTTPRequestHandler):
        timeout = 2

        def do_GET(self) -> None:
            page = worker.page(self.path)
            with suppress(ConnectionError):
                self.send_response(404 if page is None else 200)
                self.end_headers()
                self.wfile.write((page or "").encode())

        def log_message(self, *_: object) -> None:
            pass

    try:
        return HTTPServer(("127.0.0.1", int(address.rpartition(":")[2])), Handler)
    except (OSError, ValueError) as error:
        raise Failed(Failure(f"Error: cannot listen on {address}: {error}")) from None


def run(invocation: Invocation) -> None:
    args = invocation.args
    if args.words != ["worker", "start"]:
        raise Failed(Failure("error: the stand-in knows only `worker [options] start`"))
    invocation.require_sign_in()
    invocation.root = Path(os.path.abspath(args.get("--worker-dir", ".")))
    data = Path(os.environ.get("CURSOR_DATA_DIR") or Path.home() / ".local/share/cursor-agent")
    data.mkdir(parents=True, exist_ok=True)
    lock_descriptor = lock(str(data / "worker.lock"))
    if lock_descriptor is None:
        raise Failed(Failure("Error: another worker daemon is already running for this data dir"))
    if invocation.options.ignore_term:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    name = args.get("--name") or os.environ.get("CURSOR_WORKER_NAME") or socket.gethostname()
    worker = Worker(invocation, name)
    management = (
        _management_server(worker, args.get("--management-addr")) if "--management-addr" in args else None
    )
    # Printed before there is a link, since the real line proves nothing either.
    write(STDOUT, f"Worker is now running\nName: {name}\nDirectory: {invocation.root}\n")
    write(STDOUT, f"Run agents: https://cursor.com/agents#workerId={uuid.uuid4()}\n")
    worker.serve(management, data / "worker.lock", [lock_descriptor])
