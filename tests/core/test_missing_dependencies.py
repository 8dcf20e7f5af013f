"""Reading from a failed command's output what it lacked."""

import subprocess

import pytest

from outrider.core.missing_dependencies import missing_in


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
@pytest.mark.parametrize(
    ("command", "kind", "name"),
    [
        ("no-such-tool -q", "program", "no-such-tool"),
        ("./plain.sh", "program", "plain.sh"),
        ("/usr/bin/env no-such-tool", "program", "no-such-tool"),
        (". ./.env", "script", ".env"),
        ("cd web", "script", "web"),
        ("python3 gone.py", "script", "gone.py"),
        ("python3 -m no_such_module", "module", "no_such_module"),
        ("python3 -c 'import no_such.module'", "module", "no_such"),
        ("python3 -c 'import os; os.environ[\"NO_SUCH\"]'", "variable", "NO_SUCH"),
        ("set -u; echo $NO_SUCH", "variable", "NO_SUCH"),
        ("python3 -c 'open(\"local.db\")'", "file", "local.db"),
        ("make test", "script", "test"),
    ],
)
def test_what_real_programs_say(tmp_path, shell, command, kind, name):
    (tmp_path / "plain.sh").touch()
    done = subprocess.run([shell, "-c", command], cwd=tmp_path, capture_output=True, text=True)
    assert missing_in(done.stderr.replace(f"{tmp_path}/", "")) == [(kind, name)]


@pytest.mark.parametrize(
    ("output", "lacked"),
    [
        ("Error: Cannot find module 'left-pad'\nRequire stack:", "the module left-pad is missing"),
        ("Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'a' imported from", "the module a is missing"),
        ('npm error Missing script: "test"', "the script test is missing"),
        ("error: Failed to spawn: `pytest`", "the program pytest is missing or cannot be run"),
        ("Error: connect ECONNREFUSED 127.0.0.1:5432", "nothing answers on port 5432"),
    ],
)
def test_what_other_tools_say(output, lacked):
    assert list(map(str, missing_in(output))) == [lacked]


@pytest.mark.parametrize(
    "output",
    [
        "E   assert 4 == 5\nsh: 1: less: not found",
        "SKIPPED: could not import 'numpy': No module named 'numpy'\n1 failed",
        "ImportError: cannot import name 'add' from 'calc'",
        "KeyError: 'NAME'",
        "Error: connect ECONNREFUSED 127.0.0.1:3000",
    ],
)
def test_an_ordinary_failure_lacks_nothing(output):
    assert missing_in(output) == []
