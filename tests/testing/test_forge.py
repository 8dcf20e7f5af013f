"""Holds the stand-ins' answers, and our requests, to the vendors' own schemas."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import graphql
import jsonschema
import pytest

from outrider import testing
from outrider.core.errors import UsageError
from outrider.pipeline import trackers
from outrider.pipeline.forge.github import queries
from outrider.pipeline.forge.github.client import GitHub
from outrider.pipeline.forge.types import Address, Finding
from outrider.testing.forge.options import ENDPOINTS

GITHUB_SCHEMAS = Path(__file__).parents[2] / ".tools/github-schemas"


def github_schema(name):
    if not (GITHUB_SCHEMAS / name).exists():
        pytest.skip("GitHub's schemas are not here; .ci/github-schemas fetches them")
    return (GITHUB_SCHEMAS / name).read_text()


@pytest.fixture(scope="module")
def exchanges():
    """Every call that the pipeline can make."""
    with testing.Forge() as forge:
        env = forge.linear_env | forge.shortcut_env
        forge.commit({"old": "same\n"})
        head = forge.commit({"a": "1\n2\n3\n", "old": None, "new": "same\n"}, "work")
        forge.add_milestone("1.0")
        github = GitHub(env, forge.repo)
        for name in ("github", "linear", "shortcut"):
            tracker = trackers.connect(name, env, github)
            address = tracker.create(
                trackers.NewTicket("T", "B", labels=("bug",)), key="k", since=datetime.now(UTC)
            )
            tracker.link(address, "https://example.com/1", "T")
            if name == "linear":
                forge.add_linear_comment(address.id, "Hello", by="outsider")
            elif name == "shortcut":
                forge.add_story_comment(1, "Hello")
            created = datetime.now(UTC)
            tracker.comment(address, "A question", key="k")
            if name == "github":
                forge.rest("PATCH", "/issues/1", {"title": "New", "body": "New"})
                assert github.rendered(1) == "\n\n"
            elif name == "linear":
                forge.edit_linear_issue(address.id, title="New")
                forge.add_linear_issue("Below", parent=address.id)
            else:
                forge.add_story("Below", parent=1)
            tracker.as_it_stood(tracker.read(address), created)
        assert github.can_write("maintainer")
        github.create_pull("work", github.repository.default_branch, "T", "B", "k")
        github.set_milestone(2, github.latest_milestone())
        github.add_labels(2, github.labels())
        github.request_reviewers(2, ["@maintainer"])
        assert github.find_open_pull("k").url == github.pull(2).url
        for line in (2, 3):
            github.comment(2, str(line), key="k")
            github.publish_review(2, head, str(line), [Finding("a", line, str(line), start_line=1)])
        thread = github.threads(2)[0]
        github.reply_in_thread(thread.id, "Done", key="k")
        github.resolve_thread(thread.id)
        forge.add_issue("Below", parent=1)
        for name, id in (("github", "1"), ("linear", "ENG-1"), ("shortcut", "1")):
            assert len(trackers.connect(name, env, github).sub_tasks(Address(name, id))) == 1
        forge.approve_run(7)
        assert github.run_is_approved(7, "outrider")
        return forge.requests()


def test_the_rehearsal_reaches_everything(exchanges):
    assert set(ENDPOINTS) - {each.endpoint for each in exchanges} == {
        "create_milestone",
        "edit_comment",
        "edit_pull",
    }
    written = {text for name, text in vars(queries).items() if re.fullmatch("[A-Z][A-Z_]+", name)}
    assert written <= {(each.body or {}).get("query") for each in exchanges}


def hold_to_graphql(text, exchanges):
    schema = graphql.build_schema(text, assume_valid=True)
    members = {"issueOrPullRequest": "Issue", "node": "PullRequestReviewThread"}
    assert exchanges
    for each in exchanges:
        query = graphql.parse(each.body["query"])
        assert graphql.validate(schema, query) == []
        if data := each.reply["data"]:
            # Running the query over the stand-in's answer checks the variables, and each value's type.
            result = graphql.execute_sync(
                schema,
                query,
                data,
                variable_values=each.body["variables"],
                type_resolver=lambda value, info, _: value.get("__typename") or members[info.field_name],
            )
            assert result.errors is None
            assert result.data == data


def strict(schema, *, answer):
    """OpenAPI as JSON Schema with no unknown keys. An answer may leave out fields that we never read."""
    if isinstance(schema, list):
        return [strict(each, answer=answer) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if "allOf" in schema:  # The first part has the fields; the others only add to them.
        return strict(schema["allOf"][0], answer=answer)
    made = {key: strict(value, answer=answer) for key, value in schema.items()}
    if made.get("type") == "object" and "properties" in made:
        made["additionalProperties"] = False
    if answer and isinstance(made.get("required"), list):
        del made["required"]
    return (
        {"anyOf": [made, {"type": "null"}]}
        if True in (made.get("nullable"), made.get("x-nullable"))
        else made
    )


def hold_to_openapi(spec, prefix, exchanges):
    def content(holder):
        return holder.get("schema") or holder["content"]["application/json"]["schema"]

    parts = {
        "definitions": spec.get("definitions"),
        "components": {"schemas": spec.get("components", {}).get("schemas")},
    }
    shared = {answer: strict(parts, answer=answer) for answer in (False, True)}
    assert exchanges
    for each in exchanges:
        path = each.path.partition("?")[0].removeprefix(prefix)
        fitting = [t for t in spec["paths"] if re.fullmatch(re.sub(r"\{.*?\}", "[^/]+", t), path)]
        operation = spec["paths"][min(fitting, key=lambda t: t.count("{"))][each.method.lower()]
        checks = [(each.reply, operation["responses"][str(each.status)], True)]
        if each.body is not None:
            holder = operation.get("requestBody") or next(
                p for p in operation["parameters"] if p["in"] == "body"
            )
            checks.append((each.body, holder, False))
        for value, holder, answer in checks:
            schema = {"allOf": [strict(content(holder), answer=answer)]} | shared[answer]
            errors = [error.message for error in jsonschema.Draft4Validator(schema).iter_errors(value)]
            assert errors == [], each.endpoint


def test_github_graphql(exchanges):
    hold_to_graphql(
        github_schema("schema.graphql"), [each for each in exchanges if each.path == "/api/graphql"]
    )


def test_github_rest(exchanges):
    spec = json.loads(github_schema("api.github.com.json"))
    hold_to_openapi(spec, "/api/v3", [each for each in exchanges if each.path.startswith("/api/v3")])


def test_linear(exchanges, captures):
    text = (captures / "forge/linear.schema.graphql").read_text()
    hold_to_graphql(text, [each for each in exchanges if each.service == "linear"])


def test_shortcut(exchanges, captures):
    spec = json.loads((captures / "forge/shortcut-v3.swagger.json").read_text())
    hold_to_openapi(spec, "/shortcut", [each for each in exchanges if each.service == "shortcut"])


def test_it_refuses_what_github_does_and_leaves_nothing_behind():
    with testing.Forge() as forge:
        forge.commit({"a": "1\n"})
        forge.commit({"a": "2\n"}, "work")
        forge.add_pull("work")
        for call, said in [
            (lambda: forge.add_pull("work"), "already exists"),
            (lambda: forge.add_pull("absent"), "invalid"),
            (lambda: forge.add_threads(1, ("a", 1, "x"), ("a", 2, "x")), "Line could not be resolved"),
            (lambda: forge.rest("POST", "/pulls/1/reviews", {"event": "APPROVE"}), "your own pull request"),
            (lambda: forge.add_issue("x" * 257), "too long"),
            (lambda: forge.fault("create_isue", status=500), "no endpoint"),
        ]:
            with pytest.raises(UsageError, match=said):
                call()
        assert forge.pull(1)["threads"] == []
        assert forge.rest("POST", "/issues", {"title": "x", "labels": ["a"]}, by="stranger")["labels"] == []
    assert not forge.remote.exists()
