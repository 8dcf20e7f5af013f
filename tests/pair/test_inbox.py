"""Messages. A test named `test_wN_...` closes weakness N in docs/pair.md."""

import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.pair.messages import decode, encode
from tests.support import growth_during, until

SENDER = """
import sys
from outrider.pair.channel import Channel
from outrider.pair.inbox import Inbox
inbox = Inbox(Channel(sys.argv[1]), "cursor")
for number in range(int(sys.argv[2])):
    print(inbox.append("chat", "x" * (number % 7 * 3000)).seq, flush=True)
"""


def append(pair, raw):
    with open(pair.channel / "to-cursor.jsonl", "ab") as inbox:
        inbox.write(raw)


def texts(messages):
    return [message["text"] for message in messages]


def test_w3_a_bad_or_torn_line_costs_no_other_message(pair, original):
    pair.say("a")
    append(pair, b"not json\n\xff\n[1]\n" + b"[" * 100_000 + b'\n{"seq":2,"text":"tor')
    pair.say("b")
    append(pair, b'{"seq":3,"text":"tor')
    original.say("c")
    output = pair("listen", "--as", "cursor", "--timeout", "0")
    assert texts(pair.messages(output)) == ["a", "b", "c"]
    assert "# skipped a damaged line\n" in output


def test_w3_a_killed_listener_consumes_nothing_that_it_did_not_write_out(pair):
    pair("send", "--as", "external", "--text", "-", stdin=b"x" * 2_000_000)
    listener = pair.start("listen", "--as", "cursor")
    listener.stdout.read(1)
    pair("listen", "--as", "cursor", "--timeout", "0.05", code=2)  # a stalled one holds up no timeout
    listener.kill()
    listener.wait()
    assert texts(pair.hear()) == ["x" * 2_000_000]


def test_w3_nothing_is_consumed_when_the_reader_is_gone(pair):
    pair.say("a")
    pair.sh("echo more >>a.txt")
    reading, writing = os.pipe()
    os.close(reading)
    assert pair.start("listen", "--as", "cursor", stdout=writing).wait() == 1
    assert pair.start("changes", "--as", "external", stdout=writing).wait() == 1
    os.close(writing)
    assert texts(pair.hear()) == ["a"]
    assert "+more" in pair.changes()


def test_w4_senders_and_listeners_at_once_with_kills(pair):
    chance = random.Random(4)
    senders = [
        subprocess.Popen([sys.executable, "-c", SENDER, pair.channel, count], stdout=subprocess.PIPE)
        for count in ("60", "60", "2000", "2000")
    ]
    confirmed = []
    for victim in senders[2:]:
        confirmed.append(int(victim.stdout.readline()))
        time.sleep(chance.random() / 200)
        victim.kill()
    heard = []
    while True:
        finished = all(sender.poll() is not None for sender in senders)
        listeners = [pair.start("listen", "--as", "cursor", "--timeout", "0.2") for _ in range(3)]
        outputs = subprocess_outputs(listeners)
        heard += [message["seq"] for output in outputs for message in pair.messages(output)]
        if finished and all(listener.returncode == 2 for listener in listeners):
            break
    for sender in senders:
        with sender:
            confirmed += map(int, sender.stdout.read().split())
    assert len(set(confirmed)) == len(confirmed) >= 122
    assert len(set(heard)) == len(heard)
    assert set(confirmed) <= set(heard)


def subprocess_outputs(children):
    with ThreadPoolExecutor(len(children)) as pool:
        return list(pool.map(lambda child: child.communicate()[0], children))


def test_w4_a_background_listener_does_not_steal_from_the_one_in_front(pair):
    background = pair.start_listening("cursor", "--poll", "600000")
    foreground = pair.start_listening("cursor")
    pair.say("first")
    assert texts(pair.messages(foreground.communicate()[0])) == ["first"]
    pair.say("second")
    assert texts(pair.messages(background.communicate(timeout=20)[0])) == ["second"]


def test_w4_emptied_counters_replay_nothing_and_repeat_no_seq(pair):
    pair.say("a")
    pair.hear()
    pair.sh("cd .cursor-pair/1; >cursor.offset; >to-cursor.seq")
    assert pair.say("b")["seq"] == 2
    assert texts(pair.hear()) == ["b"]


@pytest.mark.parametrize("cut", [">$f", ">$f; >to-cursor.seq", "tail -n 1 $f >t; mv t $f"])
@pytest.mark.parametrize("text", ["c", "c" * 500], ids=["shorter", "grown past the offset"])
def test_w4_a_shortened_inbox_is_still_heard(pair, cut, text):
    pair.say("a")
    pair.say("b")
    pair.hear()
    pair.sh(f"cd .cursor-pair/1; f=to-cursor.jsonl; {cut}")
    pair.say(text)
    assert texts(pair.hear()) == [text]


