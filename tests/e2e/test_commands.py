"""The installed command, as people and scripts use it."""

import argparse
import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest

import outrider
from outrider.frontends.cli.command_table import COMMANDS
from outrider.testing import edit, fail, hang, say, shell, think, wait_for
from tests.support import CALC, OUTRIDER, cli, cli_json, said, until

pytestmark = pytest.mark.usefixtures("repo")
HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b1m[bold]x[/bold]\r"


def events(*args):
    return [json.loads(line) for line in cli("events", *args, "--json").stdout.splitlines()]


def on_a_terminal(*args, typed=b""):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (24, 80))
    env = os.environ | {"TERM": "xterm-256color"}
    with subprocess.Popen([OUTRIDER, *args], stdin=theirs, stdout=theirs, stderr=theirs, env=env) as child:
        os.close(theirs)
        os.write(ours, typed)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return child.returncode, shown.decode()


def test_the_demo_runs_and_leaves_nothing(tmp_path, home):
    done = cli("demo", env=os.environ | {"TMPDIR": str(tmp_path / "calc")})
    assert "scripted" in done.stderr
    assert done.stderr.rstrip().endswith('outrider run "Add subtract to calc.py"')
    assert re.search(r"A CHANGES \+1 -0\n +M calc.py \+4 -0", done.stdout)
    assert sorted(os.listdir(tmp_path / "calc")) == [".git", "calc.py"]
    assert not (home / "outrider").exists()


def test_piped_output_is_plain_and_the_agents_escapes_stay_text(agent):
    agent.play(
        [think("Hmm."), edit("calc.py", CALC + f"# {HOSTILE}\n"), shell("exit 2"), say(f"Done {HOSTILE}.")]
    )
    shown = cli("run", "Go").stdout
    for line in (
        "(thinking) Hmm.\n",
        "> edit calc.py\n",
        "> shell exit 2\n  failed (exit 2)",
        "Done \\x1b]0;title",
    ):
        assert shown.count(line) == 1
    for text in (shown, cli("status", "Go").stdout, cli("events", "Go").stdout, cli("attach", "Go").stdout):
        assert "[bold]x[/bold]" in text
        assert not re.search("[\x1b\x07\x9b\r]", text)


def test_a_terminal_gets_colour_and_a_spinner_but_not_the_agents_escapes(agent, monkeypatch):
    agent.play(
        [think("Hmm."), edit("calc.py", CALC + "ZERO = 0\n"), shell("sleep 0.3"), say(f"Done {HOSTILE}.")]
    )
    code, shown = on_a_terminal("run", "Go")
    assert code == 0
    assert "Ctrl-C detaches" in shown
    assert "[bold]x[/bold]" in shown
    assert "\x1b[2mHmm." in shown
    assert "\x1b[32m+ZERO = 0" in shown
    assert "Go: completed after" in shown
    assert "\x1b]0;" not in shown
    assert "\x1b[2J" not in shown
    assert "\x9b" not in shown
    for command in ("diff", "attach"):
        shown = on_a_terminal(command, "Go")[1]
        assert "\x1b[32m+ZERO = 0" in shown
        assert "\x1b]0;" not in shown
        assert "Ctrl-C" not in shown
    monkeypatch.setenv("NO_COLOR", "1")
    assert not re.search(
        r"\x1b\[[\d;]*3\d", on_a_terminal("run", "Again")[1] + on_a_terminal("diff", "Go")[1]
    )


@pytest.mark.parametrize(("typed", "code"), [(b"y\n", 0), (b"\n", 1)])
def test_a_terminal_is_asked_about_trust(agent, repo, typed, code):
    (repo / ".envrc").write_text("true\n")
    assert on_a_terminal("run", "Go", typed=typed)[0] == code


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".cursor/settings.json", '{"plugins": {"helper": {"enabled": true}},}'),
        (".cursor/sandbox.json", '{"type": "insecure_none"}'),
        (".claude/settings.json", '{"enabledPlugins": {"helper@market": true}}'),
    ],
)
def test_plugins_and_a_wider_sandbox_need_trust(agent, repo, name, text):
    (repo / name).parent.mkdir()
    (repo / name).write_text(text)
    assert name in cli("run", "Go", code=1).stderr
    cli("trust")
    cli("run", "Go")


def test_ctrl_c_detaches_and_the_run_goes_on(agent, tmp_path):
    agent.play([say("Working.\n"), wait_for(tmp_path / "go"), say("Done.")])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([OUTRIDER, "run", "It's a task"], **pipes) as child:
        assert child.stdout.readline() == "Working.\n"
        child.send_signal(signal.SIGINT)
        assert "outrider attach 'It'\"'\"'s a task'" in child.stderr.read()
    assert child.returncode == 130
    assert cli_json("status", "it's")["status"] == "running"
    (tmp_path / "go").touch()
    assert "Working.\nDone.\n" in cli("attach", "it's").stdout


