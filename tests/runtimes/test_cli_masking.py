import json

from hypothesis import given
from hypothesis import strategies as st

from outrider.runtimes.cli.masking import Masker

SECRETS = ['ab"cab-é1', "ccc-12345"]
WORDS = st.lists(st.sampled_from([*SECRETS, "ab", 'ab"c', "cc", " ", "é", "\n", "word"]), max_size=12)
CALL = b'{"type":"tool_call","text":"ab"}\n'


def delta(text):
    event = {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}, "timestamp_ms": 1}
    return json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


@given(WORDS, st.integers(1, 12), st.integers(1, 5))
def test_a_secret_is_masked_however_deltas_and_reads_split_it(words, size, per_read):
    text = "".join(words)
    masker = Masker(SECRETS, "#")
    lines = [delta(text[at : at + size]) for at in range(0, len(text), size)]
    out = b"".join(masker.feed(b"".join(lines[at : at + per_read])) for at in range(0, len(lines), per_read))
    *said, call = (out + masker.feed(CALL)).splitlines(keepends=True)
    assert len(said) == len(lines)
    assert call == CALL
    assert masker.held == b""
    expected = text.replace(SECRETS[0], "#").replace(SECRETS[1], "#")
    assert "".join(json.loads(line)["message"]["content"][0]["text"] for line in said) == expected


def test_only_lines_that_could_begin_a_secret_wait():
    masker = Masker(SECRETS, "#")
    assert masker.feed(delta("Now ") + delta("c") + delta("c")) == delta("Now ")
    assert masker.release() == delta("c") * 2