def test_an_offset_that_drifted_into_a_line_loses_nothing(pair, original):
    append(pair, b'{"seq":1,"text":"\xff"}\n')
    original.hear()
    pair.say("b")
    assert texts(pair.hear()) == ["b"]


def test_w4_changes_at_once_report_an_edit_once(pair):
    pair.sh("echo more >>a.txt")
    children = [pair.start("changes", "--as", "external") for _ in range(4)]
    assert sorted(b"+more" in child.communicate()[0] for child in children) == [False] * 3 + [True]
    assert [child.returncode for child in children] == [0] * 4


def test_w5_a_big_message_arrives_whole_through_a_pipe_that_does_not_block(pair):
    pair("send", "--as", "external", "--text-file", "-", stdin="é".encode() * 500_000)
    assert "64 KiB" in pair.stderr
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    listener = pair.start("listen", "--as", "cursor", stdout=writing)
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert texts(pair.messages(pipe.read())) == ["é" * 500_000]
    assert listener.wait() == 0


def test_w16_text_needs_no_shell_and_may_start_with_a_dash(pair):
    words = "- `echo a` $(echo b) 'q'\n\n\"two\""
    (pair.folder / "words").write_bytes(words.replace("\n", "\r\n").encode("utf-8-sig"))
    pair("send", "--as", "external", "--text-file", "-", stdin=words.encode())
    pair("send", "--as", "external", "--text-file", "words")
    pair("send", "--as", "external", "--text=-")
    for text in (words, "--as", "--", ""):
        pair.say(text)
    assert texts(pair.hear()) == [words, words, "-", words, "--as", "--", ""]
    for bad in (b"caf\xe9", b"x" * (16 * 1024 * 1024 + 1)):
        pair.refuses("send", "--as", "external", "--text", "-", stdin=bad)
    assert "UTF-8" in pair.refuses("send", "--as", "external", "--text", b"caf\xe9")


def test_w17_status_shows_who_listens(pair):
    def listening():
        return json.loads(pair("status"))["listening"]

    listener = pair.start_listening("cursor")
    assert listening() == {"external": None, "cursor": True}
    listener.kill()
    listener.wait()
    assert listening() == {"external": None, "cursor": False}


def test_w17_a_channel_is_closed_and_cleared_away(pair):
    pair.bare("new")
    theirs = pair.start_listening("cursor")
    mine = pair.start_listening("external", "--poll", "600000")
    pair.edit("a.txt", ("line 2.", "two"))
    assert "still open" in pair.refuses("clean")
    pair("close", "--as", "external")
    assert [message["type"] for message in pair.messages(theirs.communicate()[0])] == ["close"]
    assert mine.wait(20) == 1
    assert "closed" in pair.refuses("listen", "--as", "cursor")
    assert "closed" in pair.refuses("send", "--as", "cursor")
    assert "never sent" in pair.refuses("clean")
    assert pair.bare("clean", "--force") == "./.cursor-pair/1\n"
    assert pair.sh("ls .cursor-pair").split() == ["2"]
    pair.bare("close", ".cursor-pair/2")
    pair.bare("clean")
    assert pair.sh("ls -A").split() == [".git", "a.txt", "src"]


def test_a_listener_sleeps_until_the_original_writes(pair, original):
    listener = pair.start_listening("cursor", "--poll", "600000", "--heartbeat", "0")
    process = psutil.Process(listener.pid)
    until(lambda: growth_during(0.5, lambda: process.num_ctx_switches().voluntary) < 5)
    original.say("a")
    assert texts(pair.messages(listener.communicate(timeout=20)[0])) == ["a"]


def test_a_listener_ends_when_its_channel_is_removed(pair):
    listener = pair.start_listening("cursor")
    pair("clean", "--force")
    assert listener.wait(20) == 1


def test_a_symlink_in_a_channel_is_not_written_through(pair):
    pair.sh("ln -sf ../../a.txt .cursor-pair/1/to-cursor.seq")
    pair.refuses("send", "--as", "external")
    assert pair.sh("git status --short") == ""


@given(st.text(), st.text(), st.integers(0, 200))
def test_a_message_survives_whatever_was_torn_before_it(torn, text, cut):
    line = encode({"seq": 2, "text": text}).line
    assert len(line.splitlines()) == 1
    message = decode(encode({"seq": 1, "text": torn}).line.encode()[:cut] + line.encode() + b"\n")[-1]
    assert message.seq == 2
    assert message.text == text


def test_w16_a_forgotten_here_document_sends_no_empty_chat(pair):
    assert "stdin" in pair.refuses("send", "--as", "cursor", "--text-file", "-")
    assert not (pair.channel / "to-external.jsonl").read_text()


def test_other_users_cannot_read_a_channel(pair):
    assert pair.channel.stat().st_mode & 0o077 == 0
