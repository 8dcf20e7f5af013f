"""Cuts a sandbox off from the abstract Unix sockets outside it, such as X11's and some of D-Bus's.

They have no path, so no mount hides them, and the `files` level shares the network that holds them.
Landlock can refuse them from Linux 6.12 on.
"""

import ctypes
import os

_CREATE_RULESET = 444  # These calls have one number on every architecture.
_RESTRICT_SELF = 446
_PR_SET_NO_NEW_PRIVS = 38
_SCOPE_ABSTRACT_UNIX_SOCKET = 1
_ASK_FOR_VERSION = 1
_FIRST_VERSION_WITH_SCOPES = 6


def refuse_abstract_sockets() -> None:
    """Restrict this thread, and the programs that it starts, for good. An older kernel is left as it is."""
    libc = ctypes.CDLL(None)
    number = ctypes.c_long
    # The fields are the file rights, the network rights and the scopes that the ruleset handles.
    handled = (ctypes.c_uint64 * 3)(0, 0, _SCOPE_ABSTRACT_UNIX_SOCKET)
    ruleset = libc.syscall(number(_CREATE_RULESET), handled, number(ctypes.sizeof(handled)), number(0))
    if ruleset < 0:
        return
    libc.prctl(_PR_SET_NO_NEW_PRIVS, number(1), number(0), number(0), number(0))
    libc.syscall(number(_RESTRICT_SELF), number(ruleset), number(0))
    os.close(ruleset)


def can_refuse_abstract_sockets() -> bool:
    number = ctypes.c_long
    version = ctypes.CDLL(None).syscall(number(_CREATE_RULESET), None, number(0), number(_ASK_FOR_VERSION))
    return int(version) >= _FIRST_VERSION_WITH_SCOPES
