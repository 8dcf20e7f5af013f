"""What Cursor starts for each event: a client that hands the payload to the daemon.

Its start-up is most of what the guard costs, so it imports only what is built into the interpreter.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import gc
import posix
import sys
import time

_ACKNOWLEDGED_S = 0.25
_ANSWERED_S = 4
_GATE_DEADLINE_S, _OTHER_DEADLINE_S = 42, 8  # Each before its entry's timeout in hooks.json.
_SENT_BYTES = 8 << 20  # More would hold up the daemon's runs.
_MOST_BYTES = 64 << 20  # limits.HOOK_BYTES
# The reply to this is the acknowledgement.
_PING = b'{"jsonrpc":"2.0","id":0,"method":"daemon.status"}\n'
_RESULT = b'{"jsonrpc":"2.0","id":1,"result":"'
# entry.hooks.GATES
_GATES = (
    *("preToolUse", "beforeShellExecution", "beforeMCPExecution"),
    *("beforeReadFile", "beforeTabFileRead", "subagentStart"),
)


def main(config: str, state: str, fixed: dict[str, str]) -> None:
    """`fixed` replaces variables that bear on a verdict, since any other hook can set ours."""
    event, scope = (word if word.isalnum() else "" for word in [*sys.argv, "", ""][1:3])
    began, data, is_gate = time.time(), b"", event in _GATES or not event

    def give_up(why: str) -> None:
        refusal = f"Outrider refused this call (rule guard-error). The guard {why}. Run `outrider doctor`."
        if event == "beforeSubmitPrompt" and b"safely" in data:
            leave(f'{{"continue":false,"user_message":"{refusal}"}}'.encode())
        denial = f'{{"permission":"deny","user_message":"{refusal}","agent_message":"{refusal}"}}'
        leave(denial.encode() if is_gate else b"{}")

    _signal.signal(_signal.SIGALRM, lambda *_: give_up("passed its deadline"))
    _signal.alarm(_GATE_DEADLINE_S if is_gate else _OTHER_DEADLINE_S)
    try:
        if scope == "probe":  # `install` and `doctor` ask whether all that we need would load.
            __import__("outrider.guard.hook_fallback")
            leave(b'{"permission":"deny","user_message":"probe"}')
        data = sys.stdin.buffer.read(_MOST_BYTES + 1) if sys.stdin else b""
        env = b"\0".join(b"%b=%b" % pair for pair in posix.environ.items())
        # Bytes travel as hex, which needs no import.
        about = f'"event":"{event}","scope":"{scope}","began":{began},"parent":{posix.getppid()}'
        parameters = f'{about},"home":"{fixed["HOME"].encode(errors="surrogateescape").hex()}"'
        parameters += f',"env":"{env.hex()}"'
        answer = ask(state, "hook", parameters, data) if len(data) <= _SENT_BYTES else b""
        if not answer:
            gc.disable()  # Loading makes no garbage, and looking for some takes time.
            from outrider.guard.hook_fallback import decide

            answer = decide(config, state, fixed, event, scope, began, data, absent=answer is None)
    except BaseException as error:  # noqa: BLE001 - whatever happens, the answer is one object and exit 0
        give_up(f"failed ({type(error).__name__})")
    else:
        leave(answer)


def ask(state: str, method: str, parameters: str, data: bytes) -> bytes | None:
    """What the daemon says: empty if it is hung or leaves the call to us, None if there is none."""
    link = _socket.socket(_socket.AF_UNIX)
    link.settimeout(_ACKNOWLEDGED_S)
    request = f'{{"jsonrpc":"2.0","id":1,"method":"guard.{method}","params":{{{parameters}}},"attached":{len(data)}}}\n'
    try:
        # A socket's path must be short. And if the folder is not ours alone, anyone could be answering.
        posix.chdir(f"{state}/daemon")
        if (folder := posix.stat(".")).st_uid != posix.getuid() or folder.st_mode & 0o022:
            return b""
        link.connect("socket")
        link.sendall(_PING + request.encode() + data)
        heard = b""
        while heard.count(b"\n") < 2 and (chunk := link.recv(1 << 16)):
            heard += chunk
            link.settimeout(_ANSWERED_S)
        said, whole, _ = heard.partition(_RESULT)[2].partition(b'"}\n')
        return bytes.fromhex(said.decode()) if whole else b""
    except (FileNotFoundError, ConnectionRefusedError):
        return None
    except (OSError, ValueError):
        return b""
    finally:
        link.close()


def leave(answer: bytes) -> None:
    _signal.alarm(0)
    sys.stdout.buffer.write(answer + b"\n")
    sys.stdout.flush()
    posix._exit(0)
