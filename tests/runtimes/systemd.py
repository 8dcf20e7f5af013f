"""A recording stand-in for `systemd-run --user` and `systemctl --user`. It has no control groups.

It runs a service as systemd's manual says: with none of the caller's environment, with the variables of
EnvironmentFile (read by a shell, whose double quotes follow the same rules), and with `$$` as one dollar.
"""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


class Systemd:
    def __init__(self, folder):
        self.folder = folder
        (folder / "systemd").mkdir(parents=True)
        for name in ("systemd-run", "systemctl"):
            (folder / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{__file__}" {name} "$@"\n')
            (folder / name).chmod(0o755)
        self.env = {"XDG_RUNTIME_DIR": str(folder), "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}

    def calls(self):
        return list(map(json.loads, (self.folder / "calls").read_text().splitlines()))

    def lose_bus(self):
        (self.folder / "no-bus").touch()


def properties(call):
    return dict(word.split("=", 2)[1:] for word in call if word.startswith("--property="))


def main(call):
    folder = Path(os.environ["XDG_RUNTIME_DIR"])
    if (folder / "no-bus").exists():
        sys.exit("Failed to connect to bus: Connection refused")
    if "--scope" in call:  # The daemon's own.
        command = call[call.index("--") + 1 :]
        os.execv(command[0], command)
    with open(folder / "calls", "a") as calls:
        print(json.dumps(call), file=calls)
    if call[0] == "systemd-run":
        unit = next(word[7:] for word in call if word.startswith("--unit="))
        given = properties(call)
        command = [word.replace("$$", "$") for word in call[call.index("--") + 1 :]]
        with open(given["StandardOutput"].removeprefix("append:"), "ab") as log:
            service = subprocess.Popen(
                ["/bin/sh", "-ac", '. "$0"; exec "$@"', given["EnvironmentFile"], *command],
                env={},
                cwd=given["WorkingDirectory"],
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (folder / f"{unit}.service").write_text(str(service.pid))
    elif call[2] == "show":
        print((folder / call[-1]).read_text())
    elif call[2] == "stop":
        with suppress(ProcessLookupError):
            os.killpg(int((folder / call[-1]).read_text()), signal.SIGTERM)


if __name__ == "__main__":
    main(sys.argv[1:])
