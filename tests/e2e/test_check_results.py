"""What a check's result says about the change, and that a pass is of the files as they are."""

import sys

import pytest

from outrider.testing import delete, edit, say, shell
from tests.support import cli, files, git, until

pytestmark = pytest.mark.usefixtures("repo")
PYTHON = sys.executable
WORKS = f"{PYTHON} -c 'import calc; assert calc.add(1, 2) == 3'"
BROKEN = "def add(a, b):\n    return a - b\n"
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n"


@pytest.mark.parametrize("worktree", [False, True])
def test_a_failure_says_whether_the_change_caused_it(agent, client, repo, worktree):
    (repo / "uncommitted").write_text("1\n")
    agent.play([edit("calc.py", BROKEN)], [say("I cannot.")])
    result = client.run("Go", worktree=worktree, checks=[f"test -e uncommitted && {WORKS}", "false"])
    assert [check.failed_before for check in result.checks] == [False, True]
    assert "It passed before your change." in agent.prompts()[1]
    assert "Check FAILED: false (it failed before the change too)" in cli("status", "Go").stdout


def test_the_run_before_the_change_has_the_users_ignored_files_and_disturbs_nothing(agent, client, repo):
    (repo / ".gitignore").write_text("local.cfg\nruns\n")
    (repo / "local.cfg").write_text("1\n")
    agent.play([edit("calc.py", BROKEN)])
    index = (repo / ".git/index").read_bytes()
    result = client.run("Go", checks=[f"echo 1 >> {repo}/runs; test -e local.cfg && {WORKS}"], fix_rounds=0)
    assert result.checks[0].failed_before is False
    assert (repo / "runs").read_text() == "1\n"
    assert (repo / "calc.py").read_text() == BROKEN
    assert (repo / ".git/index").read_bytes() == index
    assert git(repo, "worktree", "list").count("\n") == 1


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("no-such-tool -q", "the program no-such-tool is missing or cannot be run"),
        (f"{PYTHON} -c 'import no_such_dependency'", "the module no_such_dependency is missing"),
        ("no-such-tool 2>/dev/null", "it cannot start (exit code 127)"),
        (". ./.env && true", "the script .env is missing"),
        ("./scripts/gone.sh", "the program scripts/gone.sh is missing or cannot be run"),
    ],
)
def test_a_check_that_lacks_set_up_says_so_and_costs_no_fix_round(agent, client, check, cause):
    agent.play([edit("answer", "1\n")])
    result = client.run("Go", checks=[check])
    assert result.checks[0].passed is False
    assert result.checks[0].needs_setup == cause
    assert cause in result.notes[0]
    assert len(agent.prompts()) == 1


@pytest.mark.parametrize(
    ("task", "step", "check"),
    [
        ("Go", edit("calc.py", "import no_such_dependency\n"), WORKS),
        ("Go", delete("calc.py"), WORKS),
        ("Write greet.py", edit("other.py", "1\n"), f"{PYTHON} -c 'import greet'"),
        ("Go", edit("other.py", "1\n"), "grep good answer"),
    ],
    ids=["added import", "deleted module", "module yet to be written", "file yet to be written"],
)
def test_what_the_agent_broke_or_left_undone_is_a_real_failure(agent, client, task, step, check):
    agent.play([step], [say("I cannot.")])
    result = client.run(task, checks=[check])
    assert "needs_setup" not in result.checks[0]
    assert result.fix_rounds == 1


def test_only_the_real_failure_goes_back_to_the_agent(agent, client):
    agent.play([edit("calc.py", BROKEN)], [say("I cannot.")])
    client.run("Go", checks=["no-such-tool", WORKS])
    assert "no-such-tool" not in agent.prompts()[1]


def test_an_edit_to_the_script_of_a_check_is_noted(agent, client, repo):
    (repo / "check.sh").write_text("exit 1\n")
    agent.play([edit("check.sh", "exit 0\n")])
    result = client.run("Go", checks=["sh check.sh"])
    assert result.checks == [{"command": "sh check.sh", "passed": True, "scripts_changed": ["check.sh"]}]
    assert result.notes == ["This change edits what the check `sh check.sh` runs: check.sh"]


@pytest.mark.parametrize(
    ("text", "edited"),
    [
        (TEST + "\n\ndef test_zero():\n    assert add(0, 0) == 0\n", []),
        (TEST.replace("3", "4"), ["test_calc.py"]),
    ],
    ids=["added", "edited"],
)
@pytest.mark.parametrize("in_git", [True, False])
def test_adding_a_test_to_a_file_is_not_editing_tests(agent, client, repo, tmp_path, text, edited, in_git):
    folder = repo if in_git else tmp_path / "plain"
    folder.mkdir(exist_ok=True)
    (folder / "test_calc.py").write_text(TEST)
    agent.play([edit("test_calc.py", text)])
    assert client.run("Go", repo=folder).tests_changed == edited


def test_a_pass_does_not_outlive_a_later_check_that_rewrites_its_files(agent, client):
    agent.play([edit("answer", "1\n")])
    result = client.run("Go", checks=[WORKS, f"printf '{BROKEN}' > calc.py"], fix_rounds=0)
    assert [check.passed for check in result.checks] == [False, True]


