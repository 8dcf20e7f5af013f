import asyncio
import os
import time
from contextlib import aclosing

from outrider.runtimes.cli.keeper_client import KeeperClient


def test_the_loop_rests_while_a_chunk_of_output_is_being_stored(tmp_path):
    (tmp_path / "stdout").write_bytes(b"{}\n")
    os.mkfifo(tmp_path / "wake")

    async def cpu_s_while_storing():
        async with aclosing(KeeperClient(str(tmp_path)).output(0, lambda signal: None)) as output:
            await anext(output)
            (tmp_path / "wake").write_bytes(b"w")  # The keeper says that there is more.
            began = time.thread_time()
            await asyncio.sleep(0.3)
            return time.thread_time() - began

    assert asyncio.run(cpu_s_while_storing()) < 0.02
