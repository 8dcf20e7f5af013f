"""What is particular to runs on `cursor-agent -p`."""

import json
import os
import shutil

import pytest

import outrider
from outrider.core import allowed_tools
from outrider.testing import edit, hang, open_call, pause, plan, raw, say, shell, wait_for
from tests.support import CALC, cli, files, git, is_alive, living, make_repo, paths_under, said, until

pytestmark = pytest.mark.usefixtures("repo")


def allowed(call):
    return call.argv[call.argv.index("--allowed-tools") + 1].split(",")


def test_the_prompt_goes_on_stdin_with_a_closed_tool_list(agent, client, monkeypatch):
    monkeypatch.setenv("CURSOR_API_KEY", "crsr_" + "k3Y" * 12)
    task = "--force; $(date) `date` ünï\n" + "x" * 300_000
    assert client.run(task).status == "completed"
    (call,) = agent.runs()
    assert call.stdin == task
    assert len(allowed(call)) == 22
    assert "--force" in call.argv
    assert call.had("CURSOR_API_KEY", os.environ["CURSOR_API_KEY"])
    assert "[secret" not in " ".join(call.argv)
    assert "$(date)" not in " ".join(call.argv)


def test_plan_mode_keeps_only_read_only_tools(agent, client, repo):
    agent.configure(version="2026.11.17-0a1b2c3")
    agent.play([plan("1. Think."), say("That is the plan.")])
    result = client.run("Plan", mode="plan")
    (call,) = agent.runs()
    assert allowed(call) == [tool + allowed_tools.SUFFIX for tool in allowed_tools.READ_ONLY]
    assert "--force" not in call.argv
    assert result.files == []
    assert result.status == "completed"
    with pytest.raises(outrider.UsageError, match="read-only"):
        client.run("Plan", mode="plan", tools=["shell"])


@pytest.mark.parametrize(
    ("version", "options", "expected"),
    [
        ("2026.09.28-0a1b2c3", {"tools": ["shell", "mcp", "await"]}, "shell mcp"),
        ("2026.10.01-0a1b2c3", {"tools": ["shell", "mcp"]}, "shell mcp await get_mcp_tools"),
        ("2026.10.01-0a1b2c3", {"tools": ["read", "edit"]}, "read edit"),
        ("nightly", {"tools": ["shell"]}, "shell"),
        ("2026.11.16-0a1b2c3", {"tools": ["read", "read_mcp_resource"]}, "read read_mcp_resource"),
        ("2026.11.16-0a1b2c3", {"tools": ["read", "read_mcp_resource"], "mode": "plan"}, "read"),
        ("nightly", {"tools": ["read", "read_mcp_resource"], "mode": "plan"}, "read"),
    ],
)
def test_the_tool_list_fits_the_build(agent, client, version, options, expected):
    agent.configure(version=version)
    assert client.run("Go", **options).status == "completed"
    assert allowed(agent.runs()[0]) == [name + allowed_tools.SUFFIX for name in expected.split()]


def test_an_update_of_the_cli_is_noticed(agent, client):
    for version in ("2026.09.28-0a1b2c3", "2026.10.01-0a1b2c3"):
        agent.configure(version=version)
        assert client.run("Go").status == "completed"
    assert [len(allowed(call)) for call in agent.runs()] == [20, 22]


def test_a_list_that_the_build_leaves_empty_is_refused(agent, client):
    with pytest.raises(outrider.UsageError, match="cursor-agent update"):
        client.run("Go", mode="plan", tools=["read_mcp_resource"])
    assert agent.runs() == []


def test_git_says_what_the_agent_changed_and_the_users_work_is_not_counted(agent, client, repo):
    (repo / "mine.txt").write_text("mine\n")
    (repo / "old.txt").write_text("old\n")
    (repo / "calc.py").write_text(CALC + "# mine\n")
    agent.play(
        [shell("mkdir -p a/b && echo 1 > a/b/c && rm old.txt && git add a && git commit -qm x a"), say("Ok.")]
    )
    assert files(client.run("Go")) == [("a/b/c", "A", 1, 0), ("old.txt", "D", 0, 1)]
    assert git(repo, "status", "--porcelain") == " M calc.py\n?? mine.txt\n"


def test_a_run_in_a_subfolder_reports_paths_from_the_top(agent, client, repo):
    (repo / "sub").mkdir()
    agent.play([edit("x.py", "1\n")])
    run = client.start("Go", repo="sub")
    assert run.wait().repo == str(repo)
    assert files(run.wait()) == [("sub/x.py", "A", 1, 0)]
    assert [event.path for event in run.events(kind="file_diff")] == ["sub/x.py"]


def test_outside_git_the_edits_are_folded_and_that_is_said(agent, client, tmp_path):
    (tmp_path / "plain").mkdir()
    agent.play([edit("x.py", "1\n"), edit("x.py", "1\n2\n")])
    result = client.run("Go", repo=tmp_path / "plain")
    assert files(result) == [("x.py", "A", 2, 0)]
    assert result.files_from == "edits"
    assert "not in git" in result.notes[0]


def test_one_writer_a_work_tree(agent, client, repo, tmp_path):
    agent.play([hang()])
    (repo / "sub").mkdir()
    (tmp_path / "link").symlink_to(repo)
    client.start("Holder")
    for place in (repo / "sub", tmp_path / "link"):
        with pytest.raises(outrider.CheckoutBusy, match="'Holder' is already editing"):
            client.start("Second", repo=place)
    client.start("Reader", mode="plan")
    client.start("Elsewhere", repo=make_repo(tmp_path / "other"))
    assert {each.session: each.status for each in client.list()} == dict.fromkeys(
        ("Holder", "Reader", "Elsewhere"), "running"
    )
    client.session("Holder").stop()
    assert client.start("Second").status().status == "running"


