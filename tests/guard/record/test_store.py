"""Adding entries to the record, from several processes and under trouble."""

import json
import os
import signal
import stat
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.core import limits
from outrider.core.errors import StoreError
from outrider.guard.cursor.payloads import EVENTS, from_hook
from outrider.guard.record import new_entry, reading
from outrider.guard.record.store import Record
from outrider.guard.record.verifying import state, verify
from outrider.host.paths import Home
from tests.guard.record.deliveries import WORKSPACE, hook, payload, shell, start_hook, store
from tests.support import cli, cli_json, found_under, until

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def record():
    with Record(Home.find()) as record:
        yield record


def test_every_event_is_stored_once_with_where_it_came_from(record):
    sent = [
        payload(event, tool_name="Shell", command="ls", workspace_roots=[WORKSPACE, "/b"]) for event in EVENTS
    ]
    ids = store(*(payload for payload in sent for _ in range(2)))
    assert ids[::2] == ids[1::2]
    assert [logged["event"] for logged in reading.log(record)][::-1] == list(EVENTS)
    for name, fields in zip(ids[::2], sent, strict=True):
        found = reading.entry(record, name)
        assert found["model"] == "composer"
        assert found["cursor_version"] == "3.18.25"
        assert found["surface"] == "app"
        assert found["workspace"] == WORKSPACE
        assert found["payload"] == fields


def test_real_payloads_come_back_as_they_were(record, captures):
    for path in (captures / "hooks" / "captured").iterdir():
        (name,) = store(path.read_bytes())
        assert store(b"\xef\xbb\xbf" + path.read_bytes() + b"\r\n") == [name]
        found = reading.entry(record, name)
        assert found["payload"] == json.loads(path.read_bytes())
        assert found["related"] == []
        assert found["surface"] == path.name.split(".")[1][:3]


def test_a_call_without_an_id_is_new_once_the_last_one_has_run(record):
    before = payload("beforeShellExecution", command="ls")
    after = payload("afterShellExecution", command="ls")
    now = time.time()
    for at, fields in enumerate((before, shell("pwd"), before, after, before)):
        store(fields, ts=now + at)
    store(before, ts=now)  # A daemon that was hung gets to the first one.
    events = [logged["event"] for logged in reading.log(record)][::-1]
    assert events == ["beforeShellExecution", "preToolUse", "afterShellExecution", "beforeShellExecution"]


def test_secrets_and_refused_files_are_not_stored(record, home):
    edge = "x " * 16_380 + TOKEN + " y" * 50_000 + f" {TOKEN} " + "z " * 16_375
    store(
        shell(f"curl -u hunter2-hunter2 -H 'X: {TOKEN}' localhost"),
        payload("beforeSubmitPrompt", prompt="x" * 180 + f" {TOKEN}", model=TOKEN),
        payload("afterShellExecution", command="cat log", output=edge),
        payload("beforeReadFile", file_path=".env", content="PLANTED=withheld"),
        payload("beforeTabFileRead", file_path=".env", content="PLANTED=withheld"),
        payload("beforeReadFile", file_path="a.py", content="an allowed file"),
        b'{"hook_event_name": "beforeReadFile", "content": "PLANTED=withheld',
        secrets=["hunter2-hunter2"],
    )
    assert record.last_seq() == 7
    assert found_under(home, "an allowed file")
    assert not [
        path for text in ("ghp_a1", "a1B2a1B2", "hunter2", "withheld") for path in found_under(home, text)
    ]
    assert {stat.S_IMODE(path.stat().st_mode) for path in (home / "outrider/record").iterdir()} == {0o600}


def test_output_is_whole_up_to_64_kb_and_then_keeps_its_ends(record):
    outputs = "a" * 65_536, "first" + "b" * 10**6 + "last"
    ids = store(*(payload("afterShellExecution", command="make", output=output) for output in outputs))
    whole, cut = (reading.entry(record, name)["payload"]["output"] for name in ids)
    assert whole == outputs[0]
    assert cut[:5] == "first"
    assert cut[-4:] == "last"
    assert "characters left out" in cut
    assert len(cut) < 65_600


