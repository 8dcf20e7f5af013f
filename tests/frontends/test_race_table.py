"""The rows of the table that `outrider race` draws."""

import pytest

from outrider import Result
from outrider.frontends.cli.commands.race import _row


@pytest.mark.usefixtures("repo", "agent")
def test_a_run_that_reports_only_input_tokens_shows_those(client):
    result = client.create_session("Try 1").known
    only_input = Result.of(result | {"usage": {"input_tokens": 1200, "output_tokens": None}})
    assert "1,200" in _row(only_input)
