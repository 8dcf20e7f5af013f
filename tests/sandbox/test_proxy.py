"""The proxy and its asks, with no sandbox around the client: as on macOS, where it wants a token.

Every name resolves to this machine's loopback, and no resolver is asked.
"""

import hashlib
import http.client
import json
import os
import socket
import subprocess
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import psutil
import pytest

from outrider.core import limits
from outrider.guard import exceptions, holds, stopping
from outrider.guard.hosts.judge import HostJudge
from outrider.guard.record.store import Record
from outrider.host.paths import Home
from outrider.host.sandbox.network import allowed
from outrider.host.sandbox.network.gateway import Gateway
from outrider.host.sandbox.policy import STRICT, Policy
from tests.sandbox.servers import UsersProxy, serving
from tests.support import cli, found_under, until

PASSWORD = "c0rp-pr0xy-w0rd"


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """The names that were resolved."""
    names = []
    real = socket.getaddrinfo

    def on_loopback(host, *arguments, **options):
        name = os.fsdecode(host)
        if name != "127.0.0.1":
            names.append(name)
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    return names


@pytest.fixture
def site(tmp_path):
    (tmp_path / "hello").write_text("hello")
    with serving(tmp_path) as server:
        yield server


@pytest.fixture
def users_proxy(tmp_path, site):
    with serving(tmp_path, UsersProxy, tunnel_port=site.server_port) as server:
        url = f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}"
        server.env = {"HTTP_PROXY": url, "https_proxy": url}
        yield server


@pytest.fixture
def start(repo):
    """Starts a gateway that lists the given hosts."""
    with ExitStack() as gateways:

        def start(*listed, env=None, workspace=repo):
            policy = Policy(STRICT, workspace=str(workspace))
            allowed.add_proxy(policy, Home.find(), str(workspace), env or {})
            allowed.allow(policy, listed)
            gateway = gateways.enter_context(closing(Gateway(policy, env or {}, shares_loopback=True)))
            gateway.start()
            return gateway

        yield start


@pytest.fixture
def record():
    with Record(Home.find(), wait_s=10) as record:
        yield record


def authorization(gateway):
    url = urlsplit(gateway.env["HTTP_PROXY"])
    return "Basic " + b64encode(f"{url.username}:{url.password}".encode()).decode()


def get(gateway, host):
    """Return the status and the body of a plain request through the proxy."""
    with closing(http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=60)) as connection:
        connection.request(
            "GET", f"http://{host}/hello", headers={"Proxy-Authorization": authorization(gateway)}
        )
        response = connection.getresponse()
        return response.status, response.read().decode()


def send(gateway, text):
    """Return all that comes back for these bytes. TOKEN stands for the header with the token."""
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=60) as connection:
        connection.sendall(text.replace("TOKEN", f"Proxy-Authorization: {authorization(gateway)}").encode())
        with connection.makefile("rb") as reader:
            return reader.read().decode()


