"""The daemon's table of methods is whole, and each method declares its reply."""

import inspect
import pkgutil
import typing
from importlib import import_module

import pytest

from outrider import DaemonError
from outrider.daemon import methods
from outrider.daemon.dispatch import METHODS, load_method


def types_in(annotation):
    """The annotation, and all that is nested in it."""
    yield typing.get_origin(annotation) or annotation
    for argument in typing.get_args(annotation):
        yield from types_in(argument)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_declares_its_reply(name):
    reply = inspect.signature(load_method(name).function).return_annotation
    assert set(types_in(reply)) & {object, dict, typing.Any, inspect.Signature.empty} == set()


def test_the_table_lists_every_method():
    defined = []
    for found in pkgutil.iter_modules(methods.__path__):
        module = import_module(f"{methods.__name__}.{found.name}")
        for name, function in inspect.getmembers(module, inspect.iscoroutinefunction):
            is_public = function.__module__ == module.__name__ and not name.startswith("_")
            if is_public and "context" in inspect.signature(function).parameters:
                defined.append(f"{found.name}.{name}")
    assert sorted(defined) == sorted(METHODS.values())


@pytest.mark.parametrize("name", ["queries.get_status", "reading.nothing", "os.system", ""])
def test_a_name_that_the_table_lacks_is_no_method(client, name):
    with pytest.raises(DaemonError, match="There is no method"):
        client.pool.call(name, {})
