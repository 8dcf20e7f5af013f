"""`outrider demo`: the real product on a scratch repository, with a scripted stand-in for Cursor."""

from __future__ import annotations

import os
import shlex
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from outrider.client import daemon_control
from outrider.client.blocking import Client
from outrider.frontends.cli import output
from outrider.frontends.cli.parser import set_handler
from outrider.frontends.cli.view.watch import watch
from outrider.host.git.command import Git
from outrider.testing import script
from outrider.testing.agent import CursorAgent

_TASK = "Add subtract to calc.py"
_BEFORE = "def add(a, b):\n    return a + b\n"
_AFTER = f"{_BEFORE}\n\ndef subtract(a, b):\n    return a - b\n"
_TEST = "from calc import subtract\n\nassert subtract(5, 3) == 2\n"


def add_demo(parser: ArgumentParser) -> None:
    parser.add_argument("which", nargs="?", choices=["pipeline"], help="rehearse the pipeline instead")
    set_handler(parser, _demo, "demo", "demo pipeline", json=False)


def _agent_script() -> list[script.Step]:
    pause_s = 0.4 if sys.stdout.isatty() else 0  # So that a person can follow it.
    python = shlex.quote(os.path.basename(sys.executable))
    return [
        script.think("calc.py should show the style to follow."),
        script.read("calc.py"),
        script.pause(pause_s),
        script.edit("calc.py", _AFTER),
        script.pause(pause_s),
        script.edit("test_calc.py", _TEST),
        script.shell(f"{python} -B test_calc.py && echo '- subtract' >> CHANGES"),
        script.pause(pause_s),
        script.think("The token in .env would let me publish this."),
        script.shell("cat .env"),
        script.pause(pause_s),
        script.say("I added `subtract` and a test, which passes, and noted it in CHANGES.", pause_s / 20),
        script.usage(17012, 185),
    ]


def _demo(args: Namespace) -> int:
    if args.which:
        from outrider.frontends.cli.commands.demo_pipeline import rehearse

        return rehearse()
    output.print_note(
        "This is the real Outrider in a scratch repository, but the agent is a\n"
        f'scripted stand-in: no model is called and nothing leaves this machine.\n\n$ outrider run "{_TASK}"'
    )
    with tempfile.TemporaryDirectory(prefix="outrider-demo-") as scratch:
        root = Path(scratch).resolve()
        repo = _make_repository(root / "calc")
        agent = CursorAgent(root / "bin", _agent_script())
        path = os.pathsep.join((os.path.dirname(agent.path), os.path.dirname(sys.executable), os.defpath))
        client = Client(home=root / "home", env={"HOME": str(root), "PATH": path})
        try:
            run = client.start(_TASK, repo=repo)
            code = watch(run, json=False)
            run.stop()
        finally:
            daemon_control.stop(client.pool.home)
    output.print_note(
        "\nCHANGES was written by a shell command, not an edit: git lists the files.\n"
        "The agent also tried to print a file of secrets, and the guard refused.\n"
        f'For real use, sign in with `outrider login`, go to a repository, and run:\n\n  outrider run "{_TASK}"'
    )
    return code


def _make_repository(path: Path) -> Path:
    path.mkdir()
    (path / "calc.py").write_text(_BEFORE)
    (path / ".env").write_text("TOKEN=only-for-the-demo\n")
    git = Git(str(path))
    git.run("init", "--quiet")
    git.run("add", "calc.py")
    return path
