"""The process that answers one sandbox's proxy. It runs outside, and needs no daemon.

    python -m outrider.guard.hosts SANDBOX

SANDBOX is JSON with the arguments of `HostJudge`. The proxy and this process exchange lines of JSON:

    in    {"host": H}                  May this host be reached?
    in    {"host": H, "refusal": WHY}  The proxy has decided by itself. WHY is empty for a listed host.
    out   {"host": H, "hold": ID}      The question waits for a person.
    out   {"host": H, "refusal": WHY}  The answer. WHY is empty if the host is allowed.
"""

import json
import os
import select
import sys
from contextlib import suppress

from outrider.core import limits
from outrider.guard.hosts.judge import HostJudge

_POLL_S = 0.05


def _send(**fields: str) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(fields).encode() + b"\n")


def main(sandbox: str) -> None:
    judge = HostJudge(**json.loads(sandbox), reply=_send)
    partial = b""
    while True:
        if select.select([sys.stdin], [], [], _POLL_S if judge.waiting else None)[0]:
            chunk = os.read(sys.stdin.fileno(), limits.MIB)
            if not chunk:
                break
            *lines, partial = (partial + chunk).split(b"\n")
            judge.find_run()
            for message in map(json.loads, lines):
                if "refusal" in message:
                    judge.record(message["host"], message["refusal"])
                else:
                    judge.ask(message["host"])
        judge.look_at_holds()
    judge.leave()


if __name__ == "__main__":
    main(sys.argv[1])
    os._exit(0)  # To close the record would wait for the disk.
