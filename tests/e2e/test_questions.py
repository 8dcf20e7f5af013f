"""An agent's question reaches the user, and only the user answers it."""

import os
import pty
import select
import subprocess

import pytest

from outrider.testing import plan, question, say, wait_for
from tests.support import OUTRIDER, cli, cli_json, said, until

pytestmark = pytest.mark.usefixtures("repo")


def asked(text):
    return until(lambda: (each := cli_json("status", "Go")["question"]) and each["text"] == text and each)


def test_answer_takes_numbers_labels_and_skip(agent):
    agent.play(
        [
            question("Tone?", ["Very formal", "Casual"], as_permission=True),
            question("Files?", ["a", "b", "c"], multiple=True),
            question("Name?", []),
        ]
    )
    cli("run", "Go", "--runtime", "acp", "--detach")
    asked("Tone?")
    assert (
        "Tone?\n  1. Very formal\n  2. Casual\nAnswer with: outrider answer Go NUMBER"
        in cli("status", "Go").stdout
    )
    for words, named in ((["3"], "not one of the choices"), (["1", "2"], "one choice"), ([], "--skip")):
        assert named in cli("answer", "Go", *words, code=2).stderr
    cli("answer", "Go", "very FORMAL")
    assert asked("Files?")["multiple"]
    cli("answer", "Go", "3", "a")
    asked("Name?")
    cli("answer", "Go", "--skip")
    assert cli_json("wait", "Go")["summary"] == "Very formala, c(no answer)"
    assert "not waiting" in cli("answer", "Go", "1", code=2).stderr


@pytest.mark.parametrize("words", ["one more thing", "it needs authorization"])
@pytest.mark.parametrize("step", [plan("1. Think."), question("Tone?", ["Casual"])], ids=["plan", "question"])
def test_all_that_was_said_comes_before_a_plan_or_a_question(agent, client, words, step):
    """Both texts end in what could begin a secret."""
    agent.play([say(words), step])
    run = client.start("Go", runtime="acp")
    before = []
    for event in run.events():
        if event.kind == "lifecycle" and event.event == step["step"]:
            break
        before.append(event)
    run.stop()
    assert said(before) == words


def test_a_pipe_is_told_of_the_question_and_never_answers_it(agent):
    agent.play([question("Tone?", ["Formal", "Casual"])])
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([OUTRIDER, "run", "Go", "--runtime", "acp"], text=True, **pipes) as watcher:
        watcher.stdin.write("1\n")
        watcher.stdin.flush()
        next(line for line in watcher.stderr if "Answer with" in line)
        cli("answer", "Go", "2")
        assert watcher.wait(30) == 0
    assert cli_json("status", "Go")["summary"] == "Casual"


def test_the_live_view_asks_at_a_terminal(agent, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    choices = ["Very formal", "Casual\x1b]0;title\x07"]
    questions = [
        question(text, choices, multiple=text == "Both?") for text in ("Tone?", "Both?", "Skip?", "Far?")
    ]
    agent.play([say("Ready. "), wait_for(tmp_path / "go"), *questions])
    ours, theirs = pty.openpty()
    command = [OUTRIDER, "run", "Go", "--runtime", "acp"]
    watcher = subprocess.Popen(command, preexec_fn=lambda: os.login_tty(theirs))
    shown, seen = bytearray(), 0

    def expect(text):
        nonlocal seen
        while (found := shown.find(text.encode(), seen)) < 0:
            assert select.select([ours], [], [], 30)[0], shown.decode()
            shown.extend(os.read(ours, 65536))
        seen = found + len(text)

    try:
        until(lambda: agent.prompts())
        os.write(ours, b"2\n")  # Typed before there was a question.
        expect("2\r\n")
        (tmp_path / "go").touch()
        expect("Or type a number")
        os.write(ours, b"\n9\xff\n")
        expect("not one of the choices")
        os.write(ours, b"very formal\n")
        expect("Or type the numbers")
        os.write(ours, b"1, 2\n")
        expect("Or type a number")
        os.write(ours, b"Skip\n")
        expect("Or type a number")
        cli("answer", "Go", "1")
        expect("completed")
        assert watcher.wait(30) == 0
    finally:
        watcher.kill()
        os.close(ours)
        os.close(theirs)
    assert b"\x1b]0;title" not in shown
    assert (
        cli_json("status", "Go")["summary"] == f"Ready. Very formal{', '.join(choices)}(no answer)Very formal"
    )
