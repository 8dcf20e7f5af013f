"""`outrider demo pipeline`: the real commands, with stand-ins for Cursor and GitHub."""

from __future__ import annotations

import json
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from outrider.client import daemon_control
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.parser import CommandParser
from outrider.frontends.cli.pipeline.command import add_pipeline
from outrider.host.paths import Home
from outrider.host.process.own_processes import own_environment
from outrider.testing import script
from outrider.testing.agent import CursorAgent
from outrider.testing.forge.handle import Forge

TASK = "Add divide to calc.py"
MODELS = ["auto", "claude-sonnet-4-6", "claude-opus-4-8", "grok-4.5"]

_BEFORE = "def add(a, b):\n    return a + b\n"
_FIRST_TRY = f"{_BEFORE}\n\ndef divide(a, b):\n    return a // b\n"
_TEST = "from calc import divide\n\nassert divide(6, 3) == 2\n"
_PULL_NUMBER = 2  # The ticket is number 1.

# The words of each command in turn, with the exit code that it should have.
_COMMANDS = {
    ("run", TASK, "--yes"): exit_codes.OK,
    ("review", str(_PULL_NUMBER)): exit_codes.NEEDS_A_PERSON,
    ("fix", str(_PULL_NUMBER)): exit_codes.OK,
}


def answer(**fields: object) -> list[script.Step]:
    """Script a turn in which the agent replies with these fields as JSON."""
    return [script.say(f"```json\n{json.dumps(fields)}\n```"), script.usage(12_000, 300)]


def turns() -> list[list[script.Step]]:
    """Script what the agents of the ticket, the review and the fix say, in order."""
    finding = {"path": "calc.py", "line": 6, "severity": "high", "body": "divide(1, 2) gives 0."}
    nothing_to_clean = [script.say("There is nothing to remove."), script.usage(3_000, 20)]
    return [
        answer(decision="proceed", kind="feature", reason="calc.py cannot divide yet."),
        answer(title="Add division", body="calc.py should divide two numbers."),
        answer(spec="Add divide(a, b) to calc.py, and test it in test_calc.py."),
        [
            script.edit("calc.py", _FIRST_TRY),
            script.edit("test_calc.py", _TEST),
            *answer(summary="Added it."),
        ],
        nothing_to_clean,
        answer(title="Add divide", body="Adds `divide`, with a test.", labels=["enhancement"]),
        answer(
            verdict="request_changes",
            summary="The division rounds down.",
            findings=[finding | {"suggestion": "    return a / b"}],
        ),
        answer(threads=[{"thread": 1, "action": "fix", "reply": "That is right."}]),
        [
            script.edit("calc.py", _FIRST_TRY.replace("//", "/")),
            *answer(
                commit_title="Divide without rounding",
                threads=[{"thread": 1, "files": ["calc.py"], "reply": "It now uses true division."}],
            ),
        ],
        nothing_to_clean,
    ]


def seed(forge: Forge) -> None:
    """Give the stand-in for GitHub a small project, labels and a milestone."""
    # The check uses the base Python, not Outrider's own environment, which each workspace would copy.
    check = f"{shlex.quote(os.path.realpath(sys.executable))} -SB test_calc.py"
    settings = f"checks = [{json.dumps(check, ensure_ascii=False)}]\n"
    forge.commit({"calc.py": _BEFORE, "CODEOWNERS": "*.py @maintainer\n", ".outrider/config.toml": settings})
    forge.add_labels("bug", "enhancement")
    forge.add_milestone("1.0")


def rehearse() -> int:
    """Run a ticket, a review and a fix in a scratch home, and return the exit code."""
    output.print_note(
        "These are Outrider's real commands, but the agents and GitHub are scripted stand-ins:\n"
        "no model is called and nothing leaves this machine."
    )
    with tempfile.TemporaryDirectory(prefix="outrider-demo-") as scratch, Forge() as forge:
        root = Path(scratch).resolve()
        seed(forge)
        agent = CursorAgent(root / "bin", *turns(), models=MODELS)
        scratch_home = {"HOME": str(root), "OUTRIDER_HOME": str(root / "home")}
        with _isolated_environment(agent.env | forge.env | scratch_home):
            try:
                for words, expected_code in _COMMANDS.items():
                    code = _run_command(str(root), words)
                    if code != expected_code:
                        return code or exit_codes.FAILED
            finally:
                daemon_control.stop(Home.find())
        pull = forge.pull(_PULL_NUMBER)
    output.print_line(
        f"\nOn the stand-in, draft #{_PULL_NUMBER} {pull['title']!r} has the label {pull['labels'][0]!r}. Its thread:"
    )
    for comment in pull["threads"][0]["comments"]:
        output.print_line(f"  {comment['user']}: {comment['body'].splitlines()[0]}")
    output.print_note(
        f'\nTo try it in your own repository, publishing nothing:\n\n  outrider pipeline run "{TASK}" --dry-run'
    )
    return exit_codes.OK


def _run_command(folder: str, words: tuple[str, ...]) -> int:
    output.print_note(f"\n$ outrider pipeline {shlex.join(words)} --trust-base")
    parser = CommandParser("outrider pipeline")
    add_pipeline(parser)
    return parser.run([*words, "--trust-base", "--repo", folder])


@contextmanager
def _isolated_environment(variables: dict[str, str]) -> Iterator[None]:
    """Swap the environment, so that none of the user's tokens, addresses or folders reach the rehearsal."""
    saved = dict(os.environ)
    plain = {name: value for name, value in own_environment().items() if not name.startswith("XDG_")}
    os.environ.clear()
    os.environ.update(plain | variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(saved)
