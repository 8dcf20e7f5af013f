"""What Cursor starts for each event: it asks the daemon, and else decides in its own process.

Its start-up is most of what the guard costs, so it imports only the client and what is built into the interpreter.
"""

import gc
import posix
import sys
import time

from outrider.host import hook_client
from outrider.host.hook_client import DAEMON_ABSENT, DAEMON_SILENT, HookCall


def main(config: str, state: str, fixed: dict[str, str]) -> None:
    """Print the answer to the payload on stdin, and exit. Installed launchers call this by name.

    `fixed` replaces the variables that bear on a verdict, since any other hook can set ours.
    """
    hook_client.serve_process(lambda call: _find_answer(config, state, fixed, call))


def _find_answer(config: str, state: str, fixed: dict[str, str], call: HookCall) -> bytes:
    if call.scope == "probe":  # `install` and `doctor` ask whether all that we need would load.
        __import__("outrider.guard.hook_fallback")
        return b'{"permission":"deny","user_message":"probe"}'
    # A sandbox's hook server adds its folder, when the call came, and what became of its own request to the daemon.
    sandbox, arrived, daemon = sys.argv[3:] or ("", "", "")
    began = float(arrived or time.time())
    call.read_payload()
    if not daemon:
        answer = hook_client.ask_for_verdict(state, call, began, fixed["HOME"], posix.environ, sandbox)
        if answer:
            return answer
        daemon = DAEMON_ABSENT if answer is None else DAEMON_SILENT
    if _is_forbidden(state):
        # We are in a sandbox, where the user's policy cannot be seen.
        socket = posix.environ.get(hook_client.SOCKET_VARIABLE.encode(), b"")
        return hook_client.relay(call, socket.decode(errors="surrogateescape"))
    gc.disable()  # Loading makes no garbage, and looking for some takes time.
    from outrider.guard.hook_fallback import decide

    return decide(config, state, fixed, call, began, sandbox, no_daemon=daemon == DAEMON_ABSENT)


def _is_forbidden(folder: str) -> bool:
    try:
        posix.close(posix.open(folder, posix.O_RDONLY))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False
