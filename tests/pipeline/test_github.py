"""GitHub as a `Forge`, against the stand-in: tokens, limits, lost replies, reviews and pushes."""

import base64
import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from outrider import testing
from outrider.core.errors import ForgeError, ForgeUnavailable, UsageError
from outrider.pipeline.forge.git_remote import Remote
from outrider.pipeline.forge.github.client import GitHub
from outrider.pipeline.forge.github.urls import GitHubUrls
from outrider.pipeline.forge.hidden_markers import marker
from outrider.pipeline.forge.http import RetryPolicy
from outrider.pipeline.forge.protocol import vet
from outrider.pipeline.forge.review_layout import is_in_diff
from outrider.pipeline.forge.types import Finding
from tests.support import found_under, git

LINES = [f"line {n}\n" for n in range(1, 41)]
LOST = [
    {"lose_reply": True},
    {"lose_reply": True, "status": 502},
    {"lose_reply": True, "body": "<p>"},
    {"status": 503},
]


@pytest.fixture
def pull(forge, github):
    """Changes lines 10 and 30 of a file."""
    forge.commit({"a.txt": "".join(LINES)})
    forge.commit({"a.txt": "".join(LINES).replace("line 10", "ten").replace("line 30", "thirty")}, "work")
    return github.create_pull("work", "main", "Spell out numbers", "Why")


