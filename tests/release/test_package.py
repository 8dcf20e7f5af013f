"""What the wheel holds, and what it says that it needs."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from zipfile import ZipFile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.release.building import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NEEDED = [Requirement(line) for line in PROJECT["dependencies"]]
OTEL = [Requirement(line) for line in PROJECT["optional-dependencies"]["otel"]]


def test_the_wheel_holds_every_tracked_file_of_src_and_no_other(source, wheel):
    src = source / "src"
    tracked = {str(path.relative_to(src)) for path in src.rglob("*") if path.is_file()}
    with ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {name for name in names if ".dist-info/" not in name} == tracked
    assert "outrider/py.typed" in names
    assert "LICENSE" in [name.rpartition("/")[2] for name in names]


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_declared_and_every_dependency_imported():
    providers, used = packages_distributions(), set()
    for path in (ROOT / "src").rglob("*.py"):
        declared = {each.name for each in NEEDED + (OTEL if path.name == "otel.py" else [])}
        for module in set(imported(path)) - sys.stdlib_module_names - {"outrider"}:
            names = set(map(canonicalize_name, providers.get(module, [module])))
            assert names & declared, f"{path} imports {module}, which pyproject.toml does not declare"
            used |= names
    assert {each.name for each in NEEDED} <= used


def test_every_dependency_has_a_lower_bound():
    assert [each.name for each in NEEDED + OTEL if ">=" not in str(each.specifier)] == []
