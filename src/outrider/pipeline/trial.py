"""`python -m outrider.pipeline.trial FOLDER CHECK...` prints the checks that fail, where no agent's run has them.

They run below a process that has left its parent, since that parent's environment may hold a token.
"""

import asyncio
import json
import os
import sys

from outrider.core.options import DEFAULTS
from outrider.host.commands import run_command


async def _run(folder: str, checks: list[str]) -> list[str]:
    mark, limit_s = f"trial-{os.urandom(6).hex()}", DEFAULTS.check_timeout_s or 0
    return [c for c in checks if await run_command(c, folder, os.environ, mark, limit_s, lambda _: None) != 0]


if __name__ == "__main__":
    gone, held = os.pipe()
    if os.fork():
        os._exit(0)
    os.close(held)
    os.read(gone, 1)
    print(json.dumps(asyncio.run(_run(sys.argv[1], sys.argv[2:]))))