@pytest.fixture
def server():
    """Gives `server.answers` in turn, and keeps the headers that it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.headers)
            status, headers, body = server.answers.pop(0)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("rest", "graphql", "pages"),
    [
        ("", "https://api.github.com/graphql", "https://github.com"),
        ("https://git.example/api/v3/", "https://git.example/api/graphql", "https://git.example"),
        ("https://api.acme.ghe.com", "https://api.acme.ghe.com/graphql", "https://acme.ghe.com"),
    ],
)
def test_the_other_addresses_follow_from_the_rest_one(rest, graphql, pages):
    assert GitHubUrls.from_env({"GITHUB_API_URL": rest})[1:] == (graphql, pages)


def test_bad_settings_are_refused_without_being_shown():
    env = {"GITHUB_API_URL": "http://127.0.0.1:1", "GITHUB_TOKEN": "third"}
    assert GitHub(env | {"GH_TOKEN": "second", "GH_BOT_TOKEN": "first\n"}, "a/b").api.token == "first"
    assert GitHub(env | {"GH_TOKEN": "second", "GH_BOT_TOKEN": ""}, "a/b").api.token == "second"
    for bad in (
        {"GH_TOKEN": "hush\nx"},
        {"GITHUB_API_URL": "http://hush.example"},
        {"GITHUB_API_URL": "https://a:hush@b"},
    ):
        with pytest.raises(ForgeError) as caught:
            GitHub(env | bad, "a/b")
        assert "hush" not in str(caught.value)
    for name in ("a/..", "a/b/c", "a/b?x", "a"):
        with pytest.raises(UsageError):
            GitHub(env, name)


@pytest.mark.parametrize(("rest", "token"), [("https://git.example/api/v3", "server"), ("", "public")])
def test_an_enterprise_servers_token_is_for_it_alone(rest, token):
    env = {"GITHUB_API_URL": rest, "GH_TOKEN": "public", "GH_ENTERPRISE_TOKEN": "server"}
    assert GitHub(env, "a/b").api.token == token
    assert GitHub({"GITHUB_API_URL": rest, "GITHUB_TOKEN": "actions"}, "a/b").api.token == "actions"


def test_a_repository_that_moved_to_another_owner_gets_one_pull_request():
    with testing.Forge(former_name="founder/calc") as forge:
        forge.commit({"a": "a"})
        forge.commit({"b": "b"}, "work")
        for _ in range(2):
            assert GitHub(forge.env, "founder/calc").create_pull("work", "main", "Title", "").number == 1


@pytest.mark.parametrize(
    "error", [{"type": "UNPROCESSABLE", "message": "was submitted too quickly"}, {"type": "RATE_LIMITED"}]
)
def test_a_limit_that_comes_with_status_200_is_waited_out(forge, github, pull, pauses, error):
    [id] = forge.add_threads(1, ("a.txt", 10, "Why?"))
    forge.fault("addPullRequestReviewThreadReply", status=200, body=json.dumps({"errors": [error]}))
    github.reply_in_thread(id, "Because.", key="k")
    assert pauses == [60]
    assert len(forge.pull(1)["threads"][0]["comments"]) == 2


def test_a_reply_that_nobody_can_see_is_not_called_done(forge, github, pull):
    [id] = forge.add_threads(1, ("a.txt", 10, "Why?"))
    pending = {"data": {"addPullRequestReviewThreadReply": {"comment": {"state": "PENDING"}}}}
    forge.fault("addPullRequestReviewThreadReply", status=200, body=json.dumps(pending))
    with pytest.raises(ForgeError, match="pending review"):
        github.reply_in_thread(id, "Because.", key="k")


@pytest.mark.parametrize("status", [400, 401, 403, 404, 409, 410, 422])
def test_every_refusal_has_a_cure(forge, github, status):
    forge.fault("list_labels", status=status)
    with pytest.raises(ForgeError) as caught:
        github.labels()
    assert caught.value.cure


def test_the_token_stays_with_its_host_and_out_of_errors(server, forge, retry_policy):
    github = GitHub({"GITHUB_API_URL": server.url, "GH_TOKEN": "plain-word"}, "a/b", retry_policy)
    elsewhere = f"{forge.url}/api/v3/repos/{forge.repo}/labels"
    server.answers = [(301, {"Location": "/renamed"}, b""), (200, {}, b'[{"name": "bug"}]')]
    assert github.labels() == ["bug"]
    for answer in [(301, {"Location": elsewhere}, b""), (200, {"Link": f'<{elsewhere}>; rel="next"'}, b"[]")]:
        server.answers = [answer]
        with pytest.raises(ForgeError, match="another host"):
            github.labels()
    assert forge.requests() == []
    server.answers = [(401, {}, b'{"message": "Bad plain-word\\u001b[2J", "errors": ["as text"]}')]
    with pytest.raises(ForgeError, match=r"Bad \[redacted\]\[2J: as text. Check that GH_TOKEN"):
        github.labels()


def test_rate_limits_are_waited_out_and_other_refusals_are_final(forge):
    pauses = []
    told = []
    retry_policy = RetryPolicy(
        attempts=1, on_wait=told.append, sleep=lambda s: (pauses.append(s), forge.clear_faults())
    )
    github = GitHub(forge.env, forge.repo, retry_policy)
    number = forge.add_issue("Hello")
    forge.rate_limit(100)
    github.labels()
    forge.rate_limit(200)
    github.title_and_description(number)
    forge.rate_limit(5, secondary=True)
    github.labels()
    forge.fault("list_labels", status=429, retry_after=7)
    github.labels()
    assert pauses == pytest.approx([100, 200, 60, 7], abs=4)
    assert len(told) == 4
    forge.fault("list_labels", status=403)
    with pytest.raises(ForgeError, match="permission") as caught:
        github.labels()
    assert not isinstance(caught.value, ForgeUnavailable)
    forge.rate_limit(3000)
    with pytest.raises(ForgeUnavailable, match="pause of 50m"):
        github.labels()
    assert len(pauses) == 4


def test_writes_are_paced_and_retries_are_bounded(forge, retry_policy, pauses):
    github = GitHub(forge.env, forge.repo, retry_policy._replace(pace_s=100))
    number = forge.add_issue("Hello")
    github.add_labels(number, ["a"])
    github.labels()
    github.add_labels(number, ["b"])
    assert pauses == pytest.approx([100], abs=10)
    for endpoint, call in [
        ("list_labels", github.labels),
        ("create_comment", lambda: github.comment(number, "x", key="k")),
    ]:
        forge.fault(endpoint, status=500, times=None)
        with pytest.raises(ForgeUnavailable):
            call()
        assert [request.status for request in forge.requests(endpoint)].count(500) == 3


@pytest.mark.parametrize("fault", LOST, ids=str)
def test_each_write_happens_once_whatever_is_lost_or_repeated(forge, github, fault):
    commit = forge.commit({"new.py": "x = 1\n"}, "work")
    for endpoint in (
        "create_pull",
        "create_comment",
        "create_review",
        "addPullRequestReviewThreadReply",
        "resolveReviewThread",
    ):
        forge.fault(endpoint, **fault)
    for _ in range(2):
        number = github.create_pull("work", "main", "Title", "Body").number
        github.comment(number, "Hello", key="greeting")
        github.publish_review(number, commit, "Fine", [Finding("new.py", 1, "Name it")])
        [thread] = github.threads(number)
        github.reply_in_thread(thread.id, "Done", key=commit)
        assert github.resolve_thread(thread.id)
    [stored] = forge.pulls()
    assert stored["draft"]
    assert [len(stored[name]) for name in ("comments", "reviews", "threads")] == [1, 1, 1]
    assert len(stored["threads"][0]["comments"]) == 2


def test_a_marker_counts_only_in_our_own_writing_and_survives_a_long_body(forge, github):
    number = forge.add_issue("Copy", marker("k"), by="stranger")
    forge.add_comment(number, marker("k"), by="stranger")
    github.comment(number, marker("other") + "x" * 100_000, key="k")
    theirs, ours = github.comments(number)
    assert theirs.body == marker("k")
    assert len(ours.body) == 65_536
    assert ours.author == forge.bot
    assert marker("other") not in ours.body
    since = datetime.now(UTC)
    made = github.create_issue("T" * 300, "Body", key="k", since=since)
    for n in range(101):
        forge.add_issue(f"Later {n}")
    assert made.id == "2"
    assert github.create_issue("Again", "Body", key="k", since=since) == made


def test_only_writers_and_named_bots_instruct_and_only_before_the_trigger(forge, github):
    forge.permit("reader", "read")
    number = forge.add_issue("Hello")
    for author in ("maintainer", "reader", "stranger", "ghost", "lint[bot]", "maintainer[bot]"):
        forge.add_comment(number, author, by=author)
    edited = forge.add_comment(number, "Harmless")
    trigger = datetime.now(UTC)
    time.sleep(0.005)
    forge.rest("PATCH", f"/issues/comments/{edited}", {"body": "Changed"})
    vetted = vet(github, github.comments(number), as_of=trigger, bots=["Lint[bot]"])
    assert [comment.body for comment in vetted if comment.trusted] == ["maintainer", "lint[bot]"]


def test_metadata_is_set_and_one_bad_reviewer_costs_no_other(forge, github, pull):
    assert github.latest_milestone() is None
    for title, state in (("1.0", "open"), ("1.1", "open"), ("0.9", "closed")):
        forge.add_milestone(title, state)
    forge.add_labels("type : bug", *map(str, range(120)))
    forge.permit("example/core")
    github.set_milestone(pull.number, github.latest_milestone())
    github.add_labels(pull.number, ["Type : Bug"])
    owners = ["@maintainer", "@gone", "@example/core", "a@example.com", f"@{forge.bot}"]
    assert github.request_reviewers(pull.number, owners) == ["@maintainer", "@example/core"]
    now = github.pull(pull.number)
    assert now.labels == ("type : bug",)
    assert now.milestone == 2
    assert len(github.labels()) == 123


def test_a_fork_is_not_adopted_and_a_closed_pull_is_not_opened_again(forge, github):
    forge.commit({"b": "b\n"}, "work")
    assert github.pull(forge.add_pull("stranger:work", by="stranger")).fork
    number = github.create_pull("work", "main", "Ours", "").number
    forge.rest("PATCH", f"/pulls/{number}", {"state": "closed"})
    assert number == 2
    assert github.create_pull("work", "main", "Ours", "").open is False
    with pytest.raises(ForgeError, match="No commits between"):
        github.create_pull("main", "main", "Nothing", "")


@pytest.mark.parametrize("habit", ["drafts", "may_open_pulls"])
def test_a_refused_draft_leaves_a_link_and_no_ready_pull(habit):
    with testing.Forge(default_branch="trunk", **{habit: False}) as forge:
        forge.commit({"a": "a"})
        forge.commit({"b": "b"}, "work")
        github = GitHub(forge.env, forge.repo)
        with pytest.raises(ForgeError, match=r"compare/trunk\.\.\.work\?expand=1"):
            github.create_pull("work", github.repository.default_branch, "Title", "")
        assert forge.pulls() == []


def test_positions_agree_with_the_forge_on_every_line(forge, github, pull):
    patches = github.patches(pull.number)
    cases = [Finding("a.txt", n, "x", side) for n in (0, 6, 7, 13, 14, 33, 34) for side in ("LEFT", "RIGHT")]
    cases += [Finding("a.txt", 12, "x", start_line=8), Finding("a.txt", 30, "x", start_line=10)]
    for case in [*cases, Finding("a.txt", 8, "x", start_line=12), Finding("calc.py", 1, "x")]:
        comment = {
            name: getattr(case, name) for name in case.__struct_fields__ if getattr(case, name) is not None
        }
        try:
            taken = bool(forge.rest("POST", "/pulls/1/reviews", {"event": "COMMENT", "comments": [comment]}))
        except UsageError:
            taken = False
        assert is_in_diff(case, patches.get(case.path, "")) == taken, case


def test_a_second_review_updates_the_first_and_repeats_no_finding(forge, github, pull):
    outside = Finding("a.txt", 20, "Far away\n```suggestion\ntwenty\n```")
    first = [Finding("a.txt", 10, "Use digits."), Finding("a.txt", 30, "And here", start_line=29), outside]
    url, done = github.publish_review(1, pull.head_sha, "Needs work", first)
    assert len(done.inline) == 2
    assert done.in_summary == (outside,)
    assert "`a.txt:20`\n\nFar away\n```\n" in forge.pull(1)["reviews"][0]["body"]
    head = forge.commit(
        {"a.txt": "top\n" + "".join(LINES).replace("line 10", "TEN").replace("line 30", "thirty")}, "work"
    )
    assert [(thread.line, thread.outdated) for thread in github.threads(1)] == [(10, True), (31, False)]
    second = [
        Finding("a.txt", 11, "use  digits"),
        Finding("a.txt", 31, "And here!"),
        Finding("a.txt", 1, "New"),
    ]
    for _ in range(2):
        assert github.publish_review(1, head, "Better", second)[0] == url
    stored = forge.pull(1)
    assert [review["body"][:6] for review in stored["reviews"]] == ["Better", "1 new "]
    assert "Said before, and still open: `a.txt:11`, `a.txt:31`" in stored["reviews"][0]["body"]
    assert [thread["line"] for thread in stored["threads"]] == [10, 30, 1]


@pytest.mark.parametrize(
    "new",
    [Finding("a.txt", 10, "This loses data."), Finding("a.txt", 30, "Use digits.")],
    ids=["another fault on the same line", "the same fault on another line"],
)
def test_a_new_finding_is_not_taken_for_an_earlier_one(forge, github, pull, new):
    github.publish_review(1, pull.head_sha, "", [Finding("a.txt", 10, "Use digits.")])
    _, done = github.publish_review(1, pull.head_sha, "", [new])
    assert done.inline == (new,)
    assert len(forge.pull(1)["threads"]) == 2


def test_a_fault_that_outlives_its_resolved_thread_is_in_the_summary(github, pull):
    finding = Finding("a.txt", 10, "Use digits.")
    github.publish_review(1, pull.head_sha, "", [finding])
    github.resolve_thread(github.threads(1)[0].id)
    _, done = github.publish_review(1, pull.head_sha, "", [finding])
    assert done.in_summary == (finding,)


@pytest.mark.parametrize("stored", [False, True])
def test_a_refused_review_is_looked_for_then_posted_without_anchors(forge, github, pull, stored):
    forge.fault("create_review", status=422, code="Line could not be resolved", lose_reply=stored)
    _, done = github.publish_review(1, pull.head_sha, "Summary", [Finding("a.txt", 10, "The point")])
    [review] = forge.pull(1)["reviews"]
    assert ("The point" in review["body"]) == (not stored)
    assert len(done.inline) == stored


def test_findings_past_the_cap_stay_in_the_summary_when_the_call_is_repeated(forge, github, pull):
    for _ in range(2):
        github.publish_review(
            1, pull.head_sha, "", [Finding("a.txt", n, f"No {n}") for n in (7, 8, 9)], max_inline=2
        )
    assert len(forge.pull(1)["threads"]) == 2
    assert "No 9" in forge.pull(1)["reviews"][0]["body"]


def test_findings_joined_in_the_summary_mention_nobody(forge, github, pull):
    findings = [Finding("a.txt", 1, "```\nleft open"), Finding("a.txt", 2, "```\n@cache\n```")]
    github.publish_review(1, pull.head_sha, "", findings)
    assert "@\u2060cache" in forge.pull(1)["reviews"][0]["body"]


def test_a_refusal_to_resolve_is_reported(forge, github, pull):
    [id] = forge.add_threads(1, ("a.txt", 10, "Why?"))
    forge.permit(forge.bot, "read")
    assert not github.resolve_thread(id)


def test_300_files_and_250_threads(forge, github):
    head = forge.commit({f"src/é {n}.py": f"x = {n}\n" for n in range(299)} | {"logo": "\0"}, "work")
    number = forge.add_pull("work")
    ids = forge.add_threads(number, *((f"src/é {n}.py", 1, "Why?") for n in range(250)))
    for n in range(120):
        forge.add_reply(ids[0], f"More {n}")
    first_patch, *other_patches = github.patches(number).values()
    assert not first_patch
    assert len(other_patches) == 299
    for patch in other_patches:
        assert patch
    read = github.threads(number)
    assert len(read) == 250
    assert len(read[0].comments) == 121
    for thread in read:
        github.reply_in_thread(thread.id, "Fixed", key=head)
        github.resolve_thread(thread.id)
    for thread in forge.pull(number)["threads"]:
        assert thread["resolved"]
        assert thread["comments"][-1]["user"] == forge.bot
    assert github.publish_review(number, head, "Fine", [Finding("src/é 298.py", 1, "Here")])[1].inline


def test_a_push_is_read_back_and_never_forced(forge, github, tmp_path):
    remote = github.git_remote()
    clone = str(tmp_path)
    git(clone, "init", "-q")
    base = remote.fetch(clone, "refs/heads/main")
    ours, rival = (git(clone, "commit-tree", "-p", base, "-m", m, f"{base}^{{tree}}").strip() for m in "ab")
    forge.commit({"moved": "on"})
    assert remote.tip(clone, "work") is None
    remote.push(clone, ours, "work")
    assert remote.fetch(clone, f"refs/pull/{forge.add_pull('work')}/head") == ours
    later = forge.commit({"theirs": "x"}, "work")
    remote.push(clone, ours, "work")
    with pytest.raises(ForgeError, match="rejected"):
        remote.push(clone, rival, "work")
    assert forge.branches()["work"] == later
    hook = forge.remote / "hooks" / "post-receive"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\ngit update-ref -d refs/heads/lost\n")
    hook.chmod(0o755)
    with pytest.raises(ForgeUnavailable, match="left nothing"):
        remote.push(clone, ours, "lost")


def test_git_gets_the_token_in_a_header_and_keeps_it_nowhere(server, tmp_path):
    git(tmp_path, "init", "-q")
    server.answers = [(403, {}, b"")]
    with pytest.raises(ForgeError, match="403") as caught:
        Remote(f"{server.url}/a/b.git", "plain-word").tip(str(tmp_path), "main")
    basic = base64.b64encode(b"x-access-token:plain-word").decode()
    assert server.seen[0].get_all("Authorization") == [f"Basic {basic}"]
    assert not isinstance(caught.value, ForgeUnavailable)
    assert found_under(tmp_path, basic) == found_under(tmp_path, "plain-word") == []
