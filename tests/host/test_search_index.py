import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.host.search_index import IndexedText, TextIndex, fold, snippet, words_of


def part(texts):
    return lambda: [IndexedText("session", "run", seq, 0, "prompt", text) for seq, text in enumerate(texts)]


def search(folder, parts, text):
    return list(TextIndex(str(folder)).find(0, parts, words_of(text)))


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("src/billing/webhook_retry.py", "ING/WEBHOOK_re"),
        ("parseHttpResponse()", "httpresp"),
        ("修复了重试逻辑", "重试"),
        ("修复了重试逻辑", "试"),
        ("ﾘﾄﾗｲを修正", "リトライ"),
        ("Straße", "STRASSE"),
        ("İstanbul \u0131ş\u0131k", "istanbul IŞIK"),
        ("ΟΔΟΣ", "οδος"),
        ("cafe\u0301", "CAFÉ"),
        ('say "hi" NEAR(a b) OR c* -d ^e f:g', '"hi" NEAR(a OR c* -d ^e f:g'),
        ("before\0after", "after"),
        ("ß" * 5000 + " needle " + "x" * 500, "needle"),
    ],
)
def test_finds_any_part_in_any_case(tmp_path, text, query):
    (hit,) = search(tmp_path, {"a": part([text, "nothing to see"])}, query)
    assert hit.seq == 0
    for word in words_of(query):
        assert word in fold(snippet(hit.text, words_of(query)))


TEXT = st.text("abAB \"*%_'\\\0重试ßİ\uffff😀", max_size=12)


@given(texts=st.lists(TEXT, min_size=1, max_size=6), grown=TEXT, query=TEXT.filter(lambda t: fold(t).split()))
def test_agrees_with_plain_comparison_as_a_passage_grows(tmp_path_factory, texts, grown, query):
    folder = tmp_path_factory.mktemp("index")
    search(folder, {"short": part(list(texts)), "gone": part([query])}, query)
    texts[-1] += grown
    for asked in (query, *(text[1:6] for text in texts if fold(text[1:6]).split())):
        matching = [seq for seq, text in enumerate(texts) if all(w in fold(text) for w in words_of(asked))]
        assert [hit.seq for hit in search(folder, {"long": part(texts)}, asked)] == matching[::-1]


def test_a_part_is_read_once_unless_its_file_is_damaged(tmp_path):
    search(tmp_path, {"a": part(["needle one"])}, "needle")
    parts = {"a": part(["needle, read again"]), "b": part(["needle two"])}
    assert [hit.text for hit in search(tmp_path, parts, "needle")] == ["needle two", "needle one"]
    file = tmp_path / "0"
    file.write_bytes(file.read_bytes().replace(b"needle", b"noodle"))
    assert [hit.text for hit in search(tmp_path, parts, "needle")] == ["needle two", "needle, read again"]
