"""Writes the file that hooks.json names. It lies in the state folder, so it stays put when Outrider is upgraded."""

import os
import subprocess
import sysconfig

from outrider.guard.entry import DEFAULT_EVENT
from outrider.host.cursor.hook_command import launcher
from outrider.host.files import read_if_there, write_whole
from outrider.host.paths import Home, private_folder

_LAUNCHER = """\
# Cursor runs this for every hook. Run `outrider guard uninstall` before you remove it.
import sys
sys.path += {folders!a}
try:
    from outrider.guard.hook import main
except ImportError:  # An upgrade has moved it.
    import site
    site.main()
    sys.modules.pop("outrider", None)
    sys.modules.pop("outrider.guard", None)
    from outrider.guard.hook import main
main({config!a}, {state!a}, {fixed!a})
"""


def write_launcher(home: Home, *, refresh: bool = True) -> None:
    """Write the launcher. Without `refresh`, one that leads to this installation stays, with its variables."""
    source = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    folders = list(dict.fromkeys((source, sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))))
    fixed = {
        "HOME": os.path.expanduser("~"),
        "PATH": os.environ.get("PATH", os.defpath),
        "TMPDIR": os.environ.get("TMPDIR", "/tmp"),
    }
    text = _LAUNCHER.format(folders=folders, config=home.config, state=home.state, fixed=fixed).encode()
    present = read_if_there(launcher(home)) or b""
    is_outdated = present != text if refresh else _without_variables(present) != _without_variables(text)
    if is_outdated:
        private_folder(home.state)
        write_whole(launcher(home), text)


def _without_variables(text: bytes) -> bytes:
    return text.partition(b"{'HOME'")[0]


def trouble_starting(home: Home, python: str) -> str:
    """Return why the hook does not start, or nothing. As a probe it loads all that it needs, and judges nothing."""
    words = [python, "-I", "-S", launcher(home), DEFAULT_EVENT, "probe"]
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=45)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{error}."
    if '"probe"' in done.stdout:
        return ""
    _, _, last_line = (done.stderr or done.stdout).strip().rpartition("\n")
    return last_line or "no answer."
