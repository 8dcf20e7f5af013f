"""Runs first inside a sandbox, for what can only be done there, and then becomes the program.

    python -I -S entry.py TERMINAL CHANNEL PORTS INBOUND PROGRAM...

TERMINAL is a descriptor of the terminal that the program is to control, or empty.
CHANNEL is a descriptor of a Unix socket, over which a listener on each of the PORTS is handed out, or empty.
Unless INBOUND is empty, a process stays behind, and hands out a new socket for each byte that it is sent.
It imports nothing of Outrider's, and only built-in modules, to start quickly.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal as _signal
else:
    import _signal

_NOT_STARTED = 127


def _take_terminal(terminal: int) -> None:
    """Lead a session, so that Ctrl-C reaches the program and not bubblewrap."""
    import fcntl
    import termios

    if os.getsid(0) != os.getpid():
        os.setsid()
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)


def _hand_out_listeners(channel: int, ports: list[int], *, has_inbound: bool) -> None:
    import _socket

    outside = _socket.socket(fileno=channel)

    def hand_out(made: _socket.socket) -> None:
        descriptor = made.fileno().to_bytes(4, sys.byteorder)
        outside.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
        made.close()

    for port in ports:
        listener = _socket.socket()
        listener.bind(("127.0.0.1", port))
        listener.listen(_socket.SOMAXCONN)
        hand_out(listener)
    if has_inbound and os.fork() == 0:
        try:
            os.closerange(0, 3)
            while outside.recv(1):
                hand_out(_socket.socket())
        finally:
            os._exit(0)
    outside.close()


def main(terminal: str, channel: str, ports: str, inbound: str, *argv: str) -> None:
    # Python ignores these, and the program would inherit that.
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
    try:
        if terminal:
            _take_terminal(int(terminal))
        if channel:
            _hand_out_listeners(
                int(channel), [int(port) for port in ports.split(",")], has_inbound=bool(inbound)
            )
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"outrider: Cannot start {argv[0]} in the sandbox: {error.strerror}.", file=sys.stderr)
        sys.exit(_NOT_STARTED)


if __name__ == "__main__":
    main(*sys.argv[1:])
