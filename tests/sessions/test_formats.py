import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from outrider.core import states
from outrider.sessions.store.schema import MIGRATIONS
from tests.support import cli

FIXTURES = Path(__file__).parents[1] / "fixtures"
KEPT = (
    "session",
    "run",
    "status",
    "runtime",
    "repo",
    "summary",
    "error",
    "usage",
    "branch",
    "task",
    "queued",
)


def unpack(number, state):
    with tarfile.open(FIXTURES / f"store-{number}.tar.xz") as archive:
        for member in archive:
            (state / member.name).parent.mkdir(parents=True, exist_ok=True)
            (state / member.name).write_bytes(archive.extractfile(member).read())
    return json.loads((state / "expected.json").read_text())


@pytest.mark.parametrize("number", range(1, len(MIGRATIONS) + 1))
def test_a_store_of_every_format_opens_whole(home, client, number):
    expected = unpack(number, home / "outrider")
    assert {session["status"] for session in expected} == set(states.STATUSES)
    assert {event["kind"] for session in expected for event in session["log"]} == set(states.KINDS)
    assert [session for session in expected if session["queued"]], expected
    shown = {session.id: session for session in client.list()}
    assert len(shown) == len(expected)
    for session in expected:
        assert {name: shown[session["id"]][name] for name in KEPT} == {name: session[name] for name in KEPT}
        if session["status"] not in states.LIVE:
            assert shown[session["id"]].files == session["files"]
    assert {hit.session for hit in client.search("减法")} == {"Completed", "Cloud 云"}
    assert client.usage().total.input_tokens >= 2 * 17012
    assert "+def subtract" in client.session("Cloud 云").diff()
    for session in expected:
        assert list(client.session(session["id"]).events())[: len(session["log"])] == session["log"]
    assert (
        len(client.rm(*(session["id"] for session in expected if session["status"] not in states.LIVE))) == 6
    )


def test_the_newest_fixture_has_todays_schema(home, client, tmp_path):
    unpack(len(MIGRATIONS), tmp_path)
    client.list()
    query = "SELECT t.name, c.name FROM sqlite_master t LEFT JOIN pragma_table_info(t.name) c ORDER BY 1, 2"
    with closing(sqlite3.connect(tmp_path / "outrider.db")) as old:
        with closing(sqlite3.connect(client.pool.home.store)) as new:
            assert old.execute(query).fetchall() == new.execute(query).fetchall(), (
                "Add a migration; or, if this format is not released: python -m tests.fixtures.write_store"
            )
        dump = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"/tmp/" not in dump
    assert b"/work/" not in dump
    assert b"outrider-bench" not in dump
    assert b"crsr_" not in dump


@pytest.mark.parametrize("command", [["list"], ["search", "calc"], ["gc", "--yes"], ["rm", "Failed"]])
def test_a_store_from_a_newer_format_is_refused_untouched(home, command):
    state = home / "outrider"
    unpack(len(MIGRATIONS), state)
    with closing(sqlite3.connect(state / "outrider.db")) as db:
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS) + 1}")
    before = {file: file.read_bytes() for file in state.rglob("*") if file.is_file()}
    assert "newer Outrider" in cli(*command, code=1).stderr
    assert {file: file.read_bytes() for file in before} == before
