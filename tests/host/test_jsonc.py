import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.core.errors import SettingsError
from outrider.host.config_edit.jsonc import Document

OURS = {"command": "outrider", "args": ["mcp"]}
LAYOUTS = [
    "{}",
    '{"a": 1}',
    '{ "a": 1, }',
    '\ufeff{\r\n\t"a": 1 // why\r\n}\r\n',
    '// top\n{\n    "a": "http://x/*y*/", /* b */\n    "b": [1,],\n    // last\n}\n',
    '{\n  "a": 1  \n\n}',
    "{\n  // nothing yet\n}\n",
]


@pytest.mark.parametrize("text", LAYOUTS)
def test_removing_what_was_added_gives_back_every_byte(text):
    added = Document(text).put(["servers", "outrider"], OURS)
    assert added.get() == Document(text).get() | {"servers": {"outrider": OURS}}
    assert added.put(["servers", "outrider"], OURS).text == added.text
    assert added.remove(["servers"]).text == text


def test_a_new_entry_follows_the_layout_of_the_file():
    added = Document('{\r\n\t"a": 1 // why\r\n}\r\n').put(["b"], [2])
    assert added.text == '{\r\n\t"a": 1, // why\r\n\t"b": [\r\n\t\t2\r\n\t]\r\n}\r\n'


def test_real_files_survive_an_edit_and_its_undoing(captures):
    paths = [*captures.glob("hooks/configs*/hooks.*"), *captures.glob("hooks/configs*/mcp.*")]
    assert len(paths) > 10
    for path in paths:
        before = Document.read(str(path))
        for event, hooks in (before.get(["hooks"]) or {}).items():
            added = before.append(["hooks", event], OURS)
            assert added.get(["hooks", event]) == [*hooks, OURS]
            assert added.remove(["hooks", event, len(hooks)]).text.encode() == path.read_bytes()
        assert before.put(["new", "entry"], OURS).remove(["new"]).text.encode() == path.read_bytes()


@given(st.data(), st.lists(st.integers(), min_size=1, max_size=4), st.booleans())
def test_edits_mean_the_same_wherever_the_comments_are(data, items, trailing):
    gap = st.sampled_from(["", " ", "\n  ", " // c, ]\n", "/* c */", "\r\n"])
    ending = [",", "]"] if trailing else ["]"]
    tokens = ["[", *" , ".join(map(str, items)).split(), *ending]
    document = Document("".join(data.draw(gap) + token for token in tokens))
    gone = data.draw(st.integers(0, len(items) - 1))
    for edited, expected in (
        (document.remove([gone]), items[:gone] + items[gone + 1 :]),
        (document.append([], OURS), [*items, OURS]),
        (document.put([gone], OURS), [*items[:gone], OURS, *items[gone + 1 :]]),
    ):
        assert edited.get() == expected
        assert edited.text.count(" c") == document.text.count(" c")


@pytest.mark.parametrize("text", ["", "\ufeff", "// only this"])
def test_a_file_with_no_value_becomes_an_object(text):
    edited = Document(text).append(["hooks", "stop"], 1)
    assert edited.text.startswith(text)
    assert edited.get() == {"hooks": {"stop": [1]}}


@pytest.mark.parametrize(
    "text", ["{", '{"a" 1}', "{a: 1}", "[1 2]", "{} x", "/* {}", "[" * 10_000, "[]", "[,]"]
)
def test_a_spoilt_file_is_refused_by_name(text):
    with pytest.raises(SettingsError, match=r"mcp\.json"):
        Document(text, "mcp.json").put(["a"], 1)


def test_writing_keeps_a_symlink_and_the_mode(tmp_path):
    real = tmp_path / "real.json"
    link = tmp_path / "link.json"
    real.write_text("{}")
    real.chmod(0o640)
    link.symlink_to(real)
    Document.read(str(link)).put(["a"], 1).write(str(link))
    assert link.is_symlink()
    assert json.loads(real.read_text()) == {"a": 1}
    assert real.stat().st_mode & 0o777 == 0o640
    real.chmod(0o440)
    with pytest.raises(SettingsError, match="read-only"):
        Document("{}").write(str(link))
    assert sorted(tmp_path.iterdir()) == [link, real]
