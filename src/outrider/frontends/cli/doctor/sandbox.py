"""The doctor's check of the sandbox: the level that a run here would get, and whether it holds."""

import os
import sys
from collections.abc import Iterator

from outrider.host.diagnostics import FAULT, OK, WARNING, Diagnosis
from outrider.host.git.command import top_level
from outrider.host.paths import Home
from outrider.host.sandbox import allowances, landlock, levels, probe
from outrider.host.sandbox.policy import FILES, OFF

_NAME = "sandbox"


def sandbox(home: Home) -> Iterator[Diagnosis]:
    repo = top_level(os.getcwd())
    named = levels.named_level(home, repo, os.environ)
    level = named.level if named else levels.default_level()
    source = f"from {named.source}" if named else "the default"
    if level == OFF:
        yield Diagnosis(_NAME, OK, f'off ({source}). To contain agents, set `sandbox = "files"`')
        return
    machine = probe.afresh(home, os.environ)
    if machine.obstacle:
        outcome = "Runs are refused" if named else "Runs go on without a sandbox"
        status = FAULT if named else WARNING
        yield Diagnosis(_NAME, status, f"{outcome}: {machine.obstacle.cause}", machine.obstacle.cure)
        return
    caches = "begin with your own" if machine.overlays else "begin empty"
    yield Diagnosis(_NAME, OK, f"{level} ({source}) holds, with {machine.program}; package caches {caches}")
    if level == FILES and sys.platform == "linux" and not landlock.can_refuse_abstract_sockets():
        detail = "This kernel cannot hide abstract Unix sockets, such as X11's, at the level `files`."
        yield Diagnosis(_NAME, WARNING, detail, "Use the level `strict`, or Linux 6.12 with Landlock.")
    note = allowances.untrusted_note(home, repo) if repo else None
    if note:
        yield Diagnosis(_NAME, WARNING, note)
