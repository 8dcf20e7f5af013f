"""Verdicts on calls in a real folder. No command is ever run."""

import os

from outrider.guard.entry.tool_calls import from_call
from outrider.guard.policy import Policy
from outrider.host.paths import Home


def verdict_on(command, workspace, tool="Shell", **arguments):
    arguments |= {"command": command} if tool == "Shell" else {"file_path": str(command)}
    entry = from_call(tool, arguments, "", str(workspace), user_home=os.environ["HOME"])
    return Policy(Home.find(), str(workspace), system_file=os.devnull + "/none").decide(entry)


def rule_on(command, workspace, tool="Shell", **arguments):
    """The rule that stops the call, or nothing."""
    verdict = verdict_on(command, workspace, tool, **arguments)
    return verdict.rule if verdict.stops else ""
