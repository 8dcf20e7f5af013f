"""Small Python and Node projects that real installers can install with no network."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import git

BASE_PYTHON = os.path.realpath(sys.executable)
UV = str(Path(sys.executable).with_name("uv"))
PNPM = Path(__file__).resolve().parents[2] / ".tools/pnpm/node_modules/.bin/pnpm"
SYSTEM_PATH = "/usr/bin:/bin"

PYPROJECT = """
[project]
name = "shop"
version = "1"

[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
BACKEND = """
import os, zipfile

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    files = {
        "shop.pth": os.path.abspath("src") + "\\n",
        "shop-1.dist-info/METADATA": "Metadata-Version: 2.1\\nName: shop\\nVersion: 1\\n",
        "shop-1.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "shop-1.dist-info/entry_points.txt": "[console_scripts]\\nshop = shop:main\\n",
    }
    files["shop-1.dist-info/RECORD"] = "".join(f"{name},,\\n" for name in [*files, "shop-1.dist-info/RECORD"])
    with zipfile.ZipFile(f"{wheel_directory}/shop-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "shop-1-py3-none-any.whl"
"""
# As setuptools makes one for a project with no `src` folder.
FINDER = """
import sys
from importlib.util import spec_from_file_location

class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name == "shop":
            return spec_from_file_location(name, %r)

def install():
    sys.meta_path.append(Finder)
"""


def shop_says(word):
    return f"def main():\n    print({word!r})\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def commit(repo, files):
    write(repo, files)
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "More")


def sh(command, cwd, env=None):
    """The output of a shell command that must succeed."""
    done = subprocess.run(command, shell=True, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def python_project(repo):
    ignored = ".venv/\n__pycache__/\n*.so\n_version.py\n.env\nuv.lock\n"
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, ".gitignore": ignored}
    commit(repo, files | {"src/shop/__init__.py": shop_says("user")})


def make_venv(folder, *options):
    """Returns its site-packages."""
    subprocess.run([BASE_PYTHON, "-m", "venv", "--without-pip", *options, folder], check=True)
    return next(folder.glob("lib/*/site-packages"))


def install_shop(repo, environment):
    """An editable install, by uv, in a new environment. Returns its site-packages."""
    site = make_venv(environment)
    sh(f"{UV} pip install -q --offline --python '{environment}/bin/python' -e .", repo)
    return site


def activated(environment):
    return {"VIRTUAL_ENV": str(environment), "PATH": f"{environment}/bin:{os.environ['PATH']}"}


def node_project(repo, installer):
    """Two packages, of which `app` needs `lib`, and has a dependency of its own with a program."""
    require("npm")
    require(installer)
    outside = repo.parent / "tool"
    tool = {"name": "tool", "version": "1.0.0", "bin": "run.js"}
    write(
        outside, {"package.json": json.dumps(tool), "run.js": "#!/usr/bin/env node\nrequire(process.cwd())\n"}
    )
    sh(f"npm pack --silent --pack-destination '{repo}'", outside)
    needs = {"lib": "workspace:*" if installer == PNPM else "*", "tool": "file:../../tool-1.0.0.tgz"}
    app = {"name": "app", "version": "1.0.0", "dependencies": needs, "scripts": {"test": "tool"}}
    write(
        repo,
        {
            ".gitignore": "node_modules/\n",
            ".npmrc": "offline=true\nupdate-notifier=false\naudit=false\n",
            "package.json": json.dumps({"name": "top", "private": True, "workspaces": ["packages/*"]}),
            "pnpm-workspace.yaml": "packages:\n  - packages/*\n",
            "packages/lib/package.json": json.dumps({"name": "lib", "version": "1.0.0"}),
            "packages/lib/index.js": "console.log('user')\n",
            "packages/app/package.json": json.dumps(app),
            "packages/app/index.js": "require('lib')\n",
        },
    )
    sh(f"{installer} install --silent", repo)
    commit(repo, {})


def contents(folder):
    """Every file's bytes and every link's target below `folder`, apart from git's own."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in (*names, *folders)):
            found[path] = os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
    return found


def inodes(folder):
    return {path.lstat().st_ino for path in contents(folder)}


def run_in(workspace, command):
    """The output of a command, run as a check is."""
    return sh(workspace.command(command, os.environ), workspace.path, workspace.environment(os.environ))


def use(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
