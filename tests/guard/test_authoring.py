"""`guard check` and `guard test`, through the installed command. Neither runs what it is given."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import cli


@pytest.fixture
def guard(home):
    project = home / "project"
    (project / ".outrider").mkdir(parents=True)
    (project / ".git").mkdir()
    (project / "sub").mkdir()

    def call(*words, stdin=""):
        command = [Path(sys.executable).with_name("outrider"), "guard", *words]
        return subprocess.run(command, cwd=project / "sub", input=stdin, text=True, capture_output=True)

    return call


def test_check_explains_a_refusal(guard):
    done = guard("check", "time git reset --hard")
    assert done.returncode == 5
    assert done.stdout.startswith("block: git-discard (built-in)\n")
    assert "git stash" in done.stdout


def test_check_judges_from_the_working_folder_within_its_repository(guard, home):
    done = guard("check", "-", "--json", stdin="rm ../a.txt")
    answer = json.loads(done.stdout)
    assert done.returncode == 0
    assert answer["action"] == "allow"
    assert answer["entry"]["deletes"] == [str(home / "project" / "a.txt")]


@pytest.mark.parametrize(
    "text", ["Write: ../.git/config", "write:../.git/config", "EDIT:  ../.git/config\r\n"]
)
def test_check_takes_a_file_tool_however_it_is_spelt(guard, text):
    assert guard("check", text).stdout.startswith("hold: runs-later")


def test_check_shows_control_characters_as_text(guard):
    assert "\x1b" not in guard("check", "rm $'/\\e[2J'").stdout


def test_the_built_in_examples_hold(guard):
    done = guard("test", "--json")
    assert done.returncode == 0
    assert json.loads(done.stdout)["failures"] == []
    assert json.loads(done.stdout)["examples"] > 100


def test_a_failed_example_and_a_broken_file_are_named(guard, home):
    policy = home / "project" / ".outrider" / "policy.toml"
    policy.write_text(
        '[[rule]]\nid = "old"\naction = "block"\nwrites = ["migrations/"]\n'
        'matches = ["Write: migrations/1.sql"]\npasses = ["ls", "touch migrations/2.sql"]\n'
    )
    done = guard("test")
    assert done.returncode == 5
    assert done.stdout.splitlines()[:-1] == [f"{policy}:1: old should pass: touch migrations/2.sql"]
    policy.write_text("[[rule]]\nid = 7\n")
    assert guard("test").returncode == 5
    assert f"{policy}:2: " in guard("check", "ls").stderr


@pytest.mark.parametrize("words", [(), ("chek",), ("check", " "), ("check", "ls", "--repo", "nowhere")])
def test_wrong_usage(guard, words):
    assert guard(*words).returncode == 2


def test_a_python_without_cel_is_named_before_the_first_call(home, repo, tmp_path):
    (home / "outrider").mkdir(exist_ok=True)
    (home / "outrider/policy.toml").write_text(
        '[[rule]]\nid = "a"\ncommands = ["make"]\nwhen = "true"\naction = "block"\n'
    )
    cli("guard", "check", "ls")  # Which leaves a compiled copy, as an earlier Python would have.
    (tmp_path / "cel_expr_python.py").write_text("raise ImportError")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    for words, code in (("guard check ls", 0), ("guard test", 5), ("guard install", 0), ("doctor", 1)):
        done = cli(*words.split(), env=env, code=code)
        assert "cel-expr-python" in done.stdout + done.stderr, words


def test_the_built_in_examples_hold_in_a_locale_that_is_not_utf_8(home):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "0 failures" in cli("guard", "test", env=os.environ | locale).stdout