@pytest.mark.usefixtures("no_sandbox")
def test_a_save_during_a_check_runs_it_again(agent, client, repo, tmp_path):
    agent.play([edit("answer", "1\n")])
    check = f"{WORKS} && touch {tmp_path}/tested && until test -e {tmp_path}/saved; do sleep 0.02; done"
    run = client.start("Go", checks=[check], fix_rounds=0)
    until((tmp_path / "tested").exists)
    (repo / "calc.py").write_text(BROKEN)
    (tmp_path / "saved").touch()
    assert run.wait().checks[0].passed is False


def test_a_check_whose_files_never_settle_has_no_result(agent):
    agent.play([edit("answer", "1\n")])
    done = cli("run", "Go", "--check", "echo 1 >> answer", code=5)
    assert "Check has no result: echo 1 >> answer (files kept changing while it ran: answer)" in done.stdout
    assert len(agent.prompts()) == 1


def test_a_check_that_writes_to_an_ignored_log_runs_once(agent, client, repo):
    (repo / ".gitignore").write_text("log\n")
    (repo / "log").write_text("")
    agent.play([edit("answer", "1\n")])
    result = client.run("Go", checks=["echo ran >> log"])
    assert result.checks[0].passed
    assert (repo / "log").read_text() == "ran\n"
    assert files(result) == [("answer", "A", 1, 0)]


def test_bytecode_of_the_same_second_does_not_hide_an_edit(agent, client):
    same_time = f"cp -p calc.py old; {WORKS}; printf '{BROKEN}' > calc.py; touch -r old calc.py"
    agent.play([shell(same_time)])
    assert client.run("Go", checks=[WORKS], fix_rounds=0).checks[0].passed is False


@pytest.mark.usefixtures("no_sandbox")
def test_a_save_that_is_taken_back_during_a_check_runs_it_again(agent, client, repo, tmp_path):
    (repo / "calc.py").write_text(BROKEN)
    saving = f"test -e {tmp_path}/saved || {{ touch {tmp_path}/saved; git show HEAD:calc.py > calc.py; }}"
    check = f"{saving}; grep -q 'a + b' calc.py && printf '{BROKEN}' > calc.py"
    assert client.run("Go", checks=[check], fix_rounds=0).checks[0].passed is False


def test_a_run_that_is_stopped_keeps_no_pass_of_files_that_have_changed(agent, client, repo):
    run = client.start("Go", checks=[WORKS, f"printf '{BROKEN}' > calc.py; sleep 60"])
    until(lambda: (repo / "calc.py").read_text() == BROKEN)
    assert [check.passed for check in run.stop().checks] == [None, None]


def test_an_import_that_an_earlier_run_broke_is_a_real_failure(agent, client):
    agent.play([edit("calc.py", "import no_such_dependency\n")], [say("Done.")])
    client.run("Go")
    result = client.session("Go").send("More", checks=[WORKS]).wait()
    assert result.checks[0].failed_before
    assert result.fix_rounds == 1


@pytest.mark.parametrize("ignored", ["", "local_settings.py"], ids=["new", "ignored"])
def test_a_pass_does_not_outlive_code_that_git_does_not_track(agent, client, repo, ignored):
    (repo / ".gitignore").write_text(ignored)
    checks = ["! grep -s broken local_settings.py", "echo broken > local_settings.py"]
    assert [check.passed for check in client.run("Go", checks=checks, fix_rounds=0).checks] == [False, True]


@pytest.mark.parametrize(
    ("before", "after"),
    [("", "None + 1\n"), ("None + 1\n", "None + 1  # Tried.\n"), ("", "raise LookupError('no')\n")],
    ids=["new fault", "fault left unfixed", "new error of another class"],
)
def test_a_missing_module_does_not_excuse_another_failure(agent, client, repo, before, after):
    (repo / "calc.py").write_text(before)
    agent.play([edit("calc.py", after)], [say("I cannot.")])
    result = client.run("Go", checks=[f"{PYTHON} calc.py; {PYTHON} -c 'import no_such_dependency'"])
    assert "needs_setup" not in result.checks[0]
    assert result.fix_rounds == 1


@pytest.mark.parametrize("worktree", [False, True])
@pytest.mark.usefixtures("no_sandbox")
def test_a_check_that_builds_into_an_ignored_folder_runs_once(agent, client, repo, tmp_path, worktree):
    (repo / ".gitignore").write_text("lib/\n")
    agent.play([edit("index.js", "1\n")])
    check = f"echo ran >> {tmp_path}/log; mkdir -p lib; cp index.js lib"
    assert client.run("Go", worktree=worktree, checks=[check]).checks[0].passed
    assert (tmp_path / "log").read_text() == "ran\n"


@pytest.mark.usefixtures("no_sandbox")
def test_a_failure_after_no_change_is_not_tried_again(agent, client, tmp_path):
    result = client.run("Go", checks=[f"echo ran >> {tmp_path}/log; false"], fix_rounds=0)
    assert result.checks[0].failed_before
    assert (tmp_path / "log").read_text() == "ran\n"
