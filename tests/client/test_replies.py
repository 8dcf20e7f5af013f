"""The declared replies and options agree with the daemon's structs, and with what really crosses the socket."""

import copy
import json
import pickle
import typing
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union

import pytest
from msgspec import Struct, structs

import outrider
from outrider.core import events, model_lists, questions, replies, states
from outrider.core.capabilities import RUNTIME_NAMES
from outrider.core.options import Options
from outrider.core.replies.base import Reply
from outrider.sessions.store import rows
from outrider.testing import edit, question, say, shell
from tests.support import cli_json, until

# The daemon sends each struct as it is, and a client reads it as the reply.
SENT_AS = {
    rows.ChangedFile: replies.ChangedFile,
    rows.ChangeOperation: replies.ChangeOperation,
    rows.EventSummary: replies.EventSummary,
    events.Todo: replies.Todo,
    questions.Choice: replies.Choice,
    questions.Question: replies.Question,
}
EVENT_TYPES = typing.get_args(replies.Event)


def fields_of(reply_type):
    return typing.get_type_hints(reply_type, localns={"Any": Any, "Literal": Literal})


def kind_of(event_type):
    (kind,) = typing.get_args(fields_of(event_type)["kind"])
    return kind


def json_types(annotation):
    """The kinds of JSON value that a type allows, with the items of a list."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin in (Union, UnionType):
        return frozenset().union(*map(json_types, arguments))
    if origin is Annotated:
        return json_types(arguments[0])
    if origin is Literal:
        return frozenset({str})
    if origin in (list, tuple):
        return frozenset({(list, json_types(arguments[0]))})
    if origin is dict or annotation is Any or issubclass(annotation, Struct | Reply):
        return frozenset({dict})
    return frozenset({annotation})


def sent_fields(struct_type):
    """A struct's fields as a client sees them. One that is left out reads as None."""
    fields = {}
    for field in structs.fields(struct_type):
        fields[field.encode_name] = json_types(field.type)
        if struct_type.__struct_config__.omit_defaults and not field.required:
            fields[field.encode_name] |= {NoneType}
    return fields


def declared_fields(declaration, without=()):
    fields = fields_of(declaration)
    return {name: json_types(fields[name]) for name in fields if name not in without}


def assert_is(value, annotation, where="the reply"):
    """Fail unless the value, with all that is nested in it, is as the annotation declares."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if annotation is Any:
        return
    if origin in (Union, UnionType):
        member = type(value) if type(value) in arguments else arguments[0]
        assert_is(value, member, where)
    elif origin is Literal:
        assert value in arguments, where
    elif origin is list:
        assert isinstance(value, list), where
        for item in value:
            assert_is(item, arguments[0], where)
    elif origin is None and issubclass(annotation, Reply):
        assert type(value) is annotation, where
        fields = fields_of(annotation)
        assert set(value) - set(fields) == set(), where
        for name, field_type in fields.items():
            assert_is(getattr(value, name), field_type, f"{annotation.__name__}.{name}")
    else:
        assert isinstance(value, int | float if annotation is float else origin or annotation), where


@pytest.mark.parametrize(("struct_type", "reply_type"), SENT_AS.items())
def test_a_struct_that_is_sent_has_the_fields_of_its_reply(struct_type, reply_type):
    assert sent_fields(struct_type) == declared_fields(reply_type)


def test_a_model_is_the_stored_one_with_its_runtimes():
    assert sent_fields(model_lists.Model) == declared_fields(replies.Model, without=["runtimes"])


@pytest.mark.parametrize("struct_type", events.Event.__subclasses__())
def test_a_stored_event_has_the_fields_that_readers_are_promised(struct_type):
    (event_type,) = [known for known in EVENT_TYPES if kind_of(known) == struct_type.__struct_config__.tag]
    assert sent_fields(struct_type) == declared_fields(event_type, without=fields_of(replies.BaseEvent))


def test_the_keywords_are_the_options_that_the_daemon_takes():
    taken = {field.name: json_types(field.type) for field in structs.fields(Options)}
    assert declared_fields(outrider.SessionOptions) == taken


def test_the_literal_types_name_every_choice():
    assert typing.get_args(outrider.Runtime) == tuple(RUNTIME_NAMES)
    assert typing.get_args(outrider.Mode) == states.MODES
    assert typing.get_args(outrider.EventKind) == states.KINDS
    assert tuple(map(kind_of, EVENT_TYPES)) == states.KINDS


@pytest.mark.usefixtures("repo")
def test_real_replies_are_as_declared(agent):
    agent.play([edit("new.py", "x = 1\n"), shell("false"), say("Done")])
    with outrider.Client(caller="me") as client:
        session = client.create_session("Work", worktree=True)
        assert_is(session.known, outrider.Result)
        assert_is(session.subscribe(), outrider.Subscription)
        run = session.send("Add it", checks=["true", "test ! -e new.py"], fix_rounds=0)
        assert_is(run.known, outrider.Result)
        result = run.wait()
        assert_is(result, outrider.Result)
        assert result == cli_json("status", "Work") | {"last_activity_s": result.last_activity_s}
        assert_is(session.page(0, 100), outrider.Page)
        assert_is(session.changes(), outrider.Diff)
        assert_is(session.apply(), outrider.ChangeOperation)
        assert_is(client.standings([run.id]), outrider.Standings)
        assert_is(client.list()[0], outrider.Result)
        assert_is(client.notices(10)[0], outrider.Notice)
        assert_is(client.reminders(5)[0], outrider.Reminder)
        assert_is(client.search("Add")[0], outrider.SearchHit)
        assert_is(client.usage(), outrider.UsageReport)
        assert_is(client.models(), outrider.ModelList)
        assert_is(client.gc(before=2**32, force=True), outrider.GcReport)
        assert_is(client.rm("Work", force=True)[0], outrider.RemovedSession)


@pytest.mark.usefixtures("repo")
def test_a_live_run_with_a_question_is_as_declared(agent, client):
    agent.play([question("Tone?", ["Formal", "Casual"])])
    run = client.start("Go", runtime="acp")
    until(lambda: run.status().question)
    assert_is(run.status(), outrider.Result)
    run.answer(2)
    assert run.wait().summary == "Casual"


def test_a_reply_is_a_plain_dict_that_can_be_copied_and_stored():
    fields = {"command": "pytest", "passed": True}
    check = outrider.Check.of(fields)
    assert check == fields
    assert json.loads(json.dumps(check)) == fields
    assert copy.deepcopy(check).command == "pytest"
    assert pickle.loads(pickle.dumps(check)).command == "pytest"


def test_a_field_that_was_left_out_is_none_and_a_misspelt_one_is_an_error():
    check = outrider.Check.of({"command": "pytest", "passed": True})
    assert check.failed_before is None
    assert "failed_before" not in check
    with pytest.raises(AttributeError, match=r"no field 'pased'\. The fields are: command, passed"):
        print(check.pased)
    with pytest.raises(AttributeError, match="cannot be set"):
        check.passed = False


def test_a_reply_can_be_extended_in_a_module_that_evaluates_its_annotations():
    class Reviewed(outrider.Standings):
        score: float
        best_checks: list[outrider.Check] | None

    reviewed = Reviewed.of({"score": 1.5, "best_checks": [{"command": "pytest", "passed": True}]})
    assert reviewed.score == 1.5
    assert type(reviewed.best_checks[0]) is outrider.Check