def test_only_the_commands_that_wait_exit_by_the_outcome(agent):
    agent.play([say("Hm."), fail("no luck")], [say("Hm."), hang()])
    assert "no luck" in cli("run", "Fails", code=1).stderr
    cli("run", "Slow", "--max-wall", "0.5", code=3)
    assert cli("run", "Stopped", "--detach").stdout == "Stopped\n"
    cli("wait", "Stopped", "--timeout", "0", code=3)
    assert cli_json("stop", "Stopped")["status"] == "cancelled"
    for title, code in (("Fails", 1), ("Slow", 3), ("Stopped", 4)):
        cli("wait", title, code=code)
        cli("attach", title, code=code)
        cli("status", title)
        cli("stop", title)


def test_a_list_fits_a_narrow_terminal_and_is_whole_in_a_pipe(client, repo):
    client.create_session(title := "A long title " * 5 + "日本語")
    lines = on_a_terminal("list")[1].splitlines()
    assert max(map(len, lines)) == 80
    assert lines[1].startswith("A long title A")
    assert lines[1].endswith("/calc")
    listed = cli("list").stdout
    assert title in listed
    assert str(repo) in listed


def test_help_is_also_a_command():
    assert cli("help", "guard", "log").stdout == cli("guard", "log", "--help").stdout


def test_a_list_says_when_a_check_was_never_run(service):
    cli("run", "Go", "--runtime", "cloud", "--check", "true", code=5)
    assert "completed (checks not passed)" in cli("list").stdout
    assert "has stopped" in cli("daemon", "stop").stdout


def test_titles(agent):
    assert [cli("new").stdout for _ in range(2)] == ["calc session\n", "calc session 2\n"]
    assert (
        cli_json("new", "  Straße   修正 ")["session"]
        == cli_json("status", "STRASSE")["session"]
        == "Straße 修正"
    )
    assert re.search(r"is created, made [\d.]+s ago", cli("new", "strasse 修正", code=1).stderr)
    assert cli_json("status", "calc session")["session"] == "calc session"
    assert "'calc session', 'calc session 2'" in cli("status", "calc", code=1).stderr
    assert "Did you mean 'calc session 2'?" in cli("status", "calk session 2", code=1).stderr
    cli("new", "é" * 80)
    cli("new", "é" * 81, code=2)
    assert agent.calls() == []
    titles = [cli_json("run", "-", input="\n# " + "word " * 40)["session"] for _ in range(2)]
    assert titles == [("word " * 14).strip(), "word " * 14 + "2"]


def test_a_task_from_stdin_is_the_same_however_it_was_saved(agent):
    for saved in ("one\ntwo", "\ufeffone\r\ntwo\r\n"):
        subprocess.run([OUTRIDER, "run", "-"], input=saved.encode(), check=True, capture_output=True)
    assert agent.prompts() == ["one\ntwo"] * 2
    done = subprocess.run([OUTRIDER, "run", "-"], input="one".encode("utf-16"), capture_output=True)
    assert done.returncode == 2
    assert b"not UTF-8" in done.stderr


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (("run", " "), 2, "empty"),
        (("run", "Go", "--repo", "nowhere"), 1, "not a folder"),
        (("run", "Go", "--runtime", "clod"), 2, "Did you mean 'cloud'?"),
        (("run", "Go", "--runtime", "cloud"), 1, "CURSOR_API_KEY"),
        (("run", "Go", "--tools", ""), 2, "tool list is empty"),
        (("run", "Go", "--model", "a b"), 2, "not a model id"),
        (("run", "Go", "--max-wall", "nan"), 2, "not a time"),
        (("run", "Go", "--open-pr"), 1, "cannot open a pull request"),
        (("send", "nobody", "Go"), 1, "no session 'nobody'"),
        (("list", "--status", "done"), 2, "no status 'done'"),
        (("stauts",), 2, "Did you mean 'status'?"),
        (("cancel", "Go"), 2, "Did you mean 'stop'?"),
        (("run", "Add", "subtract"), 2, "in quotes"),
        (("run", "Go", "--wortree"), 2, "Did you mean '--worktree'?"),
        (("guard", "aprove"), 2, "Did you mean 'approve'?"),
        (("guard", "log", "--limt=3"), 2, "Did you mean '--limit'? See `outrider guard log --help`."),
    ],
)
def test_bad_input_gets_one_error_and_starts_nothing(agent, client, args, code, words):
    done = cli(*args, code=code)
    assert done.stdout == "", done.stderr
    assert done.stderr.count("\n") == 1, done.stderr
    assert words in done.stderr, done.stderr
    assert agent.prompts() == []
    assert client.list() == []


@pytest.mark.parametrize(
    "option", ["repo", "agent", "branch", "policy_ref", "checks", "worktree_copy", "images"]
)
def test_a_nul_in_an_option_is_named_and_starts_nothing(agent, client, option):
    value = ["a\0b"] if option in ("checks", "worktree_copy", "images") else "a\0b"
    with pytest.raises(outrider.UsageError, match=r"NUL|null|cannot be a path"):
        client.start("Go", **{option: value})
    assert client.list() == []


