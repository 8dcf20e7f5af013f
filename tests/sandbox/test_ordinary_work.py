"""Toolchains, caches and the settings of package managers work inside with no configuration."""

import os
import subprocess
import sys

import pytest

from outrider.host.paths import Home
from outrider.host.sandbox import probe
from outrider.host.sandbox.build import policy_for
from outrider.host.sandbox.start import Sandboxed
from outrider.host.sandbox.tool_settings import without_secrets
from outrider.host.workspace import Workspace
from tests.sandbox.machine import as_ordinary_user, inside, only_on_linux, require_sandbox, write
from tests.support import git

# The folder on PATH, and a file that its programs load.
TOOLCHAINS = {
    ".pyenv/shims": ".pyenv/versions/3.12.1/lib/part",
    ".nvm/versions/node/v22/bin": ".nvm/versions/node/v22/lib/part",
    ".local/share/mise/shims": ".local/share/mise/installs/node/22/part",
    ".asdf/shims": ".asdf/installs/ruby/3/part",
    ".cargo/bin": ".rustup/toolchains/stable/part",
    "sdk/go1.26/bin": "sdk/go1.26/pkg/tool/part",
    "miniforge3/condabin": "miniforge3/envs/work/part",
    ".local/bin": ".local/share/uv/python/cpython-3.13/part",
}


def output_of(policy, code, env=os.environ):
    argv = ["sh", "-c", code]
    with Sandboxed(policy, argv, env, cwd=policy.workspace, stdout=subprocess.PIPE) as sandboxed:
        return sandboxed.process.stdout.read().decode()


def build(workspace, folder, env=os.environ, **options):
    require_sandbox()
    return policy_for(Home.find(), "files", str(workspace), env, folder=str(folder), **options)


def test_toolchains_under_the_home_run_in_a_login_shell_too(home, repo, monkeypatch):
    for number, (programs, part) in enumerate(TOOLCHAINS.items()):
        write(home / part, f"{programs}\n")
        write(home / programs / f"tool{number}", f"#!/bin/sh\ncat {home / part}\n", 0o755)
        monkeypatch.setenv("PATH", f"{home / programs}:{os.environ['PATH']}")
    calls = "; ".join(f"tool{number}" for number in range(len(TOOLCHAINS)))
    assert inside(f"sh -lc '{calls}'").stdout.splitlines() == list(TOOLCHAINS)


def test_a_linked_program_finds_its_installation(home, repo, monkeypatch):
    installed = home / ".local/share/agent/versions/1"
    write(installed / "part", "loaded")
    write(installed / "agent", '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/part"\n', 0o755)
    write(home / ".local/share/agent/sign-in.json", "{}")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/agent").symlink_to(installed / "agent")
    monkeypatch.setenv("PATH", f"{home / '.local/bin'}:{os.environ['PATH']}")
    assert inside(f"agent && ! cat {home}/.local/share/agent/sign-in.json").stdout == "loaded"


@only_on_linux
def test_a_home_that_is_reached_through_a_link(home, repo, tmp_path, monkeypatch):
    write(home / ".cargo/bin/tool", "#!/bin/sh\necho ran\n", 0o755)
    write(home / ".npmrc", "fund=false\n")
    write(home / "notes.txt", "text")
    (tmp_path / "linked").symlink_to(home)
    monkeypatch.setenv("HOME", str(tmp_path / "linked"))
    done = inside("~/.cargo/bin/tool && cat ~/.npmrc && touch ~/made && ! cat ~/notes.txt")
    assert done.stdout == "ran\nfund=false\n"


@pytest.mark.parametrize("level", ["files", "strict"])
def test_pytest_runs_with_a_server_on_loopback(repo, level):
    test = """
import socket
def test_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(("localhost", server.getsockname()[1])).close()
"""
    write(repo / "test_server.py", test)
    code = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
    assert "1 passed" in inside(code, level=level, prefix=as_ordinary_user()).stdout


def test_the_private_home_lasts_for_one_session(home, repo, tmp_path):
    output_of(build(repo, tmp_path / "first"), 'echo home > ~/made; echo tmp > "$TMPDIR/made"')
    assert output_of(build(repo, tmp_path / "first"), 'cat ~/made "$TMPDIR/made"') == "home\ntmp\n"
    assert output_of(build(repo, tmp_path / "second"), 'cat ~/made "$TMPDIR/made"') == ""
    assert not (home / "made").exists()


def test_a_cache_is_warm_and_what_is_written_stays_with_the_repository(home, repo, tmp_path):
    require_sandbox(overlays=True)
    package = write(home / ".cache/uv/package", "users\n")
    (tmp_path / "other").mkdir()
    code = "cat ~/.cache/uv/package; echo changed > ~/.cache/uv/package"
    assert output_of(build(repo, tmp_path / "first"), code) == "users\n"
    assert output_of(build(repo, tmp_path / "second"), code) == "changed\n"
    assert output_of(build(tmp_path / "other", tmp_path / "third"), code) == "users\n"
    assert package.read_text() == "users\n"


def test_without_overlays_a_cache_is_private_too(home, repo, tmp_path, monkeypatch):
    require_sandbox()
    program = probe.machine(Home.find(), os.environ).program
    monkeypatch.setattr(probe, "machine", lambda *_: probe.Machine(program, overlays=False))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / ".cache"))
    package = write(home / ".cache/uv/package", "users\n")
    cache = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    output_of(build(repo, tmp_path / "first"), f"mkdir {cache}/uv; echo changed > {cache}/uv/package")
    assert output_of(build(repo, tmp_path / "second"), f"cat {cache}/uv/package") == "changed\n"
    assert package.read_text() == "users\n"


