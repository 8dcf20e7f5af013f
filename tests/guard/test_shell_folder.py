"""The agent's shell keeps its folder between calls. Only the delegated runs here really run their commands."""

import json
import os
import signal
from pathlib import Path

import pytest

from outrider.testing.script import edit, shell, wait_for
from tests.guard.hook_driver import APP, CLI, HOLD, answer_of, the_hold
from tests.support import cli, cli_json, make_repo, until

HERE = "echo x > notes.txt"
ABOVE = "echo x > ../notes.txt"


@pytest.fixture
def repo(home):
    """Under the home folder, since all that is around a test's own folder is scratch."""
    made = make_repo(home / "work/project")
    (made / "sub").mkdir()
    (home / "work/other").mkdir()
    (home / "work/other/notes.txt").write_text("mine\n")
    os.chdir(made)
    return made


class Chat:
    """One conversation, through the hooks that `guard install` registers."""

    def __init__(self, driver, name="chat", version=APP):
        self._desk = driver
        self._common = {"conversation_id": name, "cursor_version": version}

    def fire(self, event, **fields):
        return self._desk.fire(event, **self._common, **fields)

    def begin(self, command, cwd=""):
        return self.fire("beforeShellExecution", command=command, cwd=cwd)

    def end(self, command, failure="", duration=5):
        call = {"tool_name": "Shell", "tool_input": {"command": command, "timeout": 30000}}
        if failure:
            self.fire("postToolUseFailure", **call, failure_type=failure, duration=duration)
        else:
            self.fire("postToolUse", **call, tool_output=json.dumps({"exitCode": 0}), duration=duration)

    def run(self, command, failure="", cwd=""):
        assert self.begin(command, cwd)["permission"] == "allow"
        self.end(command, failure)

    def may(self, command):
        answer = self.begin(command)
        self.end(command, "permission_denied")
        return answer["permission"] == "allow"


@pytest.fixture
def chat(driver):
    cli("daemon", "start")
    return Chat(driver)


@pytest.mark.parametrize("daemon", ["up", "down"])
def test_a_command_is_judged_where_the_last_one_ended(driver, daemon):
    if daemon == "up":
        cli("daemon", "start")
    chat = Chat(driver)
    chat.run("cd sub")
    assert chat.may(ABOVE)
    chat.run("cd ../../other")
    assert f"The shell is in {driver.home}/work/other." in chat.begin(HERE)["user_message"]


def test_a_hold_shows_the_folder(chat, driver):
    driver.policy(HOLD.format("team"))
    chat.run("cd sub")
    chat.begin("deploy")
    assert the_hold()["title"] == f"Shell: deploy (in {driver.repo}/sub)"


def test_hooks_that_0_2_0_installed_count_a_command_once(driver):
    (driver.repo / "sub/deep").mkdir()
    for command in ("cd sub/deep", "cd .."):
        driver.shell(command)
    assert driver.shell(ABOVE)["permission"] == "allow"
    driver.shell("cd ..")
    assert driver.shell(ABOVE)["permission"] == "deny"


def test_a_command_that_did_not_run_moves_nothing(chat):
    assert chat.begin("cd sub; rm -rf ~")["permission"] == "deny"
    chat.run("cd sub", "permission_denied")
    chat.run("cd missing", "error")
    chat.run("make && cd sub", "error")
    assert not chat.may(ABOVE)


def test_an_unknown_folder_is_strict_until_a_cd_to_an_absolute_path(chat, repo):
    chat.run('cd "$SOMEWHERE"')
    refusal = chat.begin("make > build.log")["user_message"]
    assert "rule unknown-folder" in refusal
    assert "absolute path" in refusal
    assert not chat.may("echo x > ../../../../tmp/x")
    assert not chat.may("git clean -fd; git checkout -- .")
    assert chat.may(f"ls; echo x > {repo}/notes.txt")
    chat.run("cd sub")
    assert not chat.may(HERE)
    chat.run(f"cd {repo}")
    assert chat.may(HERE)


def test_the_top_of_another_checkout_is_not_the_workspace(chat, driver, home):
    make_repo(home / "work/second")
    chat.run("cd ../second")
    chat.run('cd "$(git rev-parse --show-toplevel)"')
    waiting = driver.second_gate("rm calc.py", cursor_version=APP)
    cli("guard", "deny", the_hold()["id"])
    assert answer_of(waiting)["permission"] == "deny"


def test_a_folder_that_the_call_states_is_where_the_shell_goes_on(chat, repo):
    chat.run("cd ../other")
    chat.run(ABOVE, cwd="sub")
    assert chat.may(ABOVE)


def test_a_subagent_has_a_shell_of_its_own(chat, driver):
    chat.run("cd sub")
    subagent = Chat(driver, "subagent")
    assert not subagent.may(ABOVE)
    subagent.run("cd ../other")
    assert chat.may(HERE)


def test_a_call_with_no_conversation_may_be_any_ones(chat, driver):
    chat.run("cd ../other")
    assert not Chat(driver, "").may(HERE)


