import json
import subprocess

import pytest

from outrider.core.errors import (
    ConversationLost,
    NotInstalled,
    NotSignedIn,
    OutriderError,
    ServiceError,
    SettingsError,
    Untrusted,
)
from outrider.runtimes.cli.failures import SignedOut, explain
from outrider.testing import CursorAgent


@pytest.mark.parametrize(
    ("name", "kind", "quoted", "cure"),
    [
        ("stderr/allowed-tools-invalid.txt", NotInstalled, "value(s): bogus", "cursor-agent update"),
        ("stderr/usage-limit.txt", ServiceError, "not included in your weekly usage", "--model"),
        ("stderr/workspace-trust.txt", Untrusted, "Workspace Trust Required", "accept"),
        ("stream/retry-then-fail.merged.txt", ServiceError, "unknown option '--system-prompt'", "update"),
    ],
)
def test_each_recorded_failure_gives_its_error_and_is_not_retried(captures, name, kind, quoted, cure):
    error, transient = explain((captures / "cli" / name).read_text(), 1)
    assert type(error) is kind
    assert transient is False
    assert quoted in error.cause
    assert cure in error.cure
    assert len(error.cause) < 600


def test_an_expired_sign_in_says_how_to_sign_in(captures):
    models = json.loads((captures / "cli/probes/expired-sign-in.json").read_text())["models"]
    error, transient = explain(models["stderr"], models["code"])
    assert isinstance(error, NotSignedIn)
    assert transient is False
    assert "cursor-agent login" in error.cure


@pytest.mark.parametrize(
    ("failure", "kind", "transient", "cause"),
    [
        ("signed_out", SignedOut, False, "signed out"),
        ("bad_key", NotSignedIn, False, "refused the API key"),
        ("untrusted", Untrusted, False, "does not trust"),
        ("untrusted_exit_0", Untrusted, False, "does not trust"),
        ("bad_model", ServiceError, False, "Available models"),
        ("usage_limit", ServiceError, False, "weekly usage"),
        ("free_plan", ServiceError, False, "only use Auto"),
        ("transport", ServiceError, True, "lost its connection"),
        ("invalid_argument", ServiceError, False, "would again"),
        ("bare", OutriderError, True, "T: [internal]"),
        ("unknown_option", NotInstalled, False, "lacks an option"),
        ("invalid_tools", NotInstalled, False, "lacks a tool"),
        ("session_in_use", ConversationLost, False, "already in use"),
        ("bad_chat_id", ConversationLost, False, "UUID"),
        ("bad_project_config", SettingsError, False, "refused its settings"),
    ],
)
def test_each_failure_of_the_stand_in_gives_its_error(tmp_path, failure, kind, transient, cause):
    command = [CursorAgent(tmp_path, failure=failure).path, "--trust", "--output-format", "stream-json", "Go"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    error, again = explain(done.stdout + done.stderr, done.returncode)
    assert type(error) is kind
    assert again == transient
    assert cause in error.cause
    assert "\x1b" not in error.cause
    assert error.cure


def test_colours_inside_a_message_do_not_hide_it():
    error, _ = explain("\x1b[1mAuthentication\x1b[22m required\r\n", 1)
    assert isinstance(error, NotSignedIn)


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("T: Free plans can only use Auto", "usage limit"),
        ("Error: I: AI Model Not Found", "refused the model"),
        ("Error: NonRetriableError: Provider Error", "would again"),
    ],
)
def test_a_lasting_failure_in_a_reported_form_is_not_retried(said, cause):
    error, transient = explain(said, 1)
    assert type(error) is ServiceError
    assert transient is False
    assert cause in error.cause


@pytest.mark.parametrize("gap", [" ", "\n", "\u2028", "\x85"])
def test_the_agent_s_words_in_a_mirrored_event_are_not_the_cli_s(gap):
    event = json.dumps(
        {"type": "thinking", "text": f"It said:{gap}Authentication required"}, ensure_ascii=False
    )
    error, _ = explain(f"{event}\nout of memory\n", 1)
    assert type(error) is OutriderError
    assert error.cause.endswith('"out of memory".')


@pytest.mark.parametrize(
    ("code", "how", "transient"),
    [
        (1, "exited with code 1", True),
        (-9, "was killed by signal 9", True),
        (0, "exited with code 0", False),
        (None, "failed", False),
    ],
)
def test_a_silent_end_says_how_it_ended(code, how, transient):
    error, again = explain("", code)
    assert error.cause == f"Cursor's CLI {how} before it finished, and said nothing."
    assert again == transient
