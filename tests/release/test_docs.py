"""The manual's examples run, against the stand-ins, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from outrider.frontends.cli.command_table import COMMANDS
from outrider.testing import say, shell
from tests.guard.hook_driver import needs_cel
from tests.support import OUTRIDER, cli

ROOT = Path(__file__).resolve().parents[2]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text() for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))
}
# These need a person, a server, a real id or a real model's answer, so only their arguments are checked.
PARSED_ONLY = re.compile(
    r"outrider (answer|console|login|demo|mcp|completion|doctor|pipeline (run|review|fix|resume|stage)"
    r"|guard (approve|deny|exception|revoke|show) |workers (logs|stop))"
    r"|--otlp|--conversation|fixer|opencode|draft\.toml|hermes"
)


def blocks(text, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return [body for language, body in found if language in languages]


def commands(text):
    return [
        line
        for block in blocks(text, "sh", "")
        for line in block.splitlines()
        if line.startswith("outrider ")
    ]


@pytest.fixture
def workplace(repo, agent, service, configure, tmp_path):
    configure('[notify]\nchat = ["true"]')
    agent.play([shell("echo 'ZERO = 0' >> calc.py"), say("Done.")])
    for name in ("pytest", "notify-send"):
        (tmp_path / "bin" / name).write_text("#!/bin/sh\n")
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "bin/outrider").symlink_to(OUTRIDER)
    (tmp_path / "bin/python").symlink_to(sys.executable)


def check_arguments(line):
    name, *words = shlex.split(re.sub(r"\[\w+\]| [<>|].*", "", line), comments=True)[1:]
    if name in ("pair", "--version"):
        cli(name, *words[:1], "--help")
        return
    if group := COMMANDS.group(name):
        group.parser(words[0]).parse_args(words[1:])
    else:
        COMMANDS.parser(name).parse_args(words)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if commands(text)])
@pytest.mark.usefixtures("workplace")
def test_commands(page):
    if not re.search(r'run "Add subtract', PAGES[page]) and '"Add subtract"' in PAGES[page]:
        cli("run", "Add subtract")
    for line in commands(PAGES[page]):
        if PARSED_ONLY.search(line):
            check_arguments(line)
        else:
            done = subprocess.run(line, shell=True, capture_output=True, text=True, stdin=subprocess.DEVNULL)
            assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if blocks(text, "python")])
@pytest.mark.usefixtures("workplace")
def test_python(page, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    if "notices(" in PAGES[page]:
        cli("run", "Add subtract")
    for number, block in enumerate(blocks(PAGES[page], "python")):
        (path := tmp_path / f"test_{number}.py").write_text(block.replace("wait_s=30", "wait_s=0"))
        runner = ["-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/inner"] * (
            "def test_" in block
        )
        done = subprocess.run([sys.executable, *runner, path], capture_output=True, text=True)
        assert done.returncode == 0, f"{block}\n{done.stdout}\n{done.stderr}"


@needs_cel
@pytest.mark.usefixtures("repo")
def test_settings_and_rules(home):
    (folder := home / "outrider").mkdir()
    for page, text in PAGES.items():
        for block in blocks(text, "toml") if "pipeline" not in page else ():
            policy = "[[rule]]" in block
            (folder / ("policy.toml" if policy else "config.toml")).write_text(block)
            cli(*(("guard", "test") if policy else ("new",)))


def test_links():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            path = ((ROOT / page).parent / target).resolve() if target else ROOT / page
            assert path.exists(), f"{page}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in {
                    re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
                }, f"{page}: #{anchor}"
