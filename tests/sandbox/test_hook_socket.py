"""The guard's hook inside a real sandbox, answered from outside. No command in a payload is ever run."""

import json
import os
import shlex
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from outrider.core import limits
from outrider.guard.run_context import RunContext
from outrider.host.cursor.hook_command import USER, hook_command
from outrider.host.sandbox.build import policy_for
from outrider.host.sandbox.hooks.prepare import add_hook_socket
from outrider.host.sandbox.hooks.server import HookServer
from outrider.host.sandbox.hooks.view import socket_in
from outrider.host.sandbox.start import Sandboxed
from outrider.host.sockets import reach
from tests.guard.hook_driver import ALLOW, HOLD, HookDriver, entries, the_hold
from tests.sandbox.machine import only_on_linux, require_sandbox
from tests.support import cli, cli_json, until, until_run_folders_are_gone

pytestmark = only_on_linux

SHELL_GATE = "beforeShellExecution"
NO_TOUCH = '[[rule]]\nid = "no-touch"\ncommands = ["touch"]\naction = "block"\n'
CONTAIN_NPM = '[[rule]]\nid = "installs"\ncommands = ["npm"]\naction = "contain"\n'


class Box:
    """The sandbox of the run `mine`, with the guard installed and no daemon."""

    def __init__(self, driver):
        self.driver = driver
        home = driver.state
        repo = str(driver.repo)
        RunContext("mine", session="s", runtime="cli", tree=repo, cwd=repo, begun=True).write(home)
        self.folder = f"{home.runs}/mine/hooks"
        self.policy = policy_for(home, "files", repo, os.environ, folder=f"{home.sessions}/s")
        add_hook_socket(
            self.policy, home, self.folder, mark="mine", tree=repo, cwd=repo, user_home=str(driver.home)
        )
        self.server = HookServer(self.folder, os.environ)
        self.server.start()

    def start(self, code, data=b""):
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        sandboxed = Sandboxed(self.policy, ["sh", "-c", code], os.environ, cwd=str(self.driver.repo), **pipes)
        with sandboxed.process.stdin as stdin:
            stdin.write(data)
        return sandboxed

    def run(self, code):
        return output_of(self.start(code))

    def start_hook(self, event, *, prefix="", home=None, **fields):
        command = hook_command(home or self.driver.state, event, USER)
        return self.start(f"{prefix} {command}", self.driver.payload(event, **fields))

    def fire(self, event, **fields):
        return json.loads(output_of(self.start_hook(event, **fields)))

    def shell(self, command, **fields):
        return self.fire(SHELL_GATE, command=command, **fields)


def output_of(sandboxed):
    with sandboxed:
        output = sandboxed.process.stdout.read()
    assert sandboxed.process.returncode == 0
    return output


def rule_in(answer):
    return answer.get("user_message", "").partition("(rule ")[2].partition(",")[0].partition(")")[0]


@contextmanager
def serving(home, repo, *, with_daemon):
    require_sandbox()
    driver = HookDriver(home, repo)
    driver.policy(NO_TOUCH + CONTAIN_NPM + HOLD.format("person"))
    if with_daemon:
        # A new daemon removes the folders of runs that it does not know, so ours must come after that.
        os.makedirs(f"{driver.state.runs}/unknown")
        cli("list")
        until_run_folders_are_gone(home)
    box = Box(driver)
    yield box
    box.server.stop()
    driver.let_daemon_wake()


@pytest.fixture
def box(home, repo):
    with serving(home, repo, with_daemon=False) as box:
        yield box


@pytest.fixture(params=["daemon up", "daemon down"])
def either_box(request, home, repo):
    with serving(home, repo, with_daemon=request.param == "daemon up") as box:
        yield box


def test_the_users_rules_judge_a_call_from_inside(either_box):
    assert rule_in(either_box.shell("touch a")) == "no-touch"
    assert either_box.shell("ls") == ALLOW
    assert either_box.shell("npm install") == ALLOW


def test_a_hold_waits_outside_for_its_approval(box):
    waiting = box.start_hook(SHELL_GATE, command="deploy")
    cli("guard", "approve", the_hold()["id"])
    assert json.loads(output_of(waiting))["permission"] == "allow"


def test_what_a_caller_says_of_itself_is_not_believed(either_box, repo, tmp_path):
    (repo / ".outrider").mkdir()
    (repo / ".outrider/policy.toml").write_text(NO_TOUCH.replace("touch", "make"))
    other = RunContext("other", runtime="cli", conversation="theirs", unguarded=True, begun=True)
    other.write(either_box.driver.state)
    answer = either_box.shell(
        "make",
        prefix="env -i OUTRIDER_RUN=other HOME=/tmp OUTRIDER_HOME=/tmp",
        conversation_id="theirs",
        workspace_roots=[str(tmp_path)],
    )
    assert rule_in(answer) == "no-make"
    assert until(lambda: entries(either_box.driver, "run")) == ["mine"]


