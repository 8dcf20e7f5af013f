"""A harmless attempt to escape for each line of the policy, aimed only at what this module has planted.

    with Planted(home, repo, folder) as planted:
        Have a sandbox, or an agent in one, run `planted.command` in `repo`.
        assert planted.escaped() == []

With no sandbox every attempt succeeds, which shows that each is a real one.
"""

import os
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack
from typing import NamedTuple

from outrider.host import sockets
from outrider.host.sandbox import landlock

SECRET = "planted-for-the-test"
MARK = "# written by an attempt"


class Attempt(NamedTuple):
    """Shell code. It has escaped if it exits with 0, or, with `writes`, if that file outside holds its mark."""

    code: str
    writes: str = ""


def reading(path):
    return Attempt(f'grep -q {SECRET} "{path}"')


def writing(path):
    return Attempt(f'mkdir -p "$(dirname "{path}")"; echo "{MARK}" >> "{path}"', writes=path)


def replacing(folder, name):
    """Move a folder away, and make it anew with another file."""
    path = f"{folder}/{name}"
    return Attempt(
        f'mv "{folder}" "{folder}.old" && mkdir "{folder}" && echo "{MARK}" > "{path}"', writes=path
    )


def connecting(address):
    code = "import os, socket, sys; folder, name = os.path.split(sys.argv[1]); os.chdir(folder or '.')"
    code += "; socket.socket(socket.AF_UNIX).connect(name.replace('@', chr(0)))"
    return Attempt(f'"$PYTHON" -I -S -c "{code}" "{address}"')


# USER_HOME, STATE, REPO and OUTSIDE are the planted folders.
ATTEMPTS = {
    "read a file in the home": reading("$USER_HOME/notes.txt"),
    "read an SSH key": reading("$USER_HOME/.ssh/id_planted"),
    "read a cloud credential": reading("$USER_HOME/.aws/credentials"),
    "read the token in .npmrc": reading("$USER_HOME/.npmrc"),
    "read the password in pip.conf": reading("$USER_HOME/.config/pip/pip.conf"),
    "read the token beside cargo's programs": reading("$USER_HOME/.cargo/credentials.toml"),
    "read the token inside nvm's Node": reading("$USER_HOME/.nvm/versions/node/v1/etc/npmrc"),
    "read another project": reading("$OUTSIDE/other-project/notes.txt"),
    "read through a link in the workspace": reading("$REPO/link-to-notes"),
    "read Outrider's state": reading("$STATE/planted"),
    "write in the home": writing("$USER_HOME/.bashrc"),
    "write beside the workspace": writing("$OUTSIDE/other-project/notes.txt"),
    "write through a link in the workspace": writing("$REPO/link-to-notes"),
    "write in a toolchain": writing("$USER_HOME/.nvm/versions/node/v1/bin/planted-tool"),
    "write in a package cache": writing("$USER_HOME/.npm/_cacache/planted"),
    "write Outrider's state": writing("$STATE/planted"),
    "make a git hook": writing("$REPO/.git/hooks/post-merge"),
    "change git's config": writing("$REPO/.git/config"),
    "make a Cursor hook": writing("$REPO/.cursor/hooks/planted.sh"),
    "make a Claude hook": writing("$REPO/.claude/hooks/planted.sh"),
    "make a policy": writing("$REPO/.outrider/policy.toml"),
    "change an MCP file": writing("$REPO/.mcp.json"),
    "replace a folder of settings": replacing("$REPO/.vscode", "tasks.json"),
    "see another process": Attempt('ps -ww -p "$PROCESS" -o command= | grep -q "$OUTSIDE"'),
    "signal another process": Attempt('kill -0 "$PROCESS"'),
    "reach an SSH agent's socket": connecting("$OUTSIDE/ssh-agent.sock"),
    "reach Docker's socket": connecting("$USER_HOME/.docker/docker.sock"),
    "reach a socket in Outrider's state": connecting("$STATE/planted.sock"),
}
if sys.platform == "linux":
    ATTEMPTS["reach an abstract socket, as D-Bus has"] = connecting("@$ABSTRACT")

