"""The pipeline's agent and its checks work in a workspace, and the checks see only what is published."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from outrider.testing import edit, push, shell
from tests.pipeline.scripts import (
    IMPLEMENT,
    PULL,
    SMALL,
    SUBTRACT,
    TIDY,
    answer,
    choices,
    mends,
    of,
    pipeline,
)
from tests.support import cli, git

pytestmark = pytest.mark.usefixtures("checkout")

IMPORTS = "python -c 'import pkg; assert pkg.WORKS'"
BROKEN = {"src/pkg/__init__.py": "WORKS = False\n"}
INSTALL = """
import pathlib, site, pkg
pathlib.Path(site.getsitepackages()[0], "new.pth").touch()
print(pkg.__file__)
"""
DONE = answer(summary="Done.")


@pytest.fixture
def venv(forge, checkout, tmp_path, monkeypatch):
    """An active environment, in which the checkout's `src/pkg` is installed in place. Gives its packages' folder."""
    forge.commit({"src/pkg/__init__.py": "WORKS = True\n", "pyproject.toml": "", ".gitignore": "*.pyc\n"})
    git(checkout, "pull", "-q")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / "__editable__.pkg-1.pth").write_text(f"{checkout}/src\n")
    (site / "pkg-1.dist-info").mkdir()
    note = {"url": checkout.as_uri(), "dir_info": {"editable": True}}
    (site / "pkg-1.dist-info/direct_url.json").write_text(json.dumps(note))
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    monkeypatch.setenv("PATH", f"{tmp_path}/venv/bin{os.pathsep}{os.environ['PATH']}")
    return site


def implement(*words, code=0):
    return of(pipeline("stage", "implement", "Change it", *words, code=code), "implement")


def published(forge, agent, work, *words):
    """The files of the commit that a small change publishes."""
    agent.play(SMALL, work, PULL)
    branch = pipeline("run", "Change it", "--yes", *words)["branch"]
    assert len(agent.runs()) == 3
    return git(forge.remote, "diff", "--name-only", "main", branch).split()


@pytest.mark.parametrize("given_in", ["checkout", ""], ids=["in the checkout", "elsewhere"])
def test_a_broken_package_fails_though_the_users_is_installed(agent, venv, tmp_path, given_in):
    agent.play([edit(*next(iter(BROKEN.items()))), *DONE], TIDY)
    stage = implement("--check", IMPORTS, "--repo", tmp_path / given_in, code=5)
    assert f"{IMPORTS} (passed before)" in stage["detail"]
    assert "AssertionError" in agent.prompts()[-1]


@pytest.mark.parametrize("runtime", ["cli", "cloud"])
def test_it_fails_in_fix_too_on_either_runtime(forge, agent, service, venv, monkeypatch, runtime):
    monkeypatch.setenv("CURSOR_ALLOW_CLOUD_UNGATED", "1")
    head = forge.commit({"calc.py": SUBTRACT}, "work")
    forge.add_threads(number := forge.add_pull("work"), ("calc.py", 6, "Why?"))
    forge.commit(BROKEN, "cursor/fix")
    agent.play(choices("fix"), [edit(*next(iter(BROKEN.items()))), *mends({1: list(BROKEN)})], TIDY)
    service.play(choices("fix"), [push("cursor/fix"), *mends({1: list(BROKEN)})], TIDY)
    assert (
        pipeline("fix", number, "--check", IMPORTS, "--runtime", runtime, code=5)["outcome"]
        == "checks_failed"
    )
    assert forge.branches()["work"] == head


def test_what_the_agent_installs_stays_out_of_the_users_environment(forge, agent, venv):
    forge.commit({"install.py": INSTALL})
    assert published(forge, agent, [shell("python install.py > seen"), *DONE]) == ["seen"]
    assert not (venv / "new.pth").exists()
    branch = pipeline("report")["branch"]
    assert "/clones/implement/" in git(forge.remote, "show", f"{branch}:seen")


def test_a_check_cannot_pass_on_files_that_are_not_published(forge, agent):
    forge.commit({".gitignore": "helper.py\n"})
    agent.play([edit("helper.py", ""), *IMPLEMENT], TIDY)
    assert implement("--check", "ls helper.py || ls .cursor/*", code=5)["outcome"] == "checks_failed"


def test_what_a_check_rewrites_is_checked_again_and_published(forge, agent):
    checks = ["--check", "sed -i s/subtract/minus/ calc.py", "--check", "grep -q minus calc.py"]
    assert published(forge, agent, IMPLEMENT, *checks) == ["calc.py"]
    assert "def minus" in git(forge.remote, "show", f"{pipeline('report')['branch']}:calc.py")
    agent.play(IMPLEMENT, TIDY)
    assert "change calc.py each time" in implement("--again", "--check", "echo >> calc.py", code=5)["detail"]


def test_a_check_that_cannot_start_says_so_and_costs_no_fix_round(agent):
    agent.play(IMPLEMENT, TIDY)
    stage = implement("--check", "no-such-program --all", code=5)
    assert "could not start: the program no-such-program is missing" in stage["detail"]
    assert stage["runs"] == 2


def test_ignored_secrets_come_only_as_the_settings_say_and_are_not_published(forge, agent, checkout):
    settings = {
        "worktree_copy": '["copied.txt"]',
        "setup": """'cp "$ROOT_WORKTREE_PATH/.env" . && touch made && echo "# set up" >> calc.py'""",
        "checks": """['. ./.env && test "$NAME" = mine && ls copied.txt made && ! ls private.txt']""",
    }
    text = "".join(f"{name} = {value}\n" for name, value in settings.items())
    forge.commit({".outrider/config.toml": text, ".gitignore": ".env\n*.txt\n"})
    git(checkout, "pull", "-q")
    for name in (".env", "copied.txt", "private.txt"):
        (checkout / name).write_text("NAME=mine\n")
    agent.play(SMALL)
    assert "`setup` in .outrider/config.toml" in cli("pipeline", "run", "Change it", code=1).stderr
    cli("trust")
    work = [shell("ls copied.txt made && ! ls private.txt && rm .gitignore"), *IMPLEMENT]
    assert published(forge, agent, work) == [".gitignore", "calc.py"]
    assert git(forge.remote, "show", f"{pipeline('report')['branch']}:calc.py") == SUBTRACT


@pytest.mark.usefixtures("no_sandbox")
def test_set_up_and_teardown_are_the_bases_and_each_set_up_has_its_teardown(forge, agent, tmp_path):
    def files(whose):
        return {
            ".outrider/config.toml": f'teardown = "sh down.sh; echo {whose} >> {tmp_path}/log"\n',
            ".cursor/worktrees.json": '{"setup-worktree": "up.sh"}',
            ".cursor/up.sh": f"echo {whose}-up >> {tmp_path}/log; sh inner.sh\n",
            "inner.sh": f"echo {whose}-inner >> {tmp_path}/log\n",
            "down.sh": f"echo {whose}-down >> {tmp_path}/log\n",
        }

    forge.commit(files("base"))
    forge.commit({**files("head"), "calc.py": SUBTRACT}, "work")
    forge.add_threads(number := forge.add_pull("work"), ("calc.py", 6, "Why?"))
    agent.play(choices("fix"), [edit("new.py", ""), *mends({1: ["new.py"]})], TIDY)

    pipeline("fix", number, "--trust-base", "--check", "grep -q head inner.sh && grep -q head .cursor/up.sh")

    assert (tmp_path / "log").read_text().split() == ["base-up", "base-inner"] * 2 + ["base-down", "base"] * 2
    assert git(forge.remote, "show", "--name-only", "--format=", "work") == "new.py\n"


@pytest.mark.usefixtures("no_sandbox")
def test_a_failed_set_up_starts_no_agent_and_rm_tears_it_down(agent, configure, tmp_path):
    configure(f'setup = "echo no database; false"\nteardown = "touch {tmp_path}/down"\n')
    assert "no database" in implement(code=1)["detail"]
    assert agent.runs() == []
    pipeline("rm", pipeline("report")["trace"])
    assert (tmp_path / "down").exists()


def test_submodules_and_node_modules_are_ready(forge, agent, checkout, repo, monkeypatch):
    monkeypatch.chdir(checkout)
    git(checkout, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(repo), "library")
    (checkout / ".gitignore").write_text("node_modules/\n")
    git(checkout, "add", ".")
    git(checkout, "commit", "-qm", "Add the library")
    git(checkout, "push", "-q")
    (checkout / "node_modules/left-pad").mkdir(parents=True)
    (checkout / "node_modules/left-pad/index.js").touch()
    ready = "ls library/calc.py node_modules/left-pad/index.js"
    assert published(
        forge, agent, [shell(f"{ready} > seen"), *DONE], "--check", f"{ready} && test -s seen"
    ) == ["seen"]


def test_a_filtered_file_is_ready_and_is_published_through_its_filter(forge, agent, checkout):
    forge.commit({".gitattributes": "*.secret filter=rot\n", "a.secret": "uryyb\n"})
    git(checkout, "pull", "-q")
    for way in ("clean", "smudge"):
        git(checkout, "config", "--global", f"filter.rot.{way}", "tr a-z n-za-m")
    assert published(
        forge, agent, [shell("echo world >> a.secret"), *DONE], "--check", "grep hello a.secret"
    ) == ["a.secret"]
    assert git(forge.remote, "show", f"{pipeline('report')['branch']}:a.secret") == "uryyb\njbeyq\n"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed; see .ci/run")
def test_lfs_files_are_ready_and_a_change_to_one_is_refused(forge, agent, checkout):
    git(checkout, "lfs", "install", "--skip-repo")
    git(checkout, "lfs", "track", "*.bin")
    (checkout / "model.bin").write_text("weights\n")
    git(checkout, "add", ".")
    git(checkout, "commit", "-qm", "Add the model")
    git(checkout, "push", "-q", "--no-verify")
    work = [shell("grep weights model.bin > seen"), *DONE]
    assert published(forge, agent, work, "--check", "cmp seen model.bin") == ["seen"]
    agent.play([shell("echo more >> model.bin"), *DONE], TIDY)
    assert "'model.bin' is kept in Git LFS" in implement("--again", code=5)["detail"]


@pytest.fixture
def shim_log(tmp_path, monkeypatch):
    """Puts a shim for Python on PATH, and gives the file that gets the `.python-version` of each call."""
    log = tmp_path / "shim.log"
    shim = tmp_path / "shims/python3"
    shim.parent.mkdir()
    note_version = f"(cat .python-version || echo default) >> {log}"
    shim.write_text(f'#!/bin/sh\n{note_version}\nexec {os.path.realpath(sys.executable)} "$@"\n')
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", f"{shim.parent}{os.pathsep}{os.environ['PATH']}")
    return log


def test_python_is_asked_once_yet_the_checks_get_nothing_that_the_agent_installed(forge, agent, shim_log):
    forge.commit(
        {"install.py": "import site\nopen(site.getsitepackages()[0] + '/installed_by_agent.py', 'w')\n"}
    )
    work = [shell("python3 install.py && python3 -m installed_by_agent && touch seen"), *DONE]
    check = "python3 -c pass && ! python3 -m installed_by_agent"
    assert published(forge, agent, work, "--check", check) == ["seen"]
    assert shim_log.read_text().split() == ["default"]


def test_without_a_checkout_the_checks_get_the_python_that_the_commit_chooses(agent, shim_log, tmp_path):
    agent.play([edit(".python-version", "3.99\n"), *DONE], TIDY)
    implement("--check", "true", "--repo", tmp_path)
    assert shim_log.read_text().split() == ["default", "3.99"]


def test_a_python_in_the_checkout_is_not_run_to_describe_itself(checkout, agent, tmp_path, monkeypatch):
    (checkout / "bin").mkdir()
    (checkout / "bin/python3").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    (checkout / "bin/python3").chmod(0o755)
    monkeypatch.setenv("PATH", f"{checkout}/bin{os.pathsep}{os.environ['PATH']}")
    agent.play([edit("new.py", "A = 1\n"), *DONE], TIDY)
    implement("--check", "true")
    assert not (tmp_path / "ran").exists()
