"""Adds behaviour that the stand-in for cursor-agent lacks, by a script in front of it."""

import shlex
from pathlib import Path


def wrap_agent(agent, script):
    """Run the shell `script` first, at each start of the stand-in."""
    path = Path(agent.path)
    inner = path.rename(path.with_name("wrapped"))
    path.write_text(f'#!/bin/sh\n{script}\nexec {shlex.quote(str(inner))} "$@"\n')
    path.chmod(0o755)
