"""The action `contain`, and what the guard says of commands that use or loosen the sandbox."""

import os
import subprocess
from pathlib import Path

import pytest

from outrider.guard.policy.contain import wrapped
from outrider.host.paths import Home
from tests.guard.hook_driver import ALLOW, needs_cel
from tests.guard.judging import rule_on, verdict_on
from tests.support import cli, cli_json, found_under

WRAPPER = "outrider sandbox run --"
INSTALLS = f"""[[rule]]
id = "installs"
commands = ["npm install", "tee"]
action = "contain"
matches = ["npm install"]
passes = ["{WRAPPER} npm install"]
"""


@pytest.fixture
def policy(home):
    def write(text):
        os.makedirs(Home.find().config, exist_ok=True)
        Path(Home.find().policy).write_text(text)

    write(INSTALLS)
    return write


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("npm install", "installs"),
        ("npm test", ""),
        (f"{WRAPPER} npm install", ""),
        ("outrider sandbox run --sandbox strict npm install", ""),
        (f"cd lib && timeout 60 {WRAPPER} npm install > log", ""),
        (f"{WRAPPER} true && npm install", "installs"),
        (f"{WRAPPER} npm install; npm install", "installs"),
        (f"{WRAPPER} echo $(npm install)", "installs"),
        (f"{WRAPPER} true | tee log", "installs"),
        (f"{WRAPPER} git reset --hard", "git-discard"),
        (f"{WRAPPER} cat .env", "secret-files"),
        (f"{WRAPPER} sh -c 'npm install && npm publish'", "publish"),
        (f"{WRAPPER} outrider guard approve 7f3a", "guard-commands"),
        ("npm install && git reset --hard", "git-discard"),
        ("outrider sandbox run --sandbox off -- npm install", "guard-commands"),
    ],
)
def test_only_the_wrapped_command_passes_and_other_rules_still_judge_it(policy, repo, command, rule):
    assert rule_on(command, repo) == rule


@pytest.mark.parametrize(
    "selector",
    [
        'commands = ["make"]',
        'writes = ["*.log"]',
        pytest.param("when = 'entry.command.contains(\"make\")'", marks=needs_cel),
        pytest.param("when = 'true'", marks=needs_cel),
    ],
)
def test_the_command_that_a_refusal_names_passes(policy, repo, selector):
    policy(f'[[rule]]\nid = "r"\naction = "contain"\n{selector}\n')
    refusal = verdict_on("cd . && make > out.log", repo)
    assert refusal.stops
    assert rule_on(refusal.wrapped, repo) == ""
    assert rule_on(repo / "out.log", repo, "Write") == ""


@pytest.mark.parametrize(
    "command",
    [
        "printf '[%s]' 'a b' \"it's\" \\$x *.py ''",
        "A=1 printenv A",
        "echo one && echo 'two' | tr a-z A-Z; exit 3",
        "cat <<'END'\n$HOME 'x'\nEND",
        'echo "$(echo `echo in`)" # note',
        "cd /",
        "! false",
    ],
)
def test_the_wrapped_command_runs_the_same(repo, command):
    def outcome(code):
        done = subprocess.run(["bash", "-c", code], capture_output=True, check=False)
        return done.returncode, done.stdout

    # Like the real wrapper, `env` starts a program, with no shell.
    assert outcome(wrapped(command).replace(WRAPPER, "env", 1)) == outcome(command)


def test_a_hook_names_the_wrapped_command_on_a_line_of_its_own(policy, driver):
    refusal = driver.shell("npm install 'left pad'")
    assert refusal["permission"] == "deny"
    assert f"{WRAPPER} npm install 'left pad'" in refusal["user_message"].splitlines()
    assert driver.shell(f"{WRAPPER} npm install 'left pad'") == ALLOW


def test_the_wrapped_command_brings_no_secret_files_text_into_the_record(policy, driver, home):
    refusal = driver.shell("echo 'WORD=plum-orchard-77' | tee .env")
    assert "YOUR COMMAND" in refusal["user_message"]
    assert not found_under(home / "outrider", "plum-orchard-77")


def test_check_and_test_know_the_action(policy, repo):
    shown = cli("guard", "check", "npm install", code=5).stdout
    assert shown.startswith("contain: installs (user)")
    assert f"{WRAPPER} npm install" in shown
    cli("guard", "check", f"{WRAPPER} npm install")
    assert cli_json("guard", "test")["failures"] == []


def test_replay_knows_the_action(policy, driver):
    policy("")
    driver.fire("beforeShellExecution", command="npm install")
    driver.fire("beforeShellExecution", command=f"{WRAPPER} npm install")
    policy(INSTALLS)
    shown = cli("guard", "replay", code=None).stdout
    assert "contain" in shown
    assert WRAPPER not in shown


@pytest.mark.parametrize(
    "command",
    [
        "outrider run Go --sandbox off",
        "outrider send T Go --sandbox=OFF",
        "python -m outrider run Go --sandbox $LEVEL",
        "OUTRIDER_SANDBOX=off outrider run Go",
        "OUTRIDER_SANDBOX= outrider run Go",
        "export OUTRIDER_SANDBOX=off",
        "env OUTRIDER_SANDBOX=off make",
        "env -u OUTRIDER_SANDBOX outrider run Go",
        "unset OUTRIDER_SANDBOX",
        "bash -c 'declare -x OUTRIDER_SANDBOX=off'",
    ],
)
def test_a_command_that_loosens_the_sandbox_is_refused(repo, command):
    assert rule_on(command, repo) == "guard-commands"


@pytest.mark.parametrize(
    "file", ["~/outrider/config.toml", ".outrider/config.toml", "/etc/outrider/config.toml"]
)
def test_an_edit_of_the_sandboxs_settings_is_refused(repo, file):
    assert rule_on(f"echo 'sandbox = \"off\"' >> {file}", repo) == "guard-files"


@pytest.mark.parametrize(
    "command",
    [
        "outrider run Go --sandbox strict",
        "OUTRIDER_SANDBOX=strict outrider run Go",
        "outrider run 'Explain --sandbox off'",
        f"{WRAPPER} ./tool --sandbox off",
        "echo $OUTRIDER_SANDBOX",
    ],
)
def test_a_command_that_does_not_loosen_it_passes(repo, command):
    assert rule_on(command, repo) == ""


def test_files_is_a_lower_level_only_where_strict_is_set(driver, configure):
    command = "outrider run Go --sandbox files"
    payload = driver.payload("beforeShellExecution", command=command)
    assert driver.raw("beforeShellExecution", payload) == ALLOW
    assert driver.raw("beforeShellExecution", payload, {"OUTRIDER_SANDBOX": "strict"})["permission"] == "deny"
    configure('sandbox = "strict"\n')
    assert driver.raw("beforeShellExecution", payload)["permission"] == "deny"
    cli("guard", "check", command, code=5)


def test_install_adds_the_skill_and_uninstall_removes_it(home):
    skill = home / ".cursor/skills/sandbox/SKILL.md"
    cli("guard", "install")
    assert WRAPPER in skill.read_text()
    cli("guard", "uninstall")
    assert not skill.parent.exists()
