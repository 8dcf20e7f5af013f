import itertools
import tracemalloc

from hypothesis import given, settings
from hypothesis import strategies as st

from outrider.core import limits
from outrider.runtimes.framing import Framer, oversized


@settings(max_examples=500)
@given(
    chunks=st.lists(st.text("ab\n", max_size=12).map(str.encode), max_size=12),
    separator=st.sampled_from([b"\n", b"\n\n"]),
    limit=st.integers(1, 12),
)
def test_records_are_those_of_one_split_wherever_the_chunks_end(chunks, separator, limit):
    framer = Framer(separator, limit)
    records = list(itertools.chain.from_iterable(map(framer.feed, chunks)))
    *whole, rest = b"".join(chunks).split(separator)
    assert records == [len(record) if len(record) > limit else record for record in whole]
    assert framer.waiting == len(rest)


def test_a_record_of_20_mb_comes_whole():
    framer = Framer(b"\n")
    piece = b"x" * 50_000
    for _ in range(400):
        assert not framer.feed(piece)
    assert framer.feed(b"\nnext\n") == [piece * 400, b"next"]


def test_an_endless_record_costs_no_more_memory_than_the_limit():
    framer = Framer(b"\n\n", limits.MIB)
    piece = b"x" * 65536
    tracemalloc.start()
    try:
        for _ in range(500):
            assert not framer.feed(piece)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3 * limits.MIB
    assert framer.feed(b"\n\nnext\n\n") == [500 * 65536, b"next"]


def test_the_note_on_an_oversized_event_gives_its_size_and_the_limit():
    assert oversized(70_000_000).text == "An event of 70,000,000 bytes was left out: the limit is 64 MiB."