def test_a_mirror_and_its_certificate_work_without_the_token(home, repo, monkeypatch):
    write(home / "company/ca.pem", "certificate\n")
    write(
        home / ".npmrc", f"registry=https://npm.example/\ncafile={home}/company/ca.pem\n_authToken=planted\n"
    )
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:planted@pypi.example/simple")
    shown = inside(f"cat ~/.npmrc {home}/company/ca.pem; echo $PIP_INDEX_URL").stdout
    assert shown.splitlines() == [
        "registry=https://npm.example/",
        f"cafile={home}/company/ca.pem",
        "certificate",
        "https://pypi.example/simple",
    ]


def test_a_workspaces_environment_is_writable_and_its_record_is_not(home, repo, tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "environment"], check=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(home / "environment"))
    monkeypatch.setenv("PATH", f"{home / 'environment/bin'}:{os.environ['PATH']}")
    write(repo / "requirements.txt", "six\n")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Need a package")
    git(repo, "worktree", "add", "-q", "--detach", str(tmp_path / "copy"))
    workspace = Workspace(Home.find(), str(repo), str(tmp_path / "copy"))
    workspace.prepare(os.environ, [])
    env = workspace.environment(os.environ)
    policy = build(tmp_path / "copy", tmp_path / "own", env, repo=str(repo))
    install = "import calc, sys; open(sys.prefix + '/made', 'w'); print(calc.__file__)"
    code = f'! touch ../.copy.outrider/record.json && python -c "{install}"'
    assert output_of(policy, code, env) == f"{tmp_path}/copy/calc.py\n"
    assert not (home / "environment/made").exists()


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("\ufeff//npm.example/:_authToken=planted\r\nfund=false\r\n", "fund=false\r\n"),
        ("//npm.example:8443/a/:_password=planted\n", ""),
        ("; _auth = planted\nalways-auth=true\n", "always-auth=true\n"),
        ('"//npm.example/:_authToken" "planted"\n', ""),
        ("npmScopes:\n  us:\n    npmAuthIdent: me:planted\n", "npmScopes:\n  us:\n"),
        ("index-url = https://me:pl@nted@pypi.example/simple\n", "index-url = https://pypi.example/simple\n"),
        ("@us:registry=https://npm.example/@us/\n", "@us:registry=https://npm.example/@us/\n"),
        ("- https://conda.example/t/planted-1/main\n", "- https://conda.example/main\n"),
        ('[registries.us]\ntoken = "planted"\n', "[registries.us]\n"),
        ('us = { url = "https://npm.example", token = "planted" }\n', ""),
        ('[env]\nDEPLOY_KEY = "planted"\n[tools]\nnode = "22"\n', '[env]\n[tools]\nnode = "22"\n'),
        ("<a><servers>\n<server>planted</server>\n</servers><mirrors/></a>", "<a><mirrors/></a>"),
        ("npmAuthToken: >-\n  planted\nnodeLinker: pnp\n", "nodeLinker: pnp\n"),
        ('token = """\nplanted\n"""\njobs = 2', "jobs = 2"),
        ("GOPROXY=https://planted@go.example,direct\n", "GOPROXY=https://go.example,direct\n"),
    ],
)
def test_settings_lose_their_secrets_and_nothing_else(text, kept):
    assert without_secrets(text) == kept


@pytest.mark.parametrize("allowed", ["[]", '["~/.local", "~/.cargo"]'])
def test_linked_toolchains_work_again_and_again(allowed, home, repo, tmp_path, configure, monkeypatch):
    write(tmp_path / "disk/mise/part", "loaded\n")
    (home / ".local/share/mise").mkdir(parents=True)
    (home / ".local/share/mise/installs").symlink_to(tmp_path / "disk/mise")
    write(home / ".cargo/bin/cargo", "", 0o755)
    monkeypatch.setenv("CARGO_HOME", str(home / ".cargo"))
    monkeypatch.setenv("PATH", f"{home / '.cargo/bin'}:{os.environ['PATH']}")
    configure(f"sandbox_allow.read = {allowed}")
    for _ in range(2):
        assert output_of(build(repo, tmp_path / "own"), "cat ~/.local/share/mise/installs/part") == "loaded\n"
    assert os.listdir(home / ".cargo") == ["bin"]


def test_the_python_behind_the_projects_environment_is_shown(home, repo):
    write(home / "builds/bin/python3", "#!/bin/sh\necho ran\n", 0o755)
    write(home / "builds/lib/python3.13/os.py", "")
    (repo / ".venv/bin").mkdir(parents=True)
    (repo / ".venv/bin/python").symlink_to(home / "builds/bin/python3")
    assert inside(".venv/bin/python").stdout == "ran\n"


def test_a_linked_program_works_below_a_linked_folder(home, repo, monkeypatch):
    write(home / "real/node_modules/tool/main", "#!/bin/sh\necho ran\n", 0o755)
    (home / "real/node_modules/.bin").mkdir()
    (home / "real/node_modules/.bin/tool").symlink_to("../tool/main")
    (home / "tools").symlink_to("real")
    monkeypatch.setenv("PATH", f"{home / 'tools/node_modules/.bin'}:{os.environ['PATH']}")
    assert inside("tool").stdout == "ran\n"
