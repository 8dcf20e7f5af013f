"""The folder through which a keeper and the daemon communicate, so that neither needs the other's pid.

After an upgrade the two can be of different versions, so these names and signals never change.
"""

import os

# The signals that a keeper writes to its `wake` FIFO.
PROGRESSING = b"."
DISK_FULL = b"!"
GIT_STALLED = b"g"


class Spool:
    """The paths in the folder of one start of the CLI."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.lock = os.path.join(folder, "lock")  # Held for as long as the keeper lives.
        self.prompt = os.path.join(folder, "prompt")
        self.started = os.path.join(folder, "started")  # Made first, so that no agent is started twice.
        self.stdout = os.path.join(folder, "stdout")
        self.stderr = os.path.join(folder, "stderr")
        self.exit = os.path.join(folder, "exit")  # The last thing that the keeper writes.
        self.wake = os.path.join(folder, "wake")  # A FIFO: there is more to read.
        self.stop = os.path.join(folder, "stop")  # A FIFO: end the agent.

    @property
    def gone(self) -> bool:
        return not os.path.isdir(self.folder)

    def mark_started(self) -> None:
        """Create the `started` file durably. It is only a name, so it is the folder that must reach the disk."""
        os.close(os.open(self.started, os.O_CREAT | os.O_WRONLY, 0o600))
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