def curl(gateway, *words):
    command = ["curl", "-sS", "--proxy", gateway.env["HTTP_PROXY"], *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def answered(gateway, record, host, answer, clients=1):
    """Let clients ask for the host, answer the one hold, and return it with their responses."""
    with ThreadPoolExecutor(clients) as pool:
        responses = [pool.submit(get, gateway, host) for _ in range(clients)]
        (hold,) = until(lambda: [hold for hold in holds.waiting(record) if hold.agent_waits])
        answer(hold.id)
        return hold, {response.result() for response in responses}


def decisions(record):
    return record.rows("SELECT title, verdict FROM entries JOIN bodies USING (seq) WHERE source = 'network'")


def test_a_listed_host_is_resolved_once_for_a_connection(start, site, looked_up):
    assert get(start("a.test"), f"A.Test.:{site.server_port}") == (200, "hello")
    assert looked_up == ["a.test"]


def test_a_listed_host_is_recorded_once(start, site, record):
    gateway = start("a.test")
    for _ in range(5):
        get(gateway, f"a.test:{site.server_port}")
    gateway.close()
    assert decisions(record) == [(f"a.test:{site.server_port}", "allow")]


@pytest.mark.parametrize("header", ["A: b", "Proxy-Authorization: Basic eDp5"])
def test_a_client_without_the_token_is_refused(start, site, header):
    response = send(start("a.test"), f"CONNECT a.test:{site.server_port} HTTP/1.1\r\n{header}\r\n\r\n")
    assert response.startswith("HTTP/1.1 407")


@pytest.mark.parametrize(
    "options",
    [[], ["-p"], ["-H", "Transfer-Encoding: chunked"], ["-H", "Expect: 100-continue"]],
    ids=["plain", "tunnel", "chunks", "continue"],
)
def test_an_upload_arrives_whole(start, site, tmp_path, options):
    body = os.urandom(3 << 20)
    (tmp_path / "body").write_bytes(body)
    url = f"http://a.test:{site.server_port}/"
    sent = curl(start("a.test"), *options, "--data-binary", f"@{tmp_path}/body", url)
    assert sent.stdout == hashlib.sha256(body).hexdigest()


def test_bytes_sent_right_after_connect_reach_the_server(start, site):
    connect = f"CONNECT a.test:{site.server_port} HTTP/1.1\r\nTOKEN\r\n\r\n"
    assert send(start("a.test"), f"{connect}GET /hello HTTP/1.0\r\n\r\n").endswith("\r\n\r\nhello")


def test_a_second_request_on_a_connection_goes_nowhere(start, users_proxy):
    requests = [f"GET http://{host}/hello HTTP/1.1\r\nTOKEN\r\n\r\n" for host in ("a.test", "b.test")]
    response = send(start("a.test", env=users_proxy.env), "".join(requests))
    assert "Connection: close" in response
    assert [line for line, _ in users_proxy.seen] == ["GET http://a.test/hello HTTP/1.1"]


def test_the_loopback_is_refused_without_an_ask(start, site, record):
    status, text = get(start(), f"127.0.0.1:{site.server_port}")
    assert status == 403
    assert "sandbox_allow" in text
    assert holds.waiting(record) == []
    assert site.seen == []


def test_an_approved_name_that_leads_to_the_loopback_is_refused(start, site, record):
    host = f"a.test:{site.server_port}"
    _, responses = answered(start(), record, host, lambda name: holds.approve(record, name, "me"))
    ((status, text),) = responses
    assert status == 403
    assert "its address is loopback" in text
    assert site.seen == []


def test_the_users_proxy_gets_its_password_and_nothing_else_does(start, users_proxy, home):
    gateway = start("a.test", env=users_proxy.env)
    assert curl(gateway, "-p", "http://a.test/hello").stdout == "hello"
    assert get(gateway, "a.test") == (200, "hello")
    gateway.close()
    expected = "Basic " + b64encode(f"me:{PASSWORD}".encode()).decode()
    assert [headers["Proxy-Authorization"] for _, headers in users_proxy.seen] == [expected] * 2
    assert PASSWORD not in json.dumps(gateway.env)
    assert found_under(home, PASSWORD) == []


def test_a_host_in_the_users_no_proxy_is_dialled_directly(start, site, users_proxy):
    gateway = start("a.test", env=users_proxy.env | {"NO_PROXY": "a.test"})
    assert get(gateway, f"a.test:{site.server_port}") == (200, "hello")
    assert users_proxy.seen == []


def test_a_refusal_by_the_users_proxy_is_named(start, users_proxy):
    users_proxy.tunnel_port = None
    response = send(start("a.test", env=users_proxy.env), "CONNECT a.test:443 HTTP/1.1\r\nTOKEN\r\n\r\n")
    assert "own proxy answered 407" in response


def test_a_proxy_of_another_kind_is_not_gone_around(start, site):
    gateway = start("a.test", env={"http_proxy": f"socks5://me:{PASSWORD}@127.0.0.1:1"})
    status, text = get(gateway, f"a.test:{site.server_port}")
    assert status == 502
    assert PASSWORD not in text


def test_many_connections_share_one_ask_and_its_approval(start, users_proxy, record):
    gateway = start(env=users_proxy.env)
    hold, responses = answered(gateway, record, "a.test", lambda name: cli("guard", "approve", name), 20)
    assert hold.title == "Network: a.test:80"
    assert responses == {(200, "hello")}
    time.sleep(1.1)  # Until the proxy asks the guard again.
    assert get(gateway, "a.test") == (200, "hello")
    gateway.close()
    assert decisions(record) == [("a.test:80", "hold"), ("a.test:80", "allow")]
    cli("guard", "verify")


def test_a_denial_stands_and_the_name_is_never_resolved(start, record, looked_up):
    gateway = start()
    _, responses = answered(
        gateway, record, "a.test", lambda name: holds.deny(record, name, "me", "Not that.")
    )
    status, text = get(gateway, "a.test")
    assert responses == {(status, text)}
    assert status == 403
    assert "Not that." in text
    assert looked_up == []


def test_an_unanswered_ask_is_refused_with_the_cure_and_a_retry_joins_it(repo, record, monkeypatch):
    monkeypatch.setattr(stopping, "WAIT_S", 0)
    replies = []
    home = Home.find()
    judge = HostJudge(
        home.config, home.state, str(repo), str(repo), "", True, lambda **fields: replies.append(fields)
    )
    for _ in range(2):
        judge.ask("a.test:443")
    (hold,) = holds.waiting(record)
    assert replies[0] == replies[1]
    assert f"`outrider guard approve {hold.id}`" in replies[0]["refusal"]
    holds.approve(record, hold.id, "me")
    judge.ask("a.test:443")
    assert replies[2]["refusal"] == ""


def test_a_plain_approval_ends_with_its_sandbox(start, users_proxy, record):
    answered(start(env=users_proxy.env), record, "a.test", lambda name: holds.approve(record, name, "me"))
    later = start(env=users_proxy.env)
    _, responses = answered(later, record, "a.test", lambda name: holds.deny(record, name, "me"))
    assert [status for status, _ in responses] == [403]


def test_a_remembered_host_is_one_repositorys_until_it_is_revoked(start, users_proxy, record, tmp_path):
    hold, _ = answered(
        start(env=users_proxy.env), record, "a.test", lambda name: holds.remember(record, name, "me")
    )
    in_ci = users_proxy.env | {"CI": "true"}
    later = start(env=in_ci)
    assert get(later, "a.test") == (200, "hello")
    assert get(later, "b.test")[0] == 403
    assert get(start(env=in_ci, workspace=tmp_path), "a.test")[0] == 403
    exceptions.revoke(record, holds.find(record, hold.id), "me")
    until(lambda: get(later, "a.test")[0] == 403)


def test_in_ci_a_host_is_refused_at_once_with_the_cure(start, record):
    status, text = get(start(env={"CI": "true"}), "a.test")
    assert status == 403
    assert 'adding "a.test:80" to `hosts`' in text
    assert holds.waiting(record) == []


def test_an_ask_outlives_its_sandbox_and_serves_the_next(start, users_proxy, record):
    gateway = start(env=users_proxy.env)
    with socket.create_connection(("127.0.0.1", gateway.port)) as client:
        client.sendall(
            f"CONNECT a.test:80 HTTP/1.1\r\nProxy-Authorization: {authorization(gateway)}\r\n\r\n".encode()
        )
        until(lambda: holds.waiting(record))
        gateway.close()
    (hold,) = holds.waiting(record)
    assert not hold.agent_waits
    holds.approve(record, hold.id, "me")
    assert get(start(env=users_proxy.env), "a.test") == (200, "hello")


def test_a_host_is_refused_if_the_guard_dies_and_asked_about_anew(start, users_proxy, record):
    def kill_the_guard(_):
        (guard,) = [
            child for child in psutil.Process().children() if "outrider.guard.hosts" in child.cmdline()
        ]
        guard.kill()

    gateway = start(env=users_proxy.env)
    hold, ((status, text),) = answered(gateway, record, "a.test", kill_the_guard)
    assert status == 403
    assert "no verdict" in text
    holds.approve(record, hold.id, "me")
    assert get(gateway, "a.test") == (200, "hello")


def test_asks_past_the_limit_are_refused(start, record):
    gateway = start()
    with ThreadPoolExecutor(limits.PROXY_ASKS) as pool:
        for number in range(limits.PROXY_ASKS):
            pool.submit(get, gateway, f"host{number}.test")
        until(lambda: len(holds.waiting(record)) == limits.PROXY_ASKS)
        _, text = get(gateway, "one-more.test")
        gateway.close()
    assert "other hosts are waiting" in text


def test_a_flood_of_hosts_does_not_flood_the_record(start, record):
    gateway = start(env={"CI": "true"})
    statuses = {get(gateway, f"host{number}.test")[0] for number in range(limits.PROXY_HOSTS + 20)}
    gateway.close()
    assert statuses == {403}
    assert len(decisions(record)) == limits.PROXY_HOSTS + 1


def test_a_head_without_end_is_refused(start):
    assert send(start(), "GET http://a.test/ HTTP/1.1\r\nA: " + "b" * 200_000).startswith("HTTP/1.1 431")


def test_connections_past_the_limit_are_refused_until_some_close(start, site):
    gateway = start("a.test")
    with ExitStack() as idle:
        for _ in range(limits.PROXY_CONNECTIONS):
            idle.enter_context(socket.create_connection(("127.0.0.1", gateway.port)))
        assert send(gateway, "").startswith("HTTP/1.1 503")
    until(lambda: curl(gateway, f"http://a.test:{site.server_port}/hello").stdout == "hello")
