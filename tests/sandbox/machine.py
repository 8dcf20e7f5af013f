"""What the sandbox's tests need of the machine, and a way to run a command inside."""

import functools
import os
import shutil
import subprocess
import sys

import pytest

from outrider.host.paths import Home
from outrider.host.sandbox import levels, probe
from tests.support import OUTRIDER

only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it tests bubblewrap")
by_default = pytest.mark.skipif(levels.default_level() == "off", reason="the sandbox is not the default here")


@functools.cache
def this_machine():
    return probe.afresh(Home.find(), os.environ)


def require_sandbox(*, overlays=False):
    if obstacle := this_machine().obstacle:
        pytest.skip(obstacle.cause)
    if overlays and not this_machine().overlays:
        pytest.skip("this sandbox cannot mount overlays")


def require_program(name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")


def as_ordinary_user():
    """The words before a command that give root another user's id, and no capabilities. It keeps its files."""
    if os.getuid() != 0:
        return []
    require_program("unshare")
    return ["unshare", "--user", "--map-user=1000", "--map-group=1000"]


def command_inside(code, level="files"):
    return [OUTRIDER, "sandbox", "run", "--sandbox", level, "--", "sh", "-c", code]


def inside(code, *, level="files", prefix=(), exit_code=0, **options):
    """Run shell code through the installed command, and check its exit code unless that is None."""
    require_sandbox()
    options = options if "input" in options else {"stdin": subprocess.DEVNULL, **options}
    done = subprocess.run([*prefix, *command_inside(code, level)], capture_output=True, text=True, **options)
    if exit_code is not None:
        assert done.returncode == exit_code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path
