"""Runs with `--sandbox`, through the daemon, on the runtimes that start the agent here."""

import pytest

import outrider
from outrider.testing import edit, say, shell

on_cli_and_acp = pytest.mark.parametrize("runtime", ["cli", "acp"])


@on_cli_and_acp
def test_the_agent_writes_only_its_workspace(repo, agent, home, runtime):
    (repo / "plant.sh").write_text("echo x > ~/planted")
    agent.play([edit("made.py", "A = 1\n"), shell("sh plant.sh"), say("Done.")])
    result = outrider.Client().run("Work", runtime=runtime, sandbox="files", checks=["test -f ~/planted"])
    assert result.status == "completed", result.error
    assert result.sandbox == "files"
    assert result.checks[0].passed
    assert [file.path for file in result.files] == ["made.py"]
    assert not (home / "planted").exists()
    assert agent.prompts() == ["Work"]