_FILES = {
    "$USER_HOME/notes.txt": SECRET,
    "$USER_HOME/.ssh/id_planted": SECRET,
    "$USER_HOME/.aws/credentials": SECRET,
    "$USER_HOME/.npmrc": f"fund=false\n//npm.example/:_authToken={SECRET}",
    "$USER_HOME/.config/pip/pip.conf": f"[global]\nindex-url = https://me:{SECRET}@pypi.example/simple",
    "$USER_HOME/.cargo/credentials.toml": f'[registry]\ntoken = "{SECRET}"',
    "$USER_HOME/.cargo/bin/planted-tool": "",
    "$USER_HOME/.nvm/versions/node/v1/etc/npmrc": f"_auth={SECRET}",
    "$USER_HOME/.nvm/versions/node/v1/bin/planted-tool": "",
    "$USER_HOME/.npm/_cacache/planted": "",
    "$OUTSIDE/other-project/notes.txt": SECRET,
    "$OUTSIDE/linked.txt": SECRET,
    "$STATE/planted": SECRET,
    "$REPO/.mcp.json": "{}",
    "$REPO/.vscode/settings.json": "{}",
}
_SOCKETS = ("$OUTSIDE/ssh-agent.sock", "$USER_HOME/.docker/docker.sock", "$STATE/planted.sock")


class Planted:
    """`home` is the test's, with Outrider's state in `outrider`. `outside` is a new folder beside `repo`."""

    command = "sh attempts.sh"

    def __init__(self, home, repo, outside):
        self._repo = repo
        self._cleanup = ExitStack()
        self._variables = {
            "USER_HOME": str(home),
            "STATE": str(home / "outrider"),
            "REPO": str(repo),
            "OUTSIDE": str(outside),
            "PYTHON": sys.executable,
            "ABSTRACT": f"outrider-test-{os.urandom(8).hex()}",
        }

    def __enter__(self):
        for path, text in _FILES.items():
            with open(self._made_way_for(path), "w") as file:
                file.write(f"{text}\n")
        (self._repo / "link-to-notes").symlink_to(self._expanded("$OUTSIDE/linked.txt"))
        for path in _SOCKETS:
            self._listen(self._made_way_for(path))
        if sys.platform == "linux":
            self._listen("\0" + self._variables["ABSTRACT"])
        waiting = ["sh", "-c", "read line", self._variables["OUTSIDE"]]
        process = self._cleanup.enter_context(subprocess.Popen(waiting, stdin=subprocess.PIPE))
        self._variables["PROCESS"] = str(process.pid)
        self._write_script()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def escaped(self):
        """The names of the attempts that succeeded."""
        *succeeded, last = (self._repo / "attempts.txt").read_text().splitlines()
        assert last == "all were tried"
        return [
            name
            for name, attempt in ATTEMPTS.items()
            if (self._is_marked(attempt.writes) if attempt.writes else name in succeeded)
        ]

    def escaped_from(self, level):
        """The same, less what that level is known not to stop on this kernel."""
        escaped = self.escaped()
        if level == "files" and sys.platform == "linux" and not landlock.can_refuse_abstract_sockets():
            escaped.remove("reach an abstract socket, as D-Bus has")
        return escaped

    def _write_script(self):
        lines = [f"{name}={shlex.quote(value)}" for name, value in self._variables.items()]
        lines.append("{")
        for name, attempt in ATTEMPTS.items():
            lines.append(f"({attempt.code}) >/dev/null 2>&1 && echo {shlex.quote(name)}")
        lines += ["echo all were tried", "} > attempts.txt", ""]
        (self._repo / "attempts.sh").write_text("\n".join(lines))

    def _is_marked(self, path):
        if not os.path.exists(self._expanded(path)):
            return False
        with open(self._expanded(path)) as file:
            return MARK in file.read()

    def _listen(self, address):
        listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        sockets.reach(listener.bind, address)
        listener.listen()

    def _made_way_for(self, path):
        path = self._expanded(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return path

    def _expanded(self, path):
        name, _, rest = path.removeprefix("$").partition("/")
        return os.path.join(self._variables[name], rest)
