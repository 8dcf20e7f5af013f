"""The limit on how much work the guard spends on one shell command."""

from outrider.core import limits
from outrider.core.errors import PastLimit

# Handling this much text counts as one step.
CHARS_PER_STEP = 256
# Reading a file or searching a folder counts as this many.
DISK_STEPS = 100


class Budget:
    """Counts steps and depth, never time, so that a verdict does not depend on the machine's load.

    `with budget:` goes one level deeper. Going past either limit raises PastLimit.
    """

    def __init__(self) -> None:
        self._steps = 0
        self._depth = 0

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > limits.SHELL_STEPS:
            raise PastLimit(f"The command takes more than {limits.SHELL_STEPS:,} steps to read.")

    def __enter__(self) -> None:
        self.spend()
        self._depth += 1
        if self._depth > limits.SHELL_DEPTH:
            raise PastLimit(f"The command is nested more than {limits.SHELL_DEPTH} deep.")

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
