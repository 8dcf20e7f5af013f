"""Sets up each runtime with its stand-in, in one shape, for the tests that every runtime must pass."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.support import CALC


class Rig(NamedTuple):
    """What a test needs in order to use one runtime."""

    options: dict  # For a new session.
    workspace: Path  # Where the agent's tools act. It holds calc.py.
    play: Callable  # Takes the turns of a script.
    prompts: Callable  # Gives each prompt that the agent has had, and so each paid run.


def cli_rig(request):
    agent = request.getfixturevalue("agent")
    return Rig({"runtime": "cli"}, request.getfixturevalue("repo"), agent.play, agent.prompts)


def acp_rig(request):
    return cli_rig(request)._replace(options={"runtime": "acp"})


def cloud_rig(request):
    request.getfixturevalue("repo")
    service = request.getfixturevalue("service")
    (service.workspace / "calc.py").write_text(CALC)
    return Rig({"runtime": "cloud"}, service.workspace, service.play, lambda: cloud_prompts(service))


def local_rig(request):
    request.getfixturevalue("agent")
    repo = request.getfixturevalue("repo")
    service = request.getfixturevalue("service")
    return Rig({"runtime": "local"}, repo, service.play, lambda: cloud_prompts(service))


def cloud_prompts(service):
    return [run.prompt for agent in service.agents() for run in agent.runs]


RIGS = {"cli": cli_rig, "local": local_rig, "cloud": cloud_rig, "acp": acp_rig}
