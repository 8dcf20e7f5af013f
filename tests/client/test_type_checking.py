"""Strict mypy accepts a right program that uses the Python API, and finds each slip in a wrong one."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import outrider
from outrider.core import states

RIGHT = """
import pathlib
from typing import assert_type

import outrider


def blocking(client: outrider.Client, options: outrider.StartOptions) -> None:
    result = outrider.run("x", model="m", max_wall_s=5, checks=["true"], repo=pathlib.Path(), mode="plan")
    assert_type(result.summary, str | None)
    assert_type(result.usage.input_tokens, int | None)
    assert_type([file.path for file in result.files or []], list[str])
    assert_type(result.checks[0].failed_before, bool | None)
    if result.question:
        assert_type(result.question.choices[0].label, str)
    print(result["summary"], result.get("error"), dict(result), {**result})
    assert_type(client.run("x", **options), outrider.Result)
    session = client.create_session("Title", runtime="cloud", pool="big", worktree=True)
    for event in session.send("x", queue=True, images=["a.png"]).events():
        assert_type(event.seq, int)
        if event.kind == "tool_use":
            assert_type(event.tool, str)
        elif event.kind in ("content", "reasoning"):
            assert_type(event.text, str)
    assert_type(session.page().events, list[outrider.Event])
    assert_type(session.changes().patch, bytes)
    assert_type(session.undo().files, list[outrider.ChangedFile])
    assert_type(client.list(limit=None), list[outrider.Result])
    assert_type(client.race("x", models=["a", "b"], checks=("true",)).winner, str | None)
    assert_type(client.search("x")[0].snippet, str)
    assert_type(client.usage().total.cost_cents, float | None)
    assert_type(client.gc().snapshots.bytes, int)
    assert_type(client.rm("x")[0].erased, bool)
    assert_type(client.models().models[0].aliases, list[str])
    assert_type(client.notices()[0].result, outrider.Result)


async def awaited(client: outrider.AsyncClient) -> None:
    run = await client.start("x", title="Title", fix_rounds=0)
    async for event in run.events():
        if event.kind == "file_diff":
            assert_type(event.added, int | None)
    assert_type(await run.wait(timeout_s=1), outrider.Result)
    assert_type(await client.race("x", n=2), outrider.Standings)
"""

PREAMBLE = """
import outrider

async def main(
    client: outrider.Client,
    session: outrider.Session,
    async_client: outrider.AsyncClient,
    async_session: outrider.AsyncSession,
    result: outrider.Result,
    event: outrider.Event,
    hold: outrider.Hold,
) -> None:
"""

# Each wrong line, with the codes of the errors that it must get.
WRONG = {
    'outrider.run("x", modle="m", max_wall_s="soon").sumary': ["arg-type", "attr-defined", "call-arg"],
    'outrider.run("x", checks="pytest")': ["arg-type"],
    'client.start("x", mode="plna")': ["arg-type"],
    'client.create_session("x", queue=True)': ["call-arg"],
    'client.race("x", modles=["a"])': ["call-arg"],
    'client.start_race("x", n=2, fix_rounds="two")': ["arg-type"],
    "client.list()[0].titel": ["attr-defined"],
    "client.models().models[0].nmae": ["attr-defined"],
    "client.usage().total.tokens": ["attr-defined"],
    "client.notices()[0].result.sumary": ["attr-defined"],
    'session.send("x", runtime="cloud")': ["call-arg"],
    'session.events(kind="tool")': ["arg-type"],
    "session.changes().files[0].name": ["attr-defined"],
    "session.apply(comit=True)": ["call-arg"],
    "result.checks[0].pased": ["attr-defined"],
    "result.summary.strip()": ["union-attr"],
    'print(result.status == "complete")': ["comparison-overlap"],
    'print(event.kind == "content" and event.tool)': ["attr-defined"],
    "hold.rlue": ["attr-defined"],
    'await async_client.run("x", modle="m")': ["call-arg"],
    'await async_session.send("x", steer="yes")': ["arg-type"],
    "(await async_session.status()).sumary": ["attr-defined"],
}

PROGRAMS = {
    "right.py": RIGHT,
    "wrong.py": PREAMBLE + "".join(f"    {line}\n" for line in WRONG),
    "statuses.py": PREAMBLE + "".join(f"    print(result.status == {name!r})\n" for name in states.STATUSES),
    "names.py": f"from outrider import {', '.join(dir(outrider))}\n",
}


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """What one run of mypy says of all the programs."""
    folder = tmp_path_factory.mktemp("programs")
    for name, text in PROGRAMS.items():
        Path(folder, name).write_text(text)
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir=/dev/null", *PROGRAMS]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.stderr == ""
    return [line for line in done.stdout.splitlines() if ": error: " in line]


@pytest.mark.parametrize("program", ["right.py", "statuses.py", "names.py"])
def test_a_right_program_has_no_error(errors, program):
    assert [error for error in errors if error.startswith(program)] == []


def test_each_slip_is_an_error(errors):
    lines = PROGRAMS["wrong.py"].splitlines()
    codes = {}
    for error in errors:
        if found := re.fullmatch(r"wrong\.py:(\d+): .*\[([a-z-]+)\]", error):
            line = lines[int(found[1]) - 1].strip()
            codes[line] = sorted([*codes.get(line, []), found[2]])
    assert codes == WRONG
