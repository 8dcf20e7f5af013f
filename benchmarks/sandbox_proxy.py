"""The `strict` sandbox's proxy beside srt's, and beside no proxy: `python -m benchmarks.sandbox_proxy [SRT]`.

SRT is the command of the npm package @anthropic-ai/sandbox-runtime, which needs socat and ripgrep on PATH.
In each sandbox curl tunnels to a server on the loopback, and times itself.
"""

import json
import os
import random
import shutil
import socket
import statistics
import sys
import threading
from pathlib import Path

from benchmarks.common import OUTRIDER, run, scratch, table

HOST = (
    "127.0.0.2" if sys.platform == "linux" else "127.0.0.1"
)  # On Linux, 127.0.0.1 would be a forwarded port.
BLOCK = bytes(1 << 20)
BLOCKS = 256
SMALL_REQUESTS = 10
ROUNDS = 5


def serve(listener: socket.socket) -> None:
    while True:
        connection, _ = listener.accept()
        with connection:
            blocks = [BLOCK] * BLOCKS if b"/large" in connection.recv(4096) else [b"ok"]
            size = sum(map(len, blocks))
            connection.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % size)
            for block in blocks:
                connection.sendall(block)
            connection.recv(1)  # The client closes first. Otherwise srt can lose the end of the response.


def client_script(port: int) -> str:
    """Prints the seconds of each small request, and then of the large one. The first request warms up."""
    curl = f"curl -fsS --noproxy '' --proxytunnel -o /dev/null http://{HOST}:{port}"
    timed = "-w '%{time_total}\\n'"
    small = [f"{curl}/small {timed}"] * SMALL_REQUESTS
    return "\n".join(["set -e", f"{curl}/small", "sleep 0.5", *small, f"{curl}/large {timed}"])


def launchers(folder: Path, port: int, srt: str | None) -> dict[str, list[str]]:
    settings = Path(os.environ["OUTRIDER_HOME"], "config.toml")
    settings.parent.mkdir(mode=0o700)
    settings.write_text(f'[sandbox_allow]\nhosts = ["{HOST}:{port}"]\n')
    found = {"No proxy": [], "Outrider": [OUTRIDER, "sandbox", "run", "--sandbox", "strict", "--"]}
    if srt:
        network = {"allowedDomains": [f"{HOST}:{port}"], "deniedDomains": []}
        files: dict[str, list[str]] = {"denyRead": [], "allowWrite": [], "denyWrite": []}
        (folder / "srt.json").write_text(json.dumps({"network": network, "filesystem": files}))
        found["srt"] = [srt, "--settings", str(folder / "srt.json")]
    return found


def main(srt: str | None) -> None:
    listener = socket.create_server((HOST, 0))
    port = listener.getsockname()[1]
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
    with scratch() as folder:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            del os.environ[name]
        work = folder / "work"
        work.mkdir()
        (work / "client.sh").write_text(client_script(port))
        routes = launchers(folder, port, srt)
        rates: dict[str, list[float]] = {name: [] for name in routes}
        small_s: dict[str, list[float]] = {name: [] for name in routes}
        for _ in range(ROUNDS):
            for name in random.sample(list(routes), len(routes)):
                *small, large = map(float, run(*routes[name], "sh", "client.sh", cwd=work).split())
                small_s[name] += small
                rates[name].append(BLOCKS * len(BLOCK) / large / 1e6)
    rows = [
        (
            name,
            f"{statistics.median(rates[name]):,.0f} ({min(rates[name]):,.0f}-{max(rates[name]):,.0f})",
            f"{statistics.median(small_s[name]) * 1000:.1f}",
        )
        for name in routes
    ]
    table(["Route", "MB/s, median (range)", "Small request, ms"], rows)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else shutil.which("srt"))
