"""Sessions in workspaces, through the command: what the agent and the checks reach, set-up and teardown."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from outrider.testing import edit, push, say, shell
from tests.guard.hook_driver import the_hold
from tests.runtime_fixtures import RIGS
from tests.support import cli, cli_json, files, git, make_repo, until
from tests.workspace.projects import (
    UV,
    activated,
    commit,
    contents,
    install_shop,
    make_venv,
    python_project,
    require,
    sh,
    shop_says,
    use,
    write,
)

pytestmark = pytest.mark.usefixtures("repo")
SOURCE = "src/shop/__init__.py"
STILL_WORKS = 'test "$(shop)" = user'


@pytest.fixture
def shop(repo, agent, monkeypatch):
    """A `src` layout, installed in place in an active environment."""
    python_project(repo)
    install_shop(repo, repo / ".venv")
    use(monkeypatch, activated(repo / ".venv") | {"UV_OFFLINE": 1})


@pytest.fixture
def remote(repo, service, tmp_path):
    """Call it once the project is committed. Returns the steps with which a cloud agent pushes."""

    def publish():
        git(tmp_path, "clone", "-q", "--bare", repo, "remote.git")
        git(repo, "config", f"url.{tmp_path / 'remote.git'}.insteadOf", "git@github.com:example/calc.git")
        git(tmp_path, "clone", "-q", "remote.git", service.workspace)
        pushing = "git add -A && git commit -qm work && git push -q origin HEAD:refs/heads/cursor/x"
        return [shell(pushing), push("cursor/x")]

    return publish


def lines_of(path):
    return path.read_text().split() if path.exists() else []


@pytest.mark.usefixtures("shop")
def test_a_check_fails_on_the_package_that_the_agent_broke(agent):
    agent.play([edit(SOURCE, shop_says("broken"))])
    done = cli("run", "Go", "--worktree", "--check", STILL_WORKS, "--fix-rounds", 0, code=5)
    assert f"Check FAILED: {STILL_WORKS} (it passed before the change)" in done.stdout


@pytest.mark.usefixtures("shop")
@pytest.mark.parametrize("runtime", [name for name in RIGS if name != "cloud"])
def test_the_agent_runs_and_installs_in_the_workspace(runtime, request, client, repo):
    rig = RIGS[runtime](request)
    rig.play([edit(SOURCE, shop_says("workspace")), shell(f"{UV} pip install -q -e . && shop > said")])
    before = contents(repo / ".venv")
    result = client.run("Go", worktree=True, **rig.options)
    assert Path(result.worktree, "said").read_text() == "workspace\n"
    assert contents(repo / ".venv") == before


@pytest.mark.usefixtures("shop")
def test_a_race_is_judged_on_each_runs_own_files(agent):
    agent.play([edit(SOURCE, shop_says("broken"))], [edit(SOURCE, shop_says("user") + "# Tidied.\n")])
    final = cli_json("race", "Go", "-n", 2, "--check", STILL_WORKS, "--fix-rounds", 0)
    assert [run["checks"][0]["passed"] for run in final["runs"]] == [True, False]


@pytest.mark.usefixtures("shop")
def test_a_cloud_branch_is_checked_on_its_own_files(service, remote, client, home):
    service.play([edit(SOURCE, shop_says("broken")), *remote()])
    result = client.run("Go", runtime="cloud", checks=[STILL_WORKS], fix_rounds=0)
    assert result.checks == [{"command": STILL_WORKS, "passed": False, "failed_before": False}]
    assert os.listdir(home / "outrider/worktrees") == []


@pytest.mark.usefixtures("shop")
def test_a_cloud_branch_gets_the_dependencies_that_it_adds(service, remote, client, repo, monkeypatch):
    commit(repo, {"requirements.txt": ""})
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{os.path.dirname(UV)}")
    (repo / ".venv/bin/shop").unlink()
    shutil.rmtree(next(repo.glob(".venv/lib/*/site-packages/shop-1.dist-info")))
    service.play([edit("requirements.txt", "-e .\n"), *remote()])
    assert client.run("Go", runtime="cloud", checks=[STILL_WORKS]).checks[0].passed
    assert not (repo / ".venv/bin/shop").exists()


def test_a_check_that_rewrites_a_cloud_branch_does_not_pass_and_the_next_has_the_branch(
    service, remote, client
):
    service.play([edit("answer", "bad\n"), *remote()])
    result = client.run(
        "Go", runtime="cloud", checks=["echo good > answer", "grep good answer"], fix_rounds=0
    )
    assert [check.passed for check in result.checks] == [False, False]
    assert "the branch lacks that change: answer" in result.notes[0]


@pytest.mark.usefixtures("shop")
def test_a_worktree_that_was_never_prepared_gets_true_checks(agent, client):
    """As one of 0.2.0 is: a bare checkout, with nothing beside it."""
    agent.play([say("Ready.")], [edit(SOURCE, shop_says("broken"))])
    tree = Path(client.run("Go", worktree=True).worktree)
    for folder in (tree / ".venv", tree.with_name(".calc.outrider")):
        shutil.rmtree(folder)
    result = client.session("Go").send("More", checks=[STILL_WORKS], fix_rounds=0).wait()
    assert result.checks == [{"command": STILL_WORKS, "passed": False, "failed_before": False}]
    assert files(result) == [(SOURCE, "M", 1, 1)]


@pytest.mark.usefixtures("shop")
@pytest.mark.parametrize(
    "set_up",
    [f'ln -s "$ROOT_WORKTREE_PATH/.venv" . && {UV} sync -q', f"{UV} venv -q && {UV} pip install -q -e ROOT"],
    ids=["link", "new"],
)
def test_a_set_up_that_was_written_for_an_empty_worktree(agent, client, repo, set_up):
    write(
        repo,
        {".cursor/worktrees.json": json.dumps({"setup-worktree": [set_up.replace("-e ROOT", f"-e {repo}")]})},
    )
    cli("trust")
    agent.play([edit(SOURCE, shop_says("workspace"))])
    before = contents(repo / ".venv")
    assert client.run("Go", worktree=True, checks=['test "$(shop)" = workspace']).checks[0].passed
    assert contents(repo / ".venv") == before


def test_a_trusted_set_up_copies_dot_env_and_a_check_sources_it_but_the_agent_may_not(agent, repo):
    settings = "setup = 'cp \"$ROOT_WORKTREE_PATH/.env\" .env'\n"
    commit(repo, {".gitignore": ".env\n", ".outrider/config.toml": settings, ".env": "COLOUR=red\n"})
    assert "config.toml (setup)" in cli("run", "Go", "--worktree", code=1).stderr
    cli("trust")
    agent.play([shell(". ./.env"), shell(f"cp {repo}/.env copy")])
    checks = ["--check", '. ./.env && test "$COLOUR" = red', "--check", "cat .env"]
    cli("run", "Go", "--worktree", *checks, "--detach")
    cli("guard", "deny", the_hold()["id"])
    result = cli_json("wait", "Go", code=5)
    assert [check["passed"] for check in result["checks"]] == [True, False]
    assert result["checks"][1]["refused"]
    assert result["refused"] == 3


def test_a_set_up_fetches_ignored_files_by_their_full_path(agent, client, repo, configure):
    commit(repo, {".gitignore": "data\n", "data/rows": "1\n"})
    configure(f"setup = ['cp -R {repo}/data .', 'cd {repo} && touch made']")
    tree = Path(client.run("Go", worktree=True).worktree)
    assert (tree / "data/rows").exists()
    assert (tree / "made").exists()
    assert not (repo / "made").exists()


@pytest.mark.usefixtures("no_sandbox")
def test_a_repositorys_set_up_replaces_the_users(agent, client, repo, configure, tmp_path):
    configure(f"setup = 'echo user >> {tmp_path}/log'")
    commit(repo, {".outrider/config.toml": f"setup = ['echo repository >> {tmp_path}/log']"})
    cli("trust")
    client.run("Go", worktree=True)
    assert lines_of(tmp_path / "log") == ["repository"]


@pytest.fixture
def logged(no_sandbox, configure, tmp_path):
    """A set-up and a teardown that log themselves. The teardown fails while the file `stuck` exists."""
    log = tmp_path / "log"
    configure(
        f"setup = 'echo up >> {log}'\n"
        f"teardown = ['! ls {tmp_path}/stuck', 'test -e calc.py -a $OUTRIDER_PORT && echo down >> {log}']"
    )
    return log


@pytest.mark.parametrize("removal", [("rm", "Go"), ("gc", "--older-than", "0", "--yes")], ids=["rm", "gc"])
def test_teardown_runs_when_a_session_is_removed(agent, logged, removal):
    cli("run", "Go", "--worktree")
    cli(*removal)
    assert lines_of(logged) == ["up", "down"]


def test_a_workspace_that_was_never_set_up_has_no_teardown(agent, logged):
    cli("rm", cli_json("new", "--worktree")["id"])
    assert lines_of(logged) == []


def test_a_failed_teardown_keeps_the_session_until_it_is_forced(agent, logged, tmp_path):
    tree = Path(cli_json("run", "Go", "--worktree")["worktree"])
    (tmp_path / "stuck").touch()
    assert "teardown" in cli("rm", "Go", code=1).stderr
    assert "teardown" in cli("gc", "--older-than", "0", "--yes").stdout
    assert tree.exists()
    assert "teardown" in cli("rm", "Go", "--force").stderr
    assert not tree.exists()


def test_teardown_runs_for_a_cloud_check_and_the_run_before_the_change(service, remote, client, logged):
    service.play([edit("answer", "1\n"), *remote()])
    client.run("Go", runtime="cloud", checks=["false"], fix_rounds=0)
    assert lines_of(logged) == ["up", "down", "up", "down"]


def test_the_failed_teardown_of_a_temporary_workspace_is_a_note(agent, client, logged, tmp_path):
    (tmp_path / "stuck").touch()
    agent.play([edit("answer", "1\n")])
    result = client.run("Go", checks=["false"], fix_rounds=0)
    assert result.status == "completed"
    assert "teardown" in result.notes[0]


@pytest.mark.usefixtures("no_sandbox")
def test_a_temporary_workspace_that_a_killed_daemon_left_is_torn_down(agent, client, repo, logged, tmp_path):
    agent.play([edit("answer", "1\n")])
    pause = f"test -e answer -o -e {tmp_path}/paused || {{ touch {tmp_path}/paused; sleep 60; }}; false"
    run = client.start("Go", checks=[pause], fix_rounds=0)
    until((tmp_path / "paused").exists)
    os.kill(cli_json("daemon", "status")["pid"], signal.SIGKILL)
    assert run.wait().checks[0].failed_before
    assert lines_of(logged) == ["up", "down", "up", "down"]
    assert git(repo, "worktree", "list").count("\n") == 1


def test_a_cloud_branch_cannot_change_the_set_up_script_that_was_trusted(service, remote, client, repo):
    settings = json.dumps({"setup-worktree": "setup.sh"})
    commit(repo, {".cursor/worktrees.json": settings, ".cursor/setup.sh": "echo trusted > said"})
    cli("trust")
    service.play([edit(".cursor/setup.sh", "echo changed > said"), *remote()])
    assert client.run("Go", runtime="cloud", checks=["grep trusted said"], fix_rounds=0).checks[0].passed


def test_submodules_and_filters_serve_a_whole_session(agent, client, repo, tmp_path):
    require("git-crypt")
    require("git-lfs")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", make_repo(tmp_path / "module"))
    sh("git lfs install --local && git-crypt init", repo)
    commit(repo, {".gitattributes": "big filter=lfs\nkey filter=git-crypt\n", "big": "1\n", "key": "2\n"})
    agent.play([edit("answer", "1\n")])
    ready = "grep -x 1 big && grep -x 2 key && test -e module/calc.py"
    result = client.run("Go", worktree=True, checks=[f"{ready} && test ! -e answer"], fix_rounds=0)
    assert result.checks[0].failed_before is False
    assert files(client.session("Go").apply()) == [("answer", "A", 1, 0)]
    client.session("Go").rm()


@pytest.mark.parametrize(
    "check",
    ["~/env/bin/shop", "$HOME/env/bin/shop", "../env/bin/shop", ". ../env/bin/activate; shop", "sh run.sh"],
)
@pytest.mark.usefixtures("no_sandbox")
def test_an_inactive_environment_elsewhere_is_copied_however_it_is_named(agent, client, repo, check):
    environment = Path.home() / "env"
    check = check.replace("../env", os.path.relpath(environment, repo))
    python_project(repo)
    installing = "import site; open(site.getsitepackages()[0] + '/installed', 'w')"
    commit(repo, {"run.sh": f'. {environment}/bin/activate; python -c "{installing}" && shop'})
    site = make_venv(environment)
    origin = json.dumps({"url": repo.as_uri(), "dir_info": {}})
    write(site / "shop-1.dist-info", {"direct_url.json": origin, "RECORD": "shop/__init__.py,,\n"})
    write(site, {"shop/__init__.py": shop_says("user")})
    write(environment, {"bin/shop": f"#!{environment}/bin/python\nimport shop; shop.main()\n"})
    (environment / "bin/shop").chmod(0o755)
    before = contents(environment)
    agent.play([edit(SOURCE, shop_says("workspace"))])
    result = client.run("Go", worktree=True, checks=[f"{check} | grep -x workspace"], fix_rounds=0)
    assert result.checks[0].passed
    assert contents(environment) == before


@pytest.mark.parametrize("name", ["src/shop/_version.py", "uv.lock"])
def test_an_ignored_file_that_an_installer_writes_does_not_keep_a_worktree(agent, client, repo, name):
    commit(repo, {".gitignore": f"{name}\n", SOURCE: "", name: "1\n"})
    agent.play([shell(f"echo 2 > {name}")])
    tree = Path(client.run("Go", worktree=True).worktree)
    assert (tree / name).read_text() == "2\n"
    cli("rm", "Go")
    assert (repo / name).read_text() == "1\n"


def test_a_worktree_with_a_submodule_follows_its_repository(agent, client, repo, tmp_path, monkeypatch):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", make_repo(tmp_path / "module"))
    commit(repo, {})
    agent.play([say("Ready.")], [edit("module/calc.py", "1\n")])
    client.run("Go", worktree=True)
    moved = repo.rename(tmp_path / "moved")
    monkeypatch.chdir(moved)
    cli("send", "Go", "More", "--check", "git -C module log")
    cli("apply", "Go")
    cli("rm", "Go")
    assert (moved / "module/calc.py").read_text() == "1\n"