def test_of_calls_that_overlap_the_last_to_end_decides(chat):
    chat.fire("beforeSubmitPrompt", prompt="Go")
    chat.begin("sleep 5")
    chat.begin("cd sub")
    assert "may be in" in chat.begin(ABOVE)["user_message"]
    chat.end("cd sub")
    chat.end("sleep 5")
    assert not chat.may(ABOVE)


def test_a_command_that_goes_on_in_the_background_may_not_have_moved(chat):
    chat.begin("cd sub && npm start")
    chat.end("cd sub && npm start", duration=30001)
    assert not chat.may(ABOVE)
    assert chat.may(HERE)


@pytest.mark.parametrize(("version", "may_write_here"), [(CLI, True), (APP, False)])
def test_the_cli_has_a_new_shell_after_a_restart_and_the_app_may(chat, driver, version, may_write_here):
    chat = Chat(driver, version=version)
    chat.run("cd ../other")
    chat.fire("sessionEnd", reason="user_close")
    assert chat.may(HERE) == may_write_here


def test_a_damaged_file_means_an_unknown_folder(chat, driver):
    chat.run("cd sub")
    (tracker_file,) = Path(driver.state.state, "shells").iterdir()
    tracker_file.write_text("{")
    assert "rule unknown-folder" in chat.begin(HERE)["user_message"]


def test_a_cd_that_cannot_be_stored_is_refused(chat, driver):
    Path(driver.state.state, "shells").write_text("in the way")
    assert chat.may(HERE)
    assert not chat.may("cd ../other")


@pytest.mark.parametrize("runtime", ["cli", "acp", "local"])
@pytest.mark.usefixtures("no_sandbox")
def test_a_run_stays_in_its_tree(request, agent, repo, home, runtime):
    player = request.getfixturevalue("service") if runtime == "local" else agent
    first = [shell("true && cd ../other"), shell(HERE), shell(f"test -d {repo} && cd {repo}/sub")]
    player.play([*first, shell(ABOVE), shell("cd ../../other")], [shell(f"cd {repo}; cd sub"), shell(ABOVE)])
    result = cli_json("run", "Go", "--title", "T", "--runtime", runtime)
    assert result["guard"] == "enforced"
    assert result["refused"] == 1
    assert (home / "work/other/notes.txt").read_text() == "mine\n"
    assert (repo / "notes.txt").read_text() == "x\n"
    assert cli_json("send", "T", "Again")["refused"] == 0


@pytest.mark.parametrize("runtime", ["cli", "acp"])
def test_each_run_has_a_new_shell(agent, repo, runtime):
    agent.play([shell("cd sub")], [shell(ABOVE), shell(HERE)])
    cli("run", "Go", "--title", "T", "--runtime", runtime)
    assert cli_json("send", "T", "Again")["refused"] == 1
    assert (repo / "notes.txt").exists()


@pytest.mark.usefixtures("no_sandbox")
def test_a_run_is_followed_with_the_daemon_down(agent, repo, home, tmp_path):
    gate = tmp_path / "gate"
    steps = [shell("cd sub"), edit("a", ""), wait_for(gate), shell(ABOVE), shell("cd ../../other")]
    agent.play([*steps, shell(HERE), edit("b", "")])
    cli("run", "Go", "--title", "T", "--detach")
    until((repo / "a").exists)
    os.kill(cli_json("daemon", "status")["pid"], signal.SIGKILL)
    gate.touch()
    until((repo / "b").exists)
    assert cli_json("wait", "T")["refused"] == 1
    assert (home / "work/other/notes.txt").read_text() == "mine\n"


@pytest.mark.usefixtures("no_sandbox")
def test_in_a_run_a_command_beside_a_slow_cd_is_judged_in_both_folders(agent, repo, tmp_path):
    gate = tmp_path / "gate"
    slow = shell(f"until test -e {gate}; do sleep 0.02; done; cd {repo}/sub", timeout_ms=200)
    agent.play([slow, shell(ABOVE), shell(f"touch {gate}")])
    assert cli_json("run", "Go")["refused"] == 1
    assert not (repo.parent / "notes.txt").exists()


def test_a_run_that_starts_in_a_subfolder_is_guarded_from_its_first_command(agent, repo, home):
    agent.play([shell("echo x > ../../other/notes.txt"), shell(ABOVE)])
    result = cli_json("run", "Go", "--repo", repo / "sub")
    assert result["guard"] == "enforced"
    assert result["refused"] == 1
    assert (repo / "notes.txt").exists()
    assert list(repo.rglob(".cursor")) == []


@pytest.mark.usefixtures("no_sandbox")
def test_an_observed_run_is_followed_too(agent, repo):
    agent.play([shell("cd sub"), shell(ABOVE), shell("cd ../../other"), shell(HERE)])
    cli("run", "Go", "--title", "T", "--unguarded")
    (flagged,) = cli("events", "T", "--kind", "decision", "--json").stdout.splitlines()
    assert json.loads(flagged)["rule"] == "write-outside"
