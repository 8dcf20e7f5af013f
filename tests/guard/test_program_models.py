"""The table of programs' models, whose functions are named by text and imported late."""

import subprocess
import sys

import pytest

from outrider.guard.shell.programs import MODELS, load_model

MODULES_AFTER_A_COMMAND = """
import sys
from outrider.guard.entry.tool_calls import from_call
from_call("Shell", {"command": "echo hello"}, "/srv/project")
print(*sys.modules)
"""


@pytest.mark.parametrize("name", sorted(set(MODELS.values())))
def test_each_model_in_the_table_exists(name):
    assert callable(load_model(name))


def test_a_command_loads_only_the_models_that_it_needs():
    modules = subprocess.check_output([sys.executable, "-c", MODULES_AFTER_A_COMMAND], text=True).split()
    assert "outrider.guard.shell.programs.builtins" in modules
    assert "outrider.guard.shell.programs.git" not in modules
