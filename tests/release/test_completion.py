"""Tab, pressed in real shells."""

import os
import pty
import select
import shutil
import subprocess
import sys

import pytest

from outrider.frontends.cli.command_table import COMMANDS
from tests.release.building import PROGRAMS
from tests.support import cli, cli_json

# Each shell's command, and its start-up line.
SHELLS = {
    "bash": (["bash", "--norc", "--noprofile", "-i"], "PS1='ready>'; source ~/_outrider"),
    "zsh": (["zsh", "-f", "-i"], "PS1='ready>'; fpath+=~; autoload -U compinit; compinit -u"),
    "fish": (["fish", "--no-config", "-i"], "function fish_prompt; echo 'ready>'; end; source ~/_outrider"),
}
ODD = "Odd $(touch made) `touch made` 'title'"
# What is typed, and the last word that the command then gets.
PRESSES = {
    "pipel\t": "pipeline",
    "guard unin\t": "uninstall",
    "guard install --pro\t": "--project",
    "pair send-d\t": "send-diff",
    "pair init cod\t": "codex",
    "pipeline stage imp\t": "implement",
    "pipeline run --dry\t": "--dry-run",
    "export x --output calc.p\t": "calc.py",
    "status Fix\t": "Fix the parser",
    "status Fix\\ t\t": "Fix the parser",
    "status 'Fix t\t": "Fix the parser",
    "diff Od\t": ODD,
}


def type_into(shell, lines):
    """Each line waits for the prompt, before which the terminal itself would take the Tab."""
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "dumb"}
    with subprocess.Popen(SHELLS[shell][0], env=env, preexec_fn=lambda: os.login_tty(theirs)) as process:
        try:
            for line in lines:
                os.write(ours, f"{line}\r".encode())
                shown = b""
                while b"ready>" not in shown.partition(b"<ran>")[2]:
                    assert select.select([ours], [], [], 30)[0], shown
                    shown += os.read(ours, 65536)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_options_files_and_titles(shell, home, repo, agent, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed; see .ci/run")
    for title in ("Fix the parser", ODD):
        cli("new", title)
    (home / "_outrider").write_text(cli("completion", shell).stdout)
    (spy := tmp_path / "bin" / "outrider").write_text(
        f'#!/bin/sh\n[ "$1" = completion ] && exec "{PROGRAMS}/outrider" "$@"\n'
        'for last; do :; done; printf "%s\\n" "$last" >> ~/got; echo "<ran>"\n'
    )
    spy.chmod(0o755)
    type_into(shell, [f"{SHELLS[shell][1]}; outrider start", *(f"outrider {keys}" for keys in PRESSES)])
    assert (home / "got").read_text().splitlines() == ["start", *PRESSES.values()]
    assert not (repo / "made").exists()


@pytest.mark.parametrize(
    ("words", "table"),
    [
        ("", COMMANDS.subcommands),
        ("guard", COMMANDS.group("guard").subcommands),
        ("pair", COMMANDS.group("pair").subcommands),
    ],
)
def test_bash_offers_every_command(words, table):
    ask = f'COMP_WORDS=(outrider {words} ""); COMP_CWORD={1 + bool(words)}; _shtab_outrider; echo "${{COMPREPLY[@]}}"'
    script = cli("completion", "bash").stdout + ask
    assert subprocess.check_output(["bash"], input=script, text=True).split() == list(table)


def test_asking_for_titles_starts_no_daemon():
    assert cli("completion", "--titles").stdout == ""
    assert not cli_json("daemon", "status", code=None)["running"]


@pytest.mark.parametrize("words", [[], ["powershell"]])
def test_a_missing_or_unknown_shell_is_told_the_choices(words):
    assert "zsh" in cli("completion", *words, code=2).stderr


def test_other_commands_load_none_of_it():
    loaded = subprocess.run(
        [sys.executable, "-v", PROGRAMS / "outrider", "status", "--help"], capture_output=True, text=True
    ).stderr
    assert "outrider.frontends.cli.commands.status" in loaded
    assert "shtab" not in loaded
    assert "cli.completion" not in loaded
