"""What the agents of the pipeline's tests say, and short ways to read a report."""

import os
import shlex
import sys
import sysconfig

from outrider.frontends.cli.commands.demo_pipeline import answer
from outrider.testing import edit, say
from tests.support import CALC, cli_json

SUBTRACT = f"{CALC}\n\ndef subtract(a, b):\n    return a - b\n"
WRONG = SUBTRACT.replace("a - b", "b - a")
# The tests' own Python, named so that no workspace needs a copy of its environment.
PYTHON = (
    f"PYTHONPATH={shlex.quote(sysconfig.get_path('purelib'))} {shlex.quote(os.path.realpath(sys.executable))}"
)
# Fails if a token is in its own environment or in that of a process above it.
NO_TOKEN_ABOVE = """
import os, psutil
for process in (psutil.Process(), *psutil.Process().parents()):
    try:
        assert "GH_BOT_TOKEN" not in process.environ(), process.cmdline()
    except psutil.Error:
        pass
"""

TRIAGE = answer(decision="proceed", kind="feature", reason="It is missing.")
ISSUE = answer(title="Add subtract", body="We need it.")
SPEC = answer(spec="Put it in calc.py.")
IMPLEMENT = [edit("calc.py", SUBTRACT), *answer(summary="Added.")]
TIDY = [say("Clean.")]
PULL = answer(title="Add subtract", body="Adds it.", labels=["enhancement"])
SMALL = answer(decision="proceed", kind="bug", reason="It is missing.", size="small", title="Add subtract")
FROM_TEXT = (TRIAGE, ISSUE, SPEC, IMPLEMENT, TIDY, PULL)
FROM_TICKET = (TRIAGE, SPEC, IMPLEMENT, TIDY, PULL)


def finding(line, body, **more):
    return {"path": "calc.py", "line": line, "body": body, **more}


def choices(*actions):
    threads = [{"thread": n, "action": action, "reply": f"Reply {n}."} for n, action in enumerate(actions, 1)]
    return answer(threads=threads, labels=["Bug"])


def mends(files):
    threads = [{"thread": n, "files": paths, "reply": "I fixed it."} for n, paths in files.items()]
    return answer(commit_title="Mend the order", threads=threads)


def pipeline(*args, **options):
    return cli_json("pipeline", *args, **options)


def of(report, name):
    return next(stage for stage in report["stages"] if stage["stage"] == name)


def outcomes(report):
    return [stage["outcome"] for stage in report["stages"]]


def option(call, name):
    return call.argv[call.argv.index(name) + 1] if name in call.argv else None


def writes(forge):
    """The requests that could change something."""
    return [
        request.endpoint
        for request in forge.requests()
        if request.method != "GET" and request.endpoint not in ("github_query", "linear_query")
    ]