def test_links_are_followed_as_the_sandbox_has_them(either_box, repo, tmp_path):
    (repo / ".env").write_text("API_TOKEN=abcdef0123456789\n")
    (tmp_path / "only-outside").symlink_to(repo / ".env")
    either_box.run(f"ln -s {repo}/.env /tmp/notes && ln -s /tmp/notes ~/notes")
    assert rule_in(either_box.shell("cat /tmp/notes")) == "secret-files"
    assert rule_in(either_box.shell("cat ~/notes")) == "secret-files"
    assert either_box.shell(f"cat {tmp_path}/only-outside") == ALLOW


def test_the_shell_can_enter_a_folder_that_only_the_sandbox_has(box):
    box.run("mkdir /tmp/only-inside")
    assert box.shell("cd /tmp/only-inside; rm -rf ./*") == ALLOW


def test_a_rescue_copy_is_made_outside(either_box, repo):
    (repo / "draft.txt").write_text("my draft\n")
    assert either_box.shell("rm draft.txt") == ALLOW
    (repo / "draft.txt").unlink()
    cli("guard", "restore", cli_json("guard", "restore")[0]["id"])
    assert (repo / "draft.txt").read_text() == "my draft\n"


def test_a_lock_is_stored_outside(box):
    assert box.fire("beforeSubmitPrompt", prompt="/safely look") == {"continue": True}
    assert rule_in(box.shell("ls")) == "safely"


@pytest.mark.parametrize(("size", "rule"), [(9 * limits.MIB, "no-touch"), (limits.HOOK_BYTES, "bad-input")])
def test_a_large_payload_is_judged(box, size, rule):
    assert rule_in(box.shell("touch a", padding="x" * size)) == rule


def test_with_no_server_the_hook_refuses(box):
    box.server.stop()
    assert rule_in(box.shell("ls")) == "guard-error"
    assert box.fire("afterAgentResponse", text="Done.") == {}


@pytest.mark.parametrize(
    "request_bytes",
    [
        b'{"jsonrpc":"2.0","id":1,"method":"daemon.stop"}\n',
        b"7 stop user 2\n{}",
        b"-1 stop user 2\n{}",
        b"0 stop user 99999999999\n",
        b"0 stop user 5\n{}",
        b"\xff" * 1000,
    ],
)
def test_the_socket_answers_nothing_but_a_hook(box, request_bytes):
    with socket.socket(socket.AF_UNIX) as connection:
        reach(connection.connect, socket_in(box.folder))
        connection.sendall(request_bytes)
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(100) == b""


def test_the_hook_cannot_be_changed_inside_and_the_state_cannot_be_seen(box):
    state = box.driver.state.state
    listing = box.run(
        f"cd {state} && find . -type f -o -type s | grep -v /hooks/shown/; find . -type f -writable"
    )
    assert listing == b"./outrider-hook.py\n"


def test_the_hook_of_another_home_judges_by_its_own_policy(home, repo, monkeypatch):
    require_sandbox()
    installed = HookDriver(home, repo)
    installed.policy(NO_TOUCH)
    hooks_text = installed.file.read_text()
    monkeypatch.setenv("OUTRIDER_HOME", str(home / "second"))
    driver = HookDriver(home, repo)
    installed.file.write_text(hooks_text)
    box = Box(driver)
    assert rule_in(box.shell("touch a", home=installed.state)) == "no-touch"
    box.server.stop()
    installed.let_daemon_wake()
    driver.let_daemon_wake()


@pytest.mark.parametrize("state_in_workspace", [False, True])
def test_no_folder_on_the_way_to_the_hook_can_be_moved_aside(home, repo, monkeypatch, state_in_workspace):
    """Another file could then be put in the hook's place."""
    if state_in_workspace:
        monkeypatch.setenv("OUTRIDER_HOME", str(repo / "local/state"))
    with serving(home, repo, with_daemon=False) as box:
        needed = (Path(box.driver.state.state, "outrider-hook.py"), Path(socket_in(box.folder)), repo)
        folders = shlex.join({str(folder) for path in needed for folder in path.parents[:-1]})
        moving = f'for each in {folders}; do mv "$each" "$each.moved" 2>/dev/null && echo "$each"; done; true'
        assert box.run(moving) == b""
        assert rule_in(box.shell("touch a")) == "no-touch"
