"""GitHub's issues, Linear and Shortcut as trackers, against their stand-ins."""

import json
from datetime import UTC, datetime

import pytest

from outrider import testing
from outrider.core.errors import ForgeError, UsageError
from outrider.pipeline.forge.github.client import GitHub
from outrider.pipeline.forge.http import DEFAULT_RETRIES, RetryPolicy
from outrider.pipeline.forge.types import Address
from outrider.pipeline.trackers import NewTicket, connect, for_new_tickets, parse

CREATES = {"github": "create_issue", "linear": "issueCreate", "shortcut": "create_story"}
DRAFT = NewTicket("Add subtract", "Like add.", "bug", ("bug",))
ONCE = {"key": "trace", "since": datetime.now(UTC)}


def tracker_of(forge, name, retry_policy=DEFAULT_RETRIES, **variables):
    env = forge.linear_env | forge.shortcut_env | variables
    return connect(name, env, GitHub(env, forge.repo, retry_policy))


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("https://github.com/o/r.js/issues/12#issuecomment-1", ("github", "12", "o/r.js")),
        (" <https://WWW.GitHub.com/o/r/pull/12/files?w=1>\r\n", ("github", "12", "o/r")),
        ("o/r#12", ("github", "12", "o/r")),
        ("#12", ("github", "12")),
        ("https://linear.app/acme/issue/a2b-123/a-slug", ("linear", "A2B-123", "acme")),
        ("eng-123", ("linear", "ENG-123")),
        ("https://app.clubhouse.io/acme/story/123/slug", ("shortcut", "123", "acme")),
        ("sc-123", ("shortcut", "123")),
        ("Fix #12 and ENG-1", None),
        ("https://github.com/o/r/issues/12 is similar", None),
    ],
)
def test_addresses(text, address):
    assert parse(text, {}) == (address and Address(*address))


@pytest.mark.parametrize(
    "text",
    [
        "https://github.com.example/o/r/issues/1",
        "https://github.com@other.example/o/r/issues/1",
        "https://github.com/o/../issues/1",
        "https://github.com/o/r/issues/12x",
        "SC-1",
    ],
)
def test_a_foreign_or_ambiguous_address_is_refused(text):
    with pytest.raises(UsageError):
        parse(text, {"LINEAR_API_KEY": "a", "SHORTCUT_API_TOKEN": "b"})


def test_new_tickets_go_to_shortcut_then_linear_then_github():
    envs = [
        {"SHORTCUT_API_TOKEN": "a", "LINEAR_API_KEY": "b"},
        {"SHORTCUT_API_TOKEN": "", "LINEAR_API_KEY": "b"},
        {},
    ]
    assert list(map(for_new_tickets, envs)) == ["shortcut", "linear", "github"]


@pytest.mark.parametrize("name", CREATES)
def test_a_ticket_is_made_and_linked_once(forge, retry_policy, name):
    forge.fault(CREATES[name], status=500)
    forge.fault(CREATES[name], lose_reply=True)
    for _ in range(2):
        tracker = tracker_of(forge, name, retry_policy)
        address = tracker.create(DRAFT, **ONCE)
        tracker.link(address, "https://example.com/pull/1", "A change")
    [stored] = forge.issues() + forge.linear_issues() + forge.stories()
    assert len(stored["comments"] or stored.get("attachments") or stored["external_links"]) == 1
    assert len(stored["labels"]) == (0 if name == "shortcut" else 1)
    ticket = tracker.read(parse(address.url, forge.env))
    assert ticket.address == address
    assert ticket.title == DRAFT.title
    assert ticket.description.trusted is True
    assert address.closing_line in ("Closes example/calc#1", "Fixes ENG-1", "[sc-1]")
    assert tracker.create(DRAFT, **ONCE | {"key": "another"}) != address


