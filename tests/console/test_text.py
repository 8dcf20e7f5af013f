from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.core.diff.unified import unified
from outrider.frontends.cli.output import inert
from outrider.frontends.console import markdown_to_html, patches

TAGS = {*"p a b br em strong s code pre span ul ol li hr blockquote table thead tbody tr th td mark".split()}  # noqa: SIM905
PIECES = (
    *("<script>", "<img src=x onerror=y>", "](javascript:x)", "](https://a.example/?\"x)", "![", "[", "<", ">", '"'),
    *("`", "```", "```html\n", "\n", "\n\n", "| a |\n|:-:|\n", "*", "&lt;", "<data:x>", "\u202e", "\r", " ", "x"),
    "&#x202e;",
)  # fmt: skip
LINES = st.lists(
    st.sampled_from(["a = 1", "a = 2", '"""', "", "<b>", "@@ -1 +1 @@", "diff --git a/x b/x", "-- x", "\tb\r", "\f"]),
    max_size=30,
)  # fmt: skip


class Read(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text = ""
        self.tags = []
        self.feed(str(html))
        self.close()

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_markdown_makes_only_harmless_elements(text):
    for html in (
        markdown_to_html.markdown(text),
        markdown_to_html.ticked(text),
        markdown_to_html.code(text, "html"),
    ):
        assert "\u202e" not in html
        for tag, attributes in Read(html).tags:
            assert tag in TAGS
            assert set(attributes) <= {"class", "href", "title", "target", "rel", "start"}
            assert attributes.get("href", "https://").startswith("https://")


@pytest.mark.parametrize(
    ("text", "shown", "address"),
    [
        ("![chart](https://a.example/x.png)", "[image: chart]", "https://a.example/x.png"),
        ("[calc](src/calc.py)", "calc", None),
        ("[go](JaVaScRiPt:alert(1))", "go", None),
        ("[go](//a.example)", "go", None),
        ("[go](/#/guard)", "go", None),
    ],
)
def test_only_a_web_address_is_a_link_and_an_image_is_never_loaded(text, shown, address):
    read = Read(markdown_to_html.markdown(text))
    assert read.text.strip() == shown
    assert read.tags[1][0] == "a"
    assert read.tags[1][1].get("href") == address


@given(LINES, LINES, st.sampled_from(["a.py", "a b/b c.js", 'q"uo\\te', "naïve\t.md"]), st.booleans())
def test_each_row_of_a_diff_is_that_line_of_its_file(before, after, path, ends):
    texts = ["".join(f"{line}\n" for line in before), "\n".join([*after, "end"]) + ("\n" if ends else "")]
    change, patch = unified(path, *texts)
    first, file = patches.parse(unified("first", None, "x\n")[1] + patch)
    assert first.status == "A"
    assert file.path == path
    assert file.added == change.added
    assert file.removed == change.removed
    assert file.size(split=False) == len(file.block(0, split=False))
    for side, (text, name) in enumerate(zip(texts, ("old", "new"), strict=True)):
        numbered = [line for line in file.lines if getattr(line, name)]
        assert [pair[side] for pair in file.pairs if pair[side] and getattr(pair[side], name)] == numbered
        for line in numbered:
            expected = text.split("\n")[getattr(line, name) - 1].removesuffix("\r")
            assert Read(file.html(line)).text == inert(expected)


def test_the_changed_word_is_marked_and_a_huge_line_is_cut():
    (file,) = patches.parse(
        unified("a.py", "wait(seconds=1)\n", "wait(seconds=60)\n" + "x" * 10**6 + "\n")[1]
    )
    _, _, changed, huge = map(file.html, file.block(0, split=False))
    assert '<mark><span class="n">60</span></mark>' in changed
    assert huge.endswith("x [1,000,000 characters in all]")


def test_an_entity_cannot_reorder_a_line():
    assert Read(markdown_to_html.markdown("a&#x202e;b &#8294;")).text.strip() == r"a\u202eb \u2066"
