"""The plugin and its bridge, with a bare queue where Hermes would be. tests/third_party has the real one."""

import math
import queue
import sys
from functools import partial
from types import SimpleNamespace

import pytest

from outrider.client import daemon_control
from outrider.frontends.hermes import plugin
from outrider.frontends.hermes.plugin import hermes_internals
from outrider.frontends.hermes.plugin.bridge_pipe import BridgeError, BridgePipe
from outrider.frontends.hermes.plugin.notices import NoticeForwarder
from outrider.host.paths import Home
from outrider.host.process.own_processes import module_command
from outrider.testing import edit, pause, say
from tests.support import until


@pytest.fixture
def bridge(home):
    bridge = BridgePipe(module_command("outrider.frontends.hermes.bridge", str(home)), {})
    yield bridge
    if child := bridge._child:
        child.kill()
        until(lambda: bridge._child is None)


def test_it_works_without_hermes_internals_and_after_its_bridge_dies(bridge, repo, agent):
    call = partial(plugin._call_tool, bridge, NoticeForwarder(bridge))
    call("cursor_create_session", {"title": "Work", "runtime": "cli"})
    assert "No message will arrive later" in call("cursor_send_message", {"session": "Work", "message": "Go"})
    bridge._child.kill()
    until(lambda: bridge._child is None)
    assert call("cursor_wait", {}).startswith("status: completed")


@pytest.mark.parametrize("number", [math.nan, math.inf, 10**400], ids=["nan", "inf", "huge"])
def test_a_number_that_json_cannot_carry_is_refused_and_not_waited_on(bridge, number):
    reply = plugin._call_tool(bridge, NoticeForwarder(bridge), "cursor_wait", {"timeout_s": number})
    assert reply.startswith("timeout_s must be a number")


def test_the_settings_reach_a_race_and_a_wrong_one_is_named(bridge, repo, agent, monkeypatch):
    call = partial(plugin._call_tool, bridge, NoticeForwarder(bridge))
    settings = {"runtime": "cli", "max_wall_s": "900"}
    monkeypatch.setattr(hermes_internals, "settings", lambda: settings)
    assert call("cursor_race", {"task": "Go", "n": 2}).startswith("racing 2 runs")
    until(lambda: call("cursor_list", {}).count("\tcli\tcompleted") == 2)
    settings["max_wall_s"] = "10m"
    assert "config.yaml, the plugin's max_wall_s must be a number" in call("cursor_create_session", {})


def test_the_environments_key_is_not_taken_where_hermes_withholds_it(monkeypatch):
    def get_secret(name):
        raise RuntimeError("no profile is in scope")

    monkeypatch.setenv("CURSOR_API_KEY", "another-profiles")
    assert hermes_internals.api_key() == "another-profiles"
    monkeypatch.setitem(sys.modules, "agent.secret_scope", SimpleNamespace(get_secret=get_secret))
    assert hermes_internals.api_key() == ""


def test_envelopes_have_ghost_cursors_fields(bridge, repo, agent, monkeypatch):
    agent.play([edit("new.py", "x\n")])
    call = partial(plugin._call_tool, bridge, NoticeForwarder(bridge))
    shown = []
    monkeypatch.setattr(hermes_internals, "progress_callback", lambda: shown.append)
    call("cursor_create_session", {"title": "Work", "runtime": "cli"})
    call("cursor_send_message", {"session": "Work", "message": "Go"})
    call("cursor_wait", {"session": "Work"})
    found = {envelope.get("event", envelope["kind"]): envelope for envelope in shown}
    assert {"model", "harness_session_id", "worker", "agents_ui_url", "run_id"} < set(found["run.started"])
    assert found["run.started"]["cwd"] == str(repo)
    assert found["run.started"]["runtime"] == "cli"
    assert found["tool_use"]["tool"] == "file-edit"
    assert found["run.completed"]["status"] == "completed"


def test_a_plugin_of_another_version_is_told_what_to_run(bridge):
    with pytest.raises(BridgeError, match="outrider setup hermes"):
        bridge.call("tool", {"name": "cursor_list", "arguments": {}})


def test_a_missing_installation_hides_the_tools_and_says_so():
    bridge = BridgePipe(["/gone/python"], {})
    assert not bridge.is_installed()
    assert "outrider setup hermes" in plugin._call_tool(bridge, NoticeForwarder(bridge), "cursor_list", {})


def test_a_result_that_a_wait_returned_is_not_queued_too(bridge, repo, agent, monkeypatch):
    completions = queue.Queue()
    monkeypatch.setattr(hermes_internals, "completion_queue", lambda: completions)
    monkeypatch.setattr(hermes_internals, "notice_key", lambda: "chat")
    monkeypatch.setattr(hermes_internals, "session_key", lambda: "chat")
    agent.play([pause(1), say("First.")], [say("Second.")])
    forwarder = NoticeForwarder(bridge)
    call = partial(plugin._call_tool, bridge, forwarder)
    call("cursor_list", {"scope": "everything"})
    forwarder.start()
    try:
        assert not daemon_control.running(Home.find())["running"]
        call("cursor_create_session", {"title": "Work", "runtime": "cli"})
        call("cursor_send_message", {"session": "Work", "message": "Go"})
        assert "> First." in call("cursor_wait", {"session": "Work"})
        call("cursor_send_message", {"session": "Work", "message": "Again"})
        assert completions.get(timeout=30)["result"]["summary"] == "Second."
        until(lambda: not forwarder._queued)
        assert completions.empty()
    finally:
        # Hermes never unloads a plugin, so this is as near as it comes to stopping.
        forwarder._keys = frozenset()