TEXT = st.text(st.characters(codec=None))
VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=5,
)
KEYS = st.sampled_from(
    ("conversation_id", "model", "cursor_version", "prompt", "status", "command", "tool_input")
)


def test_any_payload_is_stored_as_strict_json_in_a_sound_chain(record):
    @given(st.sampled_from(EVENTS), st.dictionaries(KEYS, VALUES))
    def check(event, fields):
        (name,) = store(json.dumps(payload(event) | fields).encode())
        json.dumps(reading.entry(record, name), allow_nan=False)

    check()
    store(b'{"hook_event_name": "stop", "a": ' + b"[" * 500 + b"]" * 500 + b"}")
    assert verify(record)["problems"] == []


def test_a_locked_database_defers_the_entry_and_keeps_its_id(record):
    fields = shell("ls")
    with record.transaction(), Record(Home.find(), wait_s=0) as other:
        name = other.add(fields, from_hook(fields))
    assert name == new_entry.entry_id(fields, from_hook(fields))
    assert other.last_error == ""
    assert record.last_seq() == 0
    assert cli_json("guard", "show", name)["title"] == "ls"
    assert os.listdir(record.files.deferred) == []


def test_where_nothing_can_be_written_a_call_still_gets_its_id_and_an_act_fails(record, home):
    (home / "outrider").mkdir()
    (home / "outrider" / "record").touch()
    fields = shell("ls")
    assert record.add(fields, from_hook(fields)) == new_entry.entry_id(fields, from_hook(fields))
    assert "Cannot write" in record.last_error
    with pytest.raises(StoreError):
        record.act("approve")


def test_an_act_is_undone_with_the_transaction_around_it(record):
    def approve():
        with record.transaction():
            record.act("approve", "0123")
            raise KeyError

    with pytest.raises(KeyError):
        approve()
    assert record.last_seq() == 0


def test_the_daemon_signs_what_others_write_and_follows_a_new_record(record, home):
    store(shell("ls"))
    cli("daemon", "start")
    until(lambda: state(record)["signed"] == 1)
    store(shell("pwd"))
    until(lambda: state(record)["signed"] == 2)
    hook(shell("date"))
    until(lambda: state(record)["signed"] == 3)
    os.rename(record.files.folder, home / "old")
    assert hook(shell("whoami"))["permission"] == "allow"
    until(lambda: state(record)["signed"] == 1)
    assert [logged["title"] for logged in reading.log(record)] == ["whoami"]


def test_fifty_hooks_with_the_daemon_killed_among_them_lose_nothing(record):
    cli("daemon", "start")
    pid = cli_json("daemon", "status")["pid"]
    hooks = [start_hook(shell(f"echo {number}")) for number in range(50)]
    for number, (process, data) in enumerate(hooks):
        process.stdin.write(data)
        process.stdin.close()
        if number == 25:
            until(record.last_seq)
            os.kill(pid, signal.SIGKILL)
    for process, _ in hooks:
        with process.stdout:
            assert json.load(process.stdout)["permission"] == "allow"
        process.wait()
    cli("daemon", "start")
    until(lambda: state(record)["signed"] >= 50)
    assert sorted(logged["title"] for logged in reading.log(record, limit=99)) == sorted(
        f"echo {n}" for n in range(50)
    )
    assert cli_json("guard", "verify")["entries"] == 50


def test_a_secret_across_either_cut_of_a_long_prompt_leaves_no_half():
    token = "ghp_" + "Zq7" * 12
    half = limits.RECORD_MESSAGE_CHARS // 2
    for before in (half - 20, 3 * half - 20, 100):
        payload = {"hook_event_name": "beforeSubmitPrompt", "prompt": (" " * before + token).ljust(4 * half)}
        assert b"Zq7" not in new_entry.of_call(payload, from_hook(payload)).body
