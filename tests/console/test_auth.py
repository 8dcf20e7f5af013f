import os
import socket
import stat
from pathlib import Path

import psutil

from tests.console.browsing import Console
from tests.support import cli, found_under, until

SOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def test_who_is_served(console, client):
    cookie = console.cookie
    key = console.key
    origin = {"Origin": console.origin}
    keyed = {"Sec-WebSocket-Protocol": f"outrider, {key['X-Outrider-Key']}"}
    neighbour = {"Origin": f"http://127.0.0.1:{console.port + 1}"}
    task = '{"task": "Go", "repo": "."}'
    cases = [
        (401, "/", {}, None),
        (401, "/?token=wrong", {}, None),
        (401, "/?token=%C3%A9", {}, None),
        (401, f"{console.static}/main.js", {}, None),
        (401, "/nothing", {}, None),
        (401, f"/api/sidebar?token={console.token}", {}, None),
        (200, "/", cookie, None),
        (200, f"{console.static}/main.js", cookie, None),
        (401, f"{console.static}/../access.py", cookie, None),
        # Any local server is sent the cookie, so it must be worth nothing alone.
        (401, "/api/sidebar", cookie, None),
        (401, "/api/start", cookie | origin, task),
        (401, "/api/sidebar", cookie | origin | SOCKET | {"Sec-WebSocket-Protocol": "outrider, guess"}, None),
        (401, "/api/sidebar", key, None),
        (200, "/api/sidebar", cookie | key, None),
        (101, "/api/sidebar", cookie | origin | SOCKET | keyed, None),
        (403, "/api/sidebar", cookie | neighbour | SOCKET | keyed, None),
        (403, "/api/sidebar", cookie | key | neighbour, None),
        (403, "/api/start", cookie | key | neighbour, task),
        (403, "/api/start", cookie | key | {"Origin": "null"}, task),
        (403, "/api/start", cookie | key, task),
        (403, f"/?token={console.token}", {"Host": f"rebound.example:{console.port}"}, None),
        (405, "/api/start", cookie | key, None),
    ]
    for status, path, headers, body in cases:
        reply, text = console.request(path, headers, body)
        assert reply.status == status, (path, headers)
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
        assert console.token not in text
        assert key["X-Outrider-Key"] not in text
    assert client.list() == []
    given = console.request(f"/?token={console.token}")[0].headers["Set-Cookie"]
    assert "HttpOnly" in given
    assert "SameSite=Strict" in given
    assert console.token not in given
    listening = [
        connection.laddr
        for connection in psutil.Process(console.process.pid).net_connections()
        if not connection.raddr
    ]
    assert listening == [("127.0.0.1", console.port)]

    with socket.create_connection(("127.0.0.1", console.port)) as broken:  # Leaving checks the log.
        broken.sendall(f"GET /?token={console.token} HTTP/9 x\r\n\r\n".encode())
        assert b" 400 " in broken.recv(100)


def test_bad_input_is_told_its_cause(console):
    assert "no session" in console.get("/s/unknown", 400)
    assert "not a number" in console.get("/sidebar?limit=-1", 400)
    assert "no such trace" in console.get("/pipelines/..%2F..", 400)
    assert "no longer at hand" in console.get("/diff/00/0/0", 400)
    assert "no conversation" in console.get("/s/editor-x", 400)
    assert "empty" in console.post("/start", 400, task=" ", repo=".")["cause"]
    assert "no field 'unguarded'" in console.post("/start", 400, task="Go", repo=".", unguarded=True)["cause"]
    assert "No held" in console.post("/guard/abcd/approve", 400)["cause"]
    for body in ("", "[]", "{", b'{"task": "\xff"}', '{"a":' + "[" * 100_000):
        assert console.request("/api/start", console.headers, body)[0].status == 400
    assert "already in use" in cli("console", "--no-open", "--port", console.port, code=2).stderr
    assert "not a port" in cli("console", "--port", "70000", code=2).stderr
    assert "agent's shell" in cli("console", env=os.environ | {"CURSOR_AGENT": "1"}, code=2).stderr


def test_a_damaged_record_hides_no_session(console, client, home):
    made = client.create_session("Still here")
    (home / "outrider" / "record").mkdir(exist_ok=True)
    (home / "outrider" / "record" / "guard.db").write_text("This is no database. " * 100)
    assert "Still here" in console.get("/sidebar")
    assert "Still here" in console.get(f"/s/{made.id}")
    assert "guard.db" in console.get("/guard", 400)


def test_the_browser_is_given_a_private_file_and_not_the_token(tmp_path, home, monkeypatch):
    browser = tmp_path / "browser"
    given = tmp_path / "given"
    browser.write_text(f'#!/bin/sh\necho "$@" > {given}.tmp; mv {given}.tmp {given}\n')
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser))
    with Console() as console:
        until(given.exists)
        redirect_file = Path(given.read_text().strip().removeprefix("file://"))
        assert console.token not in given.read_text()
        assert found_under(home, console.token) == [redirect_file]
        assert stat.S_IMODE(redirect_file.stat().st_mode) == 0o600
        assert console.get("/new")
        assert not redirect_file.exists()
