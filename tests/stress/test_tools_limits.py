"""The limits of the agent tools, MCP, the Hermes plugin, set-up and pair, each from both sides."""

import json
import re
import subprocess

import pytest

from outrider.core import limits
from outrider.core.errors import OutriderError
from outrider.core.replies import BaseEvent, Result
from outrider.frontends.hermes import payloads, plugin
from outrider.frontends.hermes.plugin.bridge_pipe import BridgePipe
from outrider.frontends.hermes.plugin.notices import NoticeForwarder
from outrider.frontends.setup.hermes import Hermes
from outrider.frontends.setup.mcp_hosts import mcp_hosts
from outrider.host.process.own_processes import module_command
from outrider.pair import diff_checks, lifecycle, outcome_reports
from outrider.pair.drafts import Drafts
from outrider.pair.inbox import Inbox
from outrider.pair.messages import decode
from outrider.testing import edit, hang, raw
from tests.frontends.tool_callers import Tools, host_with_tasks
from tests.stress.caps import capped
from tests.support import OUTRIDER


@pytest.fixture
def tools(repo, agent, client):
    client.list()  # So the daemon is not started under the caps.
    return Tools(repo)


@pytest.fixture
def channel(repo):
    return lifecycle.create(None)[0]


@pytest.mark.parametrize("extra", [0, 1])
def test_an_mcp_request_is_answered_up_to_the_limit_and_ends_the_connection_beyond(extra):
    def check():
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {"padding": "*"}})
        line = request.replace("*", "x" * (limits.TOOL_REQUEST_BYTES + extra - len(request) + 1))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([OUTRIDER, "mcp"], bufsize=0, **pipes) as server:
            server.stdin.write(f"{line}\n".encode())
            answer = server.stdout.readline()
            complaint = server.communicate()[1]
        assert (b'"id":1' in answer) == (not extra)
        assert (b"over 64 MiB" in complaint) == bool(extra)

    capped(check)


def test_the_plugin_takes_the_longest_message_and_outlives_a_request_that_is_too_long(tools, home):
    def check():
        bridge = BridgePipe(module_command("outrider.frontends.hermes.bridge", str(home)), {})

        def send(size):
            arguments = {"session": "Work", "message": "x" * size}
            return plugin._call_tool(bridge, NoticeForwarder(bridge), "cursor_send_message", arguments)

        assert "runs go on" in send(limits.TOOL_REQUEST_BYTES)
        assert "16 MiB" in send(limits.MESSAGE_BYTES + 1)
        assert send(limits.MESSAGE_BYTES).startswith("sent to Work")

    tools.create_session(title="Work")
    capped(check)
    tools.stop(session="Work")


def test_a_wait_takes_100_sessions_and_a_list_shows_50(tools, client):
    names = [client.create_session(f"Work {number}.").title for number in range(100)]

    def check():
        assert tools.wait(sessions=names).count(": created") == 100
        assert tools.wait(sessions=[*names, "more"]).startswith(
            "A wait takes at most 100 sessions. Name none"
        )
        assert tools.list(scope="all").endswith("offset=50)")
        assert "more:" not in tools.list(scope="all", offset=50)

    capped(check)


def test_a_page_of_events_and_a_line_of_a_diff_are_cut_at_their_limits(tools, agent):
    agent.play([edit("long", f"{'a' * 1499}\n{'b' * 1500}\n"), *(edit(f"{n}", "") for n in range(12))])
    tools.start()
    tools.wait()

    def check():
        assert f"\n+{'a' * 1499}\n+{'b' * 1496}…\n" in tools.diff(session="Work", path="long")
        assert tools.events(session="Work", offset=0, limit=501) == tools.events(
            session="Work", offset=0, limit=500
        )
        assert len(re.findall(r"^\d+  ", tools.events(session="Work", offset=-1, limit=21), re.M)) == 21

    capped(check)


def test_a_wait_that_begins_late_shows_the_last_2000_events(tools, agent, repo, client):
    agent.play([raw('{"type": "novel"}\n' * 2100)])
    tools.start()
    result = client.session("Work").wait()

    def shown(missed):
        seqs = []

        async def progress(_, events):
            seqs.extend(event.seq for event in events)

        Tools(repo, progress=progress, progress_seq={result.id: result.events - missed}).wait(session="Work")
        return seqs

    def check():
        assert shown(2000) == shown(2001) == list(range(result.events))[-2000:]
        assert len(shown(1999)) == 1999 < result.events - 100

    capped(check)


def test_500_ended_tasks_stay_as_they_were_and_an_older_one_is_read_from_its_run(tools, agent, client):
    agent.play([hang()])
    tools.start()
    run = client.session("Work").status().run

    def check():
        with host_with_tasks() as request:
            for number in (*range(500), 499):
                request("tasks/cancel", taskId=f"{run}-{number}")
            assert request("tasks/get", taskId=f"{run}-0")["status"] == "cancelled"
            request("tasks/cancel", taskId=f"{run}-500")
            assert [request("tasks/get", taskId=f"{run}-{n}")["status"] for n in (0, 1)] == [
                "working",
                "cancelled",
            ]

    capped(check)
    tools.stop(session="Work")


