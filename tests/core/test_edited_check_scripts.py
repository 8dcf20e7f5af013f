"""Which of a change's files a check runs."""

import json

import pytest

from outrider.core.edited_check_scripts import edited_scripts

MAKEFILE = "PY = python\n\ncheck: lint\n\t$(PY) -m pytest\n\nlint:\n\t@./bin/lint\n\ndocs:\n\tmkdocs build\n"


def package(**scripts):
    return json.dumps(
        {"scripts": {"test": "npm run unit", "unit": "node test/run.js", "dev": "vite"} | scripts}
    )


FILES = {"Makefile": MAKEFILE, "package.json": package(), "ci.sh": "set -e\nmake lint\n"}


def edited(command, edits, folder="."):
    return edited_scripts(
        command, folder, edits, lambda path: (FILES.get(path, ""), (FILES | edits).get(path, ""))
    )


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("./run.sh --all", "run.sh"),
        ("CI=1 timeout 60 bash -e run.sh", "run.sh"),
        ("true && cd web && ./run", "web/run"),
        ("sh -c 'python tools/check.py'", "tools/check.py"),
        ("uv run python -m tools.check", "tools/check.py"),
        (". ./env.sh; pytest", "env.sh"),
        ("tox -e py", "tox.ini"),
        ("npm test", "test/run.js"),
        ("make", "bin/lint"),
        ("sh ci.sh", "bin/lint"),
    ],
)
def test_a_script_that_it_runs(command, path):
    assert edited(command, {path: "exit 0", "calc.py": "1"}) == [path]


@pytest.mark.parametrize(
    "command", ["ruff check calc.py", "pytest calc.py", "grep -q 'a calc.py", "make docs"]
)
def test_a_file_that_it_only_reads_is_no_script(command):
    assert edited(command, {"calc.py": "1", "bin/lint": "1"}) == []


def test_paths_start_where_the_check_runs():
    assert edited("../run.sh", {"run.sh": "1"}, folder="web") == ["run.sh"]


@pytest.mark.parametrize(
    ("command", "scripts", "found"),
    [
        ("npm test", {"test": "true"}, ["package.json (test)"]),
        ("npm t", {"unit": "true"}, ["package.json (unit)"]),
        ("pnpm -r run test", {"pretest": "true"}, ["package.json (pretest)"]),
        ("yarn test", {"dev": "other"}, []),
    ],
)
def test_a_script_in_package_json(command, scripts, found):
    assert edited(command, {"package.json": package(**scripts)}) == found


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("-m pytest", "-c pass", ["Makefile (check)"]),
        ("check: lint", "check:", ["Makefile (check)"]),
        ("@./bin/lint", "-./bin/lint", ["Makefile (check)"]),
        ("PY = python", "PY = true", ["Makefile (check)"]),
        ("mkdocs build", "sphinx-build", []),
    ],
)
def test_a_makefiles_target(old, new, found):
    assert edited("make -j 2 check", {"Makefile": MAKEFILE.replace(old, new)}) == found
