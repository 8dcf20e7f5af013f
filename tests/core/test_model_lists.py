import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.core import model_lists
from outrider.core.options import split_model


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("a - Auto (current, default)", ("Auto", "Auto", True, True, False)),
        ("a - Big 1M Thinking (NO ZDR) (current)", ("Big 1M Thinking", "Big", False, True, True)),
        ("a - GPT 5  Extra High Fast\u200b\r", ("GPT 5 Extra High Fast", "GPT 5", False, False, False)),
        ("a - One - Two (beta)", ("One - Two (beta)", "One - Two (beta)", False, False, False)),
        ("a - Max", ("Max", "Max", False, False, False)),
    ],
)
def test_a_row_gives_its_name_family_and_marks(row, expected):
    (model,) = model_lists.from_cli(f"Available models\n\n{row}\n\nTip: use --model <id> - or not\n")
    assert (model.name, model.family, model.default, model.current, model.no_zdr) == expected


def test_the_recorded_cli_list(captures):
    text = (captures / "cli/probes/models-excerpt.txt").read_text()
    found = model_lists.by_family(model_lists.from_cli(text))
    assert len(found) == text.count(" - ")
    assert [model.id for model in found if model.default or model.current] == ["auto", "composer-2.5"]
    assert sum(model.no_zdr for model in found) == text.count("(NO ZDR)")
    places = [place for place, model in enumerate(found) if model.family == "Claude Opus 5"]
    assert places == list(range(places[0], places[0] + 5))


def test_the_recorded_api_list(captures):
    found = model_lists.from_api(json.loads((captures / "cloud/models_v1_trimmed.json").read_text()))
    auto, grok = found[:2]
    assert auto.default is True
    assert auto.aliases == ["auto"]
    assert auto.variants == []
    assert grok.parameters == {"effort": ["low", "medium", "high"], "fast": ["false", "true"]}
    assert split_model(grok.variants[0])[1]["fast"] == "true"


@pytest.mark.parametrize(
    ("pinned", "listed"),
    [
        ("big-high", True),
        ("big[effort=high]", True),
        ("big-high[]", True),
        ("big", False),
        ("bi[a=b]", False),
    ],
)
def test_which_ids_count_as_listed(pinned, listed):
    assert (model_lists.unlisted(pinned, model_lists.from_cli("big-high - Big")) is None) == listed


KEYS = st.sampled_from(
    ["id", "displayName", "aliases", "parameters", "variants", "params", "values", "value"]
)
JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=10,
)


@given(st.dictionaries(KEYS, JSON))
def test_an_item_of_any_shape_keeps_its_id(item):
    (model,) = model_lists.from_api({"items": [item | {"id": "a"}, None, {}]})
    assert model.id == "a"
    assert model.family