@pytest.mark.parametrize(
    ("asked_s", "kept_s", "clamped"),
    [(15, 15, False), (14, 15, True), (86400, 86400, False), (86401, 86400, True)],
)
def test_an_interval_is_kept_between_its_bounds(tools, repo, asked_s, kept_s, clamped):
    tools.create_session(title="Work")
    reply = Tools(repo, gets_notices=True).subscribe(session="Work", interval_s=asked_s)
    assert f"every {kept_s}s" in reply
    assert ("clamped" in reply) == clamped


def test_delegation_goes_as_deep_as_the_setting_and_no_deeper(tools, agent, repo):
    agent.play([hang()])
    at_limit, past = (Tools(repo, env=tools.caller.client.pool.env | {"OUTRIDER_DEPTH": n}) for n in "23")
    assert "max_delegation_depth" in past.start()
    assert at_limit.send_message(session="Work", message="Go").startswith("sent to")
    tools.stop(session="Work")


@pytest.mark.parametrize(
    ("event", "field", "most"),
    [
        ({"kind": "tool_result", "id": "1", "status": "ok"}, "output", 200_000),
        ({"kind": "reasoning"}, "text", 200_000),
        ({"kind": "file_diff", "path": "a", "status": "A", "added": 1, "removed": 0}, "diff", 100_000),
    ],
)
def test_an_envelope_is_cut_at_its_limit(event, field, most):
    for size in (most, most + 1):
        envelope = payloads.envelope(Result(), BaseEvent(event, run="0" * 16, seq=0, **{field: "x" * size}))
        assert len(envelope[field]) == most


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("codex", '[projects."/home/dev/{0}"]\ntrust_level = "trusted"\n[mcp_servers.s{0}]\ncommand = "x"\n'),
        ("hermes", "# " + "What this does. " * 60 + "\nsection{0}:\n  name: value\n"),
    ],
    ids=["codex", "hermes"],
)
def test_a_hosts_toml_or_yaml_is_edited_up_to_the_limit(home, monkeypatch, name, unit):
    for variable in ("CODEX_HOME", "HERMES_HOME"):
        monkeypatch.setenv(variable, str(home))
    host = Hermes.find() if name == "hermes" else mcp_hosts()[name]
    text = "".join(map(unit.format, range(limits.SETTINGS_BYTES // (len(unit) + 4))))

    def plan(size):
        (home / host.settings).write_text(text.ljust(size, "#"))
        return [change.path for change in host.plan(remove=False)]

    def check():
        assert host.settings in plan(limits.SETTINGS_BYTES)
        with pytest.raises(OutriderError, match="larger than 1 MiB"):
            plan(limits.SETTINGS_BYTES + 1)

    capped(check)


def test_the_largest_file_is_drafted_sent_and_judged(channel, repo):
    def check():
        text = "".join(f"line {number:010}\n" for number in range(limits.PAIR_FILE_BYTES // 16))
        (repo / "big").write_text(text)
        Drafts(channel, "external").begin(["big"])
        copy, edited = repo / channel.file("draft/big"), text.replace("000\n", "00x\n")
        copy.write_text(edited + "x")
        with pytest.raises(OutriderError, match="over 4 MiB"):
            Drafts(channel, "external").send()
        copy.write_text(edited)
        diff = Drafts(channel, "external").send()
        assert diff_checks.check_ack(channel, [diff], 1).endswith("declined; and 258 more.")
        (repo / "big").write_text(edited.replace("line 0000000500\n", ""))
        assert diff_checks.check_ack(channel, [diff], 1) == ""

    capped(check)


def test_a_diff_that_is_too_long_for_a_message_keeps_its_drafts(channel, repo):
    def check():
        for name in Drafts(channel, "external").begin(list("abcd")):
            (repo / channel.file(f"draft/{name}")).write_text("x" * limits.PAIR_FILE_BYTES)
        with pytest.raises(OutriderError, match="over 16 MiB"):
            Drafts(channel, "external").send()
        Drafts(channel, "external").discard(["d"])
        assert Drafts(channel, "external").send().patch.count("diff --git") == 3

    capped(check)


def test_changes_watches_the_last_20_diffs(channel):
    def first_watched():
        lines, _ = outcome_reports.report_changes(channel, "external")
        return lines[0].partition(":")[0]

    for _ in range(20):
        Inbox(channel, "cursor").append("diff", patch="")
    assert first_watched() == "diff 1"
    Inbox(channel, "cursor").append("diff", patch="")
    assert first_watched() == "diff 2"


@pytest.mark.parametrize("torn", [1, 64, 1_000_000])
def test_a_message_is_found_behind_any_number_of_torn_ones(torn):
    def check():
        *damaged, whole = decode(b'{"seq":1,"te' * torn + b'{"seq":2,"text":"here"}\n')
        assert set(damaged) == {None}
        assert len(damaged) <= 64
        assert whole.text == "here"

    capped(check)


def test_a_line_that_nests_past_the_parser_costs_only_itself():
    def check():
        def nested(depth):
            return decode(b'{"seq":1,"extra":' + b"[" * depth + b"]" * depth + b"}\n")

        assert nested(200)[0].seq == 1
        assert nested(1_000_000) == [None]

    capped(check)
