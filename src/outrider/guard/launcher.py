"""The file that hooks.json names. It lies in the state folder, so it stays put when Outrider is upgraded."""

import os
import subprocess
import sysconfig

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
    """Without `refresh`, one that leads to this installation is kept, with the variables that it holds."""
    source = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    folders = list(dict.fromkeys((source, sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))))
    fixed = {
        "HOME": os.path.expanduser("~"),
        "PATH": os.environ.get("PATH", os.defpath),
        "TMPDIR": os.environ.get("TMPDIR", "/tmp"),
    }
    text = _LAUNCHER.format(folders=folders, config=home.config, state=home.state, fixed=fixed).encode()
    known = read_if_there(launcher(home)) or b""
    if known != text and (refresh or known.partition(b"{'HOME'")[0] != text.partition(b"{'HOME'")[0]):
        private_folder(home.state)
        write_whole(launcher(home), text)


def trouble_starting(home: Home, python: str) -> str:
    """Empty if the hook starts. With this scope it loads all that it needs, and judges nothing."""
    words = [python, "-I", "-S", launcher(home), "preToolUse", "probe"]
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=45)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{error}."
    if '"probe"' in done.stdout:
        return ""
    return (done.stderr or done.stdout).strip().rpartition("\n")[2] or "no answer."
