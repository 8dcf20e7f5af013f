"""Signing and verifying the record, and expiring its bodies."""

import hashlib
import json
import os
import time

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from outrider.guard.record import Files, chain
from outrider.guard.record.store import Record
from outrider.guard.record.verifying import verify
from outrider.host.paths import Home
from tests.guard.record.deliveries import chat, shell, sql, store
from tests.support import cli, cli_json, found_under, until


@pytest.fixture
def checkpoint(tmp_path):
    """Of six signed entries."""
    store(*(shell(f"echo {number}") for number in range(6)))
    path = tmp_path / "checkpoint.json"
    path.write_text(cli("guard", "export", "--checkpoint").stdout)
    return path


def problems():
    with Record(Home.find()) as record:
        return " ".join(verify(record)["problems"])


def forget_signatures():
    os.remove(Files(Home.find()).head)
    os.remove(Files(Home.find()).key)


SWAP = "UPDATE {0} SET seq = -seq WHERE seq IN (2, 3); UPDATE {0} SET seq = 5 + seq WHERE seq < 0;"


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ("UPDATE entries SET verdict = 'block' WHERE seq = 3", "Entry 3 was edited"),
        ("UPDATE entries SET ts_ms = x'00' WHERE seq = 6", "Entry 6 was edited"),
        ("UPDATE entries SET model = CAST(x'ff' AS TEXT) WHERE seq = 3", "cannot be read after entry"),
        (
            "UPDATE bodies SET body = replace(body, 'echo', 'ecko') WHERE seq = 2",
            "body of entry 2 was edited",
        ),
        ("UPDATE bodies SET title = 'ls' WHERE seq = 2", "body of entry 2 was edited"),
        ("DELETE FROM bodies WHERE seq = 1", "body of entry 1 was removed"),
        ("DELETE FROM entries WHERE seq = 1", "Entry 1 was removed"),
        ("DELETE FROM entries WHERE seq IN (3, 4)", "Entries 3 to 4 were removed"),
        (SWAP.format("entries") + SWAP.format("bodies"), "Entry 2 was edited or moved"),
        ("DELETE FROM entries WHERE seq > 4", "tail was cut"),
        ("DROP TABLE entries", "cannot be read"),
    ],
)
def test_a_change_is_found(checkpoint, change, found):
    assert problems() == ""
    sql(change)
    assert found in cli("guard", "verify", code=5).stdout


def test_a_chain_that_was_hashed_anew_is_found_and_never_signed(checkpoint, home):
    sql("DELETE FROM entries WHERE seq > 3")
    store(*(shell("true") for _ in range(5)))
    assert "rewritten" in problems()
    assert "Nothing more is signed" in cli("guard", "export", "--checkpoint", code=1).stderr
    cli("daemon", "start")
    until(lambda: "not signed" in (home / "outrider" / "daemon.log").read_text())
    assert "rewritten" in problems()


@pytest.mark.parametrize("name", ["head", "key", "database"])
def test_a_removed_file_is_found(checkpoint, name):
    os.remove(getattr(Files(Home.find()), name))
    assert ("tail was cut" if name == "database" else "was removed") in problems()


def test_a_checkpoint_finds_a_cut_that_was_signed_again(checkpoint):
    store(shell("later"))
    checkpoint.write_bytes(b"\xef\xbb\xbf" + checkpoint.read_bytes().replace(b"\n", b"\r\n"))
    assert "Not signed yet: the last 1" in cli("guard", "verify", "--checkpoint", checkpoint).stdout
    sql("DELETE FROM entries WHERE seq > 4")
    forget_signatures()
    cli("guard", "export", "--checkpoint")
    assert problems() == ""
    assert "tail was cut" in cli("guard", "verify", "--checkpoint", checkpoint, code=5).stdout


def test_a_checkpoint_must_be_one(checkpoint):
    checkpoint.write_text(json.dumps(json.loads(checkpoint.read_text()) | {"seq": 5}))
    assert "signature" in cli("guard", "verify", "--checkpoint", checkpoint, code=5).stdout
    checkpoint.write_text("[]")
    assert "not a signed head" in cli("guard", "verify", "--checkpoint", checkpoint, code=2).stderr


def test_an_export_can_be_checked_from_the_docs_alone(checkpoint):
    def digest(text):
        return hashlib.blake2b(text.encode(), digest_size=32).hexdigest()

    previous = "0" * 64
    for line in cli("guard", "export").stdout.splitlines():
        entry = json.loads(line)
        assert (
            digest(f"{entry['title']}\n{json.dumps(entry['body'], separators=(',', ':'))}")
            == entry["body_hash"]
        )
        previous = digest(
            previous + json.dumps([entry[name] for name in chain.FIELDS], separators=(",", ":"))
        )
        assert previous == entry["hash"]
    head = json.loads(checkpoint.read_text())
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(head["key"]))
    key.verify(bytes.fromhex(head["signature"]), f"outrider-record-1 6 {previous} {head['ts_ms']}".encode())


def test_bodies_expire_and_the_chain_still_verifies(home):
    old, *_ = store(*chat("an ancient question", "an ancient answer"), ts=time.time() - 100 * 86400)
    store(
        *chat("a private question", "no", conversation="private"),
        *chat("a new question", "yes", conversation="new"),
    )
    assert len(cli_json("search", "question")) == 3
    cli("daemon", "stop")
    cli("guard", "expire", "--older-than", "90d", code=2)
    assert cli_json("guard", "expire", "--older-than", "90d", "--yes") == {"erased": 5}
    assert cli_json("guard", "expire", "--conversation", "priv", "--yes") == {"erased": 5}
    assert found_under(home, "ancient") == found_under(home, "private question") == []
    assert [hit["snippet"] for hit in cli_json("search", "question")] == ["a new question"]
    assert "has expired" in cli("guard", "show", old).stdout
    assert cli_json("guard", "verify")["expired"] == 10
    sql("DELETE FROM bodies WHERE seq = 12")
    assert problems() == "The body of entry 12 was removed."


def test_the_daemon_expires_bodies_by_the_setting(configure):
    configure("record_keep_days = 30")
    store(shell("old"), ts=time.time() - 31 * 86400)
    store(shell("new"))
    cli("daemon", "start")
    until(lambda: [logged["title"] for logged in cli_json("guard", "log")][:2] == [None, "new"])


def test_an_erasure_excuses_no_later_entry():
    with Record(Home.find()) as record:
        record.act("expire", str(10**9))
        store(shell("ls"))
        sql("DELETE FROM bodies WHERE seq = 2")
        assert verify(record)["problems"] == ["The body of entry 2 was removed."]
