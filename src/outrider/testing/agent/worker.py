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
from outrider.testing.agent.invocation import Invocation, write
from outrider.testing.agent.toolbox import BACKGROUND, Toolbox
from outrider.testing.workspace import kill_group

_LOOK_S = 0.1
_PREFIX = "cursor_self_hosted_worker_"


class WorkspaceHooks(Hooks):
    """A worker is not known to load the user's hooks, so nothing may depend on that."""

    def __init__(self, invocation: Invocation, chat: str) -> None:
        super().__init__(invocation, chat)
        self._hooks = [hook for hook in self._hooks if hook.cwd != Path.home() / ".cursor"]


class Worker:
    def __init__(self, invocation: Invocation, name: str) -> None:
        self.connected = False
        self.sessions = 0
        self.sessions_ended = 0
        self._invocation = invocation
        self._name = name
        self._link: socket.socket | None = None
        self._port = 0
        self._unread = b""
        self._calls: dict[str, int] = {}

    def serve(self, management: HTTPServer | None, lock_file: Path, held: list[int]) -> None:
        """`held` are the descriptors that a call's process must not keep open."""
        while lock_file.exists():
            self._link = self._link or self._dial()
            watched = [each.fileno() for each in (self._link, management) if each]
            ready, _, _ = select.select(watched, [], [], _LOOK_S)
            if self._link and self._link.fileno() in ready:
                self._read(self._link, held + watched)
            elif management and ready:
                management.handle_request()
            for call, pid in list(self._calls.items()):
                if os.waitpid(pid, os.WNOHANG)[0]:
                    del self._calls[call]
        for pid in self._calls.values():
            kill_group(pid)

    def _dial(self) -> socket.socket | None:
        address = urlsplit(os.environ.get("CURSOR_BACKEND_URL", ""))
        if address.hostname != "127.0.0.1":
            return None
        key = self._invocation.args.get("--api-key") or os.environ.get("CURSOR_API_KEY")
        root = self._invocation.root
        try:
            door = HTTPConnection(address.netloc, timeout=5)
            door.request("GET", "/stand-in/worker", headers={"Authorization": f"Bearer {key}"})
            reply = door.getresponse()
            if reply.status == 401:
                raise failed("bad_key")
            self._port = int(reply.read())
            door.close()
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

    def _read(self, link: socket.socket, held: list[int]) -> None:
        data = b""
        with suppress(ConnectionError):
            data = link.recv(1 << 24)
        self.connected = bool(data)
        if not data:
            link.close()
            self._link, self._unread, self.sessions = None, b"", 0
            time.sleep(_LOOK_S)
        *lines, self._unread = (self._unread + data).split(b"\n")
        for order in map(json.loads, lines):
            self.sessions_ended += order["sessions"] < self.sessions
            self.sessions = order["sessions"]
            if order.get("cancel") in self._calls:
                kill_group(self._calls[order["cancel"]])
            elif "call" in order:
                pid = self._calls[order["call"]] = os.fork() or self._perform(order, held)
                with suppress(OSError):
                    os.setpgid(pid, pid)

    def _perform(self, order: dict[str, Any], held: list[int]) -> NoReturn:
        try:
            os.setpgid(0, 0)
            for descriptor in held:
                os.close(descriptor)
            invocation, step = self._invocation, order["step"]
            if "path" in step:
                step["path"] = str(invocation.root / step["path"])
            toolbox = Toolbox(invocation, WorkspaceHooks(invocation, order["agent"]), ask=lambda *_: True)
            outcome = toolbox.use(order["call"], step)
            if outcome.error == BACKGROUND:
                outcome = outcome._replace(error="timeout")
            self._send(call=order["call"], outcome=outcome).close()
            toolbox.wait(None)
        except Exception:  # noqa: BLE001 - A fork must never return into the worker's loop.
            traceback.print_exc()
        os._exit(0)

    def page(self, path: str) -> str | None:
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
            "/metrics": "".join(f"{_PREFIX}{name} {value}\n" for name, value in metrics.items()),
        }.get(path)


def _management(worker: Worker, address: str) -> HTTPServer:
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
    if (held := lock(str(data / "worker.lock"))) is None:
        raise Failed(Failure("Error: another worker daemon is already running for this data dir"))
    if invocation.options.ignore_term:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    name = args.get("--name") or os.environ.get("CURSOR_WORKER_NAME") or socket.gethostname()
    worker = Worker(invocation, name)
    management = _management(worker, args.get("--management-addr")) if "--management-addr" in args else None
    # Printed before there is a link, since the real line proves nothing either.
    write(1, f"Worker is now running\nName: {name}\nDirectory: {invocation.root}\n")
    write(1, f"Run agents: https://cursor.com/agents#workerId={uuid.uuid4()}\n")
    worker.serve(management, data / "worker.lock", [held])
