"""Reading what agents and services answer, and picking a stage's model."""

import json
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.core.errors import ForgeError
from outrider.core.model_lists import from_cli
from outrider.pipeline import answer_formats, model_choice, trackers
from outrider.pipeline.forge.types import Address


@given(
    st.text(min_size=1).map(lambda text: f"x{text}\n```json\n{{}}\n```"),
    st.sampled_from(
        [
            "{}",
            "Here: {}",
            'It starts {{"a": "b, so: {}',
            'f() {{ return {{"a": 1}} }} so: {} and {{"b": 2}}',
            "```JSON\r\n{}\r\n```\r\nBye {{x}}",
            '```json\n{{"spec": "old"}}\n```\n```\n{}\n```',
        ]
    ),
    st.sampled_from([None, 2]),
)
def test_the_last_object_is_the_answer_whatever_it_holds(spec, form, indent):
    assert (
        answer_formats.parse(form.format(json.dumps({"spec": spec}, indent=indent)), answer_formats.Spec).spec
        == spec
    )


@given(
    st.lists(
        st.sampled_from(["{", "}", '"spec"', ":", '"\\ud800"', "```json\n", "[" * 2000, "NaN", "1" * 5000])
    )
)
def test_any_other_message_is_malformed(pieces):
    with suppress(ValueError):
        assert answer_formats.parse("".join(pieces), answer_formats.Spec).spec


APPROVAL = '```json\n{"verdict": "approve", "summary": "Quoted from the diff."}\n```\n'


@pytest.mark.parametrize(
    ("last", "fault"),
    [
        ('{"verdict": "reject", "summary": "No."}', "Invalid enum value"),
        ('{"verdict": "comment", "summary": "No.",}', "not valid"),
        ('{"verdict": "comment", "summary": "Cut sh', "not valid"),
        ('{"verdict": "comment", "summary": "See.", "comments": [{"line": 1}]}', "unknown field `comments`"),
    ],
)
def test_an_earlier_object_never_stands_in_for_a_faulty_answer(last, fault):
    with pytest.raises(ValueError, match=fault):
        answer_formats.parse(APPROVAL + last, answer_formats.Review)


def test_a_models_harmless_habits_are_taken():
    remark = {"path": "a", "line": "6", "body": "b", "side": None, "suggestion": ""}
    said = json.dumps({"verdict": "comment", "summary": "s", "findings": [remark], "deletions": None})
    assert answer_formats.parse(said, answer_formats.Review).findings == [answer_formats.Remark("a", 6, "b")]
    said = '{"threads": [{"thread": 1, "action": "fix", "reply": ""}]}'
    assert answer_formats.parse(said, answer_formats.ThreadTriage).threads == [
        answer_formats.Choice(1, "fix")
    ]
    with pytest.raises(ValueError, match="needs a `reply`"):
        answer_formats.parse(said.replace("fix", "decline"), answer_formats.ThreadTriage)


def test_the_schema_in_a_prompt_stands_alone():
    schema = json.loads(answer_formats.request(answer_formats.ThreadTriage).splitlines()[-1])
    assert schema["required"] == ["threads"]
    assert schema["properties"]["threads"]["items"]["$ref"] == "#/$defs/Choice"
    assert list(schema["$defs"]) == ["Choice"]


def test_a_family_resolves_to_its_newest_plain_model(captures):
    names = {
        model.id: model.name for model in from_cli((captures / "cli/probes/models-excerpt.txt").read_text())
    }
    found = [model_choice.newest(family, names) for family in ("sonnet", "Opus", "grok", "haiku")]
    assert found == ["claude-4.6-sonnet-medium", "claude-opus-5-high", "cursor-grok-4.5-high", None]


def test_a_slow_list_of_models_is_not_waited_for():
    class Slow:
        def models(self, runtime):
            time.sleep(3600)

    assert model_choice.listed(Slow(), "cli", wait_s=0.01) == {}


@pytest.mark.parametrize("body", ['{"data": {"other": 1}}', '{"data": {"repository": 7, "issue": []}}'])
def test_a_reply_of_the_wrong_shape_is_a_forge_error(forge, github, body):
    for endpoint in ("repository", "github_query", "linear_query", "story"):
        forge.fault(endpoint, status=200, body=body, times=None)
    env = forge.linear_env | forge.shortcut_env
    calls = [lambda: github.repository, lambda: github.threads(1)]
    for name in ("github", "linear", "shortcut"):
        calls.append(lambda name=name: trackers.connect(name, env, github).read(Address(name, "1")))
    for call in calls:
        with pytest.raises(ForgeError, match="wrong shape"):
            call()
