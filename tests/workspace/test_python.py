"""Python in a workspace imports the workspace's files, and installs into the workspace's environments."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import git
from tests.workspace.projects import (
    BASE_PYTHON,
    FINDER,
    UV,
    activated,
    commit,
    contents,
    inodes,
    install_shop,
    make_venv,
    python_project,
    run_in,
    sh,
    shop_says,
    use,
    write,
)

IMPORT = "-c 'import shop; shop.main()'"


@pytest.fixture(autouse=True)
def _project(repo):
    python_project(repo)


def edited(workspace):
    write(Path(workspace.path), {"src/shop/__init__.py": shop_says("workspace")})
    return workspace


def user_site():
    return Path(sh("python3 -c 'import site; print(site.getusersitepackages())'", "/"))


@pytest.mark.parametrize("where", [".venv", "unignored env", "../outside"])
def test_an_active_environment_leads_to_the_workspace(repo, prepared, monkeypatch, where):
    environment = (repo / where).resolve()
    install_shop(repo, environment)
    use(monkeypatch, activated(environment))
    workspace = edited(prepared())
    assert run_in(workspace, "shop") == "workspace"
    assert run_in(workspace, f"python -I {IMPORT}") == "workspace"
    assert run_in(workspace, '. "$VIRTUAL_ENV/bin/activate"; PYTHONPATH= shop') == "workspace"
    assert run_in(workspace, "git status --porcelain") == "M src/shop/__init__.py"
    assert inodes(environment) & inodes(Path(workspace.path).parent) == set()


def test_an_environment_that_is_only_on_path_leads_to_the_workspace(repo, prepared, monkeypatch, tmp_path):
    install_shop(repo, tmp_path / "outside")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tmp_path}/outside/bin")
    assert run_in(edited(prepared()), "PYTHONPATH= shop") == "workspace"


@pytest.mark.parametrize("command", [".venv/bin/shop", ". .venv/bin/activate && shop", "shop"])
def test_an_environment_that_is_not_active_is_there(repo, prepared, command):
    install_shop(repo, repo / ".venv")
    assert run_in(edited(prepared()), command) == "workspace"


def test_a_link_to_an_environment_becomes_a_copy(repo, prepared, tmp_path):
    install_shop(repo, tmp_path / "outside")
    (repo / ".venv").symlink_to(tmp_path / "outside")
    workspace = edited(prepared())
    assert not Path(workspace.path, ".venv").is_symlink()
    assert run_in(workspace, f".venv/bin/python -I {IMPORT}") == "workspace"


def by_pth(site, source):
    write(site, {"shop.pth": f"{source}\n"})


def by_finder(site, source):
    finder = "__editable___shop_finder"
    pth = f"import {finder}; {finder}.install()\n"
    write(site, {f"{finder}.py": FINDER % f"{source}/shop/__init__.py", "__editable__.shop.pth": pth})


def by_egg_link(site, source):
    write(site, {"shop.egg-link": f"{source}\n.", "easy-install.pth": f"{source}\n"})


def by_link(site, source):
    site.mkdir(parents=True, exist_ok=True)
    (site / "shop").symlink_to(source / "shop")


def through_an_alias(site, source):
    (alias := source.parent.with_name("alias")).symlink_to(source.parent)
    by_pth(site, alias / "src")


INSTALLS = [by_pth, by_finder, by_egg_link, by_link, through_an_alias]


@pytest.mark.parametrize("install", INSTALLS)
def test_each_kind_of_editable_install_in_an_environment(repo, prepared, install):
    install(make_venv(repo / ".venv"), repo / "src")
    assert run_in(edited(prepared()), f".venv/bin/python -I {IMPORT}") == "workspace"


@pytest.mark.parametrize("install", INSTALLS)
def test_each_kind_of_editable_install_in_the_user_site(repo, prepared, install):
    install(user_site(), repo / "src")
    workspace = edited(prepared())
    assert run_in(workspace, f"PYTHONPATH=other python3 {IMPORT}") == "workspace"
    assert run_in(workspace, f"/usr/bin/python3 {IMPORT}") == "workspace"


def test_a_module_that_the_agent_deleted_is_not_found_in_the_users_checkout(repo, prepared):
    by_finder(user_site(), repo / "src")
    workspace = prepared()
    os.unlink(f"{workspace.path}/src/shop/__init__.py")
    assert "No module named 'shop'" in run_in(workspace, f"! python3 {IMPORT} 2>&1")


def test_a_program_of_the_user_site_runs_on_the_workspace(repo, prepared, home, monkeypatch):
    by_pth(user_site(), repo / "src")
    write(home, {".local/bin/shop": "#!/usr/bin/python3\nimport shop; shop.main()\n"})
    (home / ".local/bin/shop").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/.local/bin:{os.environ['PATH']}")
    assert run_in(edited(prepared()), "PYTHONPATH= shop") == "workspace"


def test_a_program_that_pipx_linked_runs_on_the_workspace(repo, prepared, tmp_path, monkeypatch):
    install_shop(repo, tmp_path / "pipx")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/shop").symlink_to(tmp_path / "pipx/bin/shop")
    monkeypatch.setenv("PATH", f"{tmp_path}/links:{os.environ['PATH']}")
    assert run_in(edited(prepared()), "PYTHONPATH= shop") == "workspace"


def test_pythonpath_and_another_sitecustomize_still_count(repo, prepared, monkeypatch, tmp_path):
    write(tmp_path, {"custom/sitecustomize.py": "print('custom')"})
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}/custom:{repo}/src")
    assert run_in(edited(prepared()), f"python3 {IMPORT}") == "custom\nworkspace"


def test_a_tracked_script_whose_shebang_names_the_users_environment(repo, prepared):
    install_shop(repo, repo / ".venv")
    write(repo, {"run": f"#!{repo}/.venv/bin/python\nimport shop; shop.main()\n"})
    (repo / "run").chmod(0o755)
    assert run_in(edited(prepared()), "./run") == "workspace"


def test_a_command_that_names_the_checkout_or_an_environment(repo, prepared, tmp_path):
    install_shop(repo, tmp_path / "outside")
    command = f"cd {repo}/src && {tmp_path}/outside/bin/python -I {IMPORT} && pwd"
    workspace = edited(prepared(commands=[command]))
    assert run_in(workspace, command) == f"workspace\n{workspace.path}/src"


def test_pip_installs_into_the_workspaces_copy(repo, prepared, monkeypatch):
    subprocess.run([BASE_PYTHON, "-m", "venv", repo / ".venv"], check=True)
    use(monkeypatch, activated(repo / ".venv"))
    install = "pip install -q --no-index --disable-pip-version-check -e ."
    sh(install, repo)
    before = contents(repo)
    workspace = edited(prepared())
    assert run_in(workspace, f"{install} && shop") == "workspace"
    # As a script that has the path written in would.
    sh(f"{repo}/.venv/bin/{install}", workspace.path, workspace.environment(os.environ))
    assert contents(repo) == before


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"])
def test_uv_installs_into_the_workspaces_copy(repo, prepared, monkeypatch, tmp_path, variable):
    install_shop(repo, tmp_path / "outside")
    use(monkeypatch, {variable: tmp_path / "outside", "UV_OFFLINE": 1})
    before = contents(tmp_path)
    command = f"{UV} sync -q --active && {UV} run -q --active shop"
    assert run_in(edited(prepared()), command) == "workspace"
    assert contents(tmp_path) == before


def test_with_no_environment_an_install_goes_to_the_workspace(prepared):
    workspace = edited(prepared())
    assert run_in(workspace, f"{UV} pip install -q --offline -e . && shop") == "workspace"
    assert not user_site().exists()


def test_a_conda_environment_is_copied(repo, prepared, monkeypatch, tmp_path):
    install_shop(repo, tmp_path / "conda")
    (tmp_path / "conda/conda-meta").mkdir()
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    workspace = edited(prepared())
    assert run_in(workspace, 'PYTHONPATH= "$CONDA_PREFIX/bin/shop"') == "workspace"


def test_generated_files_come_along_and_other_ignored_files_do_not(repo, prepared):
    commit(repo, {"src/shop/slow.py": "", ".gitignore": "*.so\n_version.py\nparser.py\nlocal_settings.py\n"})
    made = {"_version.py": "", "fast.cpython-311.so": "", "parser.py": "# Generated by a tool\n"}
    write(repo / "src/shop", made | {"slow.cpython-311.so": "", "local_settings.py": "KEY = 1\n"})
    assert set(os.listdir(f"{prepared().path}/src/shop")) == {"__init__.py", "slow.py", *made}


def test_a_compiled_module_goes_once_its_source_changes(repo, prepared):
    commit(repo, {"src/shop/fast.c": "1"})
    write(repo, {"src/shop/fast.so": ""})
    workspace = prepared()
    assert workspace.refresh(os.environ) == []
    write(Path(workspace.path), {"src/shop/fast.c": "2"})
    assert "src/shop/fast.so" in workspace.refresh(os.environ)[0]
    assert not Path(workspace.path, "src/shop/fast.so").exists()


@pytest.mark.parametrize("set_up", ["cp -R $ROOT/.venv .", "rm -r .venv; ln -s $ROOT/.venv ."])
def test_an_environment_that_a_set_up_took_from_the_user_is_mended(repo, prepared, set_up):
    install_shop(repo, repo / ".venv")
    workspace = edited(prepared())
    sh(f"ROOT={repo}; rm -r .venv/bin; {set_up}", workspace.path)
    before = contents(repo)
    workspace.refresh(os.environ)
    assert run_in(workspace, "PYTHONPATH= .venv/bin/shop") == "workspace"
    assert contents(repo) == before


def test_a_home_that_is_a_repository_keeps_its_tools(repo, prepared, monkeypatch):
    write(repo, {".gitignore": ".local\n", ".local/bin/tool": "#!/bin/sh\necho found\n"})
    (repo / ".local/bin/tool").chmod(0o755)
    git(repo, "config", "user.name", "Test")
    use(monkeypatch, {"HOME": repo, "PATH": f"{repo}/.local/bin:{os.environ['PATH']}"})
    assert run_in(prepared(), "tool && echo $HOME") == f"found\n{repo}"


@pytest.fixture
def not_editable(repo):
    """The project is installed as `pip install .` does it, and its build has generated a module."""
    commit(repo, {"src/shop/old.py": ""})
    site = make_venv(repo / ".venv")
    origin = json.dumps({"url": repo.as_uri(), "dir_info": {}})
    write(
        site / "shop-1.dist-info",
        {"direct_url.json": origin, "RECORD": "shop/__init__.py,,\nshop/old.py,,\n"},
    )
    write(site / "shop", {"__init__.py": shop_says("user"), "old.py": "", "built.py": ""})


@pytest.mark.usefixtures("not_editable")
@pytest.mark.parametrize(
    ("steps", "module"),
    [(["git mv src/shop src/store"], "shop"), (["touch src/shop/new.py", "rm src/shop/new.py"], "shop.new")],
    ids=["renamed package", "module that came and went"],
)
def test_an_install_that_is_not_editable_loses_what_the_workspace_lost(prepared, steps, module):
    workspace = prepared()
    for step in steps:
        sh(step, workspace.path)
        workspace.refresh(os.environ)
    assert "No module named" in run_in(workspace, f".venv/bin/python -c 'import {module}' 2>&1 | cat")


@pytest.mark.usefixtures("not_editable")
def test_an_install_that_is_not_editable_follows_the_workspace(prepared):
    workspace = edited(prepared())
    os.unlink(f"{workspace.path}/src/shop/old.py")
    workspace.refresh(os.environ)
    assert run_in(workspace, f".venv/bin/python -B {IMPORT}") == "workspace"
    assert run_in(workspace, "ls .venv/lib/*/site-packages/shop").split() == ["__init__.py", "built.py"]


def test_a_project_with_no_python_gets_no_copy_of_the_active_environment(
    repo, prepared, monkeypatch, tmp_path
):
    git(repo, "rm", "-qr", "*.py", "pyproject.toml")
    commit(repo, {})
    write(make_venv(tmp_path / "tools"), {"tool.py": "print('found')"})
    use(monkeypatch, activated(tmp_path / "tools"))
    workspace = prepared()
    assert run_in(workspace, 'python -m tool; echo "${VIRTUAL_ENV-unset}"') == "found\nunset"
    assert run_in(workspace, "command -v python").startswith(os.path.dirname(workspace.path))
    assert list(Path(workspace.path).parent.rglob("tool.py")) == []


def test_an_ignored_lockfile_is_brought(repo, prepared):
    write(repo, {"uv.lock": "version = 1\n"})
    assert Path(prepared().path, "uv.lock").read_text() == "version = 1\n"


@pytest.mark.usefixtures("not_editable")
def test_an_installed_compiled_module_goes_once_its_sources_differ(repo, prepared):
    commit(repo, {"fast.c": "1\n"})
    write(next(repo.glob(".venv/lib/*/site-packages")), {"shop/fast.so": ""})
    workspace = prepared()
    module = next(Path(workspace.path).glob(".venv/lib/*/site-packages/shop/fast.so"))
    write(Path(workspace.path), {"fast.c": "2\n"})
    assert "shop/fast.so" in workspace.refresh(os.environ)[0]
    assert not module.exists()
