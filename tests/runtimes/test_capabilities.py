"""Code outside `runtimes/` asks what a runtime can do, and never which one it is."""

import ast
import re
from pathlib import Path

import pytest

import outrider
from outrider.core.capabilities import RUNTIME_NAMES, capabilities_of
from outrider.runtimes import registry

PACKAGE = Path(outrider.__file__).parent
QUOTED_NAME = rf"""["']({"|".join(RUNTIME_NAMES)})["']"""
DECLARED_NAME = rf"\b({'|'.join(name.title() for name in RUNTIME_NAMES)})\.name\b"
# In SQL, a template or a script.
COMPARISON_IN_TEXT = re.compile(rf"(?i)runtime(\.value)?\s*(===?|!==?|=|(not )?in)\s+[(\[]?{QUOTED_NAME}")


def questions_in_python(source):
    """List the comparisons of a runtime with a name, and the collections of names that could serve one."""
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare | ast.Match):
            text = re.sub(r"capabilities_of\(.*?\)", "capabilities", ast.unparse(node))
            if "runtime" in text.lower() and re.search(f"{QUOTED_NAME}|{DECLARED_NAME}", text):
                found.append(text)
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Tuple | ast.List | ast.Set):
            values = {getattr(item, "value", None) for item in node.value.elts}
            if len(values) > 1 and values <= set(RUNTIME_NAMES):
                found.append(ast.unparse(node))
    return found


def test_no_code_outside_the_runtimes_asks_which_runtime_it_has():
    found = []
    for path in sorted(PACKAGE.rglob("*")):
        relative = path.relative_to(PACKAGE)
        if path.suffix not in (".py", ".html", ".js") or relative.parts[0] in ("runtimes", "testing"):
            continue
        source = path.read_text()
        questions = [match[0] for match in COMPARISON_IN_TEXT.finditer(source) if path.suffix != ".py"]
        if path.suffix == ".py" and re.search(f"{QUOTED_NAME}|{DECLARED_NAME}", source):
            questions += questions_in_python(source)
            questions += re.findall(rf"runtime = '(?:{'|'.join(RUNTIME_NAMES)})'", source)
        found += [f"{relative}: {question}" for question in questions]
    assert found == []


@pytest.mark.parametrize(
    "source",
    [
        'options.runtime == "cloud"',
        'runtime not in (None, "acp")',
        '(run.runtime, run.mode) == ("cli", "supervised")',
        "runtime != Local.name",
        'REMOTE = ("cloud", "local")',
    ],
)
def test_the_scan_sees_each_way_of_asking(source):
    assert len(questions_in_python(source)) == 1


@pytest.mark.parametrize("name", RUNTIME_NAMES)
def test_a_declared_runtime_has_an_implementation(name):
    assert callable(registry.load(name).execution)


@pytest.mark.parametrize("name", RUNTIME_NAMES)
def test_a_runtime_works_either_here_or_on_a_vm(name):
    assert capabilities_of(name).works_here != capabilities_of(name).works_on_vm
