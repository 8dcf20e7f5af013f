"""The blocking and the asyncio client offer the same methods, and load little until they are used."""

import inspect
import subprocess
import sys

import pytest

import outrider

PAIRS = [
    (outrider.Client, outrider.AsyncClient),
    (outrider.Session, outrider.AsyncSession),
    (outrider.Run, outrider.AsyncRun),
]


def modules_loaded_by(statement):
    program = f"import sys; {statement}; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    return set(done.stdout.split())


def methods_of(cls):
    """The parameters and the docstring of each public method, as `help` shows them."""
    return {
        name: (list(inspect.signature(method).parameters.values()), method.__doc__)
        for name, method in inspect.getmembers(cls, inspect.isfunction)
        if not name.startswith("_")
    }


@pytest.mark.parametrize(("blocking", "awaited"), PAIRS)
def test_both_clients_have_the_same_methods(blocking, awaited):
    assert methods_of(blocking) == methods_of(awaited)


def test_importing_outrider_loads_no_other_module_of_it():
    loaded = modules_loaded_by("import outrider")
    assert [name for name in loaded if name.startswith("outrider")] == ["outrider"]


def test_the_blocking_client_and_every_reply_load_nothing_slow():
    loaded = modules_loaded_by("from outrider import Client; from outrider.core.replies import Worker")
    assert loaded & {"typing", "msgspec", "asyncio", "outrider.client.history"} == set()