def test_the_pool_queues_runs_in_order(agent, client, configure, tmp_path):
    configure("max_parallel_runs = 1")
    agent.play([wait_for(tmp_path / "go")])
    runs = [client.start(name, mode="plan") for name in "abcd"]
    assert [run.status().status for run in runs] == ["running", "queued", "queued", "queued"]
    assert "free place" in runs[1].status().waiting
    assert runs[2].stop().status == "cancelled"
    (tmp_path / "go").touch()
    assert [run.wait().status for run in runs] == ["completed", "completed", "cancelled", "completed"]
    assert agent.prompts() == ["a", "b", "d"]


def test_each_run_has_its_own_callers_environment(agent, client, monkeypatch):
    agent.play([shell("echo ${FLAVOUR-none} > flavour")])
    for flavour, env in (
        ("one", None),
        ("two", None),
        ("none", {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"]}),
    ):
        monkeypatch.setenv("FLAVOUR", flavour if env is None else "leak")
        client.run("Go", env=env)
        with open("flavour") as file:
            assert file.read() == f"{flavour}\n"


def test_the_users_cursor_settings_stay_as_they_were(agent, client, home):
    (home / ".cursor").mkdir()
    settings = json.dumps({"version": 1, "permissions": {"allow": [], "deny": ["Shell(touch)"]}})
    (home / ".cursor/cli-config.json").write_text(settings)
    agent.play([shell("touch x")])
    assert client.run("Go", model="composer-2.5").refused == 1
    assert (home / ".cursor/cli-config.json").read_text() == settings


@pytest.mark.parametrize("status_lies", [False, True])
def test_when_sign_in_needs_the_users_folder_that_is_used_and_said(agent, client, status_lies):
    agent.configure(own_config_only=True, expired=status_lies)
    result = client.run("Go")
    assert result.status == "completed"
    assert "uses your own" in result.notes[-1]
    assert client.session("Go").send("More").wait().conversation == result.conversation


def test_a_follow_up_to_a_lost_chat_fails_and_starts_nothing(agent, client, home):
    client.run("Go")
    shutil.rmtree(paths_under(home, "chats")[0])
    with pytest.raises(outrider.ConversationLost):
        client.session("Go").send("More")
    assert agent.prompts() == ["Go"]


@pytest.mark.parametrize(
    ("options", "cure", "runs"),
    [
        ({"expired": True}, "cursor-agent login", 2),
        ({"failure": "usage_limit"}, "raise the limit", 1),
        ({"failure": "bad_model"}, "--model", 1),
        ({"failure": "untrusted_exit_0"}, "accept its question", 1),
        ({"failure": "untrusted_hang"}, "accept its question", 1),
        ({"failure": "bad_project_config"}, "cli.json", 1),
        ({"failure": "transport"}, "Check the network", 3),
    ],
)
def test_a_failure_has_its_cure(agent, client, options, cure, runs):
    agent.configure(**options)
    result = client.run("Go", inactivity_timeout_s=8)
    assert result.status == "failed", result.error
    assert cure in result.error, result.error
    assert sum("-p" in call.argv for call in agent.calls()) == runs


@pytest.mark.parametrize(
    "options", [{"never_exit": True}, {"leave_child": "group"}, {"leave_child": "session"}]
)
def test_no_child_outlives_its_run(agent, client, options):
    agent.configure(**options)
    assert client.run("Go").status == "completed"
    assert living([agent.runs()[0].pid, *agent.children()]) == []


def test_an_agent_that_ignores_term_is_killed_before_it_is_called_stopped(agent, client):
    agent.configure(ignore_term=True)
    agent.play([say("Hi."), hang()])
    run = client.start("Go")
    until(lambda: said(client.session("Go").events()))
    assert run.stop(0.2).status == "running"
    assert run.status().stopping is True
    assert run.wait().status == "cancelled"
    assert not is_alive(agent.runs()[0].pid)


@pytest.mark.parametrize(("timeout_ms", "status"), [(60_000, "completed"), (200, "timeout")])
def test_an_open_call_suspends_the_inactivity_limit_up_to_its_own_timeout(agent, client, timeout_ms, status):
    agent.play([open_call("make", timeout_ms), pause(7), say("Built.")])
    assert client.run("Go", inactivity_timeout_s=4).status == status


def test_what_is_not_understood_is_kept_and_counted(agent, client):
    agent.play([raw('not json\n{"type": "novelty"}\n[1]\n'), say("Fine.")])
    run = client.start("Go")
    assert run.wait().status == "completed"
    assert run.wait().unrecognised == 3
    assert [event.raw for event in run.events() if "raw" in event] == [
        "not json",
        '{"type": "novelty"}',
        "[1]",
    ]


def test_code_that_runs_by_itself_needs_trust_again_when_it_changes(agent, repo):
    (repo / ".envrc").write_text("true\n")
    assert "outrider trust" in cli("run", "Go", code=1).stderr
    assert agent.prompts() == []
    cli("trust")
    cli("run", "Go")
    (repo / ".envrc").write_text("false\n")
    assert ".envrc" in cli("send", "Go", "More", code=1).stderr


def test_a_message_that_was_replaced_before_the_agent_had_it_is_named(agent, client, configure):
    configure("max_parallel_runs = 1")
    agent.play([hang()])
    client.start("Holder", mode="plan")
    client.start("The real task", mode="plan")
    notes = client.session("The real").send("Also tests").known.notes
    assert "never had that run's message, so say it again if it stands: The real task" in notes[-1]
