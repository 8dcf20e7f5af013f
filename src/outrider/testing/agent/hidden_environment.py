"""On Linux, current builds of the CLI keep the user's other processes from reading their environment.

Run as a script, this is a helper that the CLI has left behind, and that hides in the same way.
"""

import ctypes
import sys
import time

_PR_SET_DUMPABLE = 4


def hide_environment() -> None:
    """The programs that this process starts are readable again. Root can read all."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


if __name__ == "__main__":
    hide_environment()
    time.sleep(600)
