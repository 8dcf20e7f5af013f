"""What a pipeline starts early, to save time, does no harm when it is not needed after all."""

import psutil
import pytest

from outrider.pipeline.workspace import command_runner


def test_the_checks_process_ends_quietly_when_their_workspace_cannot_be_made(capfd):
    before = psutil.Process().children()
    with pytest.raises(OSError, match="No room"), command_runner.started():
        raise OSError("No room")
    assert set(psutil.Process().children()) <= set(before)
    assert capfd.readouterr().err == ""