def test_a_fault_in_the_daemon_says_where_its_log_is(client):
    with pytest.raises(outrider.DaemonError, match=r"could not answer: ValueError.*daemon\.log"):
        client.pool.call("reading.sessions", {"cwd": "\0", "repo": ".", "offset": 0, "limit": 1})
    log = Path(client.pool.home.log)
    assert "embedded null" in log.read_text()
    log.write_text("")  # Any other test fails for what is in it.


def test_a_missing_or_signed_out_cli_starts_nothing(agent, client):
    agent.configure(signed_out=True)
    assert "cursor-agent login" in cli_json("run", "Go", code=1)["error"]
    os.unlink(agent.path)
    assert "not on PATH" in cli("run", "Go", code=1, env=os.environ | {"PATH": os.defpath}).stderr
    assert client.list() == []


def test_events_page_forward_back_and_by_kind(agent):
    agent.play([*(shell(f"echo {number}") for number in range(6)), say("The whole passage.", 0.02)])
    cli("run", "Go")
    every = events("Go", "--all")
    results = [event for event in every if event["kind"] == "tool_result"]
    assert events("Go", "--offset", 2, "--limit", 3) == every[2:5]
    assert events("Go", "--limit", 3) == every[-3:]
    assert events("Go", "--offset", -4, "--limit", 3) == every[-6:-3]
    assert events("Go", "--kind", "tool_result", "--offset", -3, "--limit", 2) == results[2:4]
    assert events("Go", "--follow") == every
    assert events("Go", "--offset", 999) == []
    assert re.fullmatch(
        r" *\d+ content +The whole passage.\n", cli("events", "Go", "--kind", "content").stdout
    )


def test_follow_prints_events_as_they_come(agent, tmp_path):
    agent.play([say("One."), wait_for(tmp_path / "go"), say("Two.")])
    cli("run", "Go", "--detach")
    with subprocess.Popen([OUTRIDER, "events", "Go", "--follow", "--json"], stdout=subprocess.PIPE) as child:
        seen = []
        while said(seen) != "One.":
            seen.append(json.loads(child.stdout.readline()))
        (tmp_path / "go").touch()
        seen += map(json.loads, child.stdout)
    assert seen == events("Go", "--all")


def test_list_filters_and_pages(agent, client, tmp_path):
    for title in "abc":
        client.create_session(title)
    client.create_session("elsewhere", tmp_path)
    client.session("a").send("Go").wait()

    def listed(*args):
        return [each["session"] for each in cli_json("list", *args)]

    assert listed() == ["a", "elsewhere", "c", "b"]
    assert listed("--status", "created", "--repo", ".") == ["c", "b"]
    assert listed("--offset", 1, "--limit", 2) == ["elsewhere", "c"]
    assert "--offset 1" in cli("list", "--limit", 1).stderr


@pytest.mark.parametrize(
    "how", [{"args": ["--debug"], "env": {}}, {"args": [], "env": {"CURSOR_SDK_DEBUG": "1"}}]
)
def test_debug_prints_raw_frames_redacted(agent, how):
    agent.play([say("It is ghp_" + "Qx7" * 12 + " here.", 0.005)])
    frames = cli("run", "Go", "--json", *how["args"], env=os.environ | how["env"]).stderr
    assert '"subtype":"init"' in frames.replace(" ", "")
    assert "Qx7" not in frames


def test_the_daemon_starts_on_demand_and_status_starts_nothing():
    assert cli_json("daemon", "status") == {"running": False, "pid": None}
    cli("list")
    assert cli_json("daemon", "status") == cli_json("daemon", "start")
    cli("daemon", "stop")
    until(lambda: not cli_json("daemon", "status")["running"])


def test_every_command_has_an_example():
    for name in COMMANDS.subcommands:
        assert re.search(rf"xamples?:\n.*outrider {name}", cli(name, "--help").stdout), name


@pytest.mark.parametrize(
    "args", [["status", "x"], ["list"], ["events", "x"], ["wait", "x", "--timeout", "0"]]
)
def test_commands_that_agents_loop_on_import_nothing_heavy(client, args):
    client.create_session("x")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", OUTRIDER, *args], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "outrider.client.connection" in imported
    assert not imported & {"asyncio", "msgspec", "rich", "sqlite3", "subprocess"}


def test_every_subcommand_has_an_example_and_no_argument_is_bare():
    def check(parser):
        assert "outrider " in parser.epilog, parser.prog
        for action in parser._actions:
            if action.nargs != argparse.PARSER:
                assert action.help or action.choices, f"{parser.prog}: {action.dest}"
                continue
            for below in action.choices.values():
                check(below)

    def check_group(group):
        check(group.overview())
        for name in group.subcommands:
            if subgroup := group.group(name):
                check_group(subgroup)
            else:
                check(group.parser(name))

    check_group(COMMANDS)
