"""Real clients in a real `strict` sandbox. packages.test is a server on the loopback, behind the user's proxy."""

import json
import os
import pty
import select
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing

import pytest

from tests.sandbox.machine import as_ordinary_user, inside, only_on_linux, require_program, require_sandbox
from tests.sandbox.servers import UsersProxy, make_certificate, serving
from tests.support import OUTRIDER, cli, cli_json, git, until

pytestmark = only_on_linux

STRICT = ("sandbox", "run", "--sandbox", "strict", "--")
PASSWORD = "c0rp-pr0xy-w0rd"
SITE = "https://packages.test"
CURL = ("curl", "-fsS", "--cacert", "site.pem")


@pytest.fixture
def folder(tmp_path):
    """What the site serves."""
    path = tmp_path / "site"
    path.mkdir()
    (path / "hello").write_text("hello")
    return path


@pytest.fixture(autouse=True)
def users_proxy(repo, folder, monkeypatch):
    require_sandbox()
    certificate = make_certificate(repo / "site.pem", "packages.test")
    with (
        serving(folder, certificate=certificate) as site,
        serving(folder, UsersProxy, tunnel_port=site.server_port) as proxy,
    ):
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "npm_config_https_proxy"):
            monkeypatch.setenv(name, f"http://me:{PASSWORD}@127.0.0.1:{proxy.server_port}")
        yield proxy


@pytest.fixture
def allow(home):
    def allow(kind, *values):
        (home / "outrider").mkdir(mode=0o700, exist_ok=True)
        (home / "outrider" / "config.toml").write_text(f"sandbox_allow.{kind} = {json.dumps(values)}\n")

    return allow


@pytest.mark.parametrize("site", [SITE, "http://packages.test"])
def test_curl_and_python_reach_a_listed_host(allow, site, monkeypatch):
    allow("hosts", "packages.test")
    monkeypatch.setenv("SSL_CERT_FILE", "site.pem")
    code = f"import urllib.request; print(urllib.request.urlopen('{site}/hello').read().decode())"
    assert cli(*STRICT, sys.executable, "-c", code).stdout == "hello\n"
    assert cli(*STRICT, *CURL, f"{site}/hello").stdout == "hello"


def test_node_reaches_a_listed_host(allow, monkeypatch):
    require_program("node")
    allow("hosts", "packages.test")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", "site.pem")
    # Before version 22, Node reads no proxy variable by itself.
    code = """
        http.request(process.env.HTTPS_PROXY, {method: "CONNECT", path: "packages.test:443"})
            .on("connect", (_, socket) => {
                const createConnection = () => tls.connect({socket, servername: "packages.test"});
                https.get("https://packages.test/hello", {createConnection}, page => page.pipe(process.stdout));
            })
            .end();
    """
    assert cli(*STRICT, "node", "-e", code).stdout == "hello"


def test_pip_installs_from_a_listed_host(allow, folder, repo, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "site.pem")
    allow("hosts", "packages.test")
    (folder / "simple" / "tiny").mkdir(parents=True)
    with zipfile.ZipFile(folder / "simple" / "tiny" / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr(
            "tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    require_program("pip")
    options = ["--disable-pip-version-check", "--isolated", "--index-url", f"{SITE}/simple/"]
    cli(*STRICT, "pip", "install", *options, "--target", "lib", "tiny")
    assert (repo / "lib" / "tiny.py").exists()


def test_npm_installs_from_a_listed_host(allow, folder, repo, tmp_path):
    require_program("npm")
    allow("hosts", "packages.test")
    package = {"name": "tiny", "version": "1.0.0"}
    (tmp_path / "package.json").write_text(json.dumps(package))
    with tarfile.open(folder / "tiny.tgz", "w:gz") as archive:
        archive.add(tmp_path / "package.json", "package/package.json")
    versions = {"1.0.0": package | {"dist": {"tarball": f"{SITE}/tiny.tgz"}}}
    (folder / "tiny").write_text(json.dumps({"name": "tiny", "versions": versions}))
    options = ["--no-audit", "--no-update-notifier", "--cafile=site.pem", f"--registry={SITE}"]
    cli(*STRICT, "npm", "install", *options, "tiny")
    assert (repo / "node_modules" / "tiny" / "package.json").exists()


def test_git_clones_from_a_listed_host(allow, folder, repo, monkeypatch):
    allow("hosts", "packages.test")
    monkeypatch.setenv("GIT_SSL_CAINFO", str(repo / "site.pem"))
    git(folder, "clone", "-q", "--bare", repo, "calc.git")
    git(folder / "calc.git", "update-server-info")
    cli(*STRICT, "git", "-c", "protocol.https.allow=always", "clone", f"{SITE}/calc.git", "copy")
    assert (repo / "copy" / "calc.py").exists()


def test_the_users_proxy_and_its_password_stay_outside(users_proxy):
    seen = cli(*STRICT, "sh", "-c", "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; env").stdout
    assert "HTTPS_PROXY=http://127.0.0.1:" in seen
    assert PASSWORD not in seen
    cli(*STRICT, *CURL, f"http://127.0.0.1:{users_proxy.server_port}/hello", code=7)
    assert users_proxy.seen == []


def test_a_listed_port_is_forwarded(allow, folder):
    with serving(folder) as server:
        allow("ports", server.server_port)
        assert cli(*STRICT, *CURL, f"http://localhost:{server.server_port}/hello").stdout == "hello"


def test_an_ordinary_user_reaches_a_listed_host(allow):
    allow("hosts", "packages.test")
    assert (
        inside(f"curl -fsS --cacert site.pem {SITE}/hello", level="strict", prefix=as_ordinary_user()).stdout
        == "hello"
    )


def test_a_dev_server_inside_is_reached_without_the_proxy():
    code = """if True:
        import http.server, threading, urllib.request
        server = http.server.HTTPServer(("127.0.0.1", 8000), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(urllib.request.urlopen("http://localhost:8000/calc.py").status)
    """
    assert cli(*STRICT, sys.executable, "-c", code).stdout == "200\n"


def test_in_ci_a_failed_command_names_the_line_that_allows_its_host(monkeypatch):
    monkeypatch.setenv("CI", "true")
    refused = cli(*STRICT, *CURL, f"{SITE}/hello", code=None)
    assert refused.returncode != 0
    assert 'sandbox_allow.hosts = ["packages.test:443"]' in refused.stderr


def test_with_no_terminal_the_ask_is_answered_from_elsewhere():
    words = [OUTRIDER, *STRICT, *CURL, f"{SITE}/hello"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, text=True, **pipes) as command:
        told = command.stderr.readline()
        (hold,) = cli_json("guard", "holds")
        cli("guard", "approve", hold["id"])
        assert f"outrider guard approve {hold['id']}" in told
        assert command.stdout.read() == "hello"


@pytest.mark.parametrize(
    ("typed", "shown", "remembered"), [("y", "hello", 0), ("what\ra", "hello", 1), ("n", "403", 0)]
)
def test_on_a_terminal_the_ask_is_answered_there(typed, shown, remembered):
    keyboard, terminal = pty.openpty()
    screen = bytearray()

    def shows(text):
        if select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 4096))
        return text.encode() in screen

    words = [OUTRIDER, *STRICT, *CURL, f"{SITE}/hello"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with closing(open(keyboard, "wb", 0)) as keys, open(terminal), subprocess.Popen(words, **streams):
        until(lambda: shows("Type y"))
        keys.write(f"{typed}\r".encode())
        until(lambda: shows(shown))
    assert len(cli_json("guard", "exceptions")) == remembered