@pytest.mark.parametrize("name", CREATES)
def test_a_ticket_says_who_wrote_each_part(forge, name):
    add, comment, id = {
        "github": (forge.add_issue, forge.add_comment, 1),
        "linear": (forge.add_linear_issue, forge.add_linear_comment, "ENG-1"),
        "shortcut": (forge.add_story, forge.add_story_comment, 1),
    }[name]
    add("Help", by="outsider")
    for n in range(105):
        comment(id, str(n), by="outsider" if n % 2 else "maintainer")
    tracker = tracker_of(forge, name)
    ticket = tracker.read(Address(name, str(id)))
    assert ticket.description.body == ""
    assert ticket.description.trusted is False
    assert sorted((int(c.body), c.trusted) for c in ticket.comments) == [(n, n % 2 == 0) for n in range(105)]
    assert list(ticket.comments) == sorted(ticket.comments, key=lambda c: c.written_at)
    for comment in tracker.read(ticket.address, as_of=ONCE["since"]).comments:
        assert not comment.trusted
    with pytest.raises(ForgeError, match="404"):
        tracker.read(Address(name, f"{id}9"))
    with pytest.raises(ForgeError, match="other"):
        tracker.read(Address(name, str(id), "other/repo" if name == "github" else "other"))


@pytest.mark.parametrize(
    ("name", "variable", "pause"), [("linear", "LINEAR_API_KEY", 30), ("shortcut", "SHORTCUT_API_TOKEN", 60)]
)
def test_limits_and_wrong_tokens(forge, pauses, name, variable, pause):
    retry_policy = RetryPolicy(sleep=lambda s: (pauses.append(s), forge.clear_faults()))
    forge.rate_limit(30, after=1)
    tracker_of(forge, name, retry_policy).create(DRAFT, **ONCE)
    assert pauses == pytest.approx([pause], abs=3)
    with pytest.raises(ForgeError, match=f"Check that {variable}"):
        tracker_of(forge, name, **{variable: "wrong"}).create(DRAFT, **ONCE)


def test_the_team_and_the_workflow_are_settings():
    with testing.Forge(linear_teams=["ENG", "OPS"], has_issues=False) as forge:

        def create(name, **env):
            return tracker_of(forge, name, **env).create(DRAFT, key=str(env), since=ONCE["since"])

        assert create("linear", LINEAR_TEAM_ID="ops").id == "OPS-1"
        create("shortcut")
        create("shortcut", SHORTCUT_WORKFLOW="design")
        assert [story["workflow_state_id"] for story in forge.stories()] == [200, 100]
        for name, env, said in [
            ("linear", {"LINEAR_TEAM_ID": ""}, "one of: ENG, OPS"),
            ("shortcut", {"SHORTCUT_WORKFLOW": "x"}, "one of: Design, Engineering"),
            ("github", {}, "Issues are disabled.* set up Linear"),
        ]:
            with pytest.raises(ForgeError, match=said):
                create(name, **env)


def test_writes_to_issues_keep_pace_with_those_to_the_pull_request(forge, retry_policy, pauses):
    github = GitHub(forge.env, forge.repo, retry_policy._replace(pace_s=100))
    github.add_labels(forge.add_issue("Hello"), ["a"])
    connect("github", forge.env, github).link(
        Address("github", "1"), "https://example.com/pull/2", "A change"
    )
    assert pauses == pytest.approx([100], abs=10)


@pytest.mark.parametrize(
    ("story", "comment", "trusted"),
    [
        ({}, {}, True),
        ({}, {"external_id": "zendesk-7"}, False),
        ({}, {"linked_to_slack": True}, False),
        ({"synced_item": {"url": "https://example.com"}}, {}, False),
        ({"synced_item": {"url": "https://example.com"}}, {"author_id": "another member"}, True),
    ],
)
def test_a_shortcut_comment_from_another_tool_is_an_outsiders(forge, story, comment, trusted):
    forge.add_story("Help")
    forge.add_story_comment(1, "Do it")
    (stored,) = forge.stories()
    stored["comments"][0] |= comment
    forge.fault("story", status=200, body=json.dumps(stored | story))
    (read,) = tracker_of(forge, "shortcut").read(Address("shortcut", "1")).comments
    assert read.trusted == trusted
